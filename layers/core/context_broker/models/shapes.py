"""Parts of a message that the broker's own requests and the proxy's write alike."""

import json
from contextlib import suppress
from typing import Any

from context_broker.core.errors import InvalidInput
from context_broker.core.text import Json, parse_json

# From the stop reasons of Messages and of Converse. Any other is `stop`.
FINISH_REASONS = {
    "tool_use": "tool_calls",
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("refusal", "guardrail_intervened", "content_filtered"), "content_filter"),
}
_AS_WRITTEN = json.JSONEncoder(ensure_ascii=False, check_circular=False)


def function_call(id_: Any, name: Any, arguments: Any) -> Json:
    text = arguments if isinstance(arguments, str) else _AS_WRITTEN.encode(arguments)
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": text}}


def as_object(arguments: str) -> Json:
    """A call's arguments as an object, which is all that some protocols take."""
    with suppress(InvalidInput):
        if isinstance(parsed := parse_json(arguments or "{}"), dict):
            return parsed
    return {"input": arguments}


def source_of(url: str) -> Json:
    """Of an image or a document, in Messages."""
    head, is_inline, data = url.partition(";base64,")
    inline = {"type": "base64", "media_type": head.removeprefix("data:"), "data": data}
    return inline if is_inline else {"type": "url", "url": url}
