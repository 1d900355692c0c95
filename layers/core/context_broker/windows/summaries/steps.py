"""Reading an exchange as a step of work: what was done, how it ended, and the names in it."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from context_broker.core.secrets import redact
from context_broker.core.text import Json, clean
from context_broker.protocols import wire
from context_broker.protocols.turn import Turn
from context_broker.search.passages import sentences
from context_broker.windows.excerpts import ERROR
from context_broker.windows.exchanges import Exchange

# Of a longer result, only the start and the end are read.
READ_CHARS = 24_000
THOUGHT_CHARS, CALL_CHARS, OUTCOME_CHARS, SAID_CHARS = 180, 200, 160, 240
NAME_CHARS = 90
MOST_NAMES = 80
# A path, an identifier or an id: a run that no ordinary word is.
# Scripts that put no space between words are left out, or a whole clause would count as one.
_LETTER = r"[^\W\u0e00-\u0eff\u2e80-\ud7ff]"
_RUN = re.compile(rf"/?{_LETTER}(?:{_LETTER}|[./-])*{_LETTER}")
_TELLING = re.compile(r"[\d_.]|[a-z][A-Z]|\w/\w+/")
_NOISE = re.compile(r"[\d.]+m?s|0x\w+|(?:e\.g|i\.e)|.*site-packages.*", re.A)
_STATUS = re.compile(
    r"""\b(?:return|exit)(?:ed\ with)?[\ _-]?(?:code|status)["']?[\ :=>]{1,3}(-?\d+)""", re.I | re.X
)
# Tags, rules and the like, which say nothing of how a call went.
_FRAMING = re.compile(r"\W*|\s*</?\w+>\s*|(?i:wall time|chunk id|output|original token count):.*")
_NOTHING: tuple[object, ...] = (None, "", [], {})
_FAILED_FIELD = re.compile(
    r"(?:ok|success)=false|is_?error=true|errors?=(?!false|0$)|status=(?:error|fail)"
    r"|status_?(?:code)?=[45]\d\d$",
    re.I,
)
_DEFINED = re.compile(r"\b(?:def|class|function|func|fn|struct|interface|const|type) (\w+)")


class Step(NamedTuple):
    """One call with its result, or one message without calls."""

    number: int
    # The tool, or for a message whoever said it.
    actor: str
    # The arguments, or what was said.
    text: str
    is_call: bool = False
    result_number: int | None = None
    thought: str = ""
    outcome: str = ""
    failed: bool = False
    # Equal for equal calls.
    key: str = ""
    # Names that the agent wrote, and names that it only read, each best first.
    used: Sequence[str] = ()
    seen: Sequence[str] = ()


def steps_of(exchange: Exchange) -> list[Step]:
    first, *results = exchange.turns
    said = _readable(wire.text_of(first.content))
    if not first.tool_calls:
        text = _line(said, SAID_CHARS)
        if len(said) > SAID_CHARS and (last := list(sentences(said[-SAID_CHARS:]))[1:]):
            text = f"{_line(said, SAID_CHARS // 2)} {_line(last[-1], SAID_CHARS // 2)}"
        return [Step(first.sequence_number, first.sender, text, seen=_ranked(said))] if text else []
    answers = {each.tool_call_id: each for each in results}
    unnamed = (each for each in results if not each.tool_call_id)
    return [
        _call(first, call, said * (not place), answers.get(call["id"]) or next(unnamed, None))
        for place, call in enumerate(first.tool_calls)
    ]


def names_in(text: str) -> list[str]:
    """In order, with repeats."""
    return [
        run
        for run in _RUN.findall(text)
        if 4 <= len(run) <= NAME_CHARS and _TELLING.search(run) and not _NOISE.fullmatch(run)
    ]


def _call(turn: Turn, call: Json, said: str, result: Turn | None) -> Step:
    name, given = call["function"]["name"], call["function"]["arguments"]
    arguments = _readable(_spelt(given))
    output = _readable(_spelt(result.text, whole=True)) if result else ""
    failed, outcome = _outcome(output, result) if result else (False, "no result")
    used = list(dict.fromkeys(names_in(arguments)))[:MOST_NAMES]
    seen = dict.fromkeys([*names_in(said), *_ranked(output)])
    # A short result is all in its line, so two that differ are two things learnt.
    identity = f"{name} {given} {output if len(output) <= OUTCOME_CHARS else ''}"
    return Step(
        turn.sequence_number,
        name,
        _line(arguments, CALL_CHARS),
        is_call=True,
        result_number=result.sequence_number if result else None,
        thought=_thought(said),
        outcome=_line(outcome, OUTCOME_CHARS),
        failed=failed,
        key=hashlib.sha256(identity.encode()).hexdigest()[:12],
        used=used,
        seen=[each for each in seen if each not in used][:MOST_NAMES],
    )


def _readable(text: str) -> str:
    half = READ_CHARS // 2
    return redact(text if len(text) <= READ_CHARS else f"{text[:half]}\n{text[-half:]}")


def _spelt(text: str, *, whole: bool = False) -> str:
    """JSON without its quotes and escapes. A call's only argument needs no name."""
    if (fields := _fields(text)) is None:
        return text
    kept = {key: value for key, value in fields.items() if not whole or value not in _NOTHING}
    # Labels tell what is a secret, so they go only after redaction.
    spelt = [_readable(f"{clean(key)}: {_written(value)}") for key, value in kept.items()]
    if len(spelt) == 1 and not whole:
        return spelt[0].partition(": ")[2]
    return ("\n" if whole else ", ").join(spelt)


def _fields(text: str) -> Json | None:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return None


def _says_it_failed(result: Turn) -> bool:
    if result.original is not None and '"is_error": true' in json.dumps(result.original):
        return True
    fields = _fields(result.text) or {}
    told = (f"{key}={str(value)[:20]}" for key, value in fields.items() if value not in _NOTHING)
    return any(map(_FAILED_FIELD.match, told))


def _written(value: Any) -> str:
    return clean(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _line(text: str, chars: int) -> str:
    lines = (" ".join(line.split()) for line in text[: 4 * chars].splitlines())
    return cut(" ⏎ ".join(filter(None, lines)), chars)


def cut(line: str, chars: int) -> str:
    """At the end of a word, so that no name is left in half."""
    if len(line) <= chars:
        return line
    start = line[: chars + 1].rpartition(" ")[0]
    return (start if len(start) > chars // 2 else line[:chars]).rstrip(" ⏎,") + "…"


def _thought(said: str) -> str:
    """What an agent says first is mostly what it has just learnt."""
    text = ""
    for sentence in sentences(re.sub(r"\A[A-Z]{4,}: ", "", said[: 4 * THOUGHT_CHARS])):
        if text and len(text) + len(sentence) > THOUGHT_CHARS:
            break
        text = f"{text} {sentence}".strip()
    return cut(text, THOUGHT_CHARS)


def _outcome(output: str, result: Turn) -> tuple[bool, str]:
    """An exit status decides, if there is one. Otherwise an error at either end does."""
    lines = output.splitlines()
    status = _STATUS.search("\n".join(line[:200] for line in lines[:4] + lines[-3:]))
    lines = [line for line in lines if not (_FRAMING.fullmatch(line) or _STATUS.search(line[:60]))]
    errors = [line for line in lines if ERROR.search(line[:OUTCOME_CHARS])]
    is_flagged = _says_it_failed(result)
    failed = (
        int(status[1]) != 0 if status else any(each in errors for each in lines[:1] + lines[-2:])
    )
    if failed and not (lines or is_flagged):  # Mostly a search that found nothing.
        return False, f"no output, exit status {status and status[1]}"
    if failed or is_flagged:
        # A count of failures says less than the last of them.
        told = [line for line in errors if not re.search(r"\d failed|failures=|errors=", line)]
        if not errors and sum(map(len, lines)) <= OUTCOME_CHARS:
            return True, "\n".join(lines) or "no output"
        return True, (told or errors or lines)[-1]
    if sum(map(len, lines)) <= OUTCOME_CHARS:
        return False, "\n".join(lines) or "no output"
    if len(lines) == 1:
        return False, lines[0]
    ending = (
        lines[-1] if re.search(r"\b(?:passed|failed|OK|done|success\w*)\b", lines[-1], re.I) else ""
    )
    return False, f"{len(lines)} lines" + (f", ending {ending}" if ending else "")


def _ranked(text: str) -> list[str]:
    """Names that the text defines or blames come first, then those that it uses most."""
    counts = Counter(names_in(text))
    counts.update(dict.fromkeys(counts.keys() & _DEFINED.findall(text), 2))
    blamed = "\n".join(line for line in text.splitlines() if ERROR.search(line[:OUTCOME_CHARS]))
    counts.update(dict.fromkeys(counts.keys() & names_in(blamed), 2))
    return [name for name, _ in counts.most_common(MOST_NAMES)]
