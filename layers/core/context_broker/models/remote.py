"""What every provider over HTTP shares: one way to call it, and one reading of its errors.

Calls run on an event loop, since only there can one be stopped when its client leaves.
"""

import asyncio
import json
import queue
import re
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from context_broker.core.secrets import MARK, redact
from context_broker.core.text import Json, dump_json
from context_broker.models import transport
from context_broker.models.failures import REASON_CHARS, read_failure
from context_broker.models.port import (
    OVERFLOW,
    AsSent,
    Hangup,
    Headers,
    Parts,
    Provider,
    ProviderError,
    TextKind,
    Vectors,
)
from context_broker.models.settings import (
    UPSTREAM_SECONDS,
    Embeddings,
    Endpoint,
    LanguageEndpoint,
    Upstream,
)
from context_broker.models.sizes import for_model, published_size

if TYPE_CHECKING:
    import httpx2

Answer = TypeVar("Answer")
# What a call may take while a reader waits for it.
URGENT_SECONDS = 4.0
# After a timeout, readers skip the provider for this long.
REST_SECONDS = 10.0
CONNECT_SECONDS = 10.0
LISTING_SECONDS = 60
# Anything shorter is a placeholder, such as "none", and may be an ordinary word of a message.
SHORTEST_KEY = 5
# Providers' names for a model's context size in their lists.
_CONTEXT_FIELDS = (
    *("max_input_tokens", "context_length", "context_window", "max_model_len"),
    *("max_context_length", "n_ctx"),
)
# How far a provider's stream is read ahead of its client.
PARTS_AHEAD = 16
# How providers' errors name an account, or quote a part of its key.
_ACCOUNT = re.compile(r"\b(?:(?:org[-_]|proj_|sk-)[\w*.-]{5,}[\w*]|arn:aws[\w:/.+=@-]+)")
_END: Any = object()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="providers", daemon=True).start()
    return loop


class RemoteProvider(Provider):
    # The address of its API, with the version, and whose format that has.
    url = ""
    format = "OpenAI's"

    def __init__(self, section: str, settings: Endpoint, key: str | None) -> None:
        self.takes_clients_key = isinstance(settings, Upstream) and settings.credentials == "client"
        self.section, self.settings = section, settings
        self.key = None if self.takes_clients_key else key
        self.model = str(settings.model)
        self.dimensions = settings.dimensions if isinstance(settings, Embeddings) else None
        self.name = f"{self.model}@{self.dimensions}" if self.dimensions else self.model
        self.urgent_seconds = min(URGENT_SECONDS, settings.timeout_seconds)
        self._resting_until = 0.0
        self._listing: Mapping[str, int | None] | None = None
        self._listed_at = -float("inf")
        # For each model, the size that an overflow showed, and what the provider said of it then.
        self._limits: dict[str, tuple[int, int | None]] = {}

    def problem(self) -> str | None:
        if self.lacks_key and not self.takes_clients_key:
            return f"The {self.section} provider needs a key. Set {self.settings.api_key_env}."
        return self.last_problem

    def headers(self) -> Headers:
        """Those that every request has, the key among them."""
        return {}

    def list_models(self) -> Mapping[str, int | None] | None:
        return None

    def listed(self) -> Mapping[str, int | None] | None:
        """Many providers have no list, so a failure here is no problem of theirs."""
        if not self.lacks_key and time.monotonic() - self._listed_at > LISTING_SECONDS:
            with suppress(ProviderError, KeyError, TypeError):
                self._listing = self.list_models()
            self._listed_at = time.monotonic()
        return self._listing

    def context_length(self, model: str) -> int | None:
        given = self.settings.context_tokens if isinstance(self.settings, LanguageEndpoint) else 0
        if size := for_model(given, model) if isinstance(given, dict) else given:
            return size
        stated = self.stated_size(model)
        learnt, stated_then = self._limits.get(model, (None, None))
        # A server that has been started again with another size outdates what was learnt.
        return learnt if learnt and stated_then in (None, stated) else stated

    def stated_size(self, model: str) -> int | None:
        return (self.listed() or {}).get(model) or published_size(self.public_url, model)

    def learn_limit(self, model: str, tokens: int) -> None:
        self._limits[model] = tokens, self.stated_size(model)

    def send(
        self,
        path: str,
        body: Json,
        headers: Headers,
        hangup: Hangup,
        on_headers: Callable[[Headers], object] | None = None,
    ) -> Parts:
        is_chosen = "timeout_seconds" in self.settings.model_fields_set
        seconds = self.settings.timeout_seconds if is_chosen else UPSTREAM_SECONDS
        return self.post(path, body, hangup, seconds, headers, on_headers)

    def get(self, path: str, headers: Headers) -> Json:
        request = self.request(f"{self.url}/{path}", None, self.settings.timeout_seconds, headers)
        [reply] = self.stream(self._parts(request, {}, None), Hangup())
        return reply

    def post(
        self,
        path: str,
        body: Json,
        hangup: Hangup,
        seconds: float,
        headers: Headers | None = None,
        on_headers: Callable[[Headers], object] | None = None,
    ) -> Parts:
        """`seconds` is the longest silence, not the length of the whole reply."""
        request = self.request(f"{self.url}/{path}", body, seconds, headers)
        yield from self._reply_to(body, self._parts(request, body, on_headers), hangup)

    def _reply_to(self, body: Json, parts: AsyncIterator[Json], hangup: Hangup) -> Parts:
        try:
            yield from self.stream(parts, hangup)
        except ProviderError as error:
            if error.limit and isinstance(model := body.get("model"), str):
                self.learn_limit(model, error.limit)
            raise

    def _unit_vectors(
        self, ask: Callable[[], Awaitable[list[list[float]]]], texts: Sequence[str], kind: TextKind
    ) -> Vectors:
        import numpy as np

        async def checked() -> Vectors:
            vectors = np.array(await ask(), np.float32)
            if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
                raise ValueError
            return vectors

        vectors = self.call(checked, self.urgent_seconds if kind == "query" else None)
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.asarray(vectors / np.maximum(norms, 1e-12), np.float32)

    def fetch(self, url: str, body: Json | None = None) -> Any:
        """Something that a reader waits for, and whose failure is no problem of the provider's."""
        request, before = self.request(url, body, self.urgent_seconds), self.last_problem
        try:
            return self.call(lambda: self.answer(request), self.urgent_seconds)
        finally:
            self.last_problem = before

    @cached_property
    def http(self) -> "httpx2.AsyncClient":
        return transport.client_for(self.address())

    def address(self) -> str:
        return self.url

    def request(
        self, url: str, body: Json | None, seconds: float, headers: Headers | None = None
    ) -> "httpx2.Request":
        import httpx2

        ours, theirs = self.headers(), transport.passed_on(headers or {}, with_key=False)
        if self.takes_clients_key:
            ours = {name: value for name, value in ours.items() if name.endswith("-version")}
            theirs = transport.passed_on(headers or {}, with_key=True)
        return self.http.build_request(
            "GET" if body is None else "POST",
            url,
            content=None if body is None else dump_json(body),
            headers={
                name.encode(): value.encode("latin-1", "replace")
                for name, value in {**ours, **theirs}.items()
            },
            timeout=httpx2.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS)),
        )

    async def answer(self, request: "httpx2.Request") -> Any:
        response = await self.http.send(request)
        return response.raise_for_status().json()

    async def _parts(
        self, request: "httpx2.Request", body: Json, on_headers: Callable[[Headers], object] | None
    ) -> AsyncIterator[Json]:
        async with aclosing(await self.http.send(request, stream=True)) as response:
            headers = transport.passed_back(response.headers, with_account=self.takes_clients_key)
            if on_headers:
                on_headers(headers)
            try:
                if response.is_success and body.get("stream"):
                    async for part in self._streamed(response, body, with_marks=bool(on_headers)):
                        yield part
                    return
                await response.aread()
                if not response.is_success:
                    raise self._refusal_in(response, body)
                yield self._checked(response.json(), body)
            except ProviderError as error:
                is_about_our_key = error.answered in (401, 407) and not self.takes_clients_key
                if error.told is not None and not (is_about_our_key or response.is_redirect):
                    kind = {"content-type": response.headers.get("content-type", "text/plain")}
                    error.as_sent = AsSent(
                        response.status_code, headers | kind, error.told.encode()
                    )
                raise

    async def _streamed(
        self, response: "httpx2.Response", body: Json, *, with_marks: bool = False
    ) -> AsyncIterator[Json]:
        async for event in transport.events(response):
            if isinstance(event, str):
                yield self._checked(json.loads(event), body)
            elif with_marks:
                yield event

    def _checked(self, part: object, body: Json) -> Json:
        match part:
            case {"type": "response.failed", "response": dict(response)}:
                told = response.get("error")
            case {"type": "error"} | {"object": "error"} | [{"error": _}, *_]:
                told = part
            case {"error": error} | {"choices": [{"error": error}, *_]} if error:
                told = error
            case dict() if isinstance(part.get("choices") or [], list):
                return part
            case _:
                raise TypeError
        failure = self.refusal(told, body=body)
        failure.told = failure.told and self._without_account(dump_json(part).decode())
        raise failure

    def call(self, work: Callable[[], Awaitable[Answer]], seconds: float | None = None) -> Answer:
        """With `seconds`, a reader is waiting."""

        async def answers() -> AsyncIterator[Answer]:
            async with asyncio.timeout(seconds or self.settings.timeout_seconds):
                answer = await work()
            yield answer

        if seconds and time.monotonic() < self._resting_until:
            raise ProviderError(self.problem() or self._said("timed out"), 504)
        try:
            [answer] = self.stream(answers(), Hangup())
        except ProviderError as error:
            self.last_problem = error.message
            raise
        return answer

    def stream(
        self, source: AsyncIterator[Answer], hangup: Hangup
    ) -> Generator[Answer, None, None]:
        if self.lacks_key and not self.takes_clients_key:
            raise ProviderError(str(self.problem()), 503)
        answers: queue.SimpleQueue[Answer | asyncio.Event] = queue.SimpleQueue()

        async def pump() -> None:
            async for answer in source:
                answers.put(answer)
                if answers.qsize() >= PARTS_AHEAD:
                    answers.put(caught_up := asyncio.Event())
                    await caught_up.wait()

        call = asyncio.run_coroutine_threadsafe(pump(), _loop())
        call.add_done_callback(lambda _: answers.put(_END))
        hangup.stops(call.cancel)
        try:
            while (answer := answers.get()) is not _END:
                if isinstance(answer, asyncio.Event):
                    _loop().call_soon_threadsafe(answer.set)
                else:
                    yield answer
        finally:
            call.cancel()
        if call.cancelled():
            raise hangup.cause
        if fault := call.exception():
            error = self.translated(fault)
            if not (error.blames_request or (self.takes_clients_key and error.as_sent)):
                self.last_problem = error.message
            raise error from None
        self.last_problem, self._resting_until = None, 0.0

    def translated(self, error: BaseException) -> ProviderError:
        """An SDK wraps the HTTP library's errors, so each cause is looked at in turn."""
        import httpx2

        check = f"; check {self.section}.base_url"
        if isinstance(error, ProviderError):
            return error
        if isinstance(response := getattr(error, "response", None), httpx2.Response):
            return self._refusal_in(response, {})
        if isinstance(error, TimeoutError | httpx2.TimeoutException):
            self._resting_until = time.monotonic() + REST_SECONDS
            return ProviderError(self._said(f"timed out; see {self.section}.timeout_seconds"), 504)
        if isinstance(error, httpx2.RequestError):
            return ProviderError(
                self._said(f"could not be reached, or the connection failed{check}")
            )
        if error.__cause__:
            return self.translated(error.__cause__)
        return ProviderError(self._said(f"gave a reply that is not in {self.format} format{check}"))

    def _refusal_in(self, response: "httpx2.Response", body: Json) -> ProviderError:
        wait = response.headers.get("retry-after", "")
        return self.refusal(
            response.text, response.status_code, wait if wait.isascii() else "", body
        )

    def refusal(
        self, told: Any, status: int | None = None, wait: str = "", body: Json | None = None
    ) -> ProviderError:
        """`told` is the error, as text or parsed. One that comes inside a 200 has no status."""
        failure = read_failure(told, status, body or {})
        status, code = failure.status, self._without_keys(failure.code)
        named = f" ({code})" if re.fullmatch(r"[a-z_]{1,60}", code or "") else ""
        remedy = {
            401: f"; check the key in {self.settings.api_key_env}",
            404: f"; check {self.section}.model and {self.section}.base_url",
        }.get(status or 0, "")
        fault = f"answered {status}{named}{remedy}" if status else f"failed in its reply{named}"
        return ProviderError(
            self._said(fault),
            status,
            reason=self._without_keys(failure.reason) or "it gave no reason",
            code=OVERFLOW if failure.is_overflow else code,
            param=self._without_keys(failure.param),
            wait=wait or None,
            kind=self._without_keys(failure.kind),
            limit=failure.limit,
            counted=failure.counted,
            told=self._without_account(str(told)),
        )

    def _said(self, fault: str) -> str:
        return f"The {self.section} provider {fault}."

    def _without_keys(self, told: object) -> str | None:
        return redact(self._without_account(str(told or "")))[:REASON_CHARS] or None

    def _without_account(self, text: str) -> str:
        """Some providers quote the request, headers and all."""
        if self.key and len(self.key) >= SHORTEST_KEY:
            text = text.replace(self.key, MARK)
        return text if self.takes_clients_key else _ACCOUNT.sub(MARK, text)


def context_size(model: Json) -> int | None:
    """From an entry of a provider's list."""
    fields = model | (model["meta"] if isinstance(model.get("meta"), dict) else {})
    sizes = (fields.get(name) for name in _CONTEXT_FIELDS)
    return next((size for size in sizes if isinstance(size, int) and size > 0), None)
