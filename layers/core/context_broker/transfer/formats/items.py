"""What the readers give, and the pieces that several of them need."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from context_broker.core.text import Json
from context_broker.models.shapes import function_call

# How many of each thing were left out on purpose, by the reason.
Skipped = Counter[str]

# A later epoch time than this is in milliseconds.
LATEST_SECONDS = 1e11


class Chat(NamedTuple):
    format: str
    # The product's own id, if it has one. Its messages then have keys too.
    source_id: str | None
    messages: Iterable[Json]
    title: str | None = None
    created_at: str | None = None
    # An id that tells it from a chat with the same text, but that another file may use too.
    label: str | None = None
    # Of a coding session: where it worked, and the ids of the sessions that it is a fork of.
    folder: str | None = None
    parents: Sequence[str] = ()
    flow_id: str = "import"


class Fact(NamedTuple):
    source_id: str
    content: str
    user: str | None
    created_at: str | None


def moment(given: Any) -> str | None:
    """With the offset that it had. A time that cannot be read is an error, not today."""
    if given in (None, "", 0):
        return None
    with suppress(TypeError, ValueError, OverflowError, OSError):
        seconds = float(given)
        return datetime.fromtimestamp(
            seconds / (1e3 if seconds > LATEST_SECONDS else 1), UTC
        ).isoformat()
    try:
        time = datetime.fromisoformat(str(given).strip())
        time = time.replace(tzinfo=time.tzinfo or UTC)
        return time.astimezone(UTC).astimezone(time.tzinfo).isoformat()
    except (ValueError, OverflowError):
        raise ValueError(
            f"the time '{str(given)[:40]}' is neither ISO 8601 nor epoch seconds"
        ) from None


def in_utc(given: Any) -> str:
    """So that it sorts as text. No time sorts first."""
    return (
        datetime.fromisoformat(time).astimezone(UTC).isoformat() if (time := moment(given)) else ""
    )


def text_or_none(given: Any) -> str | None:
    return None if given in (None, "") else str(given)


def calling(id_: str, name: Any, arguments: Any) -> Json:
    given = arguments if isinstance(arguments, str) else arguments or {}
    return function_call(id_, str(name or "tool"), given)


def current_branch(
    parents: Mapping[str, str | None], times: Mapping[str, Any], leaf: Any, skipped: Skipped
) -> list[str]:
    """The ids from the root down to the leaf, or if that is not there, to the newest one.

    `times` has an entry for each node that is a message.
    """
    if leaf not in parents:
        answered = set(parents.values())
        leaves = [id_ for id_ in reversed(list(parents)) if id_ not in answered] or parents
        leaf = max(leaves, key=lambda id_: in_utc(times.get(id_)), default=None)
    path: dict[str, None] = {}
    while leaf is not None and leaf in parents:
        if leaf in path:
            raise ValueError("its messages are their own ancestors")
        path[leaf] = None
        leaf = parents[leaf]
    skipped["messages on replaced branches"] += len(times.keys() - path.keys())
    return list(path)[::-1]
