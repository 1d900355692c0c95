"""What the readers of session files share: gathering lines into steps, and resuming between two.

A step is a model's reply with the results of its calls. The tools write it a line at a time, and a
call must be stored with its reasoning, so a step is held until it is whole.
"""

from __future__ import annotations

import re
from collections import Counter

from context_broker.transfer.sessions.masking import masked
from context_broker.transfer.sessions.places import Exclusions, strings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from context_broker.core.text import Json

    # A session's id, its folder, a message for `import_messages`, and the sessions it forked from.
    Entry = tuple[str, str | None, Json, list[str]]

# Begins the key of a reply that a hook was given before the session's file had it.
EARLY = "early:"
# The tools that read or write memory. A user may give their server any name.
_OWN_TOOLS = (
    r"(?:conv_\w+|knowledge_(?:add|search|get_context|list|delete)|guidance_(?:put|delete|review)"
    r"|trace_(?:record|validate|search|stats|consolidate|delete)|route_task|list_skills|load_skill"
    r"|(?:create|delete)_entity|create_relationship|find_entities|query_graph|imperator_chat"
    r"|chat_last_request|export_records)"
)
# What this one gives is another server's, and part of the agent's work.
_BROKERED = "broker_call"
# The broker's own command where a shell would run it, or one of its tools in a script or a URL.
_OWN_CALL = (
    r"(?m)(?:^|[;&|(]|\b(?:run|uvx) ) *(?:\w+=\S* +){0,9}(?:[\w.~/-]*/)?context-broker +[a-z]"
    rf"|mcp__context.broker__(?!{_BROKERED})\w+\(|mcp__[\w-]{{1,64}}__{_OWN_TOOLS}\("
    rf"|\bcurl .{{0,500}}/v1/tools/{_OWN_TOOLS}"
)
_SIGNS = ("broker", "mcp__", "/v1/tools/")
WITHHELD = "[excluded]"
EXCLUDED = "messages that were excluded"
OWN_CONTEXT = "messages that the tool wrote itself"
SIDE_CHAINS = "messages of subagents"


def _is_own_tool(tool: str) -> bool:
    """`tool` is a server's name and then the tool's, as an agent joins them."""
    if "_" not in tool or tool.endswith(_BROKERED):
        return False
    is_named = "context_broker" in tool.lower().replace("-", "_")
    return is_named or bool(re.search(rf"(?:__|[ .]){_OWN_TOOLS}$", tool))


class Reader:
    """`state` is plain JSON, from which another process can go on with the same file."""

    tool: str
    format: str
    protocol: str
    # What the tool itself puts in the user's turn.
    own_tags: str

    def __init__(self, exclusions: Exclusions, state: Json | None = None) -> None:
        self.exclusions = exclusions
        self.state: Json = dict(state or {})
        self.skipped: Counter[str] = Counter()
        # The place and the state from before the step that is held.
        self.held_from: tuple[int, Json] | None = None
        self._before: tuple[int, Json] = (0, {})
        self._reply: Json | None = None
        self._reply_id: object = None
        self._results: list[Json] = []
        self._unanswered: set[str] = set()
        self._ready: list[Entry] = []

    @staticmethod
    def recognises(line: Json) -> bool:
        raise NotImplementedError

    def _read(self, line: Json) -> None:
        raise NotImplementedError

    def _joined(self, items: list[Json], item: Json) -> list[Json]:
        return [*items, item]

    def feed(self, line: Json, place: int = 0) -> list[Entry]:
        """The messages that this line completes."""
        self._before = (place, dict(self.state))
        self._read(line)
        ready, self._ready = self._ready, []
        return ready

    def flush(self) -> list[Entry]:
        """The step that is held, for when no more of it will come."""
        self._end_step()
        ready, self._ready = self._ready, []
        return ready

    def early(self, session: str, folder: str, reply: str, key: str) -> list[Entry]:
        """A turn's last reply, as a hook was given it."""
        if "session" not in self.state:
            self._enter(session, folder)
        message = {"role": "assistant", "content": masked(reply), "idempotency_key": EARLY + key}
        entry: Entry = (self.state["session"], self.state.get("first_folder"), message, [])
        return [] if self._is_excluded() else [entry]

    def _forked_from(self, parent: object) -> None:
        if parent and parent not in (known := self.state.get("parents", [])):
            self.state["parents"] = [*known, str(parent)]

    def _enter(self, session: object, folder: object) -> None:
        if session and session != self.state.get("session"):
            self._end_step()
            self.state = {"session": str(session)}
        if folder and isinstance(folder, str):
            self.state = {"first_folder": folder} | self.state | {"folder": folder}

    def _is_excluded(self) -> bool:
        folders = (self.state.get("first_folder"), self.state.get("folder"))
        is_excluded = any(folder and self.exclusions.has_folder(folder) for folder in folders)
        self.skipped[EXCLUDED] += is_excluded
        return is_excluded

    def _withholds(self, call_id: str, tool: str, arguments: object) -> bool:
        """Whether a call names an excluded path, or is to the broker. So is its result, then.

        A copy of what the broker holds would be found again, and would outlive a deletion.
        """
        is_own = _is_own_tool(tool) or any(
            any(sign in text for sign in _SIGNS) and re.search(_OWN_CALL, text)
            for text in strings(arguments)
        )
        if is_withheld := is_own or self.exclusions.named_in(arguments, self.state.get("folder")):
            self.state["withheld"] = [*self.state.get("withheld", ())[-100:], call_id]
            self.skipped["calls to the broker" if is_own else "tool calls that were excluded"] += 1
        return is_withheld

    def _is_withheld(self, call_id: object) -> bool:
        return call_id in self.state.get("withheld", ())

    def _own_words(self, text: str) -> str:
        """Without the tool's own notes, which come first."""
        opening = re.compile(rf"\s*<({self.own_tags})[ >]") if "<" in text else None
        while opening and (found := opening.match(text)) and f"</{found[1]}>" in text:
            text = text.partition(f"</{found[1]}>")[2].lstrip()
        return text

    def _add_request(self, item: Json, key: str, time: object) -> None:
        self._end_step()
        self._emit(self._message(item, key, time))

    def _add_reply(
        self, item: Json, key: str, time: object, reply_id: object, calls: Iterable[str]
    ) -> None:
        if reply_id != self._reply_id:
            self._end_step()
        if self._reply is None:
            self._reply, self._reply_id = self._message(item, key, time), reply_id
            self.held_from = self._before
        else:
            # Its last line names it, so one that was imported half written is not taken for whole.
            items = self._joined(self._reply["items"], item)
            self._reply |= {"items": items, "idempotency_key": key}
        self._reply["model_name"] = self.state.get("model")
        self._unanswered.update(calls)

    def _add_result(self, item: Json, key: str, time: object, call_id: str) -> None:
        self._results.append(self._message(item, key, time))
        self._unanswered.discard(call_id)
        if not self._unanswered:
            self._end_step()

    def _message(self, item: Json, key: str, time: object) -> Json:
        said = {"protocol": self.protocol, "items": [item]}
        return said | {"idempotency_key": key, "created_at": time}

    def _end_step(self) -> None:
        for message in filter(None, [self._reply, *self._results]):
            self._emit(message)
        self._reply, self._results, self._unanswered, self.held_from = None, [], set(), None

    def _emit(self, message: Json) -> None:
        if session := self.state.get("session"):
            message = message | {"items": masked(message["items"])}
            folder, parents = self.state.get("first_folder"), self.state.get("parents", [])
            self._ready.append((session, folder, message, parents))
        else:
            self.skipped["messages of no known session"] += 1
