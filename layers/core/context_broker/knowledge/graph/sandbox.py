"""Running a Cypher query in a process of its own, which is given only a copy of the graph."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import orjson
from pydantic import Field, RootModel

from context_broker.core.errors import BrokerError, InvalidInput, Unavailable
from context_broker.core.fields import Page

log = logging.getLogger(__name__)

# Includes loading the copy. With the time to make it, this fits a tool function's 25 seconds.
SECONDS = 15
# Half of a function's memory.
MEMORY_BYTES = 512 * 2**20
ROWS = 1_000
RESULT_BYTES = 1_000_000
# Bounds the memory that one machine's queries take together.
AT_ONCE = 4
WAIT_SECONDS = 5

_ENGINE = Path(__file__).with_name("engine.py")
_turns = threading.BoundedSemaphore(AT_ONCE)


class Row(RootModel[dict[str, Any]]):
    pass


class Rows(Page):
    listing = "rows"
    rows: list[Row] = Field(description="Each maps the names after RETURN to their values.")


def run(query: str, parameters: dict[str, Any], copy: Callable[[], bytes]) -> Rows:
    """`copy` is called once it is this query's turn, so waiting queries hold no graph."""
    # No site packages, no PYTHON* settings, no bytecode written: only the engine's folder is added.
    command = [sys.executable, "-I", "-S", "-B", str(_ENGINE), str(_engine_folder())]
    request = {"query": query, "parameters": parameters, "rows": ROWS, "bytes": RESULT_BYTES}
    if not _turns.acquire(timeout=WAIT_SECONDS):
        raise Unavailable(
            f"{AT_ONCE} graph queries are running already. Try again shortly.", retry_after=SECONDS
        )
    try:
        done = subprocess.run(
            [*command, str(SECONDS), str(MEMORY_BYTES)],
            input=orjson.dumps(request) + b"\n" + copy(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # It may quote the graph, and logs hold no user text.
            # Empty, but for where some interpreters, such as Lambda's, find their own libraries.
            env={name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
            cwd="/",
            timeout=SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise _too_costly(f"ran for more than {SECONDS} seconds") from None
    finally:
        _turns.release()
    return _rows(done)


def _engine_folder() -> Path:
    """Wherever this process would import it from: on Lambda, the layer."""
    spec = None if sys.platform == "win32" else find_spec("grafeo")
    if spec is None or spec.origin is None:
        raise InvalidInput(
            "query_graph needs the grafeo package, and so Python 3.12 or later on Linux or macOS. "
            "Run the broker there, or use find_entities and inspect_schema."
        )
    return Path(spec.origin).parents[1]


def _rows(done: subprocess.CompletedProcess[bytes]) -> Rows:
    if -done.returncode in (signal.SIGABRT, signal.SIGSEGV, signal.SIGKILL):
        raise _too_costly(f"ran out of memory ({MEMORY_BYTES // 2**20} MB) or of stack")
    if done.returncode:
        log.error("The Cypher engine exited with status %d", done.returncode)
        raise BrokerError(f"The Cypher engine exited with status {done.returncode}.")
    reply = orjson.loads(done.stdout)
    if "error" in reply:
        raise InvalidInput(f"query: {reply['error']}")
    return Rows.model_validate(reply)


def _too_costly(what: str) -> InvalidInput:
    return InvalidInput(
        f"query: it {what}, and was stopped. Name labels and types, connect every pattern to the "
        "others, and bound path lengths, as in [*1..3]."
    )
