"""Keeping the seals of thinking, and leaving out of a window the thinking that they refuse."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import orjson

from context_broker.core.caller import Scope
from context_broker.core.services import Services
from context_broker.db.database import Database, Session, as_json, queries
from context_broker.jobs.kinds import Job
from context_broker.protocols import native, thinking
from context_broker.protocols.thinking import Prefix, Seal
from context_broker.windows.exchanges import Rendered
from context_broker.windows.packer import Window
from context_broker.windows.records import OpenWindow

SQL = queries(__package__, "seals.sql")

# Older thinking is left out, which costs a model little.
KEPT_FOR = timedelta(days=90)
LEFT_OUT = "Some earlier thinking is left out, since what came before it has changed."


def find(db: Database, scope: Scope, signatures: Iterable[str]) -> dict[str, Seal]:
    if not (blocks := list(map(thinking.name_of, signatures))):
        return {}
    return {row[0]: Seal(*row) for row in db.rows(scope, SQL["find"], {"blocks": as_json(blocks)})}


def save(session: Session, seals: Iterable[Seal]) -> None:
    if latest := {seal.block: seal for seal in seals}:
        session.run(SQL["save"], {"seals": as_json(list(map(tuple, latest.values())))})


def sweep(job: Job, services: Services) -> bool:
    with job.commit() as tx:
        tx.run(SQL["sweep"], {"age": KEPT_FOR})
    return False


def with_valid_thinking(
    db: Database, scope: Scope, record: OpenWindow, window: Window, *, has_layers: bool, peek: bool
) -> Window:
    """The next reply is taken to be made under this window, and is sealed in advance.

    Its signature is not known yet, so a reply goes by the window and by the message before it.
    """
    names = [f"{record.id} {each.turn and each.turn.id}" for each in window.rendered]
    before = [str(record.id), *names]
    thinkers = {n: before[n] for n, each in enumerate(window.rendered) if _has_thinking(each)}
    prefix = Prefix(find(db, scope, thinkers.values()))
    prefix.add(orjson.dumps([each.schema for each in window.tools]))
    is_untouched = not window.tools and (record.is_sealed or not has_layers)
    rendered, oldest = [], datetime.now(UTC) - KEPT_FOR
    for place, each in enumerate(window.rendered):
        is_untouched = is_untouched and bool(each.turn) and not each.follows_gap
        is_trusted = bool(is_untouched and each.turn and each.turn.created_at > oldest)
        if place in thinkers and not prefix.keeps(thinkers[place], is_trusted=is_trusted):
            each = _without_thinking(each)
        prefix.add(orjson.dumps([each.message, each.keeps_extras]))
        is_untouched = is_untouched and not each.clipped
        rendered.append(each)
    if not peek:
        db.run(scope, SQL["save_in_advance"], prefix.seal(before[-1])._asdict())
    warnings: Sequence[str] = [LEFT_OUT] if prefix.left_out else []
    return replace(window, rendered=rendered, warnings=[*window.warnings, *warnings])


def _has_thinking(shown: Rendered) -> bool:
    is_reply = shown.message["role"] == "assistant" and shown.keeps_extras
    return is_reply and _without_thinking(shown).original != shown.original


def _without_thinking(shown: Rendered) -> Rendered:
    if not (original := shown.original):
        return shown
    original = original | {"items": list(map(thinking.without, original["items"]))}
    if "native" in original:
        original["native"] = native.without_thinking(original["native"])
    return shown._replace(original=original)
