/** What the generated code is made of. */

export interface CallOptions {
  /** Ends the call and its retries, which then throws the signal's reason. */
  signal?: AbortSignal | undefined;
}

/** How a tool may be called again. */
export interface Rules {
  /** It only reads, or its own arguments say which record it makes. */
  is_repeatable?: boolean;
  /** The argument that makes a write safe to repeat, which the client fills in. */
  key?: string;
  /** The argument that asks for the next page. */
  paging?: "offset" | "cursor" | "after_sequence" | "before_id";
  /** The field of the result that holds a page's items. */
  listing?: string[];
}

export type Json = Record<string, any>;
