"""Keeping the intents that led to successful calls, and erasing them."""

import hashlib
import logging
from collections.abc import Iterable, Mapping

from context_broker.conversations.erasure import Erasure
from context_broker.core.caller import DEPLOYMENT, Caller
from context_broker.core.errors import as_broker_error
from context_broker.core.secrets import redact
from context_broker.core.services import Services
from context_broker.core.text import one_line
from context_broker.db.database import Session, as_json, queries
from context_broker.jobs.kinds import Job
from context_broker.jobs.outbox import REQUEST_CTE
from context_broker.search.corpus import int_array
from context_broker.search.index import Document
from context_broker.search.kinds import RecordKind, Wanted

log = logging.getLogger(__name__)
SQL = queries(__package__, "intents.sql")
_LEARN = SQL["learn"].format(request=REQUEST_CTE)

# The newest are kept.
INTENTS_A_TOOL = 20
INTENT_CHARS = 500
# A call is taken to follow from one of the caller's last few matches, for this long.
OFFERS_A_CALLER = 5
OFFER_SECONDS = 600.0
PLACED_A_SLICE = 500
COLLECTION = "intents"
# Calls come in bursts, and none of them waits for its intent to count.
BATCH_SECONDS = 0.5
# A call that has succeeded does not wait longer than this for a connection.
CONNECTION_SECONDS = 0.1


def _whose(caller: Caller) -> dict[str, str | None]:
    identity = as_json([caller.role, caller.user, caller.agent, caller.project])
    return {"user": caller.user, "caller": hashlib.sha256(identity.encode()).hexdigest()}


def _kept(intent: str) -> str | None:
    return one_line(redact(intent))[:INTENT_CHARS] or None


def note_offer(
    services: Services, caller: Caller, intent: str, tools: Iterable[tuple[str, str]]
) -> None:
    offer = {"intent": _kept(intent), "tools": list(map("/".join, tools)), "kept": OFFERS_A_CALLER}
    services.db.run(caller.scope, SQL["offer"], _whose(caller) | offer)


def note_success(
    services: Services, caller: Caller, server: str, tool: str, intent: str | None
) -> None:
    """One statement that waits for no disk; a worker does the rest. It never fails the call."""
    request = INTENTS.request(services, caller.tenant)
    call = {"server": server, "tool": tool, "address": f"{server}/{tool}", "seconds": OFFER_SECONDS}
    parameters = _whose(caller) | call | request.parameters() | {"intent": _kept(intent or "")}
    try:
        with services.db.connect(caller.scope, CONNECTION_SECONDS) as session:
            rows = session.rows(_LEARN, parameters)
            request.announce(session, [kind for kind, is_new, _ in rows if is_new])
    except Exception as error:
        log.warning("An intent was not learnt: %s", as_broker_error(error, caller.correlation_id))


def _place_next(job: Job, services: Services) -> bool:
    """Index some new intents in place of their tools' oldest, and say whether more may wait."""
    with job.connect() as session:
        if not session.rows(SQL["any_unplaced"]):
            return False
    with job.commit() as tx:
        collection, first = INTENTS.open(tx, COLLECTION)
        trimmed = tx.rows(SQL["trim"], {"kept": INTENTS_A_TOOL})
        INTENTS.remove(tx, [(collection, position) for (position,) in trimmed if position])
        placed: dict[int, str] = dict(
            tx.rows(SQL["place"], {"base": first, "limit": PLACED_A_SLICE})
        )
        # A position whose intent was erased meanwhile stays empty.
        positions = range(first, max(placed, default=0) + 1)
        INTENTS.append(tx, services, COLLECTION, [Document(placed.get(n, "")) for n in positions])
    return len(positions) == PLACED_A_SLICE


def _texts(session: Session, wanted: Wanted) -> Mapping[int, str]:
    return dict(session.rows(SQL["texts"], {"positions": int_array(wanted.positions)}))


INTENTS = RecordKind(
    "tool_indexing",
    _texts,
    keys=[COLLECTION],
    table="tool_shelves",
    batch_seconds=BATCH_SECONDS,
    first=_place_next,
)


def expire_offers(services: Services) -> None:
    services.db.run(DEPLOYMENT, SQL["expire_offers"], {"seconds": OFFER_SECONDS})


def erase(erasure: Erasure) -> dict[str, int]:
    if not erasure.user:
        return {}
    tx, where = erasure.tx, {"user": erasure.user}
    INTENTS.hold(tx, COLLECTION)
    tx.run(SQL["erase_offers"], where)
    gone = tx.rows(SQL["erase"], where)
    # Read afresh: the tenant's first intents may have been indexed while this waited for them.
    if size := INTENTS.hold(tx, COLLECTION):
        INTENTS.remove(tx, [(size.ids[0], position) for (position,) in gone if position])
    return {"intents": len(gone)}
