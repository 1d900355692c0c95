"""One run of a hook. A child process does the work, and the agent waits for it only briefly.

So nothing that the network does can hold the agent up, and a long backlog is stored meanwhile.
"""

from __future__ import annotations

import json
import os
import re
import select
import sys
import time

from context_broker.cli.hooks.capture import Session, log, open_sessions
from context_broker.cli.hooks.connection import REPLY_SECONDS, Connection, Down, Refused
from context_broker.transfer.sessions.masking import masked
from context_broker.transfer.sessions.places import Exclusions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from context_broker.core.text import Json

# After these, no more of the model's reply will come.
AT_REST = ("SessionStart", "Stop", "SessionEnd")
# These may add to what the model reads.
SPEAKING = ("SessionStart", "UserPromptSubmit", "PostToolUse")
# The most that the agent waits for a store, and for a briefing.
STORE_SECONDS, BRIEFING_SECONDS = 0.5, 3
# A late briefing is kept for the next hook. One that never came is asked for again after this.
ASKING_SECONDS = 120
# The most that a prompt waits for the sessions that bear on it, and how much of it is sent.
PROMPT_SECONDS, PROMPT_CHARS = 2, 20_000
# Each agent moves a hook's text to a file if it is over about 10,000 bytes.
MOST_BYTES = 9_900
# A briefing's usual size and its least. A token is seldom longer than this many bytes.
TOKENS, LEAST_TOKENS, TOKEN_BYTES = 2_000, 500, 5
MOST_TOLD, POLL_SECONDS = 1_000, 0.02


def main(folder: str) -> None:
    """It always exits with 0, since an agent takes other statuses as orders or shows them."""
    try:
        os.umask(0o077)
        _handle(json.loads(sys.stdin.buffer.read()), Connection(folder))
    except Exception as error:
        if os.path.isdir(folder):
            log(folder, repr(error))
    finally:
        os._exit(0)


def _handle(event: Json, connection: Connection) -> None:
    name, is_start = event["hook_event_name"], event["hook_event_name"] == "SessionStart"
    if event.get("agent_id"):  # A subagent's steps are not in its session's file.
        return
    session = Session(connection, re.sub(r"[^\w-]", "_", event["session_id"])[:100])
    if path := event.get("transcript_path"):
        noted = {"path": os.path.abspath(os.path.expanduser(path)), "time": time.time()}
        session.save("open", noted | {"is_at_rest": name in AT_REST})
    is_excluded = Exclusions(connection.settings["exclude"]).has_folder
    # A session that is resumed or forked still has what it was told.
    if is_start and event.get("source") != "resume":
        if is_excluded(event["cwd"]):
            return
        compacted = event.get("source") == "compact"
        is_fork = not compacted and (event.get("source") == "fork" or _names_a_parent(path))
        session.drop("owed.chosen")
        session.save("read.told", {"cwd": event["cwd"], "is_fork": is_fork})
        if not is_fork:
            session.save("owed", {"compacted": compacted, "cwd": event["cwd"]})
    prompt = ""
    if name == "UserPromptSubmit":
        session.drop("owed.chosen")
        told = session.load("read.told")
        folders = (event["cwd"], told.get("cwd") or event["cwd"])
        if not (told.get("is_fork") or any(map(is_excluded, folders))):
            prompt = event.get("prompt") or ""
    owed = session.load("owed") if name in SPEAKING else {}
    if "text" in owed or time.time() - owed.get("asked_at", 0) < ASKING_SECONDS:
        owed = {}
    elif owed:
        session.save("owed", owed | {"asked_at": time.time()})

    reading, writing = os.pipe()
    if not os.fork():
        _detach()
        _work(event, session, owed, prompt, writing)
        return
    os.close(writing)
    # A job's machine may go away when a turn ends. Until then, a far broker is not waited for.
    if owed or prompt or name in AT_REST or not connection.is_remote:
        seconds = BRIEFING_SECONDS if owed else PROMPT_SECONDS if prompt else STORE_SECONDS
        select.select([reading], [], [], seconds)
    if name in SPEAKING:
        _say(name, session)


def _names_a_parent(path: str | None) -> bool:
    """Codex's first line says whether the session is a fork."""
    try:
        with open(os.path.expanduser(path or ""), "rb") as file:
            return bool(json.loads(file.readline())["payload"]["forked_from_id"])
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _say(event_name: str, session: Session) -> None:
    """What does not fit waits for the next hook."""
    text, names = "", list[str]()
    for kind in ("owed", "owed.chosen"):
        if "text" not in (ready := session.load(kind)):
            continue
        longer = f"{text}\n{ready['text']}" if text else ready["text"]
        # Hooks of parallel calls run together, and only one of them gives a briefing.
        if len(longer.encode()) <= MOST_BYTES and session.drop(kind):
            if "refusal" in ready:
                print(json.dumps({"systemMessage": ready["refusal"]}), flush=True)
                return
            text, names = longer, names + ready.get("told", [])
    if text:
        told = session.load("read.told")
        session.save("read.told", told | {"names": told.get("names", []) + names})
        said = {"hookEventName": event_name, "additionalContext": text}
        print(json.dumps({"hookSpecificOutput": said}), flush=True)


def _detach() -> None:
    """An agent waits for a hook's pipes to close, and may kill its process group."""
    os.setsid()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)


def _work(event: Json, session: Session, owed: Json, prompt: str, writing: int) -> None:
    """Closing `writing` lets the agent go on."""
    connection, name = session.connection, event["hook_event_name"]
    others = [] if name == "PostToolUse" and not owed else open_sessions(connection)
    others = [each for each in others if each.name != session.name]
    # A new session is told of the last one, so that one must be stored first.
    patience = REPLY_SECONDS if owed else 0
    try:
        is_stored = _catch_up(session, patience)
        if name == "Stop" and (event.get("last_assistant_message") or "").strip():
            is_stored = is_stored or _catch_up(session, REPLY_SECONDS)
            _logging_refusal(session, lambda: session.store_reply(event))
        for each in others:
            _catch_up(each, patience)
        if owed:
            session.save("owed", _briefing(event, session, owed, prompt))
            owed = {}
        if prompt:
            _logging_refusal(session, lambda: _choose(event, session, prompt))
    except Down as error:
        if owed:
            session.save("owed", owed | {"asked_at": 0})
        log(connection.folder, error)
        return
    os.close(writing)
    if not is_stored:
        _catch_up(session, REPLY_SECONDS)


def _catch_up(session: Session, patience: float = 0) -> bool:
    return _logging_refusal(session, lambda: session.catch_up(patience)) is not False


def _logging_refusal(session: Session, work: Callable[[], object]) -> object:
    """One session that cannot be stored must not keep the others out."""
    try:
        return work()
    except (Refused, OSError) as error:
        log(session.connection.folder, f"Session {session.name}: {error}")
        return None


def _ask(event: Json, session: Session, folder: str, **arguments: object) -> Json:
    cursor = session.load("read")
    return session.connection.call(
        "conv_briefing",
        project=session.project(folder, cursor),
        conversation_id=session.conversation_id(event["session_id"], cursor),
        **arguments,
    )


def _choose(event: Json, session: Session, prompt: str) -> None:
    """It follows the start's briefing, which may be on its way, so as not to repeat it."""
    deadline = time.monotonic() + REPLY_SECONDS
    while (start := session.load("owed")).get("asked_at") and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    told = session.load("read.told")
    room = (MOST_BYTES - len(start.get("text", "").encode())) // TOKEN_BYTES
    chosen = _ask(
        event,
        session,
        told.get("cwd") or event["cwd"],
        query=masked(prompt)[:PROMPT_CHARS],
        told=(told.get("names", []) + start.get("told", []))[-MOST_TOLD:],
        # With too little room it goes with the next hook, and so may as well be whole.
        max_tokens=room if start and room >= LEAST_TOKENS else TOKENS,
    )
    if chosen["text"]:
        session.save("owed.chosen", chosen)


def _briefing(event: Json, session: Session, owed: Json, prompt: str) -> Json:
    """One that goes with a prompt leaves room for what the prompt chooses."""
    try:
        size = TOKENS // 2 if prompt else TOKENS
        return _ask(event, session, owed["cwd"], compacted=owed["compacted"], max_tokens=size)
    except Refused as refusal:
        again = f"context-broker connect {session.reader_type.tool}"
        words = f"Context Broker refused this session. {refusal} Run `{again}`."
        return {"text": "", "refusal": words}
