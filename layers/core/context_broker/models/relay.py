"""Following one call to a language model to its end, however it ends, and counting it."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

from context_broker.core.text import Json
from context_broker.models.port import OVERFLOW, Comment, Done, Parts, ProviderError, Tally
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


@dataclass(slots=True)
class UsageOption:
    """Asks one model for the usage of a Chat Completions stream whose client did not ask."""

    # None until the model has answered with the option, or only without it.
    is_taken: bool | None = None

    def parts(self, send: Callable[[Json], Parts], body: Json) -> Parts:
        options = body.get("stream_options") or {}
        may_ask = body.get("stream") and isinstance(options, dict) and self.is_taken is not False
        if not may_ask or options.get("include_usage"):
            yield from send(body)
            return
        has_begun, asking = False, body | {"stream_options": options | {"include_usage": True}}
        try:
            with closing(send(asking)) as parts:
                for part in parts:
                    if not isinstance(part, Comment):
                        has_begun = self.is_taken = True
                    yield _as_if_unasked(part)
            return
        except ProviderError as error:
            if has_begun or not self._may_have_caused(error):
                raise
        yield from send(body)
        self.is_taken = False

    def _may_have_caused(self, error: ProviderError) -> bool:
        """Some providers do not say what they refuse."""
        said = f"{error.param} {error.reason}"
        is_vague = error.may_blame_text and not error.param and error.code != OVERFLOW
        is_named = "stream_options" in said or "include_usage" in said
        return is_named or (is_vague and not self.is_taken)


def _as_if_unasked(part: Json) -> Json:
    """Most clients read `choices[0]` of every chunk, which the one with the usage lacks."""
    match part:
        case {"usage": dict(usage)} if not part.get("choices"):
            return Tally(usage)
        case {"usage": None, **rest}:
            return rest
    return part
