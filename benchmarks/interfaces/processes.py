"""Hooks and commands, each beside a Python process that makes one call to a bare route."""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.interfaces.scene import WRITER, Scene, Timed
from benchmarks.serving import COMMAND

# An HTTP library would take longer to import than a whole hook does to run.
_POST = r"""
import socket, sys
body, (port, route) = sys.stdin.buffer.read(), sys.argv[1:]
head = f"POST {route} HTTP/1.0\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
(server := socket.socket()).connect(("127.0.0.1", int(port)))
server.sendall(head.encode() + b"\r\n\r\n" + body)
assert server.makefile("rb").read().startswith(b"HTTP/1.1 200")
"""


class Shell:
    """Runs commands as a coding agent or a person does, in a scratch home."""

    def __init__(self, scene: Scene, home: Path) -> None:
        self.scene, self.home = scene, home
        home.mkdir()

    def run(self, command: str, given: object = None) -> float:
        text, started = json.dumps(given).encode(), time.perf_counter()
        environment = {"HOME": str(self.home), "CONTEXT_BROKER_URL": self.scene.broker.url}
        done = subprocess.run(command, shell=True, input=text, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr
        return 1e3 * (time.perf_counter() - started)

    def command(self, *words: object) -> float:
        return self.run(shlex.join(map(str, [COMMAND, *words])))

    def bare(self, route: str, /, **arguments: Any) -> float:
        port = self.scene.bare.url.rpartition(":")[2]
        words = [sys.executable, "-c", _POST, port, f"/v1/tools/{route}"]
        return self.run(shlex.join(words), arguments)

    def hook(self, user: str) -> str:
        self.command("connect", "claude-code", "--url", self.scene.broker.url, "--user", user)
        hooks = json.loads((self.home / ".claude/settings.json").read_text())["hooks"]
        return str(hooks["PostToolUse"][0]["hooks"][0]["command"])


def rows(scene: Scene, folder: Path) -> Iterator[tuple[str, list[Timed]]]:
    shell, size = Shell(scene, folder / scene.user), scene.size
    session, file = shell.home / "session.jsonl", shell.home / "file.json"
    session.touch()

    def event(name: str, **more: str) -> float:
        given = {"hook_event_name": name, "session_id": scene.user, "cwd": "/shop"}
        return shell.run(hook, given | {"transcript_path": str(session)} | more)

    def step() -> float:
        id_, output = f"c{next(scene.numbers)}", scene.message()["content"]
        call = {"type": "tool_use", "id": id_, "name": "Bash", "input": {"command": f"cat {id_}"}}
        result = {"type": "tool_result", "tool_use_id": id_, "content": output}
        with session.open("a") as lines:
            for role, block in [("assistant", call), ("user", result)]:
                line = {"type": role, "uuid": role + id_, "sessionId": scene.user, "cwd": "/shop"}
                print(json.dumps(line | {"message": {"content": [block]}}), file=lines)
        elapsed = event("PostToolUse")
        [stored] = scene.broker.call("conv_search", user_id=WRITER)["conversations"]
        assert stored["total_messages"] == session.read_text().count("\n"), "a step was not stored"
        return elapsed

    def imported() -> float:
        file.write_text(json.dumps({"messages": scene.turns(size.batch)}))
        return shell.command("import", file, "--user", WRITER)

    def search() -> float:
        return shell.bare("search", **scene.search("messages"))

    def read(count: int) -> Timed:
        return lambda: shell.bare("rows", count=count)

    hook = shell.hook(WRITER)
    yield "Hook: store a step", [lambda: shell.bare("commit", **scene.message()), step]
    session.write_text("")
    hook = shell.hook(scene.user)
    yield "Hook: briefing", [read(size.records), lambda: event("SessionStart", source="startup")]
    yield "Hook: prompt", [search, lambda: event("UserPromptSubmit", prompt=scene.query())]
    yield "Command: `search`", [search, lambda: shell.command("search", scene.query())]
    window = scene.windows["standard-tiered"]
    shown = len(scene.broker.retrieve(window)["context_messages"])
    yield "Command: `window`", [read(shown), lambda: shell.command("window", window)]
    yield (
        "Command: `import`",
        [lambda: shell.bare("copy", owner=WRITER, texts=scene.texts(size.batch)), imported],
    )

    def exported() -> float:
        return shell.command(
            "export", shell.home / f"{next(scene.numbers)}.jsonl", "--user", scene.user
        )

    yield "Command: `export`", [read(size.messages), exported]
