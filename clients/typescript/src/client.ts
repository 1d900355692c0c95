/** The client. Each tool is a method of it, from `generated`. */

import { bodyOf, nextPage, resultOf, unlessAborted, waitAfter } from "./calls.js";
import { Conversation } from "./conversation.js";
import type { CallOptions, Json } from "./definitions.js";
import { BadReply, InvalidInput, Unreachable } from "./errors.js";
import { type ConvCreateConversationInput, type Lists, RULES, Tools } from "./generated.js";

export interface ClientOptions {
  url: string | URL;
  /** An API key. A broker on loopback needs none. */
  key?: string | undefined;
  /** Confines every call to that user's records. */
  user?: string | undefined;
  project?: string | undefined;
  agent?: string | undefined;
  /** For each try. The default is two minutes. */
  timeoutMs?: number | undefined;
  /** The tries after the first, for a call that is safe to repeat. The default is 2. */
  retries?: number | undefined;
  /** In place of the global one. */
  fetch?: ((url: string, request: RequestInit) => Promise<Response>) | undefined;
}

export type ConversationOptions = Omit<ConvCreateConversationInput, "conversation_id"> & {
  user?: string;
};

export class Client extends Tools {
  readonly url: string;
  readonly user: string | undefined;
  readonly #options: ClientOptions;
  readonly #headers: Record<string, string>;

  constructor(options: ClientOptions) {
    super();
    const { key, user, project, agent } = options;
    this.url = address(options.url);
    this.user = user;
    this.#options = { ...options };
    this.#headers = {
      "Content-Type": "application/json",
      ...header("Authorization", "key", key ? `Bearer ${key.trim()}` : undefined),
      ...header("X-User-Id", "user", user),
      ...header("X-Project", "project", project),
      ...header("X-Agent", "agent", agent),
    };
  }

  /** A client that is confined to one user. */
  forUser(user: string): Client {
    return new Client({ ...this.#options, user: user ?? "" });
  }

  /** The user's conversation of that name or id, or a new one. It is made on first use. */
  conversation(name?: string, options: ConversationOptions = {}): Conversation {
    const { user, ...fields } = options;
    return new Conversation("user" in options ? this.forUser(user!) : this, name, fields);
  }

  /** Call any tool by its name. */
  async call(tool: string, input: object = {}, { signal }: CallOptions = {}): Promise<Json> {
    const rules = RULES[tool] ?? {};
    const body = bodyOf(input, rules);
    const retries = rules.is_repeatable || rules.key ? (this.#options.retries ?? 2) : 0;
    for (let failures = 1; ; failures++) {
      try {
        return await this.#post(tool, body, signal);
      } catch (error) {
        await sleep(waitAfter(error, failures, retries), signal);
      }
    }
  }

  /** Every item of a list, fetched as it is needed. `limit` is the size of a page. */
  async *paginate<Tool extends keyof Lists>(
    tool: Tool,
    input?: Lists[Tool]["input"],
    options?: CallOptions,
  ): AsyncGenerator<Lists[Tool]["item"], void> {
    const rules = RULES[tool];
    if (!rules?.listing) throw new InvalidInput("Give the name of a tool that has pages.");
    let following: Json | null = { ...input };
    // Left to itself, a history with a limit starts at its end.
    if (rules.paging === "after_sequence") following.after_sequence ??= 0;
    while (following) {
      const page = await this.call(tool, following, options);
      const lists = rules.listing.map((name) => page[name]);
      if (!lists.every(Array.isArray)) throw new BadReply(`The reply has no \`${rules.listing}\`.`);
      const items = lists.flat();
      yield* items;
      following = nextPage(rules, following, page, items);
    }
  }

  async #post(tool: string, body: string, signal: AbortSignal | undefined): Promise<Json> {
    const { fetch = globalThis.fetch, timeoutMs = 120_000 } = this.#options;
    const url = `${this.url}/v1/tools/${encodeURIComponent(tool)}`;
    const timeout = AbortSignal.timeout(timeoutMs);
    let reply: Response, text: string;
    try {
      reply = await fetch(url, {
        method: "POST",
        headers: this.#headers,
        body,
        redirect: "manual",
        signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
      });
      text = await reply.text();
    } catch (cause) {
      signal?.throwIfAborted();
      const when = timeout.aborted ? ` within ${timeoutMs} ms` : "";
      throw new Unreachable(`No broker answered at ${this.url}${when}.`, { cause });
    }
    return resultOf(url, reply, text);
  }
}

function address(given: string | URL | undefined): string {
  const text = String(given ?? "").trim();
  const whole = text.includes("://") ? text : `http://${text}`;
  const url = URL.canParse(whole) ? new URL(whole) : null;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw new InvalidInput(
      'Give an address with no password, as in {url: "http://localhost:8080"}.',
    );
  }
  return url.origin + url.pathname.replace(/\/+$/, "");
}

function header(name: string, option: string, value: unknown): Record<string, string> {
  if (value === undefined) return {};
  // An empty user must not fall back to seeing every user.
  if (typeof value !== "string" || !value.trim() || /[\0-\x1f\x7f]/.test(value)) {
    throw new InvalidInput(`${option}: give some text on one line, or leave it out.`);
  }
  // `fetch` sends a byte for each character, and the broker reads UTF-8.
  return { [name]: String.fromCharCode(...new TextEncoder().encode(value.trim())) };
}

async function sleep(seconds: number, signal: AbortSignal | undefined): Promise<void> {
  let timer: number | undefined;
  const elapsed = new Promise((resolve) => (timer = setTimeout(resolve, seconds * 1000)));
  await unlessAborted(elapsed, signal).finally(() => clearTimeout(timer));
}
