/** One conversation, as the middleware uses it: storing each message once, and doing without. */

import type { Conversation } from "../conversation.js";
import type { Json } from "../definitions.js";
import { BrokerError, Unavailable } from "../errors.js";
import { FRAMEWORK, type Turn, textOf, toStore } from "./turns.js";

// A prompt is compared with this many of the newest stored messages.
const COMPARED = 40;
// With one more message, a request still fits Lambda's 6 MB.
const BATCH_MESSAGES = 200;
const BATCH_BYTES = 1_500_000;
// While the broker is down, this many of the newest prompts and replies wait for it.
const MOST_WAITING = 200;

export interface MemoryOptions {
  /** The window's budget. The instructions, the tools and the reply come on top. */
  maxTokens?: number;
  /** The default, `agent`, keeps the task and a work log through a long tool loop. */
  buildType?: string;
  /** With "continue", an outage is logged, and the model gets the prompt as it is. */
  whenDown?: "throw" | "continue";
}

export class Memory {
  readonly #conversation: Conversation;
  readonly #options: MemoryOptions;
  #waiting: { turns: Turn[]; isPrompt: boolean }[] = [];
  #last: Promise<unknown> = Promise.resolve();

  constructor(conversation: Conversation, options: MemoryOptions) {
    if (!["throw", "continue", undefined].includes(options.whenDown)) {
      throw new TypeError('whenDown: give "throw" or "continue".');
    }
    this.#conversation = conversation;
    this.#options = options;
  }

  /** After storing what is new in the prompt. Undefined if the broker is down. */
  window(turns: Turn[]): Promise<Json[] | undefined> {
    const { maxTokens, buildType: build_type = "agent" } = this.#options;
    return this.#inOrder(async () => {
      await this.#store(turns, true);
      const window = await this.#conversation.window(maxTokens, { build_type, native: FRAMEWORK });
      return window.context_messages;
    });
  }

  addReply(turns: Turn[]): Promise<void> {
    return this.#inOrder(() => this.#store(turns, false));
  }

  /** So that the next question cannot overtake a reply that was cut off. */
  #inOrder<T>(step: () => Promise<T>): Promise<T | undefined> {
    const outcome = this.#last.then(step).catch((error) => this.#tolerate(error));
    this.#last = outcome.catch(() => {});
    return outcome;
  }

  /** A wrong key or a bad message is thrown even so, since waiting would not mend it. */
  #tolerate(error: unknown): undefined {
    const isDown =
      error instanceof Unavailable || (error instanceof BrokerError && (error.status ?? 0) >= 500);
    if (!isDown || this.#options.whenDown !== "continue") {
      this.#waiting = [];
      throw error;
    }
    console.warn(`Going on without memory. ${error.message}`);
  }

  async #store(turns: Turn[], isPrompt: boolean): Promise<void> {
    this.#waiting = [...this.#waiting, { turns, isPrompt }].slice(-MOST_WAITING);
    for (let next; (next = this.#waiting[0]); this.#waiting.shift()) {
      // What is new is settled once, so that a second try sends the same keys.
      if (next.isPrompt) next.turns = newTurns(next.turns, await this.#newest());
      next.isPrompt = false;
      for (const batch of batches(next.turns.map(toStore))) await this.#conversation.addAll(batch);
    }
  }

  async #newest(): Promise<Json[]> {
    const input = { conversation_id: await this.#conversation.open(), limit: COMPARED };
    return (await this.#conversation.client.conv_get_history(input)).messages;
  }
}

/**
 * The turns of a prompt that are not stored yet.
 *
 * An app may send only the new message or its whole history, and the SDK gives them no ids. A user
 * may well say the same twice, so only a stored reply or result shows how far the history goes.
 */
function newTurns(turns: Turn[], stored: Json[]): Turn[] {
  const [said, held] = [turns.map((turn) => identity(turn.plain)), stored.map(identity)];
  // An app may have kept less of a reply that was cut off than the broker has.
  const isSame = (i: number, j: number) =>
    said[i] === held[j] || (stored[j]!.interrupted && held[j]!.startsWith(said[i]!));

  // The longest common subsequence, without the messages that now ask for an answer.
  const asking = turns.findLastIndex((turn) => turn.plain.role !== turns.at(-1)!.plain.role) + 1;
  const answered = turns.slice(0, asking).findLastIndex((turn) => turn.plain.role !== "user") + 1;
  let known = 0;
  let lengths: number[] = Array(held.length + 1).fill(0);
  for (let i = 0; i < answered; i++) {
    const row = [0];
    for (let j = 0; j < held.length; j++) {
      row.push(isSame(i, j) ? lengths[j]! + 1 : Math.max(lengths[j + 1]!, row[j]!));
    }
    if (row.at(-1)! > lengths.at(-1)!) known = i + 1;
    lengths = row;
  }

  // A call that failed and is tried again has left its question at the end.
  let resent = Math.min(turns.length - known, held.length);
  const endsWith = (count: number) =>
    held.slice(-count).every((_, place) => isSame(known + place, held.length - count + place));
  while (resent && !endsWith(resent)) resent--;
  return turns.slice(known + resent);
}

/** Without spacing, which changes when an app joins or smooths a reply's parts. */
function identity({ role, content, tool_calls, tool_call_id }: Json): string {
  const calls = tool_calls?.map((call: Json) => call.id).join();
  return `${role} ${tool_call_id || calls || textOf(content).replace(/\s/g, "")}`;
}

function* batches(messages: Json[]): Generator<Json[]> {
  let [batch, size]: [Json[], number] = [[], 0];
  for (const message of messages) {
    const own = new TextEncoder().encode(JSON.stringify(message)).length;
    if (batch.length === BATCH_MESSAGES || (batch.length && size + own > BATCH_BYTES)) {
      yield batch;
      [batch, size] = [[], 0];
    }
    batch.push(message);
    size += own;
  }
  if (batch.length) yield batch;
}
