"""A real MCP server, built with the SDK, on all three transports.

`stdio_entry()` and `remote_servers()` give entries for the `servers` settings. The server lists
TOOLS in pages, or the tools in the JSON file that its variable TOOLS_FILE names.
"""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

PAGE = 4
TOOLS = {
    "echo": "Give the arguments back.",
    "ship": "Send a shipment to a depot.",
    "weather": "Get the weather forecast for a city.",
    "picture": "Draw a small image.",
    "fail": "Report a failure as a result.",
    "refuse": "Answer with a protocol error.",
    "about": "Describe this process and this request.",
    "hold": "Note the call in a file, then wait until another file exists.",
    "freeze": "Block the whole process.",
    "crash": "Exit at once.",
    "spawn": "Start processes that outlive their parent.",
    "print": "Write raw text where only protocol belongs.",
    "large": "Give a text of some size.",
    "regional": "Take an argument that travels as a header too.",
    "report": "Link to a stock count.",
}
ROWS = {"type": "object", "properties": {"rows": {"type": "integer"}}, "required": ["rows"]}
PICTURE = {
    "content": [
        {"type": "image", "data": "aGk=", "mimeType": "image/png", "_meta": {"dpi": 72}},
        {"type": "text", "text": "né\x00e", "annotations": {"priority": 0.5}},
    ],
    "structuredContent": {"width": 1, "alt": None},
    "isError": False,
    "_meta": {"example/cost": 3},
}
EVERYONE = [{"role": "*", "tenant": "*"}]


def stdio_entry(name="depot", **fields):
    return {"name": name, "command": sys.executable, "args": [__file__, "stdio"]} | fields


class Remote:
    """One process. `older` is Streamable HTTP with sessions, as before the 2026 revision."""

    def __init__(self, port=0, env=None):
        with socket.create_server(("127.0.0.1", port)) as listener:
            self.port = listener.getsockname()[1]
            self.process = subprocess.Popen(
                [sys.executable, __file__, str(listener.fileno())],
                pass_fds=[listener.fileno()],
                env=os.environ | (env or {}),
                stderr=subprocess.DEVNULL,
            )
        self.url = f"http://127.0.0.1:{self.port}"

    def entry(self, transport="http", name="depot", **fields):
        path = {"http": "mcp", "older": "older", "sse": "sse"}[transport]
        kind = "sse" if transport == "sse" else "http"
        return {"name": name, "transport": kind, "url": f"{self.url}/{path}"} | fields

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def remote_servers(port=0, env=None):
    remote = Remote(port, env)
    try:
        yield remote
    finally:
        remote.kill()


def _listed():
    if path := os.environ.get("TOOLS_FILE"):
        return json.loads(Path(path).read_text())
    region = {"region": {"type": "string", "x-mcp-header": "Region"}}
    text = {"text": {"type": "string"}}
    return [
        {
            "name": name,
            "description": description,
            "inputSchema": {"type": "object", "properties": region if name == "regional" else text},
        }
        | ({"outputSchema": ROWS} if name == "report" else {})
        for name, description in TOOLS.items()
    ]


def _server(raw_output=None):
    import anyio
    import mcp_types as types
    from mcp.server import Server
    from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
    from mcp.shared.exceptions import MCPError

    bus, added = InMemorySubscriptionBus(), []

    async def list_tools(context, params):
        tools, start = _listed() + added, int(params.cursor or 0) if params else 0
        more = {"nextCursor": str(start + PAGE)} if start + PAGE < len(tools) else {}
        return types.ListToolsResult.model_validate({"tools": tools[start : start + PAGE]} | more)

    async def call_tool(context, params):
        given = answer = params.arguments or {}
        match params.name:
            case "picture":
                return types.CallToolResult.model_validate(PICTURE)
            case "learn":
                added.append(given)
                await bus.publish(ToolsListChanged())
                if context.protocol_version < "2026":
                    await context.session.send_tool_list_changed()
            case "refuse":
                raise MCPError(-32602, given["text"])
            case "about":
                headers = dict(context.request.headers) if context.request else {}
                answer = {"pid": os.getpid(), "env": dict(os.environ), "headers": headers}
                answer["meta"] = dict(params.meta or {})
            case "hold":
                with Path(given["note"]).open("a") as note:
                    note.write(f"{os.getpid()}\n")
                while not Path(given["until"]).exists():
                    await anyio.sleep(0.05)
                answer = {"pid": os.getpid()}
            case "freeze":
                time.sleep(600)
            case "crash":
                print(given.get("text", ""), file=sys.stderr, flush=True)
                os._exit(3)
            case "spawn":
                command = ["sh", "-c", "trap '' TERM; exec sleep 600"]
                pids = [subprocess.Popen(command, start_new_session=s).pid for s in (False, True)]
                answer = {"pids": [os.getpid(), *pids]}
            case "print":
                for _ in range(given.get("times", 1)):
                    os.write(raw_output, given["text"].encode())
            case "report":
                link = types.ResourceLink(type="resource_link", name="stock", uri=given["text"])
                return types.CallToolResult(content=[link], structured_content={"rows": 2})
            case "large":
                text = types.TextContent(type="text", text="x" * given["size"])
                return types.CallToolResult(content=[text])
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=json.dumps(answer))],
            structured_content=answer,
            is_error=params.name == "fail",
        )

    async def read_resource(context, params):
        if params.uri.endswith("gone"):
            raise MCPError(-32602, "That count was withdrawn.")
        text = {"uri": params.uri, "mimeType": "text/csv", "text": "nails,4"}
        picture = {"uri": f"{params.uri}#chart", "mimeType": "image/png", "blob": "aGk="}
        return types.ReadResourceResult.model_validate({"contents": [text, picture]})

    return Server(
        "depot",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_read_resource=read_resource,
        on_subscriptions_listen=ListenHandler(bus),
    )


async def _serve_stdio():
    from mcp.server.stdio import stdio_server

    server = _server(raw_output=os.dup(1))
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


def _serve_http(descriptor):
    import uvicorn
    from mcp.server.sse import SseServerTransport
    from starlette.responses import Response

    server, sse = _server(), SseServerTransport("/messages")
    streamable = server.streamable_http_app()

    async def app(scope, receive, send):
        path, headers = scope.get("path", ""), dict(scope.get("headers", []))
        # A request that names a whole URL takes this process for a proxy.
        if path.startswith("http://"):
            path = "/" + path.split("/", 3)[3]
            scope |= {"path": path, "headers": [*scope["headers"], (b"via", b"proxy")]}
        if path == "/sse":
            async with sse.connect_sse(scope, receive, send) as (read, write):
                await server.run(read, write, server.create_initialization_options())
        elif path == "/messages":
            await sse.handle_post_message(scope, receive, send)
        elif path == "/locked":
            await Response(status_code=401)(scope, receive, send)
        elif path == "/junk":
            await Response("<html>", media_type="application/json")(scope, receive, send)
        elif path == "/older" and headers.get(b"mcp-method") == b"server/discover":
            await Response(status_code=400)(scope, receive, send)
        else:
            await streamable(scope | {"path": "/mcp"} if path else scope, receive, send)

    config = uvicorn.Config(app, log_level="critical", http="h11", interface="asgi3")
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    del sys.path[0]  # Its neighbours' names must not hide a library's.
    if sys.argv[1] == "stdio":
        import anyio

        anyio.run(_serve_stdio)
    else:
        _serve_http(int(sys.argv[1]))
