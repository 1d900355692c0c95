// `make reference` writes this from the tool definitions.

import type { CallOptions, Rules } from "./definitions.js";

export type ConvCreateConversationInput = {
  /** Your own id or name. Repeating it is safe. */
  conversation_id?: string | null | undefined;
  /** Its name, if you give an id too. */
  conversation_name?: string | null | undefined;
  title?: string | null | undefined;
  /** A label for the workflow that it belongs to. */
  flow_id?: string | null | undefined;
  /** The end user whose memory it is. */
  user_id?: string | null | undefined;
  /** When it began (ISO 8601). Default: now. */
  created_at?: string | Date | null | undefined;
  /** Your own JSON values, to filter by later. */
  metadata?: object | null | undefined;
};

export type ConvCreateConversationResult = {
  id: string;
  /** The app's own, which stands for its id. */
  name: string | null;
  title: string | null;
  user_id: string | null;
  flow_id: string | null;
  project: string | null;
  created_at: string;
  updated_at: string;
  total_messages: number;
  total_tokens: number;
  metadata: Record<string, any>;
  conversation_id: string;
};

export type ConvStoreMessageInput = {
  /** Give this or context_window_id. */
  conversation_id?: string | null | undefined;
  /** Stands for its conversation. */
  context_window_id?: string | null | undefined;
  role: "system" | "user" | "assistant" | "tool";
  /** Who said it. The default is the role. */
  sender?: string | null | undefined;
  recipient?: string | null | undefined;
  /** Text, or a list of OpenAI content parts. */
  content?: string | ReadonlyArray<object> | null | undefined;
  /** An assistant's calls, in OpenAI's format. */
  tool_calls?: ReadonlyArray<object> | object | null | undefined;
  /** The call that a tool message answers. */
  tool_call_id?: string | null | undefined;
  /** OpenAI's word for `sender`. */
  name?: string | null | undefined;
  model_name?: string | null | undefined;
  /** Higher is worked on sooner. */
  priority?: number | null | undefined;
  /** When it was said (ISO 8601), in the speaker's zone. Default: now. */
  created_at?: string | Date | null | undefined;
  /** Makes a retry store nothing twice. */
  idempotency_key?: string | null | undefined;
  /** Marks a reply that broke off. */
  interrupted?: boolean | null | undefined;
  /** Keeps it verbatim in every window. */
  pinned?: boolean | null | undefined;
  /** Your own JSON values, to filter by later. */
  metadata?: object | null | undefined;
  /** As conv_get_history gives it, to copy a message whole. */
  original?: object | null | undefined;
  [providersField: string]: unknown;
};

export type ConvStoreMessageResult = {
  id: string;
  conversation_id: string;
  sequence_number: number;
  created_at: string;
  /** It repeated a message that is already stored. */
  was_collapsed: boolean;
  message_id: string;
};

export type ConvStoreMessagesInput = {
  /** Give this or context_window_id. */
  conversation_id?: string | null | undefined;
  /** Stands for its conversation. */
  context_window_id?: string | null | undefined;
  messages: ReadonlyArray<object>;
  /** Takes `messages` as this protocol writes them, and keeps them whole. */
  protocol?: "chat" | "responses" | "messages" | null | undefined;
  /** Makes a retry store nothing twice. */
  idempotency_key?: string | null | undefined;
};

export type ConvStoreMessagesResult = {
  messages: Array<{
    id: string;
    conversation_id: string;
    sequence_number: number;
    created_at: string;
    /** It repeated a message that is already stored. */
    was_collapsed: boolean;
    message_id: string;
  }>;
};

export type ConvUpdateInput = {
  conversation_id: string;
  /** An empty one removes the title. */
  title?: string | null | undefined;
  /** Takes the place of all that it had. */
  metadata?: object | null | undefined;
  /** Messages to keep verbatim in every window. */
  pin?: ReadonlyArray<string> | null | undefined;
  unpin?: ReadonlyArray<string> | null | undefined;
};

export type ConvUpdateResult = {
  id: string;
  /** The app's own, which stands for its id. */
  name: string | null;
  title: string | null;
  user_id: string | null;
  flow_id: string | null;
  project: string | null;
  created_at: string;
  updated_at: string;
  total_messages: number;
  total_tokens: number;
  metadata: Record<string, any>;
  conversation_id: string;
};

export type ConvGetHistoryInput = {
  conversation_id: string;
  /** Read this one message. Give its id, or its number in the conversation. */
  message_id?: string | number | null | undefined;
  /** With message_id: the character to start at. */
  offset?: number | null | undefined;
  /** With message_id: only the lines that hold this, and those around them. */
  contains?: string | null | undefined;
  /** Without after_sequence, keeps the newest. */
  limit?: number | null | undefined;
  /** Page forward. 0 is the start. */
  after_sequence?: number | null | undefined;
  /** Page backward. */
  before_sequence?: number | null | undefined;
};

export type ConvGetHistoryResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  messages: Array<{
    id: string;
    conversation_id: string;
    sequence_number: number;
    created_at: string;
    role: string;
    sender: string;
    recipient: string | null;
    content: string | Array<Record<string, any>> | null;
    tool_calls: Array<Record<string, any>> | null;
    tool_call_id: string | null;
    model_name: string | null;
    priority: number;
    repeat_count: number;
    /** It is the part of a reply that came before a failure. */
    interrupted: boolean;
    pinned: boolean;
    metadata: Record<string, any>;
    /** The minutes by which the speaker's clock was ahead. */
    utc_offset: number;
    /** Its `protocol` and `items` as they were sent, if those say more than the rest. */
    original: Record<string, any> | null;
    message_id: string;
  }>;
  /** For the rest of one message, if there is more. */
  next_offset: number | null;
};

export type ConvSearchInput = {
  /** Only this user's conversations. */
  user_id?: string | null | undefined;
  sender?: string | null | undefined;
  /** ISO 8601. */
  date_from?: string | Date | null | undefined;
  /** ISO 8601. A date alone includes that day. */
  date_to?: string | Date | null | undefined;
  /** Only records with all of these values. */
  metadata?: object | null | undefined;
  /** Leave out what is only the nearest there is. */
  related_only?: boolean | null | undefined;
  /** `text` is far shorter. */
  format?: "records" | "text" | null | undefined;
  limit?: number | null | undefined;
  /** Results to skip. */
  offset?: number | null | undefined;
  /** What they are about. Leave out to list them. */
  query?: string | null | undefined;
  /** Only this one. */
  conversation_id?: string | null | undefined;
  /** Only those of this name. */
  conversation_name?: string | null | undefined;
  flow_id?: string | null | undefined;
};

export type ConvSearchResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  /** With `format: text`, the results. The list is then empty. */
  text: string | null;
  conversations: Array<{
    id: string;
    /** The app's own, which stands for its id. */
    name: string | null;
    title: string | null;
    user_id: string | null;
    flow_id: string | null;
    project: string | null;
    created_at: string;
    updated_at: string;
    total_messages: number;
    total_tokens: number;
    metadata: Record<string, any>;
    relevance_score: number | null;
    conversation_id: string;
  }>;
  warnings: Array<string>;
};

export type ConvSearchMessagesInput = {
  /** Only this user's conversations. */
  user_id?: string | null | undefined;
  sender?: string | null | undefined;
  /** ISO 8601. */
  date_from?: string | Date | null | undefined;
  /** ISO 8601. A date alone includes that day. */
  date_to?: string | Date | null | undefined;
  /** Only records with all of these values. */
  metadata?: object | null | undefined;
  /** Leave out what is only the nearest there is. */
  related_only?: boolean | null | undefined;
  /** `text` is far shorter. */
  format?: "records" | "text" | null | undefined;
  limit?: number | null | undefined;
  /** Results to skip. */
  offset?: number | null | undefined;
  /** What to look for: a question, some words, or an identifier. */
  query: string;
  /** Only this conversation. */
  conversation_id?: string | null | undefined;
  role?: "system" | "user" | "assistant" | "tool" | null | undefined;
};

export type ConvSearchMessagesResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  /** With `format: text`, the results. The list is then empty. */
  text: string | null;
  messages: Array<{
    id: string;
    conversation_id: string;
    sequence_number: number;
    created_at: string;
    role: string;
    sender: string;
    /** The passage that matched. conv_get_history has all of it. */
    content: string;
    /** Higher is better. Comparable within one search. */
    score: number;
    metadata: Record<string, any>;
    utc_offset: number;
    /** Those of `content` that the query has a form of. */
    matched_words: Array<string>;
    message_id: string;
  }>;
  warnings: Array<string>;
};

export type ConvCreateContextWindowInput = {
  conversation_id: string;
  /** Who reads this window, such as an agent's name. */
  participant_id: string;
  /** Or passthrough, knowledge-enriched, agent, adaptive or your own. */
  build_type?: string | null | undefined;
  /** Overrides the build type's budget. */
  max_tokens?: number | null | undefined;
};

export type ConvCreateContextWindowResult = {
  id: string;
  conversation_id: string;
  participant_id: string;
  build_type: string;
  max_token_budget: number;
  created_at: string;
  context_window_id: string;
};

export type ConvRetrieveContextInput = {
  context_window_id: string;
  /** What to recall for. Default: the newest turns. */
  query?: string | null | undefined;
  /** Also say what entered, what was left out, and why. */
  explain?: boolean | null | undefined;
  /** Only look: keep nothing for the next read. */
  peek?: boolean | null | undefined;
  /** Also give its size and cost at this many last steps. */
  replay_steps?: number | null | undefined;
  format?: "messages" | "text" | null | undefined;
  /**
   * Give the messages as any provider of this protocol takes them. Without it they are an
   * OpenAI list, with each layer apart.
   */
  protocol?: "chat" | "responses" | "messages" | null | undefined;
  /** For adapters: plain messages, each with this framework's own form. */
  native?: string | null | undefined;
};

export type ConvRetrieveContextResult = {
  /** A message list in the protocol asked for. Empty when the format is text. */
  context_messages: Array<Record<string, any>>;
  /** The system prompt, for the protocol `messages`. */
  system: string | null;
  /** The window as one string, if asked for. */
  context_text: string | null;
  /** A tools array in that protocol: the brokered tools that fit this turn. */
  tools: Array<Record<string, any>>;
  /** What broker_call takes for each of them. */
  tool_routes: Record<string, {
    server: string;
    tool: string;
  }>;
  context_tiers: Record<string, {
    tokens: number;
    /** The messages, summaries or other records in this layer. */
    ids: Array<string>;
    first_sequence: number | null;
    last_sequence: number | null;
    /** What made its summaries. */
    method: string | null;
  }>;
  total_tokens_used: number;
  max_token_budget: number;
  warnings: Array<string>;
  explanation: {
    included: Array<{
      layer: string;
      ids: Array<string>;
      tokens: number;
      reason: string;
      details: Record<string, any>;
      /** What a layer quotes, or would have quoted. */
      text: string | null;
      /** Of verbatim messages, in a `chat` message list. */
      positions: Array<number>;
    }>;
    left_out: Array<{
      layer: string;
      ids: Array<string>;
      tokens: number;
      reason: string;
      details: Record<string, any>;
      /** What a layer quotes, or would have quoted. */
      text: string | null;
      /** Of verbatim messages, in a `chat` message list. */
      positions: Array<number>;
    }>;
    /** For each message of a `chat` list, its layer. */
    message_layers: Array<string>;
    /** The first that holds a stored message says in what form the window has it. */
    placements: Array<{
      form: string;
      layer: string | null;
      reason: string;
      message_id: string | null;
      first_sequence: number | null;
      last_sequence: number | null;
    }>;
  } | null;
  replay: {
    steps: Array<{
      /** Of the newest message that the model had. */
      sequence_number: number;
      tokens: number;
      /** With a prompt cache, in tokens at the plain price. */
      cost: number;
      /** Of every message up to that one. */
      history_tokens: number;
      history_cost: number;
      /** Older messages left the window at this step. */
      compacted: boolean;
    }>;
    has_earlier: boolean;
    read_price: number;
    write_price: number;
  } | null;
};

export type ConvSearchContextWindowsInput = {
  context_window_id?: string | null | undefined;
  conversation_id?: string | null | undefined;
  participant_id?: string | null | undefined;
  build_type?: string | null | undefined;
  limit?: number | null | undefined;
  /** Results to skip. */
  offset?: number | null | undefined;
};

export type ConvSearchContextWindowsResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  context_windows: Array<{
    id: string;
    conversation_id: string;
    participant_id: string;
    build_type: string;
    max_token_budget: number;
    created_at: string;
    context_window_id: string;
  }>;
};

export type ConvCompressInput = {
  context_window_id: string;
  /** It stays the window's until it is changed. */
  strategy?: "summarize" | "keyword_extract" | "semantic_cluster" | "temporal_compress" | null | undefined;
};

export type ConvCompressResult = {
  context_window_id: string;
  strategy: string;
  /** Messages up to this one will be summarised. */
  compressed_through: number;
};

export type SpacePutInput = {
  name: string;
  /** User ids, `group:NAME`, or `*` for everyone. Left out, they stay. */
  members?: ReadonlyArray<string> | null | undefined;
  /** Likewise. A writer may also read. */
  writers?: ReadonlyArray<string> | null | undefined;
};

export type SpacePutResult = {
  id: string;
  name: string;
  members: Array<string>;
  writers: Array<string>;
  created_at: string;
  updated_at: string;
};

export type SpaceListInput = {
  limit?: number | null | undefined;
  /** Results to skip. */
  offset?: number | null | undefined;
};

export type SpaceListResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  spaces: Array<{
    id: string;
    name: string;
    members: Array<string>;
    writers: Array<string>;
    created_at: string;
    updated_at: string;
  }>;
};

export type SpaceDeleteInput = {
  name: string;
};

export type SpaceDeleteResult = {
  name: string;
  memories: number;
  documents: number;
};

export type KnowledgeAddInput = {
  /** Whose memory. Needed unless already confined. */
  user_id?: string | null | undefined;
  /** A shared space, in place of user_id. */
  space?: string | null | undefined;
  project?: string | null | undefined;
  topic?: string | null | undefined;
  /** One fact, worded to stand by itself. */
  content?: string | null | undefined;
  /** With predicate and object, makes it an edge. */
  subject?: string | null | undefined;
  /** Such as lives_in, works_at or likes. */
  predicate?: string | null | undefined;
  object?: string | null | undefined;
  /** When it became true: a year, a month, a day or a time. Default: now. */
  valid_from?: string | null | undefined;
  /** When it stops being true. */
  invalid_at?: string | null | undefined;
  /** Sets how fast its rank fades. */
  category?: "ephemeral" | "contextual" | "factual" | "historical" | null | undefined;
  /** A memory that this one corrects or ends. */
  replaces?: string | null | undefined;
  /** Keeps it in the user's profile. */
  pinned?: boolean | null | undefined;
  /** Your own JSON values, to filter by later. */
  metadata?: object | null | undefined;
  /** In place of content: set `pinned` or `metadata` on this memory. */
  memory_id?: string | null | undefined;
  /** Makes a retry add nothing. */
  idempotency_key?: string | null | undefined;
};

export type KnowledgeAddResult = {
  id: string;
  user_id: string;
  content: string;
  subject: string | null;
  predicate: string | null;
  object: string | null;
  category: string;
  project: string | null;
  topic: string | null;
  /** Null if the start is not known. */
  valid_from: string | null;
  /** The first moment at which it was not true. */
  invalid_at: string | null;
  /** Null for an exact moment. */
  valid_from_precision: string | null;
  invalid_at_precision: string | null;
  superseded_by: string | null;
  /** When it was last said. */
  confirmed_at: string;
  created_at: string;
  /** What made it: direct, rules, or model:NAME. */
  method: string;
  /** The newest 20. */
  sources: Array<{
    /** Null if the fact was added directly. */
    message_id: string | null;
    conversation_id: string | null;
    said_at: string;
  }>;
  /** The user's sentence that it was last read from. */
  quote: string | null;
  pinned: boolean;
  /** The part of the profile that it belongs in. */
  section: string | null;
  metadata: Record<string, any>;
  /** Its idempotency_key was known, so nothing changed. */
  was_collapsed: boolean;
  /** Facts on the same matter. To end one, add this again with it as `replaces`. */
  may_contradict: Array<{
    id: string;
    content: string;
  }>;
  memory_id: string;
  space: string | null;
};

export type KnowledgeSearchInput = {
  /** Whose memory. Needed unless already confined. */
  user_id?: string | null | undefined;
  /** A shared space, in place of user_id. */
  space?: string | null | undefined;
  project?: string | null | undefined;
  topic?: string | null | undefined;
  /** Only records with all of these values. */
  metadata?: object | null | undefined;
  query: string;
  limit?: number | null | undefined;
  /** What was true then. */
  as_of?: string | Date | null | undefined;
  /** `text` is far shorter. */
  format?: "records" | "text" | null | undefined;
};

export type KnowledgeSearchResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  /** With `format: text`, the results. The list is then empty. */
  text: string | null;
  memories: Array<{
    id: string;
    user_id: string;
    content: string;
    subject: string | null;
    predicate: string | null;
    object: string | null;
    category: string;
    project: string | null;
    topic: string | null;
    /** Null if the start is not known. */
    valid_from: string | null;
    /** The first moment at which it was not true. */
    invalid_at: string | null;
    /** Null for an exact moment. */
    valid_from_precision: string | null;
    invalid_at_precision: string | null;
    superseded_by: string | null;
    /** When it was last said. */
    confirmed_at: string;
    created_at: string;
    /** What made it: direct, rules, or model:NAME. */
    method: string;
    /** The newest 20. */
    sources: Array<{
      /** Null if the fact was added directly. */
      message_id: string | null;
      conversation_id: string | null;
      said_at: string;
    }>;
    /** The user's sentence that it was last read from. */
    quote: string | null;
    pinned: boolean;
    /** The part of the profile that it belongs in. */
    section: string | null;
    metadata: Record<string, any>;
    score: number;
    /** Steps from an entity of the query, if a walk reached it. */
    hops: number | null;
    memory_id: string;
    space: string | null;
  }>;
  /** The triples of those memories. */
  relations: Array<{
    subject: string;
    predicate: string;
    object: string;
    memory_id: string;
  }>;
  warnings: Array<string>;
};

export type KnowledgeGetContextInput = {
  /** Whose memory. Needed unless already confined. */
  user_id?: string | null | undefined;
  /** A shared space, in place of user_id. */
  space?: string | null | undefined;
  project?: string | null | undefined;
  topic?: string | null | undefined;
  /** Only records with all of these values. */
  metadata?: object | null | undefined;
  query?: string | null | undefined;
  /** For a query. */
  limit?: number | null | undefined;
  /** What was true then. */
  as_of?: string | Date | null | undefined;
  /** For `context`. */
  max_tokens?: number | null | undefined;
  /** `text` is far shorter. */
  format?: "records" | "text" | null | undefined;
};

export type KnowledgeGetContextResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  /** Text for a prompt. Empty if no fact is related. */
  context: string;
  memories: Array<{
    id: string;
    user_id: string;
    content: string;
    subject: string | null;
    predicate: string | null;
    object: string | null;
    category: string;
    project: string | null;
    topic: string | null;
    /** Null if the start is not known. */
    valid_from: string | null;
    /** The first moment at which it was not true. */
    invalid_at: string | null;
    /** Null for an exact moment. */
    valid_from_precision: string | null;
    invalid_at_precision: string | null;
    superseded_by: string | null;
    /** When it was last said. */
    confirmed_at: string;
    created_at: string;
    /** What made it: direct, rules, or model:NAME. */
    method: string;
    /** The newest 20. */
    sources: Array<{
      /** Null if the fact was added directly. */
      message_id: string | null;
      conversation_id: string | null;
      said_at: string;
    }>;
    /** The user's sentence that it was last read from. */
    quote: string | null;
    pinned: boolean;
    /** The part of the profile that it belongs in. */
    section: string | null;
    metadata: Record<string, any>;
    score: number;
    /** Steps from an entity of the query, if a walk reached it. */
    hops: number | null;
    memory_id: string;
    space: string | null;
  }>;
  tokens_used: number;
  warnings: Array<string>;
};

export type KnowledgeListInput = {
  /** Whose memory. Needed unless already confined. */
  user_id?: string | null | undefined;
  /** A shared space, in place of user_id. */
  space?: string | null | undefined;
  project?: string | null | undefined;
  topic?: string | null | undefined;
  /** Only records with all of these values. */
  metadata?: object | null | undefined;
  /** Literal text, in any case. */
  contains?: string | null | undefined;
  /** Also list what is no longer true. */
  include_expired?: boolean | null | undefined;
  limit?: number | null | undefined;
  /** Results to skip. */
  offset?: number | null | undefined;
  /** `text` is far shorter. */
  format?: "records" | "text" | null | undefined;
};

export type KnowledgeListResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  /** With `format: text`, the results. The list is then empty. */
  text: string | null;
  memories: Array<{
    id: string;
    user_id: string;
    content: string;
    subject: string | null;
    predicate: string | null;
    object: string | null;
    category: string;
    project: string | null;
    topic: string | null;
    /** Null if the start is not known. */
    valid_from: string | null;
    /** The first moment at which it was not true. */
    invalid_at: string | null;
    /** Null for an exact moment. */
    valid_from_precision: string | null;
    invalid_at_precision: string | null;
    superseded_by: string | null;
    /** When it was last said. */
    confirmed_at: string;
    created_at: string;
    /** What made it: direct, rules, or model:NAME. */
    method: string;
    /** The newest 20. */
    sources: Array<{
      /** Null if the fact was added directly. */
      message_id: string | null;
      conversation_id: string | null;
      said_at: string;
    }>;
    /** The user's sentence that it was last read from. */
    quote: string | null;
    pinned: boolean;
    /** The part of the profile that it belongs in. */
    section: string | null;
    metadata: Record<string, any>;
    memory_id: string;
    space: string | null;
  }>;
};

export type KnowledgeDeleteInput = {
  memory_id: string;
};

export type KnowledgeDeleteResult = {
  memory_id: string;
  deleted: boolean;
};

export type DocPutInput = {
  /** Whose memory. Needed unless already confined. */
  user_id?: string | null | undefined;
  /** A shared space, in place of user_id. */
  space?: string | null | undefined;
  /** Such as its file's. The same name and owner replaces. */
  name: string;
  /** Text, Markdown or HTML. */
  content?: string | null | undefined;
  /** Or a file in base64: also PDF or DOCX. */
  data?: string | null | undefined;
  project?: string | null | undefined;
  /** Your own JSON values, to filter by later. */
  metadata?: object | null | undefined;
};

export type DocPutResult = {
  id: string;
  name: string;
  project: string | null;
  format: string;
  /** Of the file or the text, as it was sent. */
  sha256: string;
  pages: number | null;
  passages: number;
  metadata: Record<string, any>;
  created_at: string;
  updated_at: string;
  warnings: Array<string>;
  user_id: string | null;
  space: string | null;
};

export type DocSearchInput = {
  /** Whose memory. Needed unless already confined. */
  user_id?: string | null | undefined;
  /** A shared space, in place of user_id. */
  space?: string | null | undefined;
  /** Leave it out to list the documents. */
  query?: string | null | undefined;
  /** Only records with all of these values. */
  metadata?: object | null | undefined;
  limit?: number | null | undefined;
  offset?: number | null | undefined;
  /** `text` is far shorter. */
  format?: "records" | "text" | null | undefined;
};

export type DocSearchResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  /** With `format: text`, the results. The list is then empty. */
  text: string | null;
  passages: Array<{
    document_id: string;
    name: string;
    /** Its place in the document, which doc_get takes as `offset`. */
    number: number;
    heading: string;
    page: number | null;
    content: string;
    score: number | null;
    user_id: string | null;
    space: string | null;
  }>;
  /** With no `query`. */
  documents: Array<{
    id: string;
    name: string;
    project: string | null;
    format: string;
    /** Of the file or the text, as it was sent. */
    sha256: string;
    pages: number | null;
    passages: number;
    metadata: Record<string, any>;
    created_at: string;
    updated_at: string;
    user_id: string | null;
    space: string | null;
  }>;
  warnings: Array<string>;
};

export type DocGetInput = {
  document_id: string;
  /** The number of the first passage to give. */
  offset?: number | null | undefined;
  limit?: number | null | undefined;
};

export type DocGetResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  document: {
    id: string;
    name: string;
    project: string | null;
    format: string;
    /** Of the file or the text, as it was sent. */
    sha256: string;
    pages: number | null;
    passages: number;
    metadata: Record<string, any>;
    created_at: string;
    updated_at: string;
    user_id: string | null;
    space: string | null;
  };
  passages: Array<{
    document_id: string;
    name: string;
    /** Its place in the document, which doc_get takes as `offset`. */
    number: number;
    heading: string;
    page: number | null;
    content: string;
    score: number | null;
    user_id: string | null;
    space: string | null;
  }>;
};

export type DocDeleteInput = {
  document_id: string;
};

export type DocDeleteResult = {
  document_id: string;
  deleted: boolean;
};

export type EventsListInput = {
  /** The last `next_cursor`. 0 is the start. */
  cursor?: number | null | undefined;
  limit?: number | null | undefined;
};

export type EventsListResult = {
  events: Array<{
    cursor: number;
    /** Such as memory.added, memory.updated or user.erased. */
    type: string;
    user_id: string | null;
    record_id: string | null;
    created_at: string;
  }>;
  next_cursor: number;
  has_more: boolean;
};

export type InspectSchemaInput = {
  /** Act within this end user's graph. */
  user_id?: string | null | undefined;
  /** Act within this project. */
  project?: string | null | undefined;
};

export type InspectSchemaResult = {
  labels: Array<{
    label: string;
    count: number;
    /** Property names, commonest first. */
    properties: Array<string>;
  }>;
  relationship_types: Array<{
    type: string;
    count: number;
    properties: Array<string>;
    connects: Array<{
      source: string;
      target: string;
    }>;
  }>;
  /** Whether rarer labels or types were left out. */
  has_more: boolean;
};

export type CreateEntityInput = {
  /** Act within this end user's graph. */
  user_id?: string | null | undefined;
  /** Act within this project. */
  project?: string | null | undefined;
  /** What kind of thing it is, such as Service or Invoice. */
  label: string;
  /** Any JSON object. */
  properties?: object | null | undefined;
};

export type CreateEntityResult = {
  id: string;
  properties: Record<string, any>;
  user_id: string | null;
  project: string | null;
  agent: string | null;
  created_at: string;
  label: string;
  /** Whether a fact brought it in, and not create_entity. */
  from_facts: boolean;
  /** Set if the name is unused but close to one in use. */
  hint: string | null;
  entity_id: string;
};

export type CreateRelationshipInput = {
  /** Act within this end user's graph. */
  user_id?: string | null | undefined;
  /** Act within this project. */
  project?: string | null | undefined;
  /** The entity that it starts from. */
  source_id: string;
  /** The entity that it points to. */
  target_id: string;
  /** Such as DEPENDS_ON. */
  relationship_type: string;
  /** Any JSON object. */
  properties?: object | null | undefined;
};

export type CreateRelationshipResult = {
  id: string;
  properties: Record<string, any>;
  user_id: string | null;
  project: string | null;
  agent: string | null;
  created_at: string;
  source_id: string;
  target_id: string;
  relationship_type: string;
  /** Set if the name is unused but close to one in use. */
  hint: string | null;
};

export type FindEntitiesInput = {
  /** Act within this end user's graph. */
  user_id?: string | null | undefined;
  /** Act within this project. */
  project?: string | null | undefined;
  /** Those that facts mention are 'Entity'. */
  label?: string | null | undefined;
  /** Values that an entity must have, matched exactly. */
  properties?: object | null | undefined;
  limit?: number | null | undefined;
  /** Results to skip. */
  offset?: number | null | undefined;
};

export type FindEntitiesResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  entities: Array<{
    id: string;
    properties: Record<string, any>;
    user_id: string | null;
    project: string | null;
    agent: string | null;
    created_at: string;
    label: string;
    /** Whether a fact brought it in, and not create_entity. */
    from_facts: boolean;
    entity_id: string;
  }>;
  /** Set if the name is unused but close to one in use. */
  hint: string | null;
};

export type DeleteEntityInput = {
  entity_id: string;
};

export type DeleteEntityResult = {
  entity_id: string;
  relationships_deleted: number;
};

export type QueryGraphInput = {
  /** Act within this end user's graph. */
  user_id?: string | null | undefined;
  /** Act within this project. */
  project?: string | null | undefined;
  /** Such as MATCH (a {name: $name})-[r]->(b) RETURN r, b.name */
  query: string;
  /** A value for each $name. */
  parameters?: object | null | undefined;
};

export type QueryGraphResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  /** Each maps the names after RETURN to their values. */
  rows: Array<Record<string, any>>;
};

export type GraphRebuildInput = {
};

export type GraphRebuildResult = {
  /** How many tenants are being rebuilt. 0 with no Neptune. */
  tenants: number;
};

export type TraceRecordInput = {
  /** What was to be achieved. */
  intent: string;
  /** What limited the choice. */
  constraints?: ReadonlyArray<string> | null | undefined;
  /** What was done. */
  action: string;
  /** Why that, and not something else. */
  justification: string;
  /** Topics. Rules that share one form a skill. */
  concepts?: ReadonlyArray<string> | null | undefined;
  tool_calls?: ReadonlyArray<object> | null | undefined;
  domain?: string | null | undefined;
  user_id?: string | null | undefined;
  project?: string | null | undefined;
};

export type TraceRecordResult = {
  id: string;
  intent: string;
  constraints: Array<string>;
  action: string;
  justification: string;
  concepts: Array<string>;
  tool_calls: Array<{
    name: string;
    /** Any JSON. The first 500 characters stay. */
    arguments: string;
    success: boolean | null;
  }>;
  domain: string | null;
  user_id: string | null;
  project: string | null;
  agent: string | null;
  confidence: number;
  successes: number;
  failures: number;
  status: string;
  /** Earlier traces like it, found in the background. */
  precedents: Array<string>;
  method: string;
  conversation_id: string | null;
  created_at: string;
  trace_id: string;
};

export type TraceValidateInput = {
  trace_id: string;
  success: boolean;
};

export type TraceValidateResult = {
  id: string;
  intent: string;
  constraints: Array<string>;
  action: string;
  justification: string;
  concepts: Array<string>;
  tool_calls: Array<{
    name: string;
    /** Any JSON. The first 500 characters stay. */
    arguments: string;
    success: boolean | null;
  }>;
  domain: string | null;
  user_id: string | null;
  project: string | null;
  agent: string | null;
  confidence: number;
  successes: number;
  failures: number;
  status: string;
  /** Earlier traces like it, found in the background. */
  precedents: Array<string>;
  method: string;
  conversation_id: string | null;
  created_at: string;
  trace_id: string;
};

export type TraceSearchInput = {
  user_id?: string | null | undefined;
  project?: string | null | undefined;
  /** Leave out to list the newest. */
  query?: string | null | undefined;
  limit?: number | null | undefined;
  offset?: number | null | undefined;
};

export type TraceSearchResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  traces: Array<{
    id: string;
    intent: string;
    constraints: Array<string>;
    action: string;
    justification: string;
    concepts: Array<string>;
    tool_calls: Array<{
      name: string;
      /** Any JSON. The first 500 characters stay. */
      arguments: string;
      success: boolean | null;
    }>;
    domain: string | null;
    user_id: string | null;
    project: string | null;
    agent: string | null;
    confidence: number;
    successes: number;
    failures: number;
    status: string;
    /** Earlier traces like it, found in the background. */
    precedents: Array<string>;
    method: string;
    conversation_id: string | null;
    created_at: string;
    score: number | null;
    trace_id: string;
  }>;
  warnings: Array<string>;
};

export type TraceStatsInput = {
  user_id?: string | null | undefined;
  project?: string | null | undefined;
  limit?: number | null | undefined;
};

export type TraceStatsResult = {
  tools: Array<{
    name: string;
    calls: number;
    failed_calls: number;
    traces: number;
    /** Of the traces that used it. */
    successes: number;
    failures: number;
  }>;
};

export type TraceConsolidateInput = {
  user_id?: string | null | undefined;
  project?: string | null | undefined;
};

export type TraceConsolidateResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  /** Those learnt so far, up to 100 of each kind. */
  rules: Array<{
    id: string;
    kind: string;
    name: string;
    description: string;
    body: string;
    tags: Array<string>;
    globs: Array<string>;
    user_id: string | null;
    project: string | null;
    agent: string | null;
    provenance: {
      repository: string | null;
      commit: string | null;
      license: string | null;
      path: string | null;
    } | null;
    origin: string;
    /** Whether an admin gave it. Null if not known. */
    by_admin: boolean | null;
    /** An admin's word on sharing what was learnt from one user. */
    review: string | null;
    updated_at: string;
  }>;
  anti_patterns: Array<{
    id: string;
    kind: string;
    name: string;
    description: string;
    body: string;
    tags: Array<string>;
    globs: Array<string>;
    user_id: string | null;
    project: string | null;
    agent: string | null;
    provenance: {
      repository: string | null;
      commit: string | null;
      license: string | null;
      path: string | null;
    } | null;
    origin: string;
    /** Whether an admin gave it. Null if not known. */
    by_admin: boolean | null;
    /** An admin's word on sharing what was learnt from one user. */
    review: string | null;
    updated_at: string;
  }>;
  skills: Array<{
    id: string;
    kind: string;
    name: string;
    description: string;
    body: string;
    tags: Array<string>;
    globs: Array<string>;
    user_id: string | null;
    project: string | null;
    agent: string | null;
    provenance: {
      repository: string | null;
      commit: string | null;
      license: string | null;
      path: string | null;
    } | null;
    origin: string;
    /** Whether an admin gave it. Null if not known. */
    by_admin: boolean | null;
    /** An admin's word on sharing what was learnt from one user. */
    review: string | null;
    updated_at: string;
  }>;
  changes: number;
};

export type TraceDeleteInput = {
  trace_id: string;
};

export type TraceDeleteResult = {
  trace_id: string;
  deleted: boolean;
};

export type GuidancePutInput = {
  user_id?: string | null | undefined;
  project?: string | null | undefined;
  kind: "skill" | "rule" | "agent";
  name: string;
  /** When it applies. Tasks are matched against this. */
  description: string;
  body?: string | null | undefined;
  /** The files that it is for, as in gitignore. */
  globs?: ReadonlyArray<string> | null | undefined;
  tags?: ReadonlyArray<string> | null | undefined;
  provenance?: object | null | undefined;
};

export type GuidancePutResult = {
  id: string;
  kind: string;
  name: string;
  description: string;
  body: string;
  tags: Array<string>;
  globs: Array<string>;
  user_id: string | null;
  project: string | null;
  agent: string | null;
  provenance: {
    repository: string | null;
    commit: string | null;
    license: string | null;
    path: string | null;
  } | null;
  origin: string;
  /** Whether an admin gave it. Null if not known. */
  by_admin: boolean | null;
  /** An admin's word on sharing what was learnt from one user. */
  review: string | null;
  updated_at: string;
};

export type GuidanceDeleteInput = {
  user_id?: string | null | undefined;
  project?: string | null | undefined;
  kind: "skill" | "rule" | "agent";
  name: string;
};

export type GuidanceDeleteResult = {
  kind: string;
  name: string;
  deleted: boolean;
};

export type GuidanceReviewInput = {
  /** From list_skills with `waiting`. */
  id: string;
  /** True shares it. False leaves it, or puts it back, with its user. */
  approve: boolean;
  /** Words to share in place of its own. */
  description?: string | null | undefined;
};

export type GuidanceReviewResult = {
  id: string;
  kind: string;
  name: string;
  description: string;
  body: string;
  tags: Array<string>;
  globs: Array<string>;
  user_id: string | null;
  project: string | null;
  agent: string | null;
  provenance: {
    repository: string | null;
    commit: string | null;
    license: string | null;
    path: string | null;
  } | null;
  origin: string;
  /** Whether an admin gave it. Null if not known. */
  by_admin: boolean | null;
  /** An admin's word on sharing what was learnt from one user. */
  review: string | null;
  updated_at: string;
};

export type ListSkillsInput = {
  user_id?: string | null | undefined;
  project?: string | null | undefined;
  kind?: "skill" | "rule" | "agent" | "anti_pattern" | null | undefined;
  /** Each owner's, with its id, where names repeat. */
  every_version?: boolean | null | undefined;
  /** Instead, users' lessons that await guidance_review. */
  waiting?: boolean | null | undefined;
  limit?: number | null | undefined;
  /** Results to skip. */
  offset?: number | null | undefined;
};

export type ListSkillsResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  skills: Array<{
    name: string;
    description: string;
    project: string | null;
    id: string | null;
    user_id: string | null;
    agent: string | null;
    kind: string | null;
    tags: Array<string> | null;
  }>;
};

export type LoadSkillInput = {
  user_id?: string | null | undefined;
  project?: string | null | undefined;
  name: string;
  kind?: "skill" | "rule" | "agent" | "anti_pattern" | null | undefined;
  /** Which one, where several have that name. */
  id?: string | null | undefined;
};

export type LoadSkillResult = {
  id: string;
  kind: string;
  name: string;
  description: string;
  body: string;
  tags: Array<string>;
  globs: Array<string>;
  user_id: string | null;
  project: string | null;
  agent: string | null;
  provenance: {
    repository: string | null;
    commit: string | null;
    license: string | null;
    path: string | null;
  } | null;
  origin: string;
  /** Whether an admin gave it. Null if not known. */
  by_admin: boolean | null;
  /** An admin's word on sharing what was learnt from one user. */
  review: string | null;
  updated_at: string;
};

export type RouteTaskInput = {
  /** The task. */
  user_message: string;
  open_files?: ReadonlyArray<string> | null | undefined;
  /** For `text`. */
  max_tokens?: number | null | undefined;
  /** The most of each kind. */
  limits?: object | null | undefined;
  /** Whose memories and own lessons to include. */
  user_id?: string | null | undefined;
  project?: string | null | undefined;
};

export type RouteTaskResult = {
  recommended_agents: Array<string>;
  /** Names, for load_skill. */
  recommended_skills: Array<string>;
  applicable_rules: Array<string>;
  anti_patterns: Array<string>;
  relevant_memory: Array<{
    topic: string | null;
    fact: string;
    score: number;
  }>;
  /** All of the above, for a prompt. */
  text: string;
  tokens_used: number;
  latency_ms: number;
  warnings: Array<string>;
};

export type BrokerCatalogInput = {
};

export type BrokerCatalogResult = {
  servers: Array<{
    name: string;
    tool_count: number;
    /** Its description, tags and tools' names, cut to fit. */
    description: string;
    status: string | null;
    error: string | null;
  }>;
  skills: Array<{
    name: string;
    description: string;
    project: string | null;
    id: string | null;
    user_id: string | null;
    agent: string | null;
    kind: string | null;
    tags: Array<string> | null;
  }>;
  warnings: Array<string>;
};

export type BrokerExpandInput = {
  server: string;
  /** Results to skip. */
  offset?: number | null | undefined;
};

export type BrokerExpandResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  tools: Array<{
    name: string;
    description: string;
    input_schema: Record<string, any>;
    output_schema: Record<string, any> | null;
    annotations: any;
  }>;
  warnings: Array<string>;
};

export type BrokerMatchInput = {
  /** What you want to do. */
  intent: string;
  limit?: number | null | undefined;
};

export type BrokerMatchResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  matches: Array<{
    server: string;
    tool: string;
    score: number;
    description: string;
    input_schema: Record<string, any>;
    output_schema: Record<string, any> | null;
    annotations: any;
  }>;
  warnings: Array<string>;
};

export type BrokerCallInput = {
  server: string;
  tool: string;
  arguments?: object | null | undefined;
  /** What you gave broker_match, so that it learns. */
  intent?: string | null | undefined;
  /** The uri of a resource_link from this tool, to read in place of a call. */
  link?: string | null | undefined;
};

export type BrokerCallResult = {
};

export type ImperatorChatInput = {
  message: string;
  /** Default: your standing one. */
  conversation_id?: string | null | undefined;
};

export type ImperatorChatResult = {
  response: string;
  /** Null if nothing was stored. */
  conversation_id: string | null;
};

export type ChatLastRequestInput = {
  conversation_id?: string | null | undefined;
  /** A reply's X-Correlation-Id. */
  correlation_id?: string | null | undefined;
  /** A reply, or its question. */
  message_id?: string | null | undefined;
  /** Its place in the conversation. */
  turn?: number | null | undefined;
};

export type ChatLastRequestResult = {
  /** Null if no such turn is on record. */
  request: {
    conversation_id: string;
    correlation_id: string | null;
    /** Its reply, if that was stored. */
    message_id: string | null;
    /** The last message that it sent. */
    question_id: string | null;
    turn: number;
    /** How many the conversation has on record. */
    turns: number;
    sent_at: string;
    protocol: string;
    build_type: string;
    /** Of the request as it was sent, with its prompt and tools. */
    tokens: number;
    /** Whether its prompt, tools and history are those sent. */
    is_same: boolean;
    /** The facts and other records that it quoted. */
    memory_ids: Array<string>;
    /** What it quoted, and where each line is from. */
    memory: Array<{
      id: string;
      /** message, fact, document, decision, or a kind of guidance. */
      kind: string;
      text: string;
      /** Whether it goes with the user's newest words. */
      is_new: boolean;
      /** Of its speaker, its document or its lesson. */
      name: string | null;
      passage: number | null;
      user_id: string | null;
      space: string | null;
      conversation_id: string | null;
      message_id: string | null;
      said_at: string | null;
      forget_tool: string | null;
      forget_arguments: Record<string, any>;
    }>;
    system_prompt: string;
    /** Without the client's options. */
    body: Record<string, any>;
    /** Its history, as plain chat. */
    messages: Array<Record<string, any>>;
  } | null;
};

export type ExportRecordsInput = {
  /** Only this user's. Default: the whole tenant. */
  user_id?: string | null | undefined;
  /** The last page's `next_cursor`. */
  cursor?: string | null | undefined;
};

export type ExportRecordsResult = {
  records: Array<Record<string, any>>;
  /** Null after the last page. */
  next_cursor: string | null;
  /** For the operator, on the last page: tenants whose data is not in this export. */
  other_tenants: Array<string>;
};

export type ImportRecordsInput = {
  /** As the first call of this import returned it. */
  since?: number | null | undefined;
  /** Bring back what was erased before it began. */
  restore_erased?: boolean | null | undefined;
  /** In order. */
  records: ReadonlyArray<object>;
};

export type ImportRecordsResult = {
  added: Record<string, number>;
  already_there: Record<string, number>;
  failures: Array<string>;
  /** Records left out, because they were erased. */
  erased: number;
  /** Those among them. Leave their messages out too. */
  erased_conversations: Array<string>;
  /** Send it with the rest of this import. */
  since: number;
};

export type ImportMessagesInput = {
  /** It is made, with the fields here, if it is new. */
  conversation_id: string;
  /** Its name, if you give an id too. */
  conversation_name?: string | null | undefined;
  title?: string | null | undefined;
  /** A label for the workflow that it belongs to. */
  flow_id?: string | null | undefined;
  /** The end user whose memory it is. */
  user_id?: string | null | undefined;
  /** When it began (ISO 8601). Default: now. */
  created_at?: string | Date | null | undefined;
  /** Your own JSON values, to filter by later. */
  metadata?: object | null | undefined;
  /** If no user_id or key names one. */
  default_user_id?: string | null | undefined;
  /** As the first call of this import returned it. */
  since?: number | null | undefined;
  /** Bring back what was erased before it began. */
  restore_erased?: boolean | null | undefined;
  project?: string | null | undefined;
  /** Conversations whose messages it may repeat. The copies are not stored. */
  forked_from?: ReadonlyArray<string> | null | undefined;
  /** Each has an idempotency_key, and is a message or a `protocol` with `items`. */
  messages: ReadonlyArray<object>;
};

export type ImportMessagesResult = {
  added: number;
  already_there: number;
  /** What was erased. Nothing was stored. */
  erased: string | null;
  /** How many were not stored, because they were erased. */
  left_out: number;
  /** Send it with the rest of this import. */
  since: number;
  user_id: string | null;
  /** The conversation had no messages before. */
  is_new: boolean;
  skipped: Record<string, number>;
  failures: Array<string>;
};

export type ImportFactInput = {
  /** Whose memory. Needed unless already confined. */
  user_id?: string | null | undefined;
  /** A shared space, in place of user_id. */
  space?: string | null | undefined;
  project?: string | null | undefined;
  topic?: string | null | undefined;
  /** One fact, worded to stand by itself. */
  content?: string | null | undefined;
  /** With predicate and object, makes it an edge. */
  subject?: string | null | undefined;
  /** Such as lives_in, works_at or likes. */
  predicate?: string | null | undefined;
  object?: string | null | undefined;
  /** When it became true: a year, a month, a day or a time. Default: now. */
  valid_from?: string | null | undefined;
  /** When it stops being true. */
  invalid_at?: string | null | undefined;
  /** Sets how fast its rank fades. */
  category?: "ephemeral" | "contextual" | "factual" | "historical" | null | undefined;
  /** A memory that this one corrects or ends. */
  replaces?: string | null | undefined;
  /** Keeps it in the user's profile. */
  pinned?: boolean | null | undefined;
  /** Your own JSON values, to filter by later. */
  metadata?: object | null | undefined;
  /** In place of content: set `pinned` or `metadata` on this memory. */
  memory_id?: string | null | undefined;
  /** Makes a retry add nothing. */
  idempotency_key?: string | null | undefined;
  /** As the first call of this import returned it. */
  since?: number | null | undefined;
  /** Bring back what was erased before it began. */
  restore_erased?: boolean | null | undefined;
};

export type ImportFactResult = {
  added: number;
  already_there: number;
  /** What was erased. Nothing was stored. */
  erased: string | null;
  /** How many were not stored, because they were erased. */
  left_out: number;
  /** Send it with the rest of this import. */
  since: number;
};

export type ProjectClaimInput = {
  /** The end user whose memory it is. */
  user_id?: string | null | undefined;
  /** If no user_id or key names one. */
  default_user_id?: string | null | undefined;
  /** The name of the repository's folder. */
  name: string;
  /** Another that its sessions may be under. */
  old_name?: string | null | undefined;
  /** Digests that tell the repository from others, the surest first. */
  marks?: ReadonlyArray<string> | null | undefined;
};

export type ProjectClaimResult = {
  project: string;
};

export type ConvBriefingInput = {
  /** The end user whose memory it is. */
  user_id?: string | null | undefined;
  /** If no user_id or key names one. */
  default_user_id?: string | null | undefined;
  /** The project that the session works in. */
  project?: string | null | undefined;
  /** The session's own, stored yet or not. */
  conversation_id?: string | null | undefined;
  /** Tell of that session, and not of earlier ones. */
  compacted?: boolean | null | undefined;
  /** The prompt in hand. Then only what bears on it is told. */
  query?: string | null | undefined;
  /** From this session's earlier briefings, to leave out. */
  told?: ReadonlyArray<string> | null | undefined;
  max_tokens?: number | null | undefined;
};

export type ConvBriefingResult = {
  /** Under 10,000 bytes. Empty if there is nothing to tell. */
  text: string;
  /** Names for what it tells. They hold no text. */
  told: Array<string>;
};

export type ConvDeleteInput = {
  conversation_id: string;
  /** Erase only these. */
  message_ids?: ReadonlyArray<string> | null | undefined;
  /** Forget these sentences of one message, and others that say the same. */
  quote?: string | null | undefined;
};

export type ConvDeleteResult = {
  conversations: number;
  messages: number;
  summaries: number;
  memories: number;
  traces: number;
};

export type UserEraseInput = {
  user_id: string;
};

export type UserEraseResult = {
  conversations: number;
  messages: number;
  summaries: number;
  memories: number;
  traces: number;
  entities: number;
  intents: number;
  /** Their keys, which are revoked. */
  keys: number;
};

export type UserMergeInput = {
  /** The visitor, who is left with nothing. */
  user_id: string;
  /** The user who gets it all. */
  into: string;
};

export type UserMergeResult = {
  conversations: number;
  memories: number;
  entities: number;
  relationships: number;
  traces: number;
  guidance: number;
  documents: number;
  /** By id, those whose name `into` already had. */
  renamed: Record<string, string>;
};

export type TenantEraseInput = {
  tenant: string;
  /** The tenant's name again. */
  confirm?: string | null | undefined;
};

export type TenantEraseResult = {
  conversations: number;
  messages: number;
  memories: number;
  documents: number;
  keys: number;
};

export type UpkeepRunInput = {
};

export type UpkeepRunResult = {
  queued: boolean;
};

export type JobsStatusInput = {
};

export type JobsStatusResult = {
  /** Jobs that are waiting, batching, retrying or running. */
  pending: number;
  /** Jobs that have used up their retries. */
  failed: number;
  kinds: Record<string, {
    kind: string;
    pending: number;
    running: number;
    retrying: number;
    failed: number;
    oldest_seconds: number;
  }>;
  failures: Array<{
    tenant: string;
    kind: string;
    subject: string;
    attempts: number;
    dead: boolean;
    error: string;
    next_try_at: string | null;
    correlation_id: string;
  }>;
  /** The latest items done without a model. */
  passed_over: Array<{
    tenant: string;
    kind: string;
    subject: string;
    item: string;
    reason: string;
    passed_at: string;
  }>;
};

export type JobsRetryInput = {
  /** Only jobs of this kind, such as embedding. */
  kind?: string | null | undefined;
};

export type JobsRetryResult = {
  retried: number;
};

export type KeyCreateInput = {
  /** Only the operator may name another tenant. */
  tenant?: string | null | undefined;
  /** admin, agent, reader, or a role from the settings. */
  role?: string | null | undefined;
  /** A note of what the key is for. */
  name?: string | null | undefined;
  /** The agent that this key always acts as. */
  agent?: string | null | undefined;
  /** The one user that this key is confined to. */
  user_id?: string | null | undefined;
  /** The one project that it is confined to. */
  project?: string | null | undefined;
  /** ISO 8601. A date alone includes that day. */
  expires_at?: string | Date | null | undefined;
};

export type KeyCreateResult = {
  id: string;
  tenant: string;
  prefix: string;
  role: string;
  name: string | null;
  agent: string | null;
  user_id: string | null;
  project: string | null;
  created_at: string;
  expires_at: string | null;
  revoked_at: string | null;
  /** The key itself. It is shown this once. */
  key: string;
  key_id: string;
};

export type KeyListInput = {
  /** For the operator: one tenant, not all. */
  tenant?: string | null | undefined;
  limit?: number | null | undefined;
  /** Results to skip. */
  offset?: number | null | undefined;
};

export type KeyListResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  keys: Array<{
    id: string;
    tenant: string;
    prefix: string;
    role: string;
    name: string | null;
    agent: string | null;
    user_id: string | null;
    project: string | null;
    created_at: string;
    expires_at: string | null;
    revoked_at: string | null;
    key_id: string;
  }>;
};

export type KeyRevokeInput = {
  /** The key's id, from key_create or key_list. */
  key_id: string;
};

export type KeyRevokeResult = {
  id: string;
  tenant: string;
  prefix: string;
  role: string;
  name: string | null;
  agent: string | null;
  user_id: string | null;
  project: string | null;
  created_at: string;
  expires_at: string | null;
  revoked_at: string | null;
  key_id: string;
};

export type AuditSearchInput = {
  /** The broker's own tools are context-broker's. */
  server?: string | null | undefined;
  tool?: string | null | undefined;
  agent_role?: string | null | undefined;
  agent?: string | null | undefined;
  user_id?: string | null | undefined;
  key_id?: string | null | undefined;
  success?: boolean | null | undefined;
  /** Such as forbidden. */
  error?: string | null | undefined;
  /** For its role, or a key that has ended. */
  denied?: boolean | null | undefined;
  correlation_id?: string | null | undefined;
  date_from?: string | Date | null | undefined;
  date_to?: string | Date | null | undefined;
  /** The last id of a page. */
  before_id?: number | null | undefined;
  limit?: number | null | undefined;
};

export type AuditSearchResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  records: Array<{
    id: number;
    ts: string;
    tenant: string;
    agent_role: string;
    agent: string | null;
    user_id: string | null;
    server: string;
    tool: string;
    args_hash: string | null;
    success: boolean;
    result_size: number | null;
    duration_ms: number;
    error: string | null;
    correlation_id: string;
    key_id: string | null;
    key_name: string | null;
    key_prefix: string | null;
  }>;
  warnings: Array<string>;
};

export type MetricsGetInput = {
};

export type MetricsGetResult = {
  /** Prometheus's text format. */
  metrics: string;
};

export type OverviewGetInput = {
  limit?: number | null | undefined;
  /** Results to skip. */
  offset?: number | null | undefined;
};

export type OverviewGetResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  tenant: string;
  role: string;
  build_types: Array<string>;
  users: Array<{
    user_id: string;
    conversations: number;
    documents: number;
  }>;
};

export type ProvidersCheckInput = {
};

export type ProvidersCheckResult = {
  checks: Record<string, {
    status: string;
    detail: string;
  }>;
};

export type UsageGetInput = {
  /** With none, one row has the total. */
  group_by?: ReadonlyArray<"tenant" | "user" | "agent" | "conversation" | "day" | "model" | "purpose"> | null | undefined;
  user_id?: string | null | undefined;
  conversation_id?: string | null | undefined;
  /** A proxied reply: the calls of its turn. */
  message_id?: string | null | undefined;
  /** The calls of one request. */
  correlation_id?: string | null | undefined;
  /** ISO 8601. Days are in UTC. */
  date_from?: string | Date | null | undefined;
  date_to?: string | Date | null | undefined;
  limit?: number | null | undefined;
  /** Results to skip. */
  offset?: number | null | undefined;
};

export type UsageGetResult = {
  /** Whether more follow this page. */
  has_more: boolean;
  rows: Array<{
    tenant: string | null;
    user_id: string | null;
    agent: string | null;
    conversation_id: string | null;
    day: string | null;
    model: string | null;
    purpose: string | null;
    /** Calls to a model. One turn may take several. */
    requests: number;
    /** The cache's reads and writes included. */
    input_tokens: number;
    cached_input_tokens: number;
    cache_write_tokens: number;
    output_tokens: number;
    /** What memory added, once for each turn. */
    memory_tokens: number;
    /** In US dollars. Null if any call has no known price. */
    cost: number | null;
    /** Of the calls that have a price. */
    known_cost: number;
    unpriced_requests: number;
    /** Calls that the provider did not fully count. */
    estimated_requests: number;
  }>;
};

/** The tools that have pages. */
export interface Lists {
  conv_get_history: { input: ConvGetHistoryInput; item: ConvGetHistoryResult["messages"][number] };
  conv_search: { input: ConvSearchInput; item: ConvSearchResult["conversations"][number] };
  conv_search_messages: { input: ConvSearchMessagesInput; item: ConvSearchMessagesResult["messages"][number] };
  conv_search_context_windows: { input: ConvSearchContextWindowsInput; item: ConvSearchContextWindowsResult["context_windows"][number] };
  space_list: { input: SpaceListInput; item: SpaceListResult["spaces"][number] };
  knowledge_list: { input: KnowledgeListInput; item: KnowledgeListResult["memories"][number] };
  doc_search: { input: DocSearchInput; item: DocSearchResult["passages" | "documents"][number] };
  doc_get: { input: DocGetInput; item: DocGetResult["passages"][number] };
  events_list: { input: EventsListInput; item: EventsListResult["events"][number] };
  find_entities: { input: FindEntitiesInput; item: FindEntitiesResult["entities"][number] };
  trace_search: { input: TraceSearchInput; item: TraceSearchResult["traces"][number] };
  list_skills: { input: ListSkillsInput; item: ListSkillsResult["skills"][number] };
  broker_expand: { input: BrokerExpandInput; item: BrokerExpandResult["tools"][number] };
  export_records: { input: ExportRecordsInput; item: ExportRecordsResult["records"][number] };
  key_list: { input: KeyListInput; item: KeyListResult["keys"][number] };
  audit_search: { input: AuditSearchInput; item: AuditSearchResult["records"][number] };
  overview_get: { input: OverviewGetInput; item: OverviewGetResult["users"][number] };
  usage_get: { input: UsageGetInput; item: UsageGetResult["rows"][number] };
}

export const RULES: Record<string, Rules> = {
  conv_create_conversation: {"key": "conversation_id"},
  conv_store_message: {"key": "idempotency_key"},
  conv_store_messages: {"key": "idempotency_key"},
  conv_update: {},
  conv_get_history: {"is_repeatable": true, "paging": "after_sequence", "listing": ["messages"]},
  conv_search: {"is_repeatable": true, "paging": "offset", "listing": ["conversations"]},
  conv_search_messages: {"is_repeatable": true, "paging": "offset", "listing": ["messages"]},
  conv_create_context_window: {"is_repeatable": true},
  conv_retrieve_context: {"is_repeatable": true},
  conv_search_context_windows: {"is_repeatable": true, "paging": "offset", "listing": ["context_windows"]},
  conv_compress: {},
  space_put: {},
  space_list: {"is_repeatable": true, "paging": "offset", "listing": ["spaces"]},
  space_delete: {},
  knowledge_add: {"key": "idempotency_key"},
  knowledge_search: {"is_repeatable": true},
  knowledge_get_context: {"is_repeatable": true},
  knowledge_list: {"is_repeatable": true, "paging": "offset", "listing": ["memories"]},
  knowledge_delete: {},
  doc_put: {},
  doc_search: {"is_repeatable": true, "paging": "offset", "listing": ["passages", "documents"]},
  doc_get: {"is_repeatable": true, "paging": "offset", "listing": ["passages"]},
  doc_delete: {},
  events_list: {"is_repeatable": true, "paging": "cursor", "listing": ["events"]},
  inspect_schema: {"is_repeatable": true},
  create_entity: {},
  create_relationship: {},
  find_entities: {"is_repeatable": true, "paging": "offset", "listing": ["entities"]},
  delete_entity: {},
  query_graph: {"is_repeatable": true},
  graph_rebuild: {},
  trace_record: {},
  trace_validate: {},
  trace_search: {"is_repeatable": true, "paging": "offset", "listing": ["traces"]},
  trace_stats: {"is_repeatable": true},
  trace_consolidate: {},
  trace_delete: {},
  guidance_put: {},
  guidance_delete: {},
  guidance_review: {},
  list_skills: {"is_repeatable": true, "paging": "offset", "listing": ["skills"]},
  load_skill: {"is_repeatable": true},
  route_task: {"is_repeatable": true},
  broker_catalog: {"is_repeatable": true},
  broker_expand: {"is_repeatable": true, "paging": "offset", "listing": ["tools"]},
  broker_match: {"is_repeatable": true},
  broker_call: {},
  imperator_chat: {},
  chat_last_request: {"is_repeatable": true},
  export_records: {"is_repeatable": true, "paging": "cursor", "listing": ["records"]},
  import_records: {"is_repeatable": true},
  import_messages: {"is_repeatable": true},
  import_fact: {"key": "idempotency_key"},
  project_claim: {},
  conv_briefing: {"is_repeatable": true},
  conv_delete: {},
  user_erase: {},
  user_merge: {},
  tenant_erase: {},
  upkeep_run: {},
  jobs_status: {"is_repeatable": true},
  jobs_retry: {},
  key_create: {},
  key_list: {"is_repeatable": true, "paging": "offset", "listing": ["keys"]},
  key_revoke: {},
  audit_search: {"is_repeatable": true, "paging": "before_id", "listing": ["records"]},
  metrics_get: {"is_repeatable": true},
  overview_get: {"is_repeatable": true, "paging": "offset", "listing": ["users"]},
  providers_check: {"is_repeatable": true},
  usage_get: {"is_repeatable": true, "paging": "offset", "listing": ["rows"]},
};

export abstract class Tools {
  abstract call(tool: string, input?: object, options?: CallOptions): Promise<any>;

  /** Start a conversation. Given an id that exists, returns that conversation unchanged. */
  conv_create_conversation(
    input: ConvCreateConversationInput = {},
    options?: CallOptions,
  ): Promise<ConvCreateConversationResult> {
    return this.call("conv_create_conversation", input, options);
  }

  /** Store one message. It is durable, and found by keyword, as soon as this returns. */
  conv_store_message(
    input: ConvStoreMessageInput,
    options?: CallOptions,
  ): Promise<ConvStoreMessageResult> {
    return this.call("conv_store_message", input, options);
  }

  /** Store up to 500 messages in order: all of them, or none. */
  conv_store_messages(
    input: ConvStoreMessagesInput,
    options?: CallOptions,
  ): Promise<ConvStoreMessagesResult> {
    return this.call("conv_store_messages", input, options);
  }

  /**
   * Change a conversation's title or metadata, or pin and unpin its messages. If any part is
   * refused, nothing changes.
   */
  conv_update(
    input: ConvUpdateInput,
    options?: CallOptions,
  ): Promise<ConvUpdateResult> {
    return this.call("conv_update", input, options);
  }

  /**
   * Read a conversation's messages whole, oldest first, or one that a window clipped or
   * cleared. While has_more is true, page on.
   */
  conv_get_history(
    input: ConvGetHistoryInput,
    options?: CallOptions,
  ): Promise<ConvGetHistoryResult> {
    return this.call("conv_get_history", input, options);
  }

  /** Find conversations by name, title and content, or list them with the latest first. */
  conv_search(
    input: ConvSearchInput = {},
    options?: CallOptions,
  ): Promise<ConvSearchResult> {
    return this.call("conv_search", input, options);
  }

  /** Find past messages by keyword and by meaning, best first. */
  conv_search_messages(
    input: ConvSearchMessagesInput,
    options?: CallOptions,
  ): Promise<ConvSearchMessagesResult> {
    return this.call("conv_search_messages", input, options);
  }

  /** Make a participant's view of a conversation. The same inputs give the same window. */
  conv_create_context_window(
    input: ConvCreateContextWindowInput,
    options?: CallOptions,
  ): Promise<ConvCreateContextWindowResult> {
    return this.call("conv_create_context_window", input, options);
  }

  /** Get a window: the conversation as an OpenAI message list that fits the window's budget. */
  conv_retrieve_context(
    input: ConvRetrieveContextInput,
    options?: CallOptions,
  ): Promise<ConvRetrieveContextResult> {
    return this.call("conv_retrieve_context", input, options);
  }

  /** List context windows, newest first. */
  conv_search_context_windows(
    input: ConvSearchContextWindowsInput = {},
    options?: CallOptions,
  ): Promise<ConvSearchContextWindowsResult> {
    return this.call("conv_search_context_windows", input, options);
  }

  /**
   * Queue the older half of a window's verbatim messages for compression now. None is
   * deleted.
   */
  conv_compress(
    input: ConvCompressInput,
    options?: CallOptions,
  ): Promise<ConvCompressResult> {
    return this.call("conv_compress", input, options);
  }

  /** Make a space for shared facts and documents, or set who may read and write one. */
  space_put(
    input: SpacePutInput,
    options?: CallOptions,
  ): Promise<SpacePutResult> {
    return this.call("space_put", input, options);
  }

  /** List the spaces that the caller may read. */
  space_list(
    input: SpaceListInput = {},
    options?: CallOptions,
  ): Promise<SpaceListResult> {
    return this.call("space_list", input, options);
  }

  /** Erase a space, with its facts and documents. It cannot be undone. */
  space_delete(
    input: SpaceDeleteInput,
    options?: CallOptions,
  ): Promise<SpaceDeleteResult> {
    return this.call("space_delete", input, options);
  }

  /** Remember a fact. A repeat joins the memory that is there, and a change supersedes it. */
  knowledge_add(
    input: KnowledgeAddInput = {},
    options?: CallOptions,
  ): Promise<KnowledgeAddResult> {
    return this.call("knowledge_add", input, options);
  }

  /** Find a user's facts by meaning, by keyword, and through the entities that link them. */
  knowledge_search(
    input: KnowledgeSearchInput,
    options?: CallOptions,
  ): Promise<KnowledgeSearchResult> {
    return this.call("knowledge_search", input, options);
  }

  /**
   * Get the facts that bear on a query, or with none the user's profile, as text for a
   * prompt.
   */
  knowledge_get_context(
    input: KnowledgeGetContextInput = {},
    options?: CallOptions,
  ): Promise<KnowledgeGetContextResult> {
    return this.call("knowledge_get_context", input, options);
  }

  /** List a user's facts, the newest first. */
  knowledge_list(
    input: KnowledgeListInput = {},
    options?: CallOptions,
  ): Promise<KnowledgeListResult> {
    return this.call("knowledge_list", input, options);
  }

  /** Erase a memory and its sentences. What it ended holds again, unless it corrected that. */
  knowledge_delete(
    input: KnowledgeDeleteInput,
    options?: CallOptions,
  ): Promise<KnowledgeDeleteResult> {
    return this.call("knowledge_delete", input, options);
  }

  /** Add a document, or replace the one of that name. */
  doc_put(
    input: DocPutInput,
    options?: CallOptions,
  ): Promise<DocPutResult> {
    return this.call("doc_put", input, options);
  }

  /** Find passages in the documents of a user and their spaces, or of one space. */
  doc_search(
    input: DocSearchInput = {},
    options?: CallOptions,
  ): Promise<DocSearchResult> {
    return this.call("doc_search", input, options);
  }

  /** Read a document's passages in order. */
  doc_get(
    input: DocGetInput,
    options?: CallOptions,
  ): Promise<DocGetResult> {
    return this.call("doc_get", input, options);
  }

  /** Erase a document. No window or open chat quotes it any more. */
  doc_delete(
    input: DocDeleteInput,
    options?: CallOptions,
  ): Promise<DocDeleteResult> {
    return this.call("doc_delete", input, options);
  }

  /** List changes to facts and the graph, and erasures, in order. Events hold ids, never text. */
  events_list(
    input: EventsListInput = {},
    options?: CallOptions,
  ): Promise<EventsListResult> {
    return this.call("events_list", input, options);
  }

  /**
   * List the graph's labels and relationship types, with counts and property names. Look here
   * before you create an entity or write a query, and reuse the names that exist.
   */
  inspect_schema(
    input: InspectSchemaInput = {},
    options?: CallOptions,
  ): Promise<InspectSchemaResult> {
    return this.call("inspect_schema", input, options);
  }

  /** Add a node with any label and properties. Each call adds one, so try find_entities first. */
  create_entity(
    input: CreateEntityInput,
    options?: CallOptions,
  ): Promise<CreateEntityResult> {
    return this.call("create_entity", input, options);
  }

  /** Add a directed edge of any type between two entities, including those that facts mention. */
  create_relationship(
    input: CreateRelationshipInput,
    options?: CallOptions,
  ): Promise<CreateRelationshipResult> {
    return this.call("create_relationship", input, options);
  }

  /** List entities by label, property values or both, oldest first. */
  find_entities(
    input: FindEntitiesInput = {},
    options?: CallOptions,
  ): Promise<FindEntitiesResult> {
    return this.call("find_entities", input, options);
  }

  /** Delete an entity and its relationships. For one that facts mention, use knowledge_delete. */
  delete_entity(
    input: DeleteEntityInput,
    options?: CallOptions,
  ): Promise<DeleteEntityResult> {
    return this.call("delete_entity", input, options);
  }

  /**
   * Run read-only Cypher. Facts are edges between Entity nodes, with content, valid_from,
   * invalid_at and current. While has_more is true, page on with ORDER BY and SKIP.
   */
  query_graph(
    input: QueryGraphInput,
    options?: CallOptions,
  ): Promise<QueryGraphResult> {
    return this.call("query_graph", input, options);
  }

  /**
   * Empty Neptune's copy of the graph and fill it again from PostgreSQL, in the background.
   * The operator rebuilds every tenant's copy. Searches keep working meanwhile.
   */
  graph_rebuild(
    input: GraphRebuildInput = {},
    options?: CallOptions,
  ): Promise<GraphRebuildResult> {
    return this.call("graph_rebuild", input, options);
  }

  /** Record a decision and the reason for it. Report how it turned out with trace_validate. */
  trace_record(
    input: TraceRecordInput,
    options?: CallOptions,
  ): Promise<TraceRecordResult> {
    return this.call("trace_record", input, options);
  }

  /** Report that a traced decision worked or failed, which moves its confidence. */
  trace_validate(
    input: TraceValidateInput,
    options?: CallOptions,
  ): Promise<TraceValidateResult> {
    return this.call("trace_validate", input, options);
  }

  /** Find earlier decisions by meaning, with their reasons and how they turned out. */
  trace_search(
    input: TraceSearchInput = {},
    options?: CallOptions,
  ): Promise<TraceSearchResult> {
    return this.call("trace_search", input, options);
  }

  /** Count each tool's use in traces, and how those traces turned out. */
  trace_stats(
    input: TraceStatsInput = {},
    options?: CallOptions,
  ): Promise<TraceStatsResult> {
    return this.call("trace_stats", input, options);
  }

  /** Turn outcomes into rules, anti-patterns and skills now. Scheduled upkeep does so too. */
  trace_consolidate(
    input: TraceConsolidateInput = {},
    options?: CallOptions,
  ): Promise<TraceConsolidateResult> {
    return this.call("trace_consolidate", input, options);
  }

  /** Erase a trace with its repeats and copies, and the rule or anti-pattern that it became. */
  trace_delete(
    input: TraceDeleteInput,
    options?: CallOptions,
  ): Promise<TraceDeleteResult> {
    return this.call("trace_delete", input, options);
  }

  /** Add a skill, a rule or an agent for route_task to hand out, or replace one by its name. */
  guidance_put(
    input: GuidancePutInput,
    options?: CallOptions,
  ): Promise<GuidancePutResult> {
    return this.call("guidance_put", input, options);
  }

  /** Delete a skill, a rule or an agent that was given. */
  guidance_delete(
    input: GuidanceDeleteInput,
    options?: CallOptions,
  ): Promise<GuidanceDeleteResult> {
    return this.call("guidance_delete", input, options);
  }

  /** Approve or reject sharing a rule or an anti-pattern that was learnt from one user. */
  guidance_review(
    input: GuidanceReviewInput,
    options?: CallOptions,
  ): Promise<GuidanceReviewResult> {
    return this.call("guidance_review", input, options);
  }

  /** List skills, one line each. load_skill gives the whole of one. */
  list_skills(
    input: ListSkillsInput = {},
    options?: CallOptions,
  ): Promise<ListSkillsResult> {
    return this.call("list_skills", input, options);
  }

  /** Get a skill's whole text, and where it came from. */
  load_skill(
    input: LoadSkillInput,
    options?: CallOptions,
  ): Promise<LoadSkillResult> {
    return this.call("load_skill", input, options);
  }

  /** Call before a task. Gives the rules, warnings, skills, agents and memories that fit it. */
  route_task(
    input: RouteTaskInput,
    options?: CallOptions,
  ): Promise<RouteTaskResult> {
    return this.call("route_task", input, options);
  }

  /** List the other servers whose tools you may call, and the skills that you may load. */
  broker_catalog(
    input: BrokerCatalogInput = {},
    options?: CallOptions,
  ): Promise<BrokerCatalogResult> {
    return this.call("broker_catalog", input, options);
  }

  /** List one server's tools, with their schemas. */
  broker_expand(
    input: BrokerExpandInput,
    options?: CallOptions,
  ): Promise<BrokerExpandResult> {
    return this.call("broker_expand", input, options);
  }

  /** Find other servers' tools for a task, best first. Empty when none fits. */
  broker_match(
    input: BrokerMatchInput,
    options?: CallOptions,
  ): Promise<BrokerMatchResult> {
    return this.call("broker_match", input, options);
  }

  /** Call a tool of another server. Find it, and its arguments, with broker_match first. */
  broker_call(
    input: BrokerCallInput,
    options?: CallOptions,
  ): Promise<BrokerCallResult> {
    return this.call("broker_call", input, options);
  }

  /**
   * Ask the broker's own agent about what is remembered. It looks things up, and changes
   * none.
   */
  imperator_chat(
    input: ImperatorChatInput,
    options?: CallOptions,
  ): Promise<ImperatorChatResult> {
    return this.call("imperator_chat", input, options);
  }

  /** Show what the provider got for a turn through the proxy: by default, the last. */
  chat_last_request(
    input: ChatLastRequestInput = {},
    options?: CallOptions,
  ): Promise<ChatLastRequestResult> {
    return this.call("chat_last_request", input, options);
  }

  /** Get one page of all that is stored. `context-broker export` writes the pages to a file. */
  export_records(
    input: ExportRecordsInput = {},
    options?: CallOptions,
  ): Promise<ExportRecordsResult> {
    return this.call("export_records", input, options);
  }

  /** Store a bundle's records under their own ids. One that is already there is left as it is. */
  import_records(
    input: ImportRecordsInput,
    options?: CallOptions,
  ): Promise<ImportRecordsResult> {
    return this.call("import_records", input, options);
  }

  /** Store a batch of an imported conversation, less whatever of it was erased. */
  import_messages(
    input: ImportMessagesInput,
    options?: CallOptions,
  ): Promise<ImportMessagesResult> {
    return this.call("import_messages", input, options);
  }

  /** Add an imported fact as knowledge_add would, unless its user has been erased since. */
  import_fact(
    input: ImportFactInput = {},
    options?: CallOptions,
  ): Promise<ImportFactResult> {
    return this.call("import_fact", input, options);
  }

  /** Give a repository's project: its folder's name, unless another repository has that. */
  project_claim(
    input: ProjectClaimInput,
    options?: CallOptions,
  ): Promise<ProjectClaimResult> {
    return this.call("project_claim", input, options);
  }

  /**
   * Brief a coding agent: the profile, rules and last session, or those that bear on a
   * prompt.
   */
  conv_briefing(
    input: ConvBriefingInput = {},
    options?: CallOptions,
  ): Promise<ConvBriefingResult> {
    return this.call("conv_briefing", input, options);
  }

  /**
   * Erase a conversation, or some of its messages, with every summary and fact made from
   * them.
   */
  conv_delete(
    input: ConvDeleteInput,
    options?: CallOptions,
  ): Promise<ConvDeleteResult> {
    return this.call("conv_delete", input, options);
  }

  /** Erase all that a user said and all that is known of them. It cannot be undone. */
  user_erase(
    input: UserEraseInput,
    options?: CallOptions,
  ): Promise<UserEraseResult> {
    return this.call("user_erase", input, options);
  }

  /** Move one user's memory to another, as when a visitor signs in. It cannot be undone. */
  user_merge(
    input: UserMergeInput,
    options?: CallOptions,
  ): Promise<UserMergeResult> {
    return this.call("user_merge", input, options);
  }

  /** For the operator: erase a tenant, with all its records and keys. It cannot be undone. */
  tenant_erase(
    input: TenantEraseInput,
    options?: CallOptions,
  ): Promise<TenantEraseResult> {
    return this.call("tenant_erase", input, options);
  }

  /** Queue this tenant's upkeep now: merge duplicates, apply retention, and tidy the graph. */
  upkeep_run(
    input: UpkeepRunInput = {},
    options?: CallOptions,
  ): Promise<UpkeepRunResult> {
    return this.call("upkeep_run", input, options);
  }

  /** Show background work. When `pending` and `failed` are 0, everything stored is worked in. */
  jobs_status(
    input: JobsStatusInput = {},
    options?: CallOptions,
  ): Promise<JobsStatusResult> {
    return this.call("jobs_status", input, options);
  }

  /** Run failed jobs again now, with a fresh set of retries. */
  jobs_retry(
    input: JobsRetryInput = {},
    options?: CallOptions,
  ): Promise<JobsRetryResult> {
    return this.call("jobs_retry", input, options);
  }

  /** Make an API key. A tenant comes into being with its first key. */
  key_create(
    input: KeyCreateInput = {},
    options?: CallOptions,
  ): Promise<KeyCreateResult> {
    return this.call("key_create", input, options);
  }

  /** List keys, oldest first. The keys themselves are not stored, so they are not shown. */
  key_list(
    input: KeyListInput = {},
    options?: CallOptions,
  ): Promise<KeyListResult> {
    return this.call("key_list", input, options);
  }

  /** Revoke a key. It stops working at once. */
  key_revoke(
    input: KeyRevokeInput,
    options?: CallOptions,
  ): Promise<KeyRevokeResult> {
    return this.call("key_revoke", input, options);
  }

  /**
   * List tool calls, the newest first. A tenant sees its own, and the operator every
   * tenant's.
   */
  audit_search(
    input: AuditSearchInput = {},
    options?: CallOptions,
  ): Promise<AuditSearchResult> {
    return this.call("audit_search", input, options);
  }

  /** Get Prometheus metrics, added up over the whole deployment. A tenant sees its own. */
  metrics_get(
    input: MetricsGetInput = {},
    options?: CallOptions,
  ): Promise<MetricsGetResult> {
    return this.call("metrics_get", input, options);
  }

  /** List the build types, and the users who have anything stored, the latest to talk first. */
  overview_get(
    input: OverviewGetInput = {},
    options?: CallOptions,
  ): Promise<OverviewGetResult> {
    return this.call("overview_get", input, options);
  }

  /** Make one small call to each configured model, and check the size of the embeddings. */
  providers_check(
    input: ProvidersCheckInput = {},
    options?: CallOptions,
  ): Promise<ProvidersCheckResult> {
    return this.call("providers_check", input, options);
  }

  /** Add up the tokens and cost of calls to models. The operator sees every tenant's. */
  usage_get(
    input: UsageGetInput = {},
    options?: CallOptions,
  ): Promise<UsageGetResult> {
    return this.call("usage_get", input, options);
  }
}
