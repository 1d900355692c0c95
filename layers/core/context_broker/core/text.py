"""Making any text, and any JSON that holds text, safe to store."""

import json
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, Literal

import orjson

from context_broker.core import limits
from context_broker.core.errors import InvalidInput, TooLarge

# PostgreSQL cannot store NUL, and UTF-8 cannot encode half of a surrogate pair.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# Only these accents are dropped. Other scripts' combining marks are vowels, and carry meaning.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u0652]")
_WITHOUT_DECOMPOSITION = str.maketrans("øØłŁđĐı’", "oOlLdDi'")
# Normalising sorts each run of combining marks in quadratic time. No language has a run this long.
_MANY_MARKS = re.compile(r"((?:[^\w\x00-\u02ff]|[\uff9e\uff9f]){32})")
# It reserves twelve times the size of what it reads.
FAST_PARSER_BYTES = 8_000_000
Json = dict[str, Any]
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_TOO_DEEP = f"The JSON is nested more than {limits.NESTING} levels deep. Flatten it."


def clean(text: str) -> str:
    """Replace what cannot be stored with U+FFFD."""
    if text.isascii() and "\x00" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def clean_json(value: Any, depth: int = 0) -> Any:
    """Clean every string in decoded JSON, and refuse nesting past the limit."""
    if isinstance(value, str):
        return clean(value)
    if not isinstance(value, dict | list):
        return value
    if depth >= limits.NESTING:
        raise InvalidInput(_TOO_DEEP)
    if isinstance(value, list):
        return [clean_json(item, depth + 1) for item in value]
    return {clean(key): clean_json(item, depth + 1) for key, item in value.items()}


def parse_json(data: bytes | bytearray | str) -> Any:
    """Decode JSON from outside."""
    if len(data) > limits.JSON_VALUES and _has_too_many_values(data):
        raise TooLarge(f"The JSON has over {limits.JSON_VALUES:,} values. Send smaller batches.")
    # The slower parser also takes a BOM, UTF-16 and lone surrogates.
    with suppress(orjson.JSONDecodeError):
        if len(data) <= FAST_PARSER_BYTES:
            return orjson.loads(data)
    try:
        return json.loads(data, parse_constant=_refuse, parse_int=_integer, parse_float=_number)
    except RecursionError:
        raise InvalidInput(_TOO_DEEP) from None
    except ValueError as error:
        raise InvalidInput(f"The body is not valid JSON ({error}). Send UTF-8 JSON.") from None


def dump_json(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # Half of a surrogate pair has no UTF-8, and must be escaped.
        return json.dumps(value, separators=(",", ":")).encode()


def _has_too_many_values(data: bytes | bytearray | str) -> bool:
    """Judged before decoding: every value but the outermost follows a comma or a bracket."""

    def too_many(text: bytes | bytearray) -> bool:
        return sum(map(text.count, b",[{")) > limits.JSON_VALUES

    if not isinstance(data, str) and (encoding := json.detect_encoding(data)) != "utf-8":
        data = data.decode(encoding, "replace")
    raw = data.encode(errors="replace") if isinstance(data, str) else data
    if not too_many(raw):
        return False
    # A value comes with at most two strings: its key, and itself.
    most_strings = 2 * limits.JSON_VALUES + 1
    bare, strings = _JSON_STRING.subn(b"", raw, most_strings)
    return strings == most_strings or too_many(bare)


def _refuse(literal: str) -> float:
    raise ValueError(f"{literal[:20]} is not a finite number")


def _number(literal: str) -> float:
    number = float(literal)
    return number if abs(number) != float("inf") else _refuse(literal)


def _integer(literal: str) -> float:
    """Past 64 bits an integer becomes a float, as it does in the fast parser."""
    fits = len(literal) <= len(str(2**64)) and -(2**63) <= int(literal) < 2**64
    return int(literal) if fits else _number(literal)


def without_accents(text: str) -> str:
    if text.isascii():
        return text
    bare = _ACCENTS.sub("", _normalized("NFKD", text))
    return _normalized("NFC", bare).translate(_WITHOUT_DECOMPOSITION)


def _normalized(form: Literal["NFC", "NFKD"], text: str) -> str:
    return "".join(unicodedata.normalize(form, piece) for piece in _MANY_MARKS.split(text))


def quote(text: str) -> str:
    """Every line is marked, so no text can close the quotation.

    The result starts with `>` and ends a line, where the tokenizer always splits. So the count of
    several quotations together is the sum of their counts.
    """
    return "> " + "\n> ".join(filter(str.strip, text.splitlines())) + "\n"


def one_line(text: str) -> str:
    return " ".join(text.split())


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that points from a mistyped name to the right ones."""
    names = sorted(known)
    if close := get_close_matches(name[: limits.NAME_CHARS], names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "Remove it."
