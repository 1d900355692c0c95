"""The work log: what the steps that have left the window did, found and failed at, in order."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from context_broker.core import tokens
from context_broker.windows.excerpts import ERROR
from context_broker.windows.summaries.steps import Step, cut, cut_middle

# Of the log's room: conclusions and calls, and lists of short calls. Names get what is left.
LINES_SHARE, LISTS_SHARE = 0.46, 0.2
# Lines also take the room that all the names together would leave, at about this much a name.
NAME_TOKENS = 6
BRIEF_CALL_CHARS, BRIEF_OUTCOME_CHARS = 70, 50
# A call this short, such as a move, costs little more to list than to count.
SHORT_CALL_CHARS = 16
# For the line that counts the steps between two others.
GAP_TOKENS = 4
# So few steps are counted at the end of the line before them.
FEW_STEPS = 4
# Beside a step's own worth: that of a user's words and of a reply, and the weight of a conclusion.
USER_WORTH, REPLY_WORTH, THOUGHT_WEIGHT = 8, 3, 1.3
# A call is worth this much less for each later one that has the same subject and ending.
REPEATED_WORTH = 0.7
# The ages, in steps, at which a line has lost half of its worth as news, and as a record.
LINE_HALF_AGES = 6, 200
# A thought that is worth less only says what comes next, as the call does.
LEAST_THOUGHT = 1
# A name that was only read is worth this much of one that was used, and less down its step's list.
SEEN_WORTH, SEEN_DECAY = 0.2, 0.12
# The age, in steps, at which a name is worth half.
HALF_AGE = 60
# A bare number says little without its sentence, though it may be an id.
NUMBER_WORTH = 0.6
_NUMBER = re.compile(r"[\d./-]+[a-z]?")
_PIECE = re.compile(r"[\w.-]+")


@dataclass(slots=True)
class Line:
    first: int
    last: int
    text: str
    used: list[str] = field(default_factory=list)
    seen: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lists = (("used", self.used), ("saw", self.seen))
        return self.text + "".join(
            f" [{what}: {', '.join(names)}]" for what, names in lists if names
        )


def folded(steps: Sequence[Step], most: int) -> list[Step]:
    """At most `most` steps, the first of which may stand for many, with their best names."""
    if len(steps) <= most:
        return list(steps)
    old, kept = steps[: len(steps) - most + 1], steps[len(steps) - most + 1 :]
    used = Counter(name for step in reversed(old) for name in step.used)
    names = [name for name, _ in used.most_common(most)]
    last = old[-1].result_number or old[-1].number
    return [Step(old[0].number, "", "", result_number=last, used=names), *kept]


def log_lines(steps: Sequence[Step], room: int, elsewhere: str = "") -> list[Line]:
    """Oldest first, in about `room` tokens. Names that are in `elsewhere` are not listed again."""
    steps, times = _without_repeats(steps)
    names = {name for step in steps for name in (*step.used, *step.seen, *step.written)}
    unneeded = room * (1 - LISTS_SHARE) - NAME_TOKENS * len(names)
    own = _own_lines(steps, times, int(max(room * LINES_SHARE, unneeded)))
    lines: list[Line] = []
    homes: dict[int, Line] = {}
    runs = [list(run) for _, run in groupby(range(len(steps)), lambda n: n if n in own else None)]
    lists = _lists(steps, times, [run for run in runs if run[0] not in own], room * LISTS_SHARE)
    for run in runs:
        part, counts = steps[run[0] : run[-1] + 1], times[run[0] : run[-1] + 1]
        text = own.get(run[0]) or lists.get(run[0])
        is_minor = all(step.is_call and not step.failed for step in part)
        if not text and lines and is_minor and sum(counts) <= FEW_STEPS:
            lines[-1].text += f" (+{sum(counts)} more)"
            lines[-1].last = _last(part)
        else:
            lines.append(Line(part[0].number, _last(part), text or _counted(part, counts)))
        homes |= dict.fromkeys(run, lines[-1])
    while lines and sum(_cost(line.text) for line in lines) > room:
        del lines[0]
    known = _pieces(" ".join([elsewhere, *(line.text for line in lines)]))
    _add_names(steps, homes, known, room - sum(_cost(line.text) for line in lines))
    return lines


def _cost(text: str) -> int:
    return tokens.count(f"> {text}\n")


def _pieces(text: str) -> set[str]:
    return {piece.strip(".-") for piece in _PIECE.findall(text)}


def _without_repeats(steps: Sequence[Step]) -> tuple[list[Step], list[int]]:
    """Equal steps are one only if nothing came between them, since a tool may have state."""
    runs = [list(run) for _, run in groupby(steps, lambda step: step.key or step)]
    kept = [max(reversed(run), key=lambda step: step.thought_worth) for run in runs]
    return kept, list(map(len, runs))


def _own_lines(steps: Sequence[Step], times: Sequence[int], room: int) -> dict[int, str]:
    """A step's conclusion and its call each earn their place, by what they tell for their size."""
    newest = {step.thought: place for place, step in enumerate(steps)}
    later: Counter[object] = Counter()
    offers = []
    for place, step in reversed(list(enumerate(steps))):
        fresh = sum(half / (half + len(steps) - place) for half in LINE_HALF_AGES)
        if step.is_call:
            paths = [name for name in step.used if "/" in name]
            kind = step.actor, *(paths[-1:] or step.used[:1] or [step.text]), step.outcome
            worth = step.worth * times[place] ** 0.5 * REPEATED_WORTH ** later[kind]
            later[kind] += 1
            offers.append((worth * fresh, place, True, _action(step, times[place])))
            if (
                step.thought
                and step.thought_worth >= LEAST_THOUGHT
                and newest[step.thought] == place
            ):
                worth = THOUGHT_WEIGHT * step.thought_worth
                offers.append((worth * fresh, place, False, f"“{step.thought}”"))
        elif step.actor:
            worth = REPLY_WORTH if step.actor == "assistant" else USER_WORTH
            offers.append((worth * fresh, place, True, f"{step.actor}: {step.text}"))
    parts: defaultdict[int, dict[bool, str]] = defaultdict(dict)
    offers.sort(key=lambda offer: -offer[0] / len(offer[3]) ** 0.25)
    for _, place, is_action, text in offers:
        if room < 2 * GAP_TOKENS:
            break
        cost = tokens.count(text) if place in parts else _cost(f"#{place} {text}") + GAP_TOKENS
        if cost <= room:
            parts[place][is_action] = text
            room -= cost
    for place, chosen in parts.items():
        if len((step := steps[place]).text) <= SHORT_CALL_CHARS:
            chosen.setdefault(True, _short_call(step, times[place]))
    return {
        place: " ".join([f"#{steps[place].number}", *(chosen[key] for key in sorted(chosen))])
        for place, chosen in parts.items()
    }


def brief_line(step: Step) -> str:
    outcome = step.outcome if step.failed else cut(step.outcome, BRIEF_OUTCOME_CHARS)
    brief = step._replace(text=cut_middle(step.text, BRIEF_CALL_CHARS), outcome=outcome)
    return f"#{step.number} {_action(brief, 1)}"


def _short_call(step: Step, times: int) -> str:
    return f"{step.actor}({step.text})" + (f" ×{times}" if times > 1 else "")


def _action(step: Step, times: int) -> str:
    result = f"#{step.result_number}: " if step.result_number else ""
    ending = f"FAILED {step.outcome.removeprefix('FAILED ')}" if step.failed else step.outcome
    return f"{_short_call(step, times)} → {result}{ending}"


def _last(steps: Sequence[Step]) -> int:
    return steps[-1].result_number or steps[-1].number


def _lists(
    steps: Sequence[Step], times: Sequence[int], runs: Sequence[Sequence[int]], room: float
) -> dict[int, str]:
    """By its first place, each run of short calls that there is room to list, newest first."""
    lists = {}
    for run in reversed(runs):
        if all(steps[n].is_call and len(steps[n].text) <= SHORT_CALL_CHARS for n in run):
            calls = (
                _short_call(steps[n], times[n]) + (" FAILED" if steps[n].failed else "")
                for n in run
            )
            text = f"#{steps[run[0]].number}–{_last([steps[run[-1]]])} {', '.join(calls)}"
            if (cost := _cost(text)) <= room:
                lists[run[0]] = text
                room -= cost
    return lists


def _counted(steps: Sequence[Step], times: Sequence[int]) -> str:
    calls: Counter[str] = Counter()
    for step, count in zip(steps, times, strict=True):
        calls[step.actor] += count if step.is_call else 0
    parts = [f"{tool} ×{count}" for tool, count in calls.most_common(4) if count]
    if failures := sum(step.failed for step in steps):
        parts.append(f"{failures} failed")
    if said := sum(not step.is_call for step in steps if step.actor):
        parts.append(f"{said} said")
    return f"#{steps[0].number}–{_last(steps)} {', '.join(parts) or 'earlier steps'}"


def _add_names(
    steps: Sequence[Step], homes: Mapping[int, Line], known: set[str], room: int
) -> None:
    """Each beside the newest step that had it."""
    worth: defaultdict[str, float] = defaultdict(float)
    places: dict[str, tuple[bool, int]] = {}
    # A name inside a text that the agent wrote matters if another step has it too, or if
    # the text then failed and may have to be written again.
    failed_at = {
        name: place
        for place, step in enumerate(steps)
        if step.failed or ERROR.search(step.outcome)
        for name in step.used
    }
    met = Counter(name for step in steps for name in (*step.used, *step.seen, *step.written))
    for place, step in enumerate(steps):
        fresh = HALF_AGE / (HALF_AGE + len(steps) - place)
        is_open = any(failed_at.get(name, -1) >= place for name in step.used[:1])
        for name in (*step.used, *(name for name in step.written if is_open or met[name] > 1)):
            worth[name] += fresh
            places[name] = True, place
        for rank, name in enumerate(step.seen):
            worth[name] += fresh * SEEN_WORTH / (1 + SEEN_DECAY * rank)
            places[name] = max(places.get(name, (False, 0)), (False, place))
    for name in filter(_NUMBER.fullmatch, worth):
        worth[name] *= NUMBER_WORTH
    costs = {name: tokens.count(f", {name}") for name in worth}
    for name in sorted(worth, key=lambda name: -worth[name] / costs[name] ** 0.5):
        was_used, place = places[name]
        names = homes[place].used if was_used else homes[place].seen
        cost = costs[name] + (0 if names else len(" [:]"))
        if cost <= room and not (pieces := _pieces(name)) <= known:
            names.append(name)
            known |= pieces
            room -= cost
