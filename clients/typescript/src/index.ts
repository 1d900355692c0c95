/** A client for Context Broker. */

export { Client, type ClientOptions, type ConversationOptions } from "./client.js";
export type { AddOptions, Conversation, WindowOptions } from "./conversation.js";
export type { CallOptions } from "./definitions.js";
export * from "./errors.js";
export type * from "./generated.js";
