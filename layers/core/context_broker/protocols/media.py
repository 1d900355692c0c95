"""What an image, a document or a sound is taken to cost. Providers do not read them as text."""

import binascii
import math
import re
from functools import lru_cache

from context_broker.core import tokens
from context_broker.core.text import Json

# What OpenAI bills for an image, at most, at low detail and otherwise.
LOW_DETAIL_IMAGE_TOKENS = 85
IMAGE_TOKENS = 1_445
# A page is read as its text and as an image.
PAGE_TOKENS = 2_000
# For a PDF that hides its list of pages, and for a document that is only linked.
PAGE_BYTES, LINKED_PAGES = 60_000, 2
SECOND_TOKENS = 32
# Of compressed sound, at 128 kbit/s. A WAV file states its own.
SECOND_BYTES = 16_000
TEXT_BYTES_A_TOKEN = 4

_MEDIA = ("image", "screenshot", "audio", "video", "file", "document")
_PAGE = re.compile(rb"/Type\s*/Page\b")
_PAYLOADS = ("data", "file_data", "url")


def medium(part: Json) -> str | None:
    """The kind of medium that a content part holds, in any protocol."""
    return _medium(str(part.get("type"))[:100])


@lru_cache(maxsize=256)
def _medium(kind: str) -> str | None:
    is_activity = "call" in kind or "result" in kind
    return None if is_activity else next((name for name in _MEDIA if name in kind), None)


def media_in(value: object) -> int:
    """How many attachments some messages hold."""
    if isinstance(value, list):
        return sum(map(media_in, value))
    if not isinstance(value, dict):
        return 0
    return 1 if medium(value) else media_in([value.get("content"), value.get("output")])


def estimate(part: Json) -> int:
    nested = (value for value in part.values() if isinstance(value, dict))
    fields = {name: value for each in (part, *nested) for name, value in each.items()}
    if (kind := medium(part)) in ("image", "screenshot"):
        return LOW_DETAIL_IMAGE_TOKENS if fields.get("detail") == "low" else IMAGE_TOKENS
    payload = next((str(fields[name]) for name in _PAYLOADS if fields.get(name)), "")
    if fields.get("type") in ("text", "content"):  # Anthropic's documents of plain text.
        return tokens.count(payload or str(fields.get("content")))
    if not (data := _decoded(payload)):
        return LINKED_PAGES * PAGE_TOKENS
    if kind in ("audio", "video"):
        stated = data.startswith(b"RIFF") and int.from_bytes(data[28:32], "little")
        return math.ceil(len(data) / (stated or SECOND_BYTES)) * SECOND_TOKENS
    if b"%PDF" in data[:1_024] or "pdf" in f"{payload[:40]} {fields.get('media_type')}":
        return (len(_PAGE.findall(data)) or math.ceil(len(data) / PAGE_BYTES)) * PAGE_TOKENS
    return math.ceil(len(data) / TEXT_BYTES_A_TOKEN)


def _decoded(payload: str) -> bytes:
    try:
        return b"" if "://" in payload[:12] else binascii.a2b_base64(payload.rpartition(",")[2])
    except ValueError:
        return payload.encode()
