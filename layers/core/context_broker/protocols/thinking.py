"""Claude's thinking, which is valid only after what it was made after.

Each reply's thinking is sealed with a hash of the request before it. Where that prefix has changed
the thinking is left out, since the provider would refuse the whole request for it.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from context_broker.core.text import Json

# Where a message holds it: in Messages, and in Chat Completions from OpenRouter and LiteLLM.
_FIELDS = ("content", "reasoning_details", "thinking_blocks")
_REFUSALS = ("bound to a different conversation", "Invalid `signature` in `thinking` block")
NO_TEXT = "[no text]"


class Seal(NamedTuple):
    """It is salted with the signature, so by itself it confirms no guess at what was said."""

    # Names the thinking of one message.
    block: str
    prefix: str
    # The thinking that was sent last before it. Blocks may go from the start, but not from between.
    follows: str
    # It came in a client's history, and was not made through the broker.
    is_foreign: bool = False


def is_bound(block: Any) -> bool:
    return isinstance(block, dict) and _signature(block) is not None


def _signature(block: Json) -> str | None:
    is_claudes = block.get("type") in ("thinking", "redacted_thinking") or (
        "format" in block and str(block["format"]).startswith("anthropic")
    )
    signature = is_claudes and (block.get("signature") or block.get("data"))
    return signature if signature and isinstance(signature, str) else None


def signature_in(item: Json) -> str | None:
    """The last one. A reply that the client has as one message may have been several rounds."""
    if item.get("role") == "assistant":
        for name in _FIELDS:
            if isinstance(blocks := item.get(name), list):
                for block in reversed(blocks):
                    if isinstance(block, dict) and (signature := _signature(block)):
                        return signature
    return None


def name_of(signature: str) -> str:
    return hashlib.sha256(signature.encode(errors="replace")).hexdigest()[:32]


def without(item: Json) -> Json:
    """Anthropic refuses a message with no content, so one that only thought gets a note."""
    if signature_in(item) is None:
        return item
    lists = (name for name in _FIELDS if isinstance(item.get(name), list))
    rest = item | {name: [each for each in item[name] if not is_bound(each)] for name in lists}
    if rest.get("content") == []:
        rest["content"] = [{"type": "text", "text": NO_TEXT}]
    return {name: value for name, value in rest.items() if name not in _FIELDS or value != []}


def is_refused(reason: str | None) -> bool:
    return any(words in (reason or "") for words in _REFUSALS)


@dataclass(slots=True)
class Prefix:
    """A request as it is written out, item by item."""

    seals: Mapping[str, Seal]
    # The seals of the thinking that is sent, in order, and how much is not.
    kept: list[Seal] = field(default_factory=list)
    left_out: int = 0
    _hash: "hashlib._Hash" = field(default_factory=hashlib.sha256)

    def add(self, fingerprint: bytes) -> None:
        self._hash.update(fingerprint)

    def seal(self, signature: str) -> Seal:
        """For thinking that is made after all that has been added."""
        salted = self._hash.copy()
        salted.update(signature.encode(errors="replace"))
        follows = self.kept[-1].block if self.kept else ""
        return Seal(name_of(signature), salted.hexdigest()[:32], follows)

    def keeps(self, signature: str, *, is_trusted: bool) -> bool:
        """`is_trusted` if the client has just brought it, and nothing of ours is before it."""
        here = self.seal(signature)
        made = self.seals.get(here.block, Seal("", "", "", is_foreign=True))
        is_as_made = made.prefix == here.prefix and here.follows in ("", made.follows)
        if is_valid := is_as_made or (made.is_foreign and is_trusted and not self.left_out):
            self.kept.append(made if is_as_made else here._replace(is_foreign=True))
        else:
            self.left_out += 1
        return is_valid

    @property
    def checksum(self) -> str:
        return self.seal("".join(each.block for each in self.kept)).prefix
