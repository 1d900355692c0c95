"""How long a coding agent waits for a hook, beside a bare Python start and one store."""

import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from benchmarks.client import Client
from benchmarks.report import table
from benchmarks.serving import COMMAND, scratch_broker

ROUNDS, WARM_UP = 40, 3
BARE, STORE = "A bare Python start", "One store, on an open connection"


class Agent:
    """Claude Code's side, in a scratch home."""

    def __init__(self, home: Path, *flags: str) -> None:
        self.environment, self.file = {"HOME": str(home)}, home / "session.jsonl"
        command = [str(COMMAND), "connect", "claude-code", *flags]
        subprocess.run(command, env=self.environment, check=True, stdout=subprocess.DEVNULL)
        hooks = json.loads((home / ".claude/settings.json").read_text())["hooks"]
        self.command = hooks["PostToolUse"][0]["hooks"][0]["command"]

    def write_step(self, n: int) -> None:
        call = {"type": "tool_use", "id": f"c{n}", "name": "Bash", "input": {"command": f"t {n}"}}
        result = {"type": "tool_result", "tool_use_id": f"c{n}", "content": output(n)}
        with self.file.open("a") as file:
            for role, block in [("assistant", call), ("user", result)]:
                line = {"type": role, "uuid": f"{role}{n}", "sessionId": "s", "cwd": "/shop"}
                print(json.dumps(line | {"message": {"content": [block]}}), file=file)

    def run(self, command: str, event: str = "PostToolUse", **more: str) -> bytes:
        """Through a shell, as an agent does."""
        given = {"hook_event_name": event, "session_id": "s", "transcript_path": str(self.file)}
        text = json.dumps(given | {"cwd": "/shop"} | more).encode()
        return subprocess.check_output(command, shell=True, input=text, env=self.environment)


def output(n: int) -> str:
    return "".join(f"tests/test_till.py::test_case_{n}_{k} PASSED\n" for k in range(20))


def measure(broker: Client, agent: Agent, alone: Agent) -> dict[str, float]:
    """Medians in milliseconds. The cases take turns, so that a busy moment falls on all of them."""
    conversation = broker.conversation()
    bare = f"{shlex.quote(sys.executable)} -c pass || true"
    cases: dict[str, Callable[[int], object]] = {
        BARE: lambda n: agent.run(bare),
        STORE: lambda n: broker.store(conversation, [{"role": "user", "content": output(n)}]),
        "A hook that stores a call and its result": lambda n: agent.run(agent.command),
        "A hook with the broker down": lambda n: alone.run(alone.command),
        "A hook that gives a briefing": lambda n: agent.run(
            agent.command, "SessionStart", source="compact"
        ),
        "A hook that looks for sessions that bear on a prompt": lambda n: agent.run(
            agent.command, "UserPromptSubmit", prompt=f"Why does case {n} in test_till.py fail?"
        ),
    }
    times: defaultdict[str, list[float]] = defaultdict(list)
    for n in range(WARM_UP + ROUNDS):
        agent.write_step(n)
        alone.write_step(n)
        for name, case in cases.items():
            start = time.perf_counter()
            case(n)
            times[name].append(1_000 * (time.perf_counter() - start))
    [stored] = broker.call("conv_search", flow_id="claude-code")["conversations"]
    assert stored["total_messages"] == 2 * (WARM_UP + ROUNDS), "the hooks did not store it all"
    return {name: statistics.median(each[WARM_UP:]) for name, each in times.items()}


def main() -> None:
    with scratch_broker() as broker, tempfile.TemporaryDirectory() as scratch:
        broker.configure(embeddings={"provider": "none"})
        agent = Agent(Path(scratch, "up"), "--url", broker.url)
        medians = measure(broker, agent, Agent(Path(scratch, "down")))
    medians["The target for a store: 3 starts and 1 store"] = 3 * medians[BARE] + medians[STORE]
    table(f"{ROUNDS} rounds", ["Whole process", "Median, ms"], medians.items())


if __name__ == "__main__":
    main()
