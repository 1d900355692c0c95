"""The tools, through REST, MCP and both clients, each beside a bare route that does the least."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
import mcp
from anyio.from_thread import start_blocking_portal
from mcp.client.streamable_http import streamable_http_client

import context_broker_client
from benchmarks.client import Client
from benchmarks.interfaces.scene import WRITER, Scene, Timed

Json = dict[str, Any]
# Calls a tool, and gives the milliseconds that it took.
Interface = Callable[[str, Json], float]
# A tool, and what makes its arguments before the clock starts.
Call = tuple[str, Callable[[], Json]]


def timed(call: Callable[..., object], tool: str, arguments: Json) -> float:
    started = time.perf_counter()
    call(tool, **arguments)
    return 1e3 * (time.perf_counter() - started)


@contextmanager
def interfaces(broker: Client) -> Iterator[list[Interface]]:
    """REST, the official MCP client, and the Python and TypeScript clients."""
    node = [Path(sys.executable).with_name("node"), "--experimental-transform-types"]
    command = [*node, "--no-warnings", Path(__file__).with_name("client.mjs"), broker.url]
    transport = streamable_http_client(
        f"{broker.url}/mcp", http_client=httpx2.AsyncClient(timeout=120, trust_env=False)
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(mcp.Client(transport)) as session,
        context_broker_client.Client(broker.url) as python,
        subprocess.Popen(
            [*map(str, command)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as script,
    ):

        def over_mcp(tool: str, /, **arguments: Any) -> None:
            result = portal.call(session.call_tool, tool, arguments)
            assert not result.is_error, result.content

        def in_node(tool: str, arguments: Json) -> float:
            assert script.stdout
            print(json.dumps([tool, arguments]), file=script.stdin, flush=True)
            return float(script.stdout.readline())

        yield [*(partial(timed, call) for call in (broker.call, over_mcp, python.call)), in_node]


def features(scene: Scene) -> Iterator[tuple[str, Call, Call]]:
    """Each one's name, its bare route and its tool."""
    broker, size, whose = scene.broker, scene.size, {"user_id": scene.user}

    def rows_of(tool: str, listing: str, **arguments: Any) -> tuple[Call, Call]:
        found = broker.call(tool, **arguments)[listing]
        for each in found:
            scene.bare.call("commit", role="user", content=each.get("content") or json.dumps(each))
        return ("rows", lambda: {"count": len(found)}), (tool, lambda: arguments)

    def searching(kind: str, tool: str, field: str = "query", **more: str) -> tuple[Call, Call]:
        bare = "search", partial(scene.search, kind)
        return bare, (tool, lambda: {field: scene.query()} | (more or whose))

    def new(messages: int = 0) -> Json:
        return {"conversation_id": broker.conversation(scene.turns(messages), user_id=WRITER)}

    def copied() -> Json:
        return {"owner": WRITER, "texts": scene.texts(size.batch)}

    def to_delete() -> Json:
        scene.bare.call("copy", **copied() | {"owner": "erased"})
        return {"owner": "erased"}

    def document() -> Json:
        text = "\n\n".join(scene.texts(size.batch))
        return {"user_id": WRITER, "name": f"{next(scene.numbers)}.md", "content": text}

    commit = "commit", scene.message
    yield "Store a message", commit, ("conv_store_message", lambda: new() | scene.message())
    batch = "conv_store_messages", lambda: new() | {"messages": scene.turns(size.batch)}
    yield "Store a batch", ("copy", copied), batch
    yield "History", *rows_of("conv_get_history", "messages", conversation_id=scene.conversation)
    window, (tiered, enriched, agent) = "conv_retrieve_context", scene.windows.values()
    yield "Tiered window", *rows_of(window, "context_messages", context_window_id=tiered)
    yield "Enriched window", *searching("messages", window, context_window_id=enriched)
    yield "Agent window", *searching("messages", window, context_window_id=agent)
    yield "Search messages", *searching("messages", "conv_search_messages")
    fact = "knowledge_add", lambda: {"user_id": WRITER, "content": scene.query()}
    yield "Add a fact", ("commit", lambda: {"role": "user", "content": scene.query()}), fact
    yield "Search facts", *searching("facts", "knowledge_search")
    cypher = "MATCH (a {name: 'Ana'})-[r]->(b) RETURN b.name, r.content"
    yield "Query the graph", *rows_of("query_graph", "rows", query=cypher, **whose)
    yield "Add a document", ("copy", copied), ("doc_put", document)
    yield "Search documents", *searching("documents", "doc_search")
    yield "Route a task", *searching("facts", "route_task", "user_message")
    yield "Erase a conversation", ("delete", to_delete), ("conv_delete", partial(new, size.batch))


def rows(scene: Scene, ways: list[Interface]) -> Iterator[tuple[str, list[Timed]]]:
    def side(way: Interface, call: Call) -> Timed:
        return lambda: way(call[0], call[1]())

    for name, bare, ours in features(scene):
        yield name, [side(partial(timed, scene.bare.call), bare), *(side(w, ours) for w in ways)]
