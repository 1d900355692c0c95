"""A conversation of LibreChat: a list of messages that name their parents, or a tree of them."""

from collections.abc import Iterator

from context_broker.core.text import Json
from context_broker.protocols import wire
from context_broker.transfer.formats.items import (
    Chat,
    Skipped,
    calling,
    current_branch,
    moment,
    text_or_none,
)


def read(record: Json, skipped: Skipped) -> Chat:
    nodes: dict[str, Json] = {}
    parents: dict[str, str | None] = {}
    top = record.get("messagesTree") or record["messages"]
    waiting: list[tuple[str | None, Json]] = [(None, each) for each in reversed(top)]
    while waiting:
        parent, node = waiting.pop()
        nodes[id_ := str(node["messageId"])] = node
        parents[id_] = parent or node.get("parentMessageId")
        waiting += [(id_, child) for child in reversed(node.get("children") or ())]
    path = list(nodes)
    if any(parent in nodes for parent in parents.values()):
        times = {id_: node.get("createdAt") for id_, node in nodes.items()}
        path = current_branch(parents, times, None, skipped)

    said_at, messages = None, []
    for id_ in path:
        said_at = moment(nodes[id_].get("createdAt")) or said_at
        for n, turn in enumerate(_turns(id_, nodes[id_], skipped)):
            messages.append(turn | {"created_at": said_at, "idempotency_key": f"{id_}:{n}"})
    return Chat("LibreChat", text_or_none(record["conversationId"]), messages, record.get("title"))


def _turns(id_: str, node: Json, skipped: Skipped) -> Iterator[Json]:
    if node.get("error") is True:
        skipped["error messages"] += 1
        return
    skipped["images and other media"] += len(node.get("files") or ())
    is_user = node.get("isCreatedByUser", str(node.get("sender")).lower() == "user")
    turn = {"role": "user"} if is_user else {"role": "assistant", "model_name": node.get("model")}
    texts, has_calls = [], False
    for n, part in enumerate(node.get("content") or [{"type": "text", "text": node.get("text")}]):
        match part:
            case {"type": "text", "text": str(text) | {"value": str(text)}}:
                texts += [text] if text.strip() else []
            case {"type": "tool_call", "tool_call": dict(used)}:
                call_id = used.get("id") or f"call_{id_[:8]}_{n}"
                used = used | used.get("function", {})
                call = calling(call_id, used.get("name"), used.get("args") or used.get("arguments"))
                yield turn | {"content": "\n\n".join(texts) or None, "tool_calls": [call]}
                output = wire.text_of(used.get("output"))
                yield {"role": "tool", "content": output, "tool_call_id": call_id}
                texts, has_calls = [], True
            case {"type": "think"}:
                skipped["reasoning"] += 1
            case {"type": kind} if kind != "text":
                skipped["blocks of an unknown type"] += 1
    if texts:
        yield turn | {"content": "\n\n".join(texts)}
    skipped["messages with no text"] += not (texts or has_calls)
