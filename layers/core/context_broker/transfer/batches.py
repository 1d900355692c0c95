"""From a chat's messages to batches that the broker will take."""

import json
from collections.abc import Iterable, Iterator

from pydantic import ValidationError

from context_broker.conversations.new_message import NewMessage
from context_broker.core import limits
from context_broker.core.errors import InvalidInput, TooLarge, describe
from context_broker.core.text import Json, clean_json
from context_broker.protocols import PROTOCOLS
from context_broker.transfer.formats.items import Skipped
from context_broker.transfer.identity import digest

# With one more message, a request still fits Lambda's 6 MB.
BATCH_BYTES = 1_500_000
# Escaped, a piece of this size stays under the limit on a message.
PIECE_CHARS = 300_000
# Below live messages, so that an import does not hold up the chats of the day.
PRIORITY = -1


def gist(message: Json) -> list[object]:
    """What makes two messages the same, whether stored or about to be."""
    return [message.get(name) or None for name in ("role", "sender", "content", "tool_calls")]


def prepared(
    messages: Iterable[Json], skipped: Skipped | None = None, *, has_ids: bool
) -> Iterator[Json]:
    """As the broker will store them, so that a dry run finds the faults that a real one would."""
    skipped = Skipped() if skipped is None else skipped
    for n, given in enumerate(messages, 1):
        try:
            for turn in _turns(clean_json(given)):
                yield from _fitted(turn, None if has_ids else n, skipped)
        except ValidationError as error:
            raise InvalidInput(f"message {n}: {describe(error)}") from None
        except InvalidInput as error:
            raise type(error)(f"message {n}: {error.message}") from None


def _turns(given: Json) -> list[Json]:
    """A session's message is a protocol's own items, with our fields beside them."""
    match given:
        case {"protocol": name, "items": list(items), **ours} if name in [*PROTOCOLS]:
            turns = [turn.fields() for turn in PROTOCOLS[name].turns(items)]
            keys = [f"{ours['idempotency_key']}{'+' * n}" for n in range(len(turns))]
            return [ours | t | {"idempotency_key": k} for t, k in zip(turns, keys, strict=True)]
    return [given]


def _fitted(given: Json, number: int | None, skipped: Skipped) -> Iterator[Json]:
    checked = NewMessage.model_validate(given)
    message = given | {"sender": checked.speaker, "tool_calls": checked.tool_calls}
    key = f"import:{number}:{digest(gist(message))[:16]}" if number else message["idempotency_key"]
    message |= {"idempotency_key": key, "priority": PRIORITY}
    try:
        checked.require_size("")
    except TooLarge:
        if checked.original:
            skipped["attachments over the size limit"] += 1
            yield from _fitted(given | {"original": None}, number, skipped)
        elif isinstance(checked.content, str) and len(checked.content) > PIECE_CHARS:
            yield from _pieces(message, checked.content)
        else:
            raise
    else:
        yield message


def _pieces(message: Json, text: str) -> Iterator[Json]:
    """Its calls go on the last, so that their results come next."""
    for start in range(0, len(text), PIECE_CHARS):
        yield message | {
            "content": text[start : start + PIECE_CHARS],
            "tool_calls": None if start + PIECE_CHARS < len(text) else message["tool_calls"],
            "idempotency_key": f"{message['idempotency_key']}+{start}",
        }


def batched(records: Iterable[Json]) -> Iterator[list[Json]]:
    batch: list[Json] = []
    size = 0
    for record in records:
        own = len(json.dumps(record))
        if batch and (len(batch) == limits.BATCH_MESSAGES or size + own > BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(record)
        size += own
    if batch:
        yield batch
