/**
 * Every failure that the client throws.
 *
 * BrokerError              also a 500, or a failure of a model or of a brokered server
 * ├── InvalidInput         400
 * │   └── TooLarge         413
 * ├── Unauthenticated      401
 * ├── Forbidden            403
 * ├── NotFound             404
 * ├── BadReply             what answered is not a broker
 * └── Unavailable          503
 *     ├── RateLimited      429
 *     └── Unreachable      no answer came, so a write may or may not have been made
 */

type Details = Partial<Pick<BrokerError, "type" | "status" | "retryAfter" | "correlationId">>;

export class BrokerError extends Error {
  override name = "BrokerError";
  /** The broker's own name for the failure. */
  readonly type: string | undefined;
  readonly status: number | undefined;
  /** In seconds. */
  readonly retryAfter: number | undefined;
  /** Finds the failure in the broker's log. */
  readonly correlationId: string | undefined;

  constructor(message: string, details: Details & { cause?: unknown } = {}) {
    super(message, details);
    this.type = details.type;
    this.status = details.status;
    this.retryAfter = details.retryAfter;
    this.correlationId = details.correlationId;
  }
}

/** The request is not valid. Nothing was stored. */
export class InvalidInput extends BrokerError {
  override name = "InvalidInput";
}

/** The request is over a size limit. */
export class TooLarge extends InvalidInput {
  override name = "TooLarge";
}

/** The key is missing, wrong or revoked. */
export class Unauthenticated extends BrokerError {
  override name = "Unauthenticated";
}

/** This key may not do that. */
export class Forbidden extends BrokerError {
  override name = "Forbidden";
}

/** There is no such record, or it is another user's. */
export class NotFound extends BrokerError {
  override name = "NotFound";
}

/** The URL is wrong. */
export class BadReply extends BrokerError {
  override name = "BadReply";
}

/** It may work later: after `retryAfter` seconds, if the broker said. */
export class Unavailable extends BrokerError {
  override name = "Unavailable";
}

/** A limit on use has been reached. */
export class RateLimited extends Unavailable {
  override name = "RateLimited";
}

/** The connection failed or timed out. */
export class Unreachable extends Unavailable {
  override name = "Unreachable";
}
