"""What every provider over HTTP shares: one way to call it, and one reading of its errors.

Calls run on an event loop, since only there can one be stopped when its client leaves.
"""

import asyncio
import json
import queue
import re
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Mapping
from contextlib import aclosing, suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from context_broker import __version__
from context_broker.core.secrets import MARK, redact
from context_broker.core.text import Json, dump_json
from context_broker.models.failures import REASON_CHARS, read_failure
from context_broker.models.port import (
    OVERFLOW,
    Hangup,
    Headers,
    HungUp,
    Parts,
    Provider,
    ProviderError,
)
from context_broker.models.settings import UPSTREAM_SECONDS, Endpoint, LanguageEndpoint
from context_broker.models.sizes import configured_size, published_size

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
# A client's headers that are about its connection to us, or its key to us.
_NOT_PASSED_ON = (
    *("authorization", "x-api-key", "api-key", "cookie", "host", "connection"),
    *("content-length", "content-type", "content-encoding", "accept-encoding", "transfer-encoding"),
)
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
        self.section, self.settings, self.key = section, settings, key
        self.name = str(settings.model)
        self.urgent_seconds = min(URGENT_SECONDS, settings.timeout_seconds)
        self._resting_until = 0.0
        self._listing: Mapping[str, int | None] | None = None
        self._listed_at = -float("inf")
        # For each model, the size that an overflow showed, and what the provider said of it then.
        self._limits: dict[str, tuple[int, int | None]] = {}

    def problem(self) -> str | None:
        if self.lacks_key:
            return f"The {self.section} provider needs a key. Set {self.settings.api_key_env}."
        return self.last_problem

    def headers(self) -> Headers:
        """Those that every request has, the key among them."""
        return {}

    def list_models(self) -> Mapping[str, int | None] | None:
        return None

    def listed(self) -> Mapping[str, int | None] | None:
        """Many providers have no list, so a failure here is no problem of theirs."""
        if time.monotonic() - self._listed_at > LISTING_SECONDS:
            with suppress(ProviderError, KeyError, TypeError):
                self._listing = self.list_models()
            self._listed_at = time.monotonic()
        return self._listing

    def context_length(self, model: str) -> int | None:
        setting = (
            self.settings.context_tokens if isinstance(self.settings, LanguageEndpoint) else None
        )
        if size := configured_size(setting, model):
            return size
        stated = self.stated_size(model)
        learnt, stated_then = self._limits.get(model, (None, None))
        # A server that has been started again with another size outdates what was learnt.
        return learnt if learnt and stated_then in (None, stated) else stated

    def stated_size(self, model: str) -> int | None:
        return (self.listed() or {}).get(model) or published_size(self.url, model)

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
        try:
            yield from self.stream(self._parts(request, body, on_headers), hangup)
        except ProviderError as error:
            if error.limit and isinstance(model := body.get("model"), str):
                self.learn_limit(model, error.limit)
            raise

    def fetch(self, url: str, body: Json | None = None) -> Any:
        """Something that a reader waits for, and whose failure is no problem of the provider's."""
        request, before = self.request(url, body, self.urgent_seconds), self.last_problem
        try:
            return self.call(lambda: self.answer(request), self.urgent_seconds)
        finally:
            self.last_problem = before

    @cached_property
    def http(self) -> "httpx2.AsyncClient":
        """It never retries: the job table counts retries, and a chat client makes its own."""
        import httpx2

        own = {"user-agent": f"context-broker/{__version__}", "content-type": "application/json"}
        return httpx2.AsyncClient(headers=own, limits=httpx2.Limits(max_connections=None))

    def request(
        self, url: str, body: Json | None, seconds: float, headers: Headers | None = None
    ) -> "httpx2.Request":
        import httpx2

        theirs = {
            k.lower(): v for k, v in (headers or {}).items() if k.lower() not in _NOT_PASSED_ON
        }
        return self.http.build_request(
            "GET" if body is None else "POST",
            url,
            content=None if body is None else dump_json(body),
            headers={
                name.encode(): value.encode("latin-1", "replace")
                for name, value in {**self.headers(), **theirs}.items()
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
            if on_headers:
                on_headers(dict(response.headers))
            if response.is_success and body.get("stream"):
                async for event in _events(response):
                    yield self._checked(json.loads(event), body)
                return
            await response.aread()
            if not response.is_success:
                raise self._refusal_in(response, body)
            yield self._checked(response.json(), body)

    def _checked(self, part: object, body: Json) -> Json:
        match part:
            case {"type": "response.failed", "response": dict(response)}:
                raise self.refusal(response.get("error"), body=body)
            case {"type": "error"} | {"object": "error"} | [{"error": _}, *_]:
                raise self.refusal(part, body=body)
            case {"error": error} | {"choices": [{"error": error}, *_]} if error:
                raise self.refusal(error, body=body)
            case dict() if isinstance(part.get("choices") or [], list):
                return part
        raise TypeError

    def call(self, work: Callable[[], Awaitable[Answer]], seconds: float | None = None) -> Answer:
        """With `seconds`, a reader is waiting."""

        async def answers() -> AsyncIterator[Answer]:
            async with asyncio.timeout(seconds):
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
        if self.lacks_key:
            raise ProviderError(str(self.problem()), 503)
        answers: queue.SimpleQueue[Answer] = queue.SimpleQueue()

        async def pump() -> None:
            async for answer in source:
                answers.put(answer)

        call = asyncio.run_coroutine_threadsafe(pump(), _loop())
        call.add_done_callback(lambda _: answers.put(_END))
        hangup.stops(call.cancel)
        try:
            while (answer := answers.get()) is not _END:
                yield answer
        finally:
            call.cancel()
        if call.cancelled():
            raise HungUp
        if fault := call.exception():
            error = self.translated(fault)
            self.last_problem = self.last_problem if error.blames_request else error.message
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
        return self.refusal(response.text, response.status_code, wait * wait.isascii(), body)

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
        )

    def _said(self, fault: str) -> str:
        return f"The {self.section} provider {fault}."

    def _without_keys(self, told: object) -> str | None:
        """Some providers quote the request, headers and all."""
        text = str(told or "")
        if self.key and len(self.key) >= SHORTEST_KEY:
            text = text.replace(self.key, MARK)
        return redact(text)[:REASON_CHARS] or None


async def _events(response: "httpx2.Response") -> AsyncIterator[str]:
    """Not every provider labels its stream as one, and some answer with a plain error instead."""
    import httpx2

    before_any: list[bytes] | None = []

    async def chunks() -> AsyncIterator[bytes]:
        async for chunk in response.aiter_bytes():
            if before_any is not None:
                before_any.append(chunk)
            yield chunk

    labelled = httpx2.Response(
        200,
        headers={"content-type": "text/event-stream"},
        content=chunks(),
        request=response.request,
    )
    async for event in httpx2.EventSource(labelled, max_event_size=None):
        before_any = None
        if event.data.startswith("[DONE]"):
            return
        if event.data:
            yield event.data
    if b'"error"' in (whole := b"".join(before_any or ())):
        yield whole.decode()


def context_size(model: Json) -> int | None:
    """From an entry of a provider's list."""
    fields = model | (model["meta"] if isinstance(model.get("meta"), dict) else {})
    sizes = (fields.get(name) for name in _CONTEXT_FIELDS)
    return next((size for size in sizes if isinstance(size, int) and size > 0), None)
