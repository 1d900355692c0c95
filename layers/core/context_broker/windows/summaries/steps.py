"""Reading an exchange as a step of work: what was done, how it ended, and the names in it."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from context_broker.core.secrets import redact
from context_broker.core.text import Json, clean
from context_broker.protocols import wire
from context_broker.protocols.turn import Turn
from context_broker.search.passages import sentences
from context_broker.windows.excerpts import ERROR
from context_broker.windows.exchanges import Exchange
from context_broker.windows.summaries.conclusions import conclusion, is_prose

# Of a longer result, only the start and the end are read.
READ_CHARS = 24_000
THOUGHT_CHARS, CALL_CHARS, OUTCOME_CHARS, SAID_CHARS = 200, 200, 160, 240
# For an argument that is prose.
NOTE_CHARS = 400
# An argument of more lines is a text that the agent wrote. Its first lines say which.
BODY_LINES, TITLE_CHARS = 6, 25
# A result repeats the tool's last one if at most this share of its lines is new.
NEW_SHARE = 0.5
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
# A number is a name only where something labels it, as in `"id": 40417` or `#40417`.
_BARE_NUMBER = re.compile(r"""(?<![:=#"'])(?<![:=] )(?<![\w./-])\d[\d.,]*(?![\w./-])""")
_VERDICT = re.compile(r"(?<!['(])\b(?:passed|failed|OK|done|succe\w*)\b", re.I)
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
    # Equal for equal calls with equal results.
    key: str = ""
    # Names that the agent wrote, and names that it only read, each best first.
    used: Sequence[str] = ()
    seen: Sequence[str] = ()
    # Names inside a long text that the agent wrote.
    written: Sequence[str] = ()
    # How much the thought tells, and how much the call and its outcome do.
    thought_worth: float = 1
    worth: float = 1


def steps_in(exchanges: Iterable[Exchange]) -> list[Step]:
    """Where a result mostly repeats the tool's last one, its outcome is what is new."""
    last_results: dict[str, list[str]] = {}
    return [step for exchange in exchanges for step in _steps(exchange, last_results)]


def _steps(exchange: Exchange, last_results: dict[str, list[str]]) -> list[Step]:
    first, *results = exchange.turns
    said = _readable(wire.text_of(first.content))
    if not first.tool_calls:
        text = _line(said, SAID_CHARS)
        if len(said) > SAID_CHARS and (last := list(sentences(said[-SAID_CHARS:]))[1:]):
            text = f"{_line(said, SAID_CHARS // 2)} {_line(last[-1], SAID_CHARS // 2)}"
        return [Step(first.sequence_number, first.sender, text, seen=_ranked(said))] if text else []
    answers = {each.tool_call_id: each for each in results}
    unnamed = (each for each in results if not each.tool_call_id)
    steps: list[Step] = []
    for call in first.tool_calls:
        result = answers.get(call["id"]) or next(unnamed, None)
        steps.append(_call(first, call, "" if steps else said, result, last_results))
    return steps


def names_in(text: str) -> list[str]:
    """In order, with repeats."""
    return [
        run
        for run in _RUN.findall(text)
        if 4 <= len(run) <= NAME_CHARS and _TELLING.search(run) and not _NOISE.fullmatch(run)
    ]


def _call(
    turn: Turn, call: Json, said: str, result: Turn | None, last_results: dict[str, list[str]]
) -> Step:
    name, given = call["function"]["name"], call["function"]["arguments"]
    arguments = _arguments(given)
    output = _readable(_spelt(result.text)) if result else ""
    lines = [
        line
        for line in output.splitlines()
        if not (_FRAMING.fullmatch(line) or _STATUS.search(line[:60]))
    ]
    new = _new(lines, last_results.get(name, []))
    last_results[name] = lines
    failed, outcome = _outcome(output, lines, new, result) if result else (False, "no result")
    whole = "\n".join(arguments)
    used = dict.fromkeys(name for each in arguments for name in _subjects(each))
    seen = dict.fromkeys([*names_in(said), *_ranked("\n".join(new))])
    thought, thought_worth = conclusion(said, THOUGHT_CHARS)
    is_note = any(map(_is_note, arguments))
    return Step(
        turn.sequence_number,
        name,
        cut(", ".join(map(_argument, arguments)), NOTE_CHARS + CALL_CHARS),
        is_call=True,
        result_number=result.sequence_number if result else None,
        thought=cut(thought, THOUGHT_CHARS + TITLE_CHARS),
        outcome=_line(outcome, OUTCOME_CHARS),
        failed=failed,
        key=hashlib.sha256(f"{name} {given} {lines}".encode()).hexdigest()[:12],
        used=list(used)[:MOST_NAMES],
        seen=[each for each in seen if each not in used][:MOST_NAMES],
        written=[each for each in dict.fromkeys(names_in(whole)) if each not in used][:MOST_NAMES],
        thought_worth=thought_worth,
        worth=6 if is_note else 4 if failed else _worth(whole, new, outcome),
    )


def _worth(arguments: str, lines: Sequence[str], outcome: str) -> float:
    """A call that says much and is told little changed something. The reverse only looked."""
    told = sum(map(len, lines))
    if 3 * told < len(arguments) and told <= OUTCOME_CHARS and "exit status" not in outcome:
        return 4
    if _VERDICT.search(outcome) or ERROR.search(outcome):
        return 2.5
    return 1.2 if told <= OUTCOME_CHARS else 0.6


def _arguments(given: str) -> list[str]:
    """Each with its name, which a call's only argument does not need."""
    if (fields := _fields(given)) is None:
        return [_readable(given)]
    spelt = _labelled(fields)
    return [spelt[0].partition(": ")[2]] if len(spelt) == 1 else spelt


def _is_note(argument: str) -> bool:
    return is_prose(argument[: 10 * NOTE_CHARS]) and "." in argument


def _argument(text: str) -> str:
    if _is_note(text):
        return _line(
            text if len(text) <= NOTE_CHARS else conclusion(text, NOTE_CHARS)[0], NOTE_CHARS
        )
    if (title := _title(text)) != text:
        return f"{_line(title, CALL_CHARS)} … {len(text.splitlines())} lines"
    return cut_middle(_line(text, READ_CHARS), CALL_CHARS)


def _title(text: str) -> str:
    end = text.find("\n", TITLE_CHARS)
    return text[:end] if end > 0 and text.count("\n") >= BODY_LINES else text


def _subjects(argument: str) -> list[str]:
    """Of a long text, only the names in its title, its paths and what it defines."""
    defined = set(_DEFINED.findall(argument))
    inner = (name for name in names_in(argument) if "/" in name or name in defined)
    return [*names_in(_title(argument)), *inner]


def _new(lines: list[str], before: Sequence[str]) -> list[str]:
    """The lines that were not there before, if those are few. Otherwise all."""
    left, new = Counter(map(str.rstrip, before)), []
    for line in lines:
        left[line.rstrip()] -= 1
        if left[line.rstrip()] < 0:
            new.append(line)
    is_long = sum(map(len, lines)) > OUTCOME_CHARS
    return new if is_long and 0 < len(new) <= NEW_SHARE * len(lines) else lines


def _readable(text: str) -> str:
    half = READ_CHARS // 2
    return redact(text if len(text) <= READ_CHARS else f"{text[:half]}\n{text[-half:]}")


def _spelt(result: str) -> str:
    """JSON without its quotes, its escapes and its empty fields."""
    if (fields := _fields(result)) is None:
        return result
    return "\n".join(_labelled({k: v for k, v in fields.items() if v not in _NOTHING}))


def _labelled(fields: Json) -> list[str]:
    """Labels tell what is a secret, so they are there when it is redacted."""
    return [_readable(f"{clean(key)}: {_written(value)}") for key, value in fields.items()]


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


def cut_middle(line: str, chars: int) -> str:
    """A command often ends with what it acts on."""
    if len(line) <= chars:
        return line
    end = line[-chars // 3 :].partition(" ")[2] or line.rpartition(" ")[2][-NAME_CHARS:]
    return f"{cut(line, max(chars - len(end), chars // 2))} {end}"


def _outcome(output: str, lines: list[str], new: list[str], result: Turn) -> tuple[bool, str]:
    """An exit status decides, if there is one. Otherwise an error at either end does."""
    framed = output.splitlines()
    status = _STATUS.search("\n".join(line[:200] for line in framed[:4] + framed[-3:]))
    errors = [line for line in lines if ERROR.search(line[:OUTCOME_CHARS])]
    is_flagged = _says_it_failed(result)
    failed = int(status[1]) != 0 if status else any(each in errors for each in new[:1] + lines[-2:])
    if failed and not (lines or is_flagged):  # Mostly a search that found nothing.
        return False, f"no output, exit status {status and status[1]}"
    if failed or is_flagged:
        # A count of failures says less than the last of them.
        told = [line for line in errors if not re.search(r"\d failed|failures=|errors=", line)]
        if not errors and sum(map(len, lines)) <= OUTCOME_CHARS:
            return True, "\n".join(lines) or "no output"
        reason = (told or errors or lines)[-1]
        # A heading, such as a traceback's, only announces what comes last.
        return True, lines[-1] if reason.endswith(":") else reason
    return False, _shown(lines, new)


def _shown(lines: list[str], new: list[str]) -> str:
    if len(new) < len(lines):
        last = next(n for n in range(len(new)) if _is_short(new[n:]) or n == len(new) - 1)
        return f"{len(lines)} lines, new: {'… ' if last else ''}" + "\n".join(new[last:])
    if _is_short(lines) or len(lines) == 1:
        return "\n".join(lines) or "no output"
    if _VERDICT.search(lines[-1]) or ERROR.search(lines[-1][:OUTCOME_CHARS]):
        return f"{len(lines)} lines, ending {lines[-1].strip('=- ')}"
    return f"{len(lines)} lines, from {_line(lines[0], OUTCOME_CHARS // 2)}"


def _is_short(lines: Sequence[str]) -> bool:
    return len(lines) <= OUTCOME_CHARS and sum(map(len, lines)) <= OUTCOME_CHARS


def _ranked(text: str) -> list[str]:
    """Names that the text defines or blames come first, then those that it uses most."""
    counts = Counter(names_in(_BARE_NUMBER.sub("", text)))
    counts.update(dict.fromkeys(counts.keys() & _DEFINED.findall(text), 2))
    blamed = "\n".join(line for line in text.splitlines() if ERROR.search(line[:OUTCOME_CHARS]))
    counts.update(dict.fromkeys(counts.keys() & names_in(blamed), 2))
    return [name for name, _ in counts.most_common(MOST_NAMES)]
