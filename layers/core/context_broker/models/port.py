"""What a model provider offers, and how it fails."""

import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from context_broker.core.errors import BrokerError, ProviderFailed
from context_broker.core.text import Json
from context_broker.models.usage import Count, uncounted

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Parts = Generator[Json, None, None]
Headers = Mapping[str, str]
Vectors: TypeAlias = "NDArray[np.float32]"
# Some embedding models treat the two differently. A reader waits for a query, so it fails fast.
TextKind = Literal["query", "document"]
OVERFLOW = "context_length_exceeded"
# The statuses that blame the request, and not the provider or our key.
_REQUEST_FAULTS = (400, 404, 413, 422)


class Comment(dict[str, str]):
    """A part that is a stream's comment, by which a provider keeps its connection alive."""


class Done(dict[str, str]):
    """The part that stands for `[DONE]`."""


class Tally(dict[str, int]):
    """A part that is a call's usage so far, to be counted and not passed on."""


class AsSent(NamedTuple):
    """A provider's error, less what it said of the broker's account. In a stream it is an event."""

    status: int
    headers: Headers
    body: bytes


class HungUp(BrokerError):
    """The client closed the connection."""

    type = "client_closed"
    status = 499


@dataclass(eq=False, repr=False)
class Relayed(BrokerError):
    """The provider failed. The client gets the status that it would have had from it."""

    type = "provider_error"
    message: str
    status: int
    _: KW_ONLY
    code: str | None = None
    param: str | None = None
    # The provider's Retry-After, which may be a date or a fraction.
    wait: str | None = None
    kind: str | None = None
    as_sent: AsSent | None = None

    def __post_init__(self) -> None:
        super().__init__(self.message)


@dataclass(eq=False, repr=False)
class ProviderError(ProviderFailed):
    """Its message is safe to log and show. `reason` is the provider's words, which may quote."""

    message: str
    answered: int | None = None
    _: KW_ONLY
    reason: str | None = None
    code: str | None = None
    param: str | None = None
    wait: str | None = None
    # The error's `type` as the provider gave it, such as `overloaded_error`.
    kind: str | None = None
    # Of an OVERFLOW, if it says: the model's size, and the request's by the provider's count.
    limit: int | None = None
    counted: int | None = None
    # The whole of the error, and then also the reply that it came in, if a client may see those.
    told: str | None = None
    as_sent: AsSent | None = None

    def __post_init__(self) -> None:
        seconds = int(self.wait) if self.wait and self.wait.isdecimal() else None
        super().__init__(self.message, retry_after=seconds)

    @property
    def blames_request(self) -> bool:
        return self.answered in _REQUEST_FAULTS

    @property
    def may_blame_text(self) -> bool:
        """A 404 is about the model or the address, whatever was sent."""
        return self.blames_request and self.answered != 404

    @property
    def is_timeout(self) -> bool:
        """We stopped waiting, so the provider may have done the work."""
        return self.answered == 504 and not self.reason

    def relayed(self) -> Relayed:
        """With the provider's reason, unless that is about our key, of which it may quote part."""
        status = self.answered
        if status and self.blames_request:
            told = f"The provider refused: {self.reason}"
            return Relayed(told, status, code=self.code, param=self.param, kind=self.kind)
        is_told = self.reason and status != 401
        told = f"{self.message} It said: {self.reason}" if is_told else self.message
        if status and (status == 429 or status >= 500):
            return Relayed(told, status, code=self.code, wait=self.wait, kind=self.kind)
        return Relayed(told, 504 if status == 408 else 502, wait=self.wait)


class Hangup:
    """Set from one thread when the client leaves, to stop what another thread waits for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._is_set = False
        self._stop: Callable[[], object] = lambda: None
        self.cause: BrokerError = HungUp()

    def set(self, cause: BrokerError | None = None) -> None:
        with self._lock:
            self._is_set, self.cause = True, cause or self.cause
            self._stop()

    def stops(self, stop: Callable[[], object]) -> None:
        """Name what is being waited for now."""
        with self._lock:
            self._stop = stop
            if self._is_set:
                stop()


class Provider:
    """One section of the settings, connected. A provider overrides what it can do."""

    # As an embedder, it names the vector space. Vectors with different names are never compared.
    name: str
    # Its one model, if it has one, and the address under which its sizes and prices are published.
    model = public_url = ""
    key: str | None = None
    # Whether it waits for the operator to give it a key, so that trying is pointless.
    lacks_key = False
    # Whether each request brings its client's own key, in its headers.
    takes_clients_key = False
    # How its last call went. Anyone can read that in /health.
    last_problem: str | None = None

    def problem(self) -> str | None:
        """Why it is not working, as far as is known without calling it."""
        return self.last_problem

    def listed(self) -> Mapping[str, int | None] | None:
        """Its models with any context sizes, or None if it does not list them."""
        return None

    def may_serve(self, model: str) -> bool:
        """False only if its list rules the name out. Many take names that they do not list."""
        return True

    def context_length(self, model: str) -> int | None:
        """The tokens that a model reads, or None if nothing says."""
        return None

    def how_to_enlarge(self) -> str:
        """Advice for an operator whose model has a small context."""
        return "Choose a model with a larger context, or correct llm.context_tokens."

    def learn_limit(self, model: str, tokens: int) -> None:
        """Remember a size that an overflow showed. `send` does so if the error names one."""

    def send(
        self,
        path: str,
        body: Json,
        headers: Headers,
        hangup: Hangup,
        on_headers: Callable[[Headers], object] | None = None,
    ) -> Parts:
        """POST `body` as it is to a path below the API's version, such as `responses`.

        Yields each event if the body asks for a stream, else the one whole reply. An error raises
        ProviderError, even inside a 200. `headers` are the client's extra ones. `on_headers` gets
        those of the reply's that a client may see, before any part or error. With it, a stream's
        comments and its `[DONE]` are parts too.
        """
        raise NotImplementedError

    def get(self, path: str, headers: Headers) -> Json:
        raise NotImplementedError

    def chat(self, body: Json, hangup: Hangup) -> Parts:
        """In the form of Chat Completions: a streamed reply's chunks, or the one whole reply."""
        raise NotImplementedError

    def embed(self, texts: Sequence[str], kind: TextKind, count: Count = uncounted) -> Vectors:
        """One unit vector a text."""
        raise NotImplementedError

    def rerank(
        self, query: str, texts: Sequence[str], count: Count = uncounted
    ) -> Mapping[int, float]:
        """A score for each text's place. Higher is better."""
        raise NotImplementedError
