/** The everyday case: add messages to a conversation, and get a window on it. */

import type { Client } from "./client.js";
import type {
  ConvDeleteResult,
  ConvRetrieveContextInput,
  ConvRetrieveContextResult,
  ConvStoreMessagesInput,
  ConvStoreMessagesResult,
} from "./generated.js";

// It brings what is known of the user from their other conversations.
const BUILD_TYPE = "knowledge-enriched";
const PARTICIPANT = "assistant";

type Message = string | object;
export type AddOptions = Pick<ConvStoreMessagesInput, "protocol" | "idempotency_key">;
export type WindowOptions = Omit<ConvRetrieveContextInput, "context_window_id"> & {
  build_type?: string;
};

/** If it is erased elsewhere, this throws NotFound, and does not make it again. */
export class Conversation {
  readonly client: Client;
  readonly #name: string;
  readonly #fields: object;
  readonly #windows = new Map<string, string>();
  #id: string | undefined;

  constructor(client: Client, name: string | undefined, fields: object) {
    this.client = client;
    this.#name = name ?? crypto.randomUUID();
    this.#fields = fields;
  }

  /** Make it if it is new, and give its id. */
  async open(): Promise<string> {
    if (this.#id === undefined) {
      const fields = { ...this.#fields, conversation_id: this.#name };
      this.#id = (await this.client.conv_create_conversation(fields)).id;
    }
    return this.#id;
  }

  /** Store all of the messages or none. A string is the user's. */
  add(...messages: Message[]): Promise<ConvStoreMessagesResult["messages"]> {
    return this.addAll(messages.flat());
  }

  /** As `add`, with a `protocol` or your own `idempotency_key`. */
  async addAll(
    given: readonly Message[],
    options: AddOptions = {},
  ): Promise<ConvStoreMessagesResult["messages"]> {
    const messages = given.map((m) => (typeof m === "string" ? { role: "user", content: m } : m));
    const input = { ...options, conversation_id: await this.open(), messages };
    return (await this.client.conv_store_messages(input)).messages;
  }

  /** The options are those of `conv_retrieve_context`, such as `query` and `protocol`. */
  async window(
    maxTokens?: number,
    { build_type = BUILD_TYPE, ...options }: WindowOptions = {},
  ): Promise<ConvRetrieveContextResult> {
    const view = `${maxTokens} ${build_type}`;
    let id = this.#windows.get(view);
    if (id === undefined) {
      ({ id } = await this.client.conv_create_context_window({
        conversation_id: await this.open(),
        participant_id: PARTICIPANT,
        build_type,
        max_tokens: maxTokens,
      }));
      this.#windows.set(view, id);
    }
    return this.client.conv_retrieve_context({ ...options, context_window_id: id });
  }

  /** Erase it with all that came from it. Using it again starts it afresh. */
  async delete(): Promise<ConvDeleteResult> {
    const erased = await this.client.conv_delete({ conversation_id: await this.open() });
    this.#id = undefined;
    this.#windows.clear();
    return erased;
  }
}
