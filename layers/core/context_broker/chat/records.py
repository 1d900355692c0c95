"""Storing what the proxy added to a request, and finding it again for the next one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple
from uuid import UUID, uuid5

from context_broker.chat.erasure import SQL
from context_broker.chat.threads import Position
from context_broker.chat.writer import Writer
from context_broker.conversations.likeness import digest
from context_broker.conversations.tombstones import of_part
from context_broker.core.text import Json, clean_json
from context_broker.db.database import as_json
from context_broker.protocols.plan import Checkpoint, Insertion, Plan, Record
from context_broker.protocols.thinking import Seal
from context_broker.protocols.turn import ProtocolName, Turn

_KINDS: dict[str, type[Record]] = {"insertion": Insertion, "checkpoint": Checkpoint}
_EARLIER = SQL["earlier"].format(records=SQL["records"])


class Note(NamedTuple):
    """How a request was made. It holds none of its text."""

    protocol: ProtocolName
    model: str
    build_type: str
    # What its window is stored for. A first turn has none yet.
    budget: int
    tokens: int
    # The depth and the digest of its last turn, and how many turns it sent whole.
    depth: int
    digest: str
    turns: int
    # Whether those were every turn on the path, and not only the branch that led to the last.
    is_whole_path: bool
    # How many items of its own reply's rounds it ended with.
    hidden: int
    agent: str | None
    project: str | None
    groups: Sequence[str] = ()


class Earlier(NamedTuple):
    """A request that was sent, with those of its records that have not gone since."""

    note: Note
    records: Sequence[Record]
    # Parts of its body beside the history, by id. They are None unless they were asked for.
    preambles: Mapping[str, Json | None]
    has_lost: bool

    @classmethod
    def of(cls, note: Json, named: int, rows: Sequence[Sequence[Any]]) -> "Earlier":
        records = [_KINDS[kind](**body) for _, kind, body in rows if kind in _KINDS]
        preambles = {id_: body for id_, kind, body in rows if kind not in _KINDS}
        return cls(Note(**note), records, preambles, len(rows) < named)

    def placed(
        self, turns: Sequence[Turn], depth: int
    ) -> tuple[Checkpoint | None, list[Insertion]]:
        """Those that still hang on the turns that they were made for. `depth` is the first's."""
        kept = [each for each in self.records if holds(each, turns, depth)]
        checkpoint = next((each for each in kept if isinstance(each, Checkpoint)), None)
        insertions = (each for each in kept if isinstance(each, Insertion))
        return checkpoint, [each for each in insertions if checkpoint or not each.rounds]


@dataclass(frozen=True, slots=True)
class Sent:
    """A request that has gone to the provider."""

    plan: Plan
    note: Note
    earlier: Earlier | None
    # The rounds of its reply, if the model called our tool.
    rounds: Insertion | None
    seals: Sequence[Seal]
    # A request that was tried in several ways, and refused in all, is no model for the next.
    is_precedent: bool


def holds(record: Record, turns: Sequence[Turn], depth: int) -> bool:
    if (place := record.depth - depth) == -1:
        return not record.digest
    return 0 <= place < len(turns) and digest(turns[place]) == record.digest


def reader_of(position: Position) -> str:
    caller, protocol = position.caller, position.request.protocol.name
    return as_json([protocol, caller.role, caller.agent, caller.project, *caller.groups])


def earlier_for(position: Position) -> Earlier | None:
    """The request that was sent for the last known turn of this one, or else the chat's last."""
    known, reader = position.known, reader_of(position)
    rows = position.rows(_EARLIER, known=known, reader=reader, with_preambles=False)
    return Earlier.of(*rows[0]) if rows else None


def save(
    writer: Writer, position: Position, sent: Sent, reply: UUID | None, gone: Collection[str]
) -> None:
    """A record that quotes what has gone is not stored, so the next request finds it lost."""
    plan, earlier, id_ = sent.plan, sent.earlier, position.conversation_id
    made = plan.records
    if sent.rounds and reply:  # Our tool may have read any message so far, on the path or off it.
        made.append(replace(sent.rounds, through=writer.last_sequence))
    parts = plan.protocol.preambles(plan.options, plan.prompts)
    preambles = {str(uuid5(id_, name)): part for name, part in parts.items()}
    stored = {*earlier.preambles, *(each.id for each in earlier.records)} if earlier else set()
    rows = [_row(each) for each in made if each.id not in stored]
    preamble = {"kind": "preamble", "through": max(position.through, 1)}
    rows += [preamble | {"id": n, "body": body} for n, body in preambles.items() if n not in stored]
    is_cut = of_part(id_) in gone
    lost = [r for r in rows if (is_cut and r["through"]) or set(r.get("sources", ())) & {*gone}]
    if kept := [row for row in rows if row not in lost]:
        writer.tx.run(SQL["add_records"], {"id": id_, "rows": as_json(clean_json(kept))})
    request = {
        "id": id_,
        "question": position.question,
        "reply": reply,
        "correlation_id": position.caller.correlation_id,
        "records": as_json([*(each.id for each in made), *preambles]),
        "reader": reader_of(position) if sent.is_precedent else None,
        "note": as_json(sent.note._asdict()),
        "checksum": None if lost or is_cut else plan.body.prefix.checksum,
    }
    writer.tx.run(SQL["add_request"], request)


def _row(record: Record) -> Json:
    body = {each.name: getattr(record, each.name) for each in fields(record)}
    where = {"id": record.id, "sources": record.sources, "through": record.through}
    kind = type(record).__name__.lower()
    return where | {"kind": kind, "steps": body.pop("steps", None), "body": body}


def texts_of(plan: Plan, id_: UUID, gone: Collection[str]) -> tuple[str | None, str]:
    """What a plan showed of what has gone, if that can be told, and all its other text."""
    shown = [(turn.id, turn.text) for turn in plan.turns if turn.id]
    shown += [(name, text) for each in plan.records for name, text in each.quoted.items() if text]
    unnamed = {name for each in plan.records for name in each.sources} - dict(shown).keys()
    is_opaque = any(each.through for each in plan.records) or not all(t.id for t in plan.turns)
    rest = " ".join(text for name, text in shown if name not in gone)
    if unnamed & {*gone} or (is_opaque and of_part(id_) in gone):
        return None, rest
    return " ".join(text for name, text in shown if name in gone), rest
