/** A middleware for Vercel's AI SDK. */

import type { LanguageModelMiddleware } from "ai";

import { unlessAborted } from "../calls.js";
import type { Conversation } from "../conversation.js";
import { Memory, type MemoryOptions } from "./memory.js";
import {
  type Content,
  type Message,
  promptOf,
  replyOf,
  type StreamResult,
  textOf,
  turnsOf,
} from "./turns.js";

export type { MemoryOptions };
type Block = Extract<Content, { type: "text" | "reasoning" }>;
type Stream = StreamResult["stream"];
type StreamPart = Stream extends ReadableStream<infer Part> ? Part : never;

/** Stores a model's messages, and gives it a window in their place. For `wrapLanguageModel`. */
export function brokerMiddleware(
  conversation: Conversation,
  options: MemoryOptions = {},
): LanguageModelMiddleware {
  const memory = new Memory(conversation, options);
  return {
    specificationVersion: "v4",

    async transformParams({ params }) {
      const { prompt, abortSignal } = params;
      const window = await unlessAborted(memory.window(turnsOf(prompt)), abortSignal);
      if (!window) return params;
      const instructions = prompt.filter((message) => message.role === "system");
      return { ...params, prompt: [...instructions, ...promptOf(window), ...approvals(prompt)] };
    },

    async wrapGenerate({ doGenerate }) {
      const result = await doGenerate();
      await memory.addReply(replyOf(result.content));
      return result;
    },

    async wrapStream({ doStream, params }) {
      const result = await doStream();
      return { ...result, stream: recorded(result.stream, memory, params.abortSignal) };
    },
  };
}

/** The user's answers to a provider that asked before it ran a tool. They are sent once. */
function approvals(prompt: Message[]): Message[] {
  const last = prompt.at(-1);
  if (last?.role !== "tool") return [];
  const content = last.content.filter((part) => part.type === "tool-approval-response");
  return content.length ? [{ role: "tool", content }] : [];
}

/** The same stream. It is read at the model's pace, so a reader that leaves loses no reply. */
function recorded(source: Stream, memory: Memory, signal: AbortSignal | undefined): Stream {
  const reader = source.getReader();
  const reply = new StreamedReply();
  let storing: Promise<void> | undefined;
  let isCancelled = false;
  const store = () => (storing ??= memory.addReply(reply.turns()));
  // After an abort or a failure, nobody is left to throw to.
  const storeQuietly = () => store().catch((error) => console.warn(`A reply was lost. ${error}`));

  async function relay(output: ReadableStreamDefaultController<StreamPart>): Promise<void> {
    const pass = (part: StreamPart) => isCancelled || output.enqueue(part);
    for (;;) {
      const { done, value: part } = await unlessAborted(reader.read(), signal);
      if (part) reply.add(part);
      // The reply is stored before the app hears that it has ended.
      if (!storing && (done || part.type === "finish")) {
        await store().catch((error) => pass({ type: "error", error }));
      }
      if (done) return isCancelled ? undefined : output.close();
      pass(part);
    }
  }

  return new ReadableStream({
    start(output) {
      relay(output).catch(async (error) => {
        await Promise.allSettled([storeQuietly(), reader.cancel(error)]);
        output.error(error);
      });
    },
    async cancel(reason) {
      isCancelled = true;
      await Promise.allSettled([storeQuietly(), reader.cancel(reason)]);
    },
  });
}

/** A reply, put together from its stream's parts. */
class StreamedReply {
  readonly #content: Content[] = [];
  readonly #open = new Map<string, Block>();
  #isWhole = false;

  add(part: StreamPart): void {
    switch (part.type) {
      case "text-start":
      case "text-delta":
      case "text-end":
      case "reasoning-start":
      case "reasoning-delta":
      case "reasoning-end": {
        const type = part.type.startsWith("text") ? "text" : "reasoning";
        const begun = part.type.endsWith("start") ? undefined : this.#open.get(type + part.id);
        const block = begun ?? ({ type, text: "" } as Block);
        if (!begun) {
          this.#open.set(type + part.id, block);
          this.#content.push(block);
        }
        if ("delta" in part) block.text += part.delta;
        block.providerMetadata = part.providerMetadata ?? block.providerMetadata;
        break;
      }
      case "tool-call":
      case "tool-result":
      case "file":
      case "reasoning-file":
      case "custom":
        this.#content.push(part);
        break;
      case "finish":
        this.#isWhole = !["error", "interrupted"].includes(part.finishReason.unified);
    }
  }

  /** Of one that broke off only the text is kept, as a provider refuses unfinished reasoning. */
  turns() {
    if (this.#isWhole) return replyOf(this.#content);
    const text = textOf(this.#content.filter((part) => part.type === "text"));
    return replyOf([{ type: "text", text }]).map((turn) => ({ ...turn, interrupted: true }));
  }
}
