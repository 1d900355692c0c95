"""Moving `cache_control` marks to where a compacted request needs them."""

from typing import Any

from context_broker.core.text import Json
from context_broker.protocols.plan import Plan

MARK = "cache_control"
# Anthropic refuses a request with more.
MOST_MARKS = 4
USUAL = {"type": "ephemeral"}
_UNMARKABLE = ("thinking", "redacted_thinking")


def marks_in(value: Any) -> list[Json]:
    """Of a message, a block or a tool, or a list of them."""
    if isinstance(value, list):
        return [mark for each in value for mark in marks_in(each)]
    if not isinstance(value, dict):
        return []
    return marks_in(value.get("content")) + ([value[MARK]] if value.get(MARK) else [])


def last_in(plan: Plan) -> Json | None:
    """The client's last. No mark may outlive one before it, so this one is safe to repeat."""
    head = plan.checkpoint.items if plan.checkpoint else ()
    whole = (item for turn in plan.turns[plan.first_whole :] for item in turn.items)
    return next(reversed(_all(plan.options, [*plan.prompts, *head, *whole])), None)


def moved(body: Json, stable: int, mark: Json) -> Json:
    """The history's marks go to its end, and to the end of its part that outlasts a compaction.

    Only a block can be marked, so all text is written as blocks. It then reads the same in the
    next request, when the mark has moved on.
    """
    messages = body["messages"]
    roles = (each.get("role") in ("system", "developer") for each in messages)
    start = next((n for n, is_prompt in enumerate(roles) if not is_prompt), 0)
    prompts, history = messages[:start], [_in_blocks(unmarked(m)) for m in messages[start:]]
    places = dict.fromkeys(n for n in (len(history) - 1, stable - start - 1) if n >= 0)
    for place in [*places][: max(MOST_MARKS - len(_all(body, prompts)), 0)]:
        history[place] = _marked(history[place], mark)
    return body | {"messages": [*prompts, *history]}


def _all(body: Json, items: Any) -> list[Json]:
    return marks_in([body.get("tools"), body.get("system"), items, body])


def _in_blocks(message: Json) -> Json:
    if (text := message.get("content")) and isinstance(text, str):
        return message | {"content": [{"type": "text", "text": text}]}
    return message


def _marked(message: Json, mark: Json) -> Json:
    if not (blocks := message.get("content")) or blocks[-1].get("type") in _UNMARKABLE:
        return message
    return message | {"content": [*blocks[:-1], blocks[-1] | {MARK: mark}]}


def unmarked(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(unmarked, value))
    if not isinstance(value, dict):
        return value
    return {k: unmarked(v) if k == "content" else v for k, v in value.items() if k != MARK}
