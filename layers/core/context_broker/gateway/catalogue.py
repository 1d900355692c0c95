"""The stored lists of tools: writing one, and which of them a caller reaches."""

import hashlib
import json
import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from context_broker.core import limits
from context_broker.core.caller import DEFAULT_TENANT, EVERY, Caller, Scope
from context_broker.core.errors import BrokerError, Forbidden, InvalidInput, NotFound
from context_broker.core.secrets import redact
from context_broker.core.services import Services
from context_broker.core.text import clean_json, parse_json, suggest
from context_broker.db.database import Session, as_json, queries
from context_broker.gateway.settings import GatewaySettings, Server
from context_broker.jobs.outbox import JobRequest
from context_broker.search.corpus import int_array
from context_broker.search.index import Document
from context_broker.search.kinds import RecordKind, Wanted
from context_broker.search.passages import PASSAGE_CHARS

log = logging.getLogger(__name__)
SQL = queries(__package__, "catalogue.sql")

REFRESH = "tool_refresh"
COLLECTION = "tools"
# The catalogue belongs to the deployment, and so to this tenant.
SCOPE = Scope(DEFAULT_TENANT, EVERY)
# A server that failed is asked again this soon, if a caller wants its tools.
RETRY_SECONDS = 10
_WORD_BREAK = re.compile(r"[_./-]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")

# A tool in MCP's own form.
Definition = dict[str, Any]


class State(NamedTuple):
    fingerprint: str
    age_seconds: float
    error: str | None


class Entry(NamedTuple):
    server: str
    name: str
    position: int
    # The characters of its definition.
    size: int


def fingerprint(server: Server, settings: GatewaySettings) -> str:
    given = f"{server!r} {settings.gateway.egress_proxy}"
    return hashlib.sha256(given.encode()).hexdigest()


def states(session: Session) -> dict[str, State]:
    return {name: State(*state) for name, *state in session.rows(SQL["states"])}


def is_due(
    server: Server,
    settings: GatewaySettings,
    state: State | None,
    oldest: float,
    *,
    retry: bool = True,
) -> bool:
    """Whether to ask it again. A list is also too old at `oldest` seconds."""
    if state is None or state.fingerprint != fingerprint(server, settings):
        return True
    oldest = min(oldest, RETRY_SECONDS) if state.error and retry else oldest
    return state.age_seconds >= min(oldest, settings.gateway.refresh_seconds)


def request_refresh(services: Services, session: Session) -> None:
    """A job that is already there looks at the settings again before it ends."""
    if not session.rows(SQL["is_refreshing"]):
        kinds = [services.catalog.jobs[REFRESH]]
        JobRequest(services, kinds, DEFAULT_TENANT, "servers").add(session)


def note_changes(services: Services) -> None:
    """Have the servers that announced a change asked again. It never fails its caller.

    A refresh that is under way may hold an older list, so the change is kept until that has ended.
    """
    if not (services.servers and (changed := services.servers.changed.copy())):
        return
    with suppress(BrokerError), services.db.connect(SCOPE) as session:
        if not session.rows(SQL["is_refreshing"]):
            services.servers.changed -= changed
            session.run(SQL["outdate"], {"servers": list(changed)})
            request_refresh(services, session)


@dataclass(frozen=True, slots=True)
class View:
    """The catalogue as one caller sees it."""

    servers: Sequence[Server] = ()
    entries: Sequence[Entry] = ()
    # The servers that have not answered yet under their present settings.
    filling: Collection[str] = ()
    errors: Sequence[tuple[str, str]] = ()

    @property
    def warnings(self) -> list[str]:
        if not self.filling:
            return []
        return [
            f"The catalogue is still filling: {len(self.filling)} of {len(self.servers)} servers "
            "have not answered yet. Try again shortly; jobs_status shows the progress."
        ]


def view(services: Services, caller: Caller, only: Server | None = None) -> View:
    """It waits for no server, and only asks for a refresh if it meets a list that is due."""
    settings = GatewaySettings.of(services)
    if not (servers := [only] if only else reachable(caller, settings)):
        return View()
    note_changes(services)
    patterns = {server.name: server.tool_patterns(caller) for server in servers}
    with services.db.connect(SCOPE) as session:
        known = states(session)
        rows = session.rows(SQL["entries"], {"servers": list(patterns)})
        oldest = settings.gateway.refresh_seconds
        due = [each for each in servers if is_due(each, settings, known.get(each.name), oldest)]
        if due:
            request_refresh(services, session)
    entries = [
        entry
        for entry in map(Entry._make, rows)
        if any(each == "*" or fnmatchcase(entry.name, each) for each in patterns[entry.server])
    ]
    filling = {
        server.name
        for server in due
        if server.name not in known
        or known[server.name].fingerprint != fingerprint(server, settings)
    }
    asked = (name for name in patterns if name not in filling)
    errors = [(name, error) for name in asked if (error := known[name].error)]
    return View(servers, entries, filling, errors)


def definitions(session: Session, positions: Iterable[int]) -> dict[int, Definition]:
    """By position. One that a refresh has just replaced is missing."""
    return dict(session.rows(SQL["definitions"], {"positions": int_array(positions)}))


def spaced(name: str) -> str:
    """An identifier as words."""
    return _WORD_BREAK.sub(" ", name).strip() or name


def documents(definition: Definition) -> tuple[str, str]:
    """Its name and its description, apart: embedded together, the name would count for little."""
    name = spaced(definition["name"])
    arguments = definition["inputSchema"].get("properties")
    described = definition["description"].strip() or " ".join(
        [name, *(arguments if isinstance(arguments, dict) else ())]
    )
    return name, redact(described)[:PASSAGE_CHARS]


def _texts(session: Session, wanted: Wanted) -> Mapping[int, str]:
    positions = wanted.positions
    found = definitions(session, {*positions, *(position - 1 for position in positions)})
    return {
        position + shift: text
        for position, definition in found.items()
        for shift, text in enumerate(documents(definition))
    }


TOOLS = RecordKind("tool_embedding", _texts, keys=[COLLECTION], table="tool_shelves")


def store(tx: Session, services: Services, server: str, listed: Iterable[Any]) -> None:
    """Make these its tools. The unchanged keep their vectors."""
    collection, first = TOOLS.open(tx, COLLECTION)
    new = {definition["name"]: definition for definition in _usable(server, listed)}
    gone = []
    for position, definition in tx.rows(SQL["of_server"], {"server": server}):
        if new.get(definition["name"]) == definition:
            del new[definition["name"]]
        else:
            gone.append(position)
    tx.run(SQL["drop_tools"], {"positions": int_array(gone)})
    TOOLS.remove(tx, [(collection, position + shift) for position in gone for shift in (0, 1)])
    texts = (text for definition in new.values() for text in documents(definition))
    TOOLS.append(tx, services, COLLECTION, list(map(Document, texts)))
    rows = [
        {"name": name, "position": first + 2 * place, "definition": definition}
        for place, (name, definition) in enumerate(new.items())
    ]
    tx.run(SQL["add_tools"], {"server": server, "tools": as_json(rows)})


def _usable(server: str, listed: Iterable[Any]) -> Iterator[Definition]:
    for given in listed:
        try:
            # Through JSON, so that it compares equal to what is stored.
            tool = clean_json(parse_json(json.dumps(given)))
        except InvalidInput:
            tool = None
        match tool:
            case {"name": str(name)} if name.strip() and len(name) <= limits.NAME_CHARS:
                description, schema = tool.get("description"), tool.get("inputSchema")
                yield tool | {
                    "description": description if isinstance(description, str) else "",
                    "inputSchema": schema if isinstance(schema, dict) else {"type": "object"},
                }
            case _:
                log.warning("A tool of %s has no usable name or definition: left out.", server)


def reachable(caller: Caller, settings: GatewaySettings) -> list[Server]:
    return [server for server in settings.servers if server.tool_patterns(caller)]


def server_for(
    caller: Caller, settings: GatewaySettings, name: str, tool: str | None = None
) -> Server:
    """A denial reads the same whether or not the server exists."""
    servers = {server.name: server for server in reachable(caller, settings)}
    if (server := servers.get(name)) and (tool is None or server.allows(caller, tool)):
        return server
    if caller.is_operator:
        hint = suggest(name, servers) if servers else "Add it under `servers` in the settings."
        raise NotFound(f"server: '{name}' was not found. {hint}")
    grants = (f"{n} ({', '.join(each.tool_patterns(caller))})" for n, each in servers.items())
    raise Forbidden(
        f"The role '{caller.role}' may not reach {name}{f'/{tool}' if tool else ''}. It can reach: "
        f"{'; '.join(grants) or 'no server'}. The operator grants more under a server's `access`."
    )
