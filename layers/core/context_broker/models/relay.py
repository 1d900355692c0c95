"""Following one call to a language model to its end, however it ends, and counting it."""

from collections.abc import Callable
from contextlib import closing
from typing import Protocol

from context_broker.core.text import Json
from context_broker.models.port import Comment, Done, Parts, ProviderError, Tally
from context_broker.models.usage import Count, Usage

BROKE_OFF = "The provider's reply broke off before its end."


class Reader(Protocol):
    usage: Json

    @property
    def is_finished(self) -> bool: ...

    def feed(self, part: Json) -> list[Json]: ...

    def end(self) -> list[Json]: ...


def relay(
    body: Json,
    parts: Parts,
    reader: Reader,
    count: Count,
    estimate: Callable[[], tuple[int, int]],
    malformed: str,
) -> Parts:
    """What `reader` passes on of the parts. `estimate` gives the tokens read and written so far."""
    tally: Json = {}
    is_refused = False
    try:
        with closing(parts):
            for part in parts:
                if isinstance(part, Comment):
                    yield part
                elif isinstance(part, Tally):
                    tally = part
                else:
                    try:
                        passed = reader.end() if isinstance(part, Done) else reader.feed(part)
                    except (AttributeError, LookupError, TypeError, ValueError):
                        raise ProviderError(malformed) from None
                    yield from passed
        if not reader.is_finished:
            raise ProviderError(BROKE_OFF if body.get("stream") else malformed)
    except ProviderError as error:
        is_refused = not (reader.is_finished or error.is_timeout)
        if not reader.is_finished or body.get("n") not in (None, 1):
            raise  # Otherwise the reply is whole, and at most its usage was lost.
    finally:
        told = Usage.read(reader.usage or tally)
        if reader.is_finished and told.input_tokens and told.output_tokens:
            count(told)
        else:
            read, written = estimate()
            # A provider bills a call that its client left, and not one that it refused.
            if told.input_tokens or written or not is_refused:
                read, written = told.input_tokens or read, max(told.output_tokens, written)
                count(told._replace(input_tokens=read, output_tokens=written, estimated=True))
