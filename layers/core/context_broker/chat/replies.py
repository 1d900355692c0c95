"""Storing a reply, and what was sent for it, unless an erasure has overtaken them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from context_broker.chat import records
from context_broker.chat.matcher import Held, hold
from context_broker.chat.records import Sent
from context_broker.chat.threads import Position
from context_broker.chat.tree import SQL, Tree
from context_broker.chat.writer import Entry, Writer, checked
from context_broker.conversations.likeness import digest
from context_broker.core import limits
from context_broker.core.errors import InvalidInput
from context_broker.core.text import clean
from context_broker.erasure.replies import follow_merge, hold_off_erasure
from context_broker.models.port import Relayed
from context_broker.protocols.turn import Turn
from context_broker.search.terms import terms
from context_broker.windows import seals
from context_broker.windows.exchanges import MEMORY

WITHHELD = "[This reply was not kept. Something that it could quote was erased while it was made.]"


def entry_for(position: Position, reply: Turn, aliases: Sequence[str] = (), **fields: Any) -> Entry:
    """`reply` is as the client has it."""
    try:
        message = checked(reply.fields() | fields, "reply")
    except InvalidInput as error:
        raise Relayed(f"The llm provider's reply is not valid. {error.message}", 502) from None
    names = [clean(alias) for alias in aliases if 0 < len(alias) <= limits.NAME_CHARS]
    entry = Entry(message, digest=digest(reply), key=position.history.key_of_reply(reply))
    # The turn's usage has been filed under this id.
    return replace(entry, id=position.pending or entry.id, aliases=names or None)


def settle(position: Position, reply: Entry | None, sent: Sent | None = None) -> None:
    """End the wait for a request's reply. With None, none is coming."""
    if not (position.pending or (sent and sent.seals)):
        return
    account = None
    with position.services.db.transaction(position.caller.scope) as tx:
        if position.pending:
            hold_off_erasure(tx, position.caller.user)
            held = next(iter(hold(tx, [position.conversation_id] if position.exists else [])), None)
            if not (ended := tx.rows(SQL["end_wait"], {"id": position.pending})):
                added = filter(None, [*sent.plan.records, sent.rounds] if sent else [])
                account = follow_merge(tx, position.pending, [s for r in added for s in r.sources])
            for is_outdated, gone in ended:
                if not (held or (reply and not position.exists)):
                    break
                kept = _fenced(position, reply, sent, gone) if reply and is_outdated else reply
                where = tx, position.services, position.caller, position.conversation_id
                writer = Writer(*where, held.last_sequence if held else 0)
                if not held:
                    writer.create()
                    position = replace(position, question=writer.write(None, position.waiting))
                answer = kept.id if kept and _answer(writer, position, held, kept) else None
                if sent:
                    records.save(writer, position, sent, answer, gone)
        seals.save(tx, sent.seals if sent else ())
    if account not in (None, position.caller.user):
        settle(replace(position, caller=replace(position.caller, user=account)), reply, sent)


def _fenced(
    position: Position, reply: Entry, sent: Sent | None, gone: Collection[str]
) -> Entry | None:
    """Something was erased meanwhile. A response is kept so far that it can still be continued."""
    erased, rest = (
        records.texts_of(sent.plan, position.conversation_id, gone) if sent else (None, "")
    )
    if erased == "":
        return reply
    if not reply.aliases:
        return None
    words = set(terms(reply.turn.text))
    if erased is not None and not words & (set(terms(erased)) - set(terms(rest))):
        return reply
    note = checked({"role": "assistant", "sender": MEMORY, "content": WITHHELD}, "reply")
    return replace(reply, message=note)


def _answer(writer: Writer, position: Position, held: Held | None, reply: Entry) -> bool:
    """False if its question has been erased."""
    question = position.question
    if held is None or question in (None, held.newest):
        writer.write(question, [reply])
    else:
        tree = Tree(writer.tx, held.id, held.last_sequence - position.through + limits.TOOL_CALLS)
        if (asked := tree.by_id.get(question)) is None:
            return False
        # Of overlapping answers the first whole one stays. A client can return to another.
        rivals = [node for node in asked.next if node.role == "assistant"]
        is_beaten = any(reply.message.interrupted or not n.interrupted or n.next for n in rivals)
        if asked.discarded or is_beaten:
            writer.write(question, [reply], discarded=True, aside=asked.aside)
            return True
        writer.discard(rivals)
        moving = tree.overtaken(asked)
        parent = moving[0].parent if moving else asked
        writer.write(parent.id if parent else None, [*writer.take(moving), reply])
    history = position.history
    if reply.message.interrupted and not history.answered:
        # A retry has only its question to find it by.
        tip = {"id": writer.conversation_id, "tip": history.tip(len(history))}
        writer.tx.run(SQL["set_tip"], tip)
    return True
