"""Every failure that a caller can see.

BrokerError              500
├── InvalidInput         400
│   └── TooLarge         413
├── Unauthenticated      401
├── Forbidden            403
├── NotFound             404
├── InvalidSettings      500
├── BadModelOutput       502
│   └── ModelRefused     502
└── Unavailable          503, worth retrying
    ├── DatabaseFault    503, worth retrying
    ├── ProviderFailed   503, worth retrying
    └── RateLimited      429, worth retrying
"""

import logging
import traceback
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:  # The process that reads a file starts sooner without it.
    from pydantic import ValidationError

log = logging.getLogger(__name__)

# A batch of 500 bad messages has one cause; the first few problems name it.
PROBLEMS_SHOWN = 5


class BrokerError(Exception):
    """The broker failed unexpectedly. Its log has the details."""

    type: ClassVar[str] = "internal_error"
    status: int = 500
    # The reply's WWW-Authenticate header.
    challenge: str | None = None

    def __init__(self, message: str | None = None, *, retry_after: int | None = None) -> None:
        self.message = message or self.__doc__ or self.type
        self.retry_after = retry_after
        super().__init__(self.message)


class InvalidInput(BrokerError):
    """The request is not valid."""

    type = "invalid_input"
    status = 400


class TooLarge(InvalidInput):
    """The request is over a size limit."""

    type = "too_large"
    status = 413


class Unauthenticated(BrokerError):
    """A key is needed. Send it as `Authorization: Bearer KEY` or `x-api-key: KEY`."""

    type = "unauthenticated"
    status = 401
    challenge: str | None = "Bearer"


class Forbidden(BrokerError):
    """This key may not do that."""

    type = "forbidden"
    status = 403


class NotFound(BrokerError):
    """The record was not found."""

    type = "not_found"
    status = 404


class InvalidSettings(BrokerError):
    """The settings are not valid."""

    type = "invalid_settings"


class BadModelOutput(BrokerError):
    """The language model's reply could not be used."""

    type = "bad_model_output"
    status = 502


class ModelRefused(BadModelOutput):
    """The model's provider will not take this text, however often it is asked."""

    type = "model_refused"


class Unavailable(BrokerError):
    """The database is unavailable. Try again shortly."""

    type = "unavailable"
    status = 503


class DatabaseFault(Unavailable):
    """The database is unavailable. Try again shortly."""


class ProviderFailed(Unavailable):
    """The model provider failed."""

    type = "provider_failed"


class RateLimited(Unavailable):
    """A limit on use has been reached."""

    type = "rate_limited"
    status = 429


def revive(type_: str, message: str, retry_after: int | None) -> BrokerError:
    """An error that was raised in another process."""
    kinds = [BrokerError]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return next((k for k in kinds if k.type == type_), BrokerError)(
        message, retry_after=retry_after
    )


def field_path(location: tuple[int | str, ...]) -> str:
    """Write a pydantic location as `messages[3].role`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:64]}" for step in location)
    return "".join(steps).removeprefix(".")


def describe(error: "ValidationError") -> str:
    """Name each bad field and what it should be, without echoing its value."""
    problems = []
    for problem in error.errors(include_input=False)[:PROBLEMS_SHOWN]:
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            message = "this field is required; add it"
        path = field_path(problem["loc"])
        problems.append(f"{path}: {message}" if path else message)
    if (more := error.error_count() - PROBLEMS_SHOWN) > 0:
        problems.append(f"and {more} more")
    return "; ".join(problems)


def as_broker_error(error: Exception, correlation_id: str) -> BrokerError:
    """Pass a known failure on. Log any other, without its message, which may quote user text."""
    if isinstance(error, BrokerError):
        return error
    name = type(error).__name__
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("Unexpected %s in request %s\n%s", name, correlation_id, frames)
    return BrokerError(f"Unexpected {name}. Search the broker's log for {correlation_id}.")
