/** The AI SDK's messages as the broker stores them, and back. */

import type { LanguageModelMiddleware } from "ai";

import { objectIn } from "../calls.js";
import type { Json } from "../definitions.js";

type Call = Parameters<NonNullable<LanguageModelMiddleware["wrapGenerate"]>>[0];
export type Message = Call["params"]["prompt"][number];
export type Content = Awaited<ReturnType<Call["doGenerate"]>>["content"][number];
export type StreamResult = Awaited<ReturnType<Call["doStream"]>>;
type Part = Exclude<Message["content"], string>[number];
type ReplyPart = Extract<Message, { role: "assistant" }>["content"][number];
type Output = Extract<Part, { type: "tool-result" }>["output"];

export const FRAMEWORK = "ai-sdk";
// Estimates, for what the broker cannot see in the SDK's own form.
const ATTACHMENT_TOKENS = 1_600;
const CHARS_A_TOKEN = 3;

/** A message, or one result in it, beside its plain form in Chat Completions. */
export interface Turn {
  plain: Json;
  native: Message;
  /** Makes a second try store nothing twice. */
  key: string;
  interrupted?: boolean;
}

/** A system prompt is the agent's setting, and is not stored. */
export function turnsOf(prompt: Message[]): Turn[] {
  return prompt.flatMap((message): Turn[] => {
    if (message.role === "system") return [];
    if (message.role === "tool") {
      return message.content.flatMap((part) => {
        if (part.type !== "tool-result") return [];
        const plain = { content: textOfOutput(part.output), tool_call_id: part.toolCallId };
        return turn({ ...message, content: [part] }, plain);
      });
    }
    const parts: Part[] = message.content;
    const calls = parts.filter(isOwnCall).map(({ toolCallId, toolName, input }) => ({
      id: toolCallId,
      type: "function",
      function: { name: toolName, arguments: JSON.stringify(input ?? {}) },
    }));
    if (!parts.length) return [];
    return [turn(message, { content: textOf(parts), ...(calls.length && { tool_calls: calls }) })];
  });
}

function turn(native: Message, plain: Json): Turn {
  return { plain: { role: native.role, ...plain }, native, key: crypto.randomUUID() };
}

/** A call that the provider ran has its result in the same message, and needs no answer. */
function isOwnCall(part: Part): part is Extract<Part, { type: "tool-call" }> {
  return part.type === "tool-call" && !part.providerExecuted;
}

export function textOf(content: string | readonly Json[] | null): string {
  if (typeof content === "string") return content;
  const shown = (part: Json) =>
    part.type === "text" ? part.text : part.type === "file" && "[file]";
  return (content ?? []).map(shown).filter(Boolean).join("\n");
}

function textOfOutput(output: Output): string {
  if (output.type === "execution-denied") return output.reason ?? "The call was denied.";
  if (output.type === "content") return textOf(output.value);
  return typeof output.value === "string" ? output.value : JSON.stringify(output.value ?? null);
}

/** A model's output as the SDK would send it back in the next step. */
export function replyOf(content: Content[]): Turn[] {
  const parts = content.flatMap((part): ReplyPart[] => {
    const providerOptions = part.providerMetadata;
    switch (part.type) {
      case "text":
      case "reasoning":
        if (!part.text && !providerOptions) return [];
        return [{ type: part.type, text: part.text, providerOptions }];
      case "file":
      case "reasoning-file":
        return [{ type: part.type, data: part.data, mediaType: part.mediaType, providerOptions }];
      case "custom":
        return [{ type: part.type, kind: part.kind, providerOptions }];
      case "tool-call": {
        const { type, toolCallId, toolName, providerExecuted } = part;
        const input = objectIn(part.input) ?? (part.input.trim() ? part.input : {});
        return [{ type, toolCallId, toolName, input, providerExecuted, providerOptions }];
      }
      case "tool-result": {
        const { type, toolCallId, toolName, result: value } = part;
        const output = { type: part.isError ? "error-json" : "json", value } as const;
        return part.preliminary ? [] : [{ type, toolCallId, toolName, output, providerOptions }];
      }
      default:
        return [];
    }
  });
  return turnsOf([{ role: "assistant", content: parts }]);
}

/** What `conv_store_messages` takes. */
export function toStore({ plain, native, key, interrupted }: Turn): Json {
  const parts = native.content as Part[];
  const value = { ...native, content: withFiles(parts, encoded) };
  const tokens = parts.reduce((sum, part) => sum + unseenTokens(part, native.role === "tool"), 0);
  const original = {
    protocol: "chat",
    items: [plain],
    native: { framework: FRAMEWORK, value, tokens },
  };
  return { ...plain, original, idempotency_key: key, interrupted };
}

function unseenTokens(part: Part, isAnswer: boolean): number {
  if (part.type === "text" || isOwnCall(part)) return 0;
  if (part.type === "file" || part.type === "reasoning-file") {
    const { data } = part;
    return data.type === "text" ? Math.ceil(data.text.length / CHARS_A_TOKEN) : ATTACHMENT_TOKENS;
  }
  if (part.type === "tool-result" && isAnswer) {
    const files = part.output.type === "content" ? part.output.value : [];
    return files.filter((each) => each.type === "file").length * ATTACHMENT_TOKENS;
  }
  return Math.ceil(JSON.stringify(part).length / CHARS_A_TOKEN);
}

/** With the data of each file changed, those in a tool's result too. */
function withFiles(parts: Json[], change: (data: Json) => Json): Json[] {
  return parts.map((part) => {
    if (part.output?.type === "content") {
      return { ...part, output: { ...part.output, value: withFiles(part.output.value, change) } };
    }
    return part.data?.type ? { ...part, data: change(part.data) } : part;
  });
}

function encoded(data: Json): Json {
  if (!(data.data instanceof Uint8Array)) return data;
  return { ...data, data: btoa(Array.from(data.data, (b) => String.fromCharCode(b)).join("")) };
}

function decoded(data: Json): Json {
  return data.type === "url" ? { ...data, url: new URL(data.url) } : data;
}

/** A window's messages. Some providers take a system message only at the start. */
export function promptOf(window: Json[]): Message[] {
  const prompt: Json[] = [];
  const toolNames = new Map<string, string>();
  for (const each of window) {
    for (const call of each.tool_calls ?? []) toolNames.set(call.id, call.function.name);
    const last = prompt.at(-1);
    if (each.role === "system" && (last?.role ?? "system") === "system") {
      prompt.push({ role: "system", content: textOf(each.content) });
      continue;
    }
    const isWhole = each.native?.content.length && !each.unclipped;
    const message = isWhole ? each.native : fromPlain(each, toolNames);
    const content = withFiles(message.content, decoded);
    if (message.role === "tool" && last?.role === "tool") last.content.push(...content);
    else if (content.length) prompt.push({ ...message, content });
  }
  return prompt as Message[];
}

/** One that was clipped keeps its reasoning and signatures, which a provider may insist on. */
function fromPlain(message: Json, toolNames: Map<string, string>): Json {
  const text = textOf(message.content);
  if (message.role === "tool") {
    const toolCallId = message.tool_call_id;
    const toolName = toolNames.get(toolCallId) ?? "unnamed";
    const output = { type: "text", value: text };
    return { role: "tool", content: [{ type: "tool-result", toolCallId, toolName, output }] };
  }
  const whole: Json[] = message.native?.content ?? [];
  const calls = (message.tool_calls ?? []).map((call: Json) => ({
    ...whole.find((part) => part.toolCallId === call.id),
    type: "tool-call",
    toolCallId: call.id,
    toolName: call.function.name,
    input: objectIn(call.function.arguments) ?? { input: call.function.arguments },
  }));
  const images = (Array.isArray(message.content) ? message.content : []).flatMap(imageOf);
  const reasoning = whole.filter((part) => part.type === "reasoning");
  return {
    role: message.role === "assistant" ? "assistant" : "user",
    content: [...reasoning, ...(text ? [{ type: "text", text }] : []), ...images, ...calls],
  };
}

/** From a message that another client stored. */
function imageOf(part: Json): Json[] {
  const url = part.image_url?.url;
  if (!URL.canParse(url)) return [];
  const [, mediaType = "image/*", data] = /^data:([^;,]+);base64,(.*)/s.exec(url) ?? [];
  return [{ type: "file", mediaType, data: data ? { type: "data", data } : { type: "url", url } }];
}
