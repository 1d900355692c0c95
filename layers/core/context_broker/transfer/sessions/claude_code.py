"""A Claude Code session: a line for each block of a reply, in Anthropic's format."""

from __future__ import annotations

import re

from context_broker.transfer.sessions.reader import OWN_CONTEXT, SIDE_CHAINS, WITHHELD, Reader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from context_broker.core.text import Json

_NOT_SAID = ("isMeta", "isCompactSummary", "isApiErrorMessage")


class ClaudeCode(Reader):
    tool, format, protocol = "claude-code", "Claude Code", "messages"
    own_tags = (
        "system-reminder|task-notification|local-command-(?:caveat|stdout|stderr)"
        "|bash-(?:input|stdout|stderr)|ide_opened_file|ide_selection"
    )

    @staticmethod
    def recognises(line: Json) -> bool:
        return "sessionId" in line or "leafUuid" in line or line["type"] == "file-history-snapshot"

    def _read(self, line: Json) -> None:
        match line:
            # What the user types while the agent is working.
            case {"attachment": {"type": "queued_command", "prompt": prompt} as queued}:
                line = line | queued | {"type": "user", "message": {"content": prompt}}
            case {"type": "user" | "assistant"}:
                pass
            case _:
                return
        if line.get("isSidechain"):
            self.skipped[SIDE_CHAINS] += 1
            return
        self._enter(line.get("sessionId"), line.get("cwd"))
        self._forked_from((line.get("forkedFrom") or {}).get("sessionId"))
        if self._is_excluded():
            return
        if any(map(line.get, _NOT_SAID)) or line["message"].get("model") == "<synthetic>":
            self.skipped[OWN_CONTEXT] += 1
            return
        content = line["message"]["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        (self._reply_line if line["type"] == "assistant" else self._user_line)(line, blocks)

    def _reply_line(self, line: Json, blocks: list[Json]) -> None:
        key, message = str(line["uuid"]), line["message"]
        self.state["model"] = message.get("model")
        blocks = [
            block | {"input": {"input": WITHHELD}}
            if block["type"] == "tool_use"
            and self._withholds(block["id"], str(block.get("name")), block.get("input"))
            else block
            for block in blocks
        ]
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        item = {"role": "assistant", "content": blocks}
        self._add_reply(item, key, line.get("timestamp"), message.get("id") or key, calls)

    def _joined(self, items: list[Json], item: Json) -> list[Json]:
        return [item | {"content": [*items[0]["content"], *item["content"]]}]

    def _user_line(self, line: Json, blocks: list[Json]) -> None:
        key, time, said = str(line["uuid"]), line.get("timestamp"), []
        for place, block in enumerate(blocks):
            if block["type"] == "tool_result":
                call_id = block["tool_use_id"]
                result = block | {"content": WITHHELD} if self._is_withheld(call_id) else block
                item = {"role": "user", "content": [result]}
                self._add_result(item, f"{key}:{place}", time, call_id)
            elif block["type"] != "text":
                said.append(block)
            elif (text := _typed(self._own_words(block["text"]))).strip():
                said.append(block | {"text": text})
        # Other agents, and tasks that finish, also write in the user's turn.
        if said and (line.get("origin") or {}).get("kind", "human") == "human":
            self._add_request({"role": "user", "content": said}, key, time)
        elif all(block["type"] != "tool_result" for block in blocks):
            self.skipped[OWN_CONTEXT] += 1


def _typed(text: str) -> str:
    """A slash command as the user typed it. One of the tool's own, such as /clear, is nothing."""
    if text.startswith("[Request interrupted by user"):
        return ""
    if not text.startswith(("<command-name>", "<command-message>")):
        return text
    parts = dict(re.findall(r"<command-(name|args)>([^<]*(?:<(?!/command-)[^<]*)*)", text))
    is_request = text.startswith("<command-message>") or parts.get("args", "").strip()
    return f"{parts.get('name', '')} {parts.get('args', '')}".strip() if is_request else ""
