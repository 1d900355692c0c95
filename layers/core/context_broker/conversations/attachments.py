"""Keeping images, sounds and files apart from their messages, once for each conversation.

A message holds the digest of each in its place. The SQL function `with_attachments` puts them back.
"""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from context_broker.core.text import Json

LEAST_CHARS = 32_000
# Search and summaries read these, whatever they hold.
_WORDS = ("text", "refusal", "arguments")


@dataclass(slots=True)
class Attachments:
    """Of one message: each as a JSON string, by its digest."""

    bodies: dict[str, bytes] = field(default_factory=dict)

    def taken_from(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self.taken_from, value))
        if isinstance(value, dict):
            return {k: v if k in _WORDS else self.taken_from(v) for k, v in value.items()}
        if not isinstance(value, str) or len(value) < LEAST_CHARS or " " in value[:LEAST_CHARS]:
            return value
        body = json.dumps(value).encode()
        self.bodies[digest := f"attachment:{hashlib.sha256(body).hexdigest()}"] = body
        return digest

    def columns(self, parts: Any, original: Any) -> Json:
        columns = {"parts": self.taken_from(parts), "original": self.taken_from(original)}
        return columns | {"attached": list(self.bodies) or None}
