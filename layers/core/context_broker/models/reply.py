"""One reply of a language model, put together from its chunks."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from context_broker.core.text import Json, clean

# These name a piece, where any other text of a piece adds to what came before.
_LABELS = ("role", "id", "type", "format", "index", "name")
# Some models open their text with their reasoning. Bedrock's wrap each piece of it by itself.
_TAGS = ("think", "thinking", "reasoning")
_THOUGHTS = re.compile(rf"(?:\s*<({'|'.join(_TAGS)})>.*?(?:</\1>\s*|\Z))*", re.S)
_REASONING_FIELDS = {"reasoning", "reasoning_content", "reasoning_details"}


@dataclass(slots=True)
class Reply:
    """Of the first choice, which is the one that a conversation goes on from."""

    texts: list[str] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    # All else that the provider said, such as its reasoning.
    extras: Json = field(default_factory=dict)
    finish_reason: str | None = None
    usage: Json = field(default_factory=dict)
    # The call that each index stands for now.
    _open: dict[int | None, Json] = field(default_factory=dict)

    def add(self, part: Json) -> list[Json]:
        """Gives the call that each of the part's pieces belongs to."""
        if isinstance(usage := part.get("usage"), dict):
            self.usage = usage or self.usage
        calls: list[Json] = []
        for choice in part.get("choices") or ():
            if not choice.get("index"):
                said = dict(choice.get("delta") or choice.get("message") or {})
                content = said.pop("content", None)
                if isinstance(content, list) or (content and "content" in self.extras):
                    said["content"] = _as_parts(content)
                self.texts.append(_text_of(content or said.get("refusal")))
                calls += map(self._add_call, said.pop("tool_calls", None) or ())
                self.extras = _merged(self.extras, {k: v for k, v in said.items() if v})
                whole = "stop" if "message" in choice and "delta" not in choice else None
                self.finish_reason = choice.get("finish_reason") or self.finish_reason or whole
        return calls

    def feed(self, part: Json) -> list[Json]:
        self.add(part)
        return [part]

    def end(self) -> list[Json]:
        """Take a stream's `[DONE]`. Some providers never give a `finish_reason`."""
        self.finish_reason = self.finish_reason or "stop"
        return []

    @property
    def is_finished(self) -> bool:
        return bool(self.finish_reason)

    def _add_call(self, piece: Json) -> Json:
        """Some providers give no index, or the same one to every call."""
        index, call = piece.get("index"), self._open.get(piece.get("index"))
        is_custom = piece.get("custom") or (call and "custom" in call and "function" not in piece)
        kind, said = ("custom", "input") if is_custom else ("function", "arguments")
        named = piece.get(kind) or {}
        name, more = named.get("name"), named.get(said) or ""
        is_another = call and piece.get("id") and piece["id"] != call.get("id")
        if call is None or (name and (index is None or is_another)):
            call = self._open[index] = {kind: {"name": "", said: ""}}
            self.calls.append(call)
        for key, value in piece.items():
            if value and key not in (kind, "index"):
                call.setdefault(key, value)
        call[kind]["name"] = str(name or call[kind]["name"])
        call[kind][said] += more if isinstance(more, str) else json.dumps(more)
        return call

    @property
    def text(self) -> str:
        return joined(self.texts)

    @property
    def refuses(self) -> bool:
        return "refusal" in self.extras

    @property
    def was_spent_on_reasoning(self) -> bool:
        """Some providers show no sign of reasoning, but for a reply that is cut off and empty."""
        counted = self.usage.get("completion_tokens_details")
        return self.finish_reason == "length" and bool(
            not (self.text or self.calls)
            or without_reasoning(self.text) != self.text
            or self.extras.keys() & _REASONING_FIELDS
            or (isinstance(counted, dict) and counted.get("reasoning_tokens"))
        )

    @property
    def has_begun(self) -> bool:
        return bool(self.finish_reason or self.calls or any(self.texts))

    @property
    def message(self) -> Json:
        """Half a call is kept as text, since a provider would refuse it as a call."""
        calls = [call for call in self.calls if (call.get("function") or call["custom"])["name"]]
        if not self.finish_reason:
            begun = (each.get("function") or each["custom"] for each in calls)
            halves = ("{}({})".format(*each.values()) for each in begun)
            return {"role": "assistant", "content": "\n".join(filter(None, [self.text, *halves]))}
        content = None if self.refuses or (calls and not self.text) else self.text
        message = {"content": content} | self.extras | {"role": "assistant"}
        return message | ({"tool_calls": calls} if calls else {})


def without_reasoning(text: str) -> str:
    return _THOUGHTS.sub("", text, count=1)


def answer_so_far(text: str) -> str:
    """Of a reply that is still coming: nothing, while what follows may yet be reasoning."""
    answer = without_reasoning(text)
    return "" if any(f"<{tag}>".startswith(answer.lstrip()) for tag in _TAGS) else answer


def _as_parts(content: Any) -> list[Json]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _merged(old: Any, new: Any) -> Any:
    """Text is joined, and so are neighbours in a list that have the same labels."""
    if isinstance(old, str) and isinstance(new, str):
        return old + new
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {
            name: value if name in _LABELS else _merged(old.get(name), value)
            for name, value in new.items()
            if value is not None
        }
    if isinstance(old, list) and isinstance(new, list):
        items = list(old)
        for item in new:
            if items and _continues(items[-1], item):
                items[-1] = _merged(items[-1], item)
            else:
                items.append(item)
        return items
    return new


def _continues(last: Any, item: Any) -> bool:
    if not (isinstance(last, dict) and isinstance(item, dict)):
        return False
    is_prose = any(name in item for name in ("text", "summary", "thinking", "signature"))
    return is_prose and all(last.get(name) == item[name] for name in _LABELS if item.get(name))


def joined(texts: Iterable[str]) -> str:
    """A provider may split a surrogate pair between two chunks."""
    return clean("".join(texts).encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _text_of(content: Any) -> str:
    """Some providers give a list of parts, of which only the text is meant to be read."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if isinstance(part.get("text"), str))
    return content if isinstance(content, str) else ""
