"""What a session's file says that is stored already: a fork's copy, and a reply sent early."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from context_broker.conversations.new_message import NewMessage
from context_broker.db.database import Session, queries
from context_broker.protocols import wire
from context_broker.transfer.sessions.masking import masked
from context_broker.transfer.sessions.reader import EARLY

SQL = queries(__package__, "sessions.sql")


def sharing_its_opening(tx: Session, id_: UUID, user: str | None, first: NewMessage) -> list[UUID]:
    """Claude Code's fork names no parent, but its copies keep their ids."""
    where = {"id": id_, "user": user, "key": first.idempotency_key, "time": first.created_at}
    return [each for (each,) in tx.rows(SQL["sharing_a_message"], where)]


def without_copies(
    tx: Session, parents: Sequence[UUID], messages: list[NewMessage]
) -> list[NewMessage]:
    """A copy says the same at the same place in its file, which is how a key begins."""
    places = [str(each.idempotency_key).partition(":")[0] for each in messages]
    rows = tx.rows(SQL["at_places"], {"ids": parents, "places": places})
    there = {(place, _gist(*said)) for place, *said in rows}
    return [
        each
        for place, each in zip(places, messages, strict=True)
        if (place, _gist(each.content, each.tool_calls, each.tool_call_id)) not in there
    ]


def with_replies_once(tx: Session, id_: UUID, messages: list[NewMessage]) -> list[NewMessage]:
    """A reply that a hook sent before the file had it takes the file's key when that comes."""
    replies = [each for each in messages if each.role == "assistant" and not each.tool_calls]
    if not replies:
        return messages
    rows = tx.rows(SQL["last_and_early"], {"id": id_, "early": f"{EARLY}%"})
    for reply in replies:
        is_early, text = str(reply.idempotency_key).startswith(EARLY), _squeezed(reply.content)
        for key, content, is_last in rows:
            if is_early and is_last and _squeezed(content).endswith(text):
                messages = [each for each in messages if each is not reply]
            elif not is_early and key.startswith(EARLY) and text.endswith(_squeezed(content)):
                tx.run(SQL["rekey"], {"id": id_, "old": key, "new": reply.idempotency_key})
    return messages


def _gist(content: Any, calls: Sequence[Any] | None, answered: str | None) -> object:
    return answered or tuple(each.get("id") for each in calls or ()) or _squeezed(content)


def _squeezed(content: Any) -> str:
    """An earlier release stored it with no mask."""
    return "".join(masked(wire.text_of(content)).split())
