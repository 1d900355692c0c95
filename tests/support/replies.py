"""What a scripted model says, in each of the three protocols, whole or streamed."""

import json
import re
from dataclasses import dataclass

from tests.support.provider import Reply, Stream


@dataclass
class Said:
    number: int
    text: str
    # Each is an id, a name and the arguments.
    calls: list
    thought: str | None
    read: int
    cut_off: bool = False
    # What its thinking is bound to, and the signature of the thinking before it.
    prefix: str | None = None
    follows: str | None = None

    @property
    def seal(self):
        return seal_of(self.thought)


def seal_of(thought):
    return "sealed-" + thought.encode().hex()


def _words(text):
    return re.findall(r"\s*\S+\s*", text)


def chat(body, said, dress):
    """`dress` puts the reasoning into a message or a delta, in the provider's own way."""
    calls = [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for id_, name, given in said.calls
    ]
    message = {"role": "assistant", "content": said.text or None}
    message |= {"tool_calls": calls} if calls else {}
    if said.thought:
        dress(message, said)
    finish = "length" if said.cut_off else "tool_calls" if calls else "stop"
    head = {"id": f"chatcmpl-{said.number}", "created": 1, "model": body["model"]}
    usage = {"prompt_tokens": said.read, "completion_tokens": 10, "total_tokens": said.read + 10}
    if not body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return Reply(head | {"object": "chat.completion", "choices": [choice], "usage": usage})
    content, calls = message.pop("content"), message.pop("tool_calls", [])
    pieces = [[part] for part in content] if isinstance(content, list) else _words(content or "")
    deltas = [message, *({"content": piece} for piece in pieces)]
    for index, call in enumerate(calls):
        given = call["function"]["arguments"]
        opening = call | {"index": index, "function": call["function"] | {"arguments": given[:3]}}
        rest = {"index": index, "function": {"arguments": given[3:]}}
        deltas += [{"tool_calls": [opening]}, {"tool_calls": [rest]}]
    head |= {"object": "chat.completion.chunk"}
    events = [
        head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
        for delta, reason in [*((delta, None) for delta in deltas), ({}, finish)]
    ]
    if (body.get("stream_options") or {}).get("include_usage"):
        events.append(head | {"choices": [], "usage": usage})
    return Stream([*events, "[DONE]"])


def responses(body, said):
    output = []
    if said.thought:
        summary = [{"type": "summary_text", "text": said.thought}]
        item = {"id": f"rs_{said.number}", "type": "reasoning", "summary": summary}
        output.append(item | {"encrypted_content": said.seal})
    if said.text:
        part = {"type": "output_text", "text": said.text, "annotations": []}
        item = {"id": f"msg_{said.number}", "type": "message", "role": "assistant"}
        output.append(item | {"status": "completed", "content": [part]})
    for id_, name, given in said.calls:
        item = {"id": f"fc_{id_}", "type": "function_call", "status": "completed", "call_id": id_}
        output.append(item | {"name": name, "arguments": json.dumps(given)})
    usage = {
        "input_tokens": said.read,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": 10,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": said.read + 10,
    }
    status = "incomplete" if said.cut_off else "completed"
    whole = {"id": f"resp_{said.number}", "object": "response", "created_at": 1, "status": status}
    whole |= {"model": body["model"], "output": output, "usage": usage, "error": None}
    whole |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": body.get("tools") or []}
    whole["incomplete_details"] = {"reason": "max_output_tokens"} if said.cut_off else None
    if not body.get("stream"):
        return Reply(whole)
    begun = whole | {"status": "in_progress", "output": [], "usage": None}
    events = [("created", {"response": begun}), ("in_progress", {"response": begun})]
    for index, item in enumerate(output):
        events += _item_events(item, index)
    events.append((status, {"response": whole}))
    return Stream(
        [
            {"type": f"response.{kind}", "sequence_number": number, **fields}
            for number, (kind, fields) in enumerate(events)
        ],
        named=True,
    )


def _item_events(item, index):
    at = {"output_index": index, "item_id": item["id"]}
    if item["type"] == "message":
        [part], empty = item["content"], {"content": []}
        at["content_index"] = 0
        middle = [
            ("content_part.added", {"part": part | {"text": ""}}),
            *(("output_text.delta", {"delta": w, "logprobs": []}) for w in _words(part["text"])),
            ("output_text.done", {"text": part["text"], "logprobs": []}),
            ("content_part.done", {"part": part}),
        ]
    elif item["type"] == "function_call":
        given, empty = item["arguments"], {"arguments": ""}
        middle = [
            *(("function_call_arguments.delta", {"delta": d}) for d in (given[:3], given[3:])),
            ("function_call_arguments.done", {"arguments": given, "name": item["name"]}),
        ]
    else:
        middle, empty = [], {"summary": [], "encrypted_content": None}
    return [
        ("output_item.added", {"output_index": index, "item": item | empty}),
        *((kind, at | fields) for kind, fields in middle),
        ("output_item.done", {"output_index": index, "item": item}),
    ]


def messages(body, said):
    blocks = []
    if said.thought:
        blocks.append({"type": "thinking", "thinking": said.thought, "signature": said.seal})
    if said.text:
        blocks.append({"type": "text", "text": said.text})
    blocks += [
        {"type": "tool_use", "id": i, "name": n, "input": given} for i, n, given in said.calls
    ]
    reason = "max_tokens" if said.cut_off else "tool_use" if said.calls else "end_turn"
    ending = {"stop_reason": reason, "stop_sequence": None}
    whole = {"id": f"msg_{said.number}", "type": "message", "role": "assistant", "content": blocks}
    whole |= {"model": body["model"], "usage": {"input_tokens": said.read, "output_tokens": 10}}
    if not body.get("stream"):
        return Reply(whole | ending)
    begun = whole | {"content": [], "usage": whole["usage"] | {"output_tokens": 1}}
    events = [("message_start", {"message": begun | dict.fromkeys(ending)}), ("ping", {})]
    for index, block in enumerate(blocks):
        empty, deltas = _block_deltas(block)
        events += [
            ("content_block_start", {"index": index, "content_block": block | empty}),
            *(("content_block_delta", {"index": index, "delta": delta}) for delta in deltas),
            ("content_block_stop", {"index": index}),
        ]
    events.append(("message_delta", {"delta": ending, "usage": {"output_tokens": 10}}))
    events.append(("message_stop", {}))
    return Stream([{"type": kind, **fields} for kind, fields in events], named=True)


def _block_deltas(block):
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": w} for w in _words(block["text"])]
    if block["type"] == "thinking":
        return {"thinking": "", "signature": ""}, [
            *({"type": "thinking_delta", "thinking": w} for w in _words(block["thinking"])),
            {"type": "signature_delta", "signature": block["signature"]},
        ]
    given = json.dumps(block["input"]) if block["input"] else ""
    pieces = ("", given[:3], given[3:])
    return {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in pieces]
