/** A tool call apart from its I/O: the request, the meaning of its reply, and what to do next. */

import type { Json, Rules } from "./definitions.js";
import * as errors from "./errors.js";

// Asked to wait for longer, the client throws, and the program decides.
const LONGEST_WAIT_SECONDS = 120;
// With no Retry-After, the wait doubles from the first of these to the second.
const BACKOFF_SECONDS = [0.2, 1] as const;

const BY_STATUS: Record<number, typeof errors.BrokerError> = {
  400: errors.InvalidInput,
  401: errors.Unauthenticated,
  403: errors.Forbidden,
  404: errors.NotFound,
  413: errors.TooLarge,
  429: errors.RateLimited,
  503: errors.Unavailable,
};

export function bodyOf(input: object, { key }: Rules): string {
  if (typeof input !== "object" || input === null || Array.isArray(input)) {
    throw new errors.InvalidInput("Give a tool's arguments as one object.");
  }
  const given = Object.fromEntries(Object.entries(input).filter(([, value]) => value != null));
  if (key) given[key] ??= crypto.randomUUID();
  try {
    return JSON.stringify(given, refuseLoss);
  } catch (cause) {
    throw new errors.InvalidInput(`The arguments cannot be sent: ${cause}.`, { cause });
  }
}

/** JSON would write these as null, and a filter that is null matches everything. */
function refuseLoss(this: Json, name: string, value: unknown): unknown {
  const given = this[name];
  if ((typeof given === "number" || given instanceof Date) && !Number.isFinite(+given)) {
    throw new TypeError(`\`${name}\` is ${given}`);
  }
  return value;
}

/** Throws the failure that the reply reports. */
export function resultOf(url: string, reply: Response, text: string): Json {
  const { status, headers } = reply;
  const body = objectIn(text);
  if (reply.ok && body) return body;
  const details = {
    status,
    retryAfter: seconds(headers.get("retry-after")),
    correlationId: headers.get("x-correlation-id") ?? undefined,
  };
  const { type, message } = body?.error ?? {};
  if (typeof type === "string" && typeof message === "string") {
    throw new (BY_STATUS[status] ?? errors.BrokerError)(message, { type, ...details });
  }
  const words = `${url} answered ${status}, unlike a broker.`;
  // A proxy in front of a broker gives these in words of its own.
  if (status >= 500 || status === 413 || status === 429) {
    throw new (BY_STATUS[status] ?? errors.Unavailable)(words, details);
  }
  throw new errors.BadReply(words, details);
}

export function objectIn(text: string): Json | undefined {
  try {
    const value = JSON.parse(text);
    return value && typeof value === "object" && !Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

function seconds(retryAfter: string | null): number | undefined {
  if (!retryAfter) return undefined;
  const wait = [Number(retryAfter), (Date.parse(retryAfter) - Date.now()) / 1000];
  return wait.map((each) => Math.max(each, 0)).find(Number.isFinite);
}

/** The seconds until the next try. Throws the error if there is to be none. */
export function waitAfter(error: unknown, failures: number, retries: number): number {
  if (!(error instanceof errors.Unavailable) || !(failures <= retries)) throw error;
  if ((error.retryAfter ?? 0) > LONGEST_WAIT_SECONDS) throw error;
  const [first, most] = BACKOFF_SECONDS;
  return error.retryAfter ?? Math.min(first * 2 ** (failures - 1), most) * (1 - Math.random() / 2);
}

/** The arguments for the page after this one, if there is one. */
export function nextPage({ paging }: Rules, input: Json, page: Json, items: Json[]): Json | null {
  if (!(page.has_more ?? page.next_cursor)) return null;
  if (paging === "cursor") return { ...input, cursor: page.next_cursor };
  const last = items.at(-1);
  if (last === undefined) return null;
  if (paging === "before_id") return { ...input, before_id: last.id };
  if (paging === "offset") return { ...input, offset: (input.offset ?? 0) + items.length };
  if (page.next_offset != null) return { ...input, offset: page.next_offset };
  return { ...input, after_sequence: last.sequence_number };
}

/** The promise's outcome, or the signal's reason if that comes first. */
export function unlessAborted<T>(promise: Promise<T>, signal?: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal?.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}
