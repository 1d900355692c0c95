"""A Codex session: a line for each item of OpenAI's Responses format, among the tool's records."""

from __future__ import annotations

import json

from context_broker.transfer.sessions.reader import OWN_CONTEXT, SIDE_CHAINS, WITHHELD, Reader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from context_broker.core.text import Json

# Codex's notes on an item, which it does not send to a provider.
_NOTES = "internal_chat_message_metadata_passthrough"
_ARGUMENTS = ("arguments", "input", "action")
# Its editor extension puts the open files before this.
_REQUEST = "\n## My request for Codex:\n"


class Codex(Reader):
    tool, format, protocol = "codex", "Codex", "responses"
    own_tags = (
        "environment_context|user_instructions|turn_aborted|user_shell_command|skill"
        "|subagent_notification|recommended_plugins|hook_prompt"
    )

    @staticmethod
    def recognises(line: Json) -> bool:
        return line["type"] in ("session_meta", "response_item") and "payload" in line

    def _read(self, line: Json) -> None:
        match line.get("type"), line.get("payload", {}):
            # A fork goes on with a copy of its parent's file, first line and all.
            case "session_meta", meta if not self.state.get("is_fork"):
                self._enter(meta["id"], meta.get("cwd"))
                self.state["is_fork"] = bool(meta.get("forked_from_id"))
                self.state["is_subagent"] = "subagent" in (meta.get("source") or ())
                self._forked_from(meta.get("forked_from_id"))
            case "session_meta", meta:
                self._forked_from(meta.get("forked_from_id"))
            case "turn_context", context:
                self._enter(None, context.get("cwd"))
                self.state["model"] = context.get("model")
            case "event_msg", {"type": "task_complete" | "turn_aborted"}:
                self._end_step()
            case "response_item", _:
                self.state["items"] = self.state.get("items", 0) + 1
                if self.state.get("is_subagent"):
                    self.skipped[SIDE_CHAINS] += 1
                elif not self._is_excluded():
                    self._item(line)

    def _item(self, line: Json) -> None:
        item = dict(line["payload"])
        notes = item.pop(_NOTES, None) or {}
        kind, role, call_id = item.get("type", "message"), item.get("role"), item.get("call_id")
        time = line.get("timestamp")
        key = f"{self.state['items']}:{time}"
        is_summary = (line.get("metadata") or {}).get("compaction_output")
        if role == "user" and (said := self._said(item, notes.get("content_item_kinds") or ())):
            self._add_request(item | {"content": said}, key, time)
        elif kind.endswith("_output") and call_id:
            result = item | {"output": WITHHELD} if self._is_withheld(call_id) else item
            self._add_result(result, key, time, call_id)
        elif kind.endswith("_call"):
            self._add_reply(self._call(item), key, time, None, [call_id] if call_id else [])
        elif (role == "assistant" or kind == "reasoning") and not is_summary:
            self._add_reply(item, key, time, None, [])
        else:
            self.skipped[OWN_CONTEXT] += 1

    def _call(self, item: Json) -> Json:
        name = next((name for name in _ARGUMENTS if name in item), "")
        tool = f"{item.get('namespace')} {item.get('name')}"
        if not self._withholds(item.get("call_id", ""), tool, item.get(name)):
            return item
        return item | {name: json.dumps({"input": WITHHELD}) if name == "arguments" else WITHHELD}

    def _said(self, item: Json, kinds: list[str] | tuple[()]) -> list[Json]:
        """Newer versions say where each part came from. Older ones are known by their openings."""
        content, said = item["content"], []
        parts = [{"type": "input_text", "text": content}] if isinstance(content, str) else content
        for place, part in enumerate(parts):
            if place < len(kinds) and not kinds[place].startswith(("user.", "unknown")):
                continue
            if "text" not in part:
                said.append(part)
                continue
            text = self._own_words(part["text"])
            if text.startswith("# Context from my IDE setup:"):
                text = text.partition(_REQUEST)[2] or text
            if text.strip() and not text.startswith("# AGENTS.md instructions"):
                said.append(part | {"text": text})
        return said
