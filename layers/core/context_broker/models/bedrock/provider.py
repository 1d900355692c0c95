"""Bedrock as a provider: boto3 for the broker's own calls, and signed HTTP for the proxy's."""

import asyncio
import json
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

import boto3
from botocore import exceptions
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_random_exponential
from urllib3.exceptions import HTTPError
from urllib3.exceptions import ReadTimeoutError as StreamTimeout

from context_broker.core.text import Json
from context_broker.models import anthropic
from context_broker.models.bedrock import converse, embeddings, remedies
from context_broker.models.port import (
    Hangup,
    Headers,
    Parts,
    ProviderError,
    Tally,
    TextKind,
    Vectors,
)
from context_broker.models.remote import CONNECT_SECONDS, RemoteProvider
from context_broker.models.settings import Embeddings, Endpoint, Llm
from context_broker.models.usage import Count, Usage, uncounted

if TYPE_CHECKING:
    import httpx2

Answer = TypeVar("Answer")
# Waits double from this, with jitter. A call that a reader waits for is tried half as often.
BACKOFF_SECONDS, ATTEMPTS = 0.5, 6
_BUSY = ("ThrottlingException", "ModelNotReadyException", "ServiceUnavailableException")
# Titan embeds one text a call.
EMBEDDING_CALLS_AT_ONCE = 8
RERANK_CHARS = 32_000
# Bedrock serves these models in no other maker's protocol.
ONLY_BY_CONVERSE = "amazon.nova"
# An error inside a stream has a name and no status.
_STATUSES = {"throttling": 429, "validation": 400, "serviceunavailable": 503}
_NO_CREDENTIALS = (
    *(exceptions.NoCredentialsError, exceptions.PartialCredentialsError),
    *(exceptions.CredentialRetrievalError, exceptions.ProfileNotFound, exceptions.SSOError),
    *(exceptions.TokenRetrievalError, exceptions.LoginError),
)
# boto3 blocks, so each call holds one of these for as long as it waits.
THREADS = 256
_threads = ThreadPoolExecutor(THREADS, "bedrock")


class Bedrock(RemoteProvider):
    # The published table has one entry for every region.
    public_url = "https://bedrock-runtime.us-east-1.amazonaws.com"
    format = "Bedrock's"

    def __init__(self, section: str, settings: Endpoint, key: str | None) -> None:
        # The key is another provider's, which must not be sent here.
        super().__init__(section, settings, None)
        self._lock = threading.Lock()
        self._connected: tuple[boto3.Session, Any] | None = None

    def problem(self) -> str | None:
        return self._unfit_embedder() or self.last_problem

    def _unfit_embedder(self) -> str | None:
        if isinstance(self.settings, Embeddings):
            return embeddings.problem_with(str(self.settings.model), self.dimensions)
        return None

    def _connect(self) -> tuple[boto3.Session, Any]:
        """On first use, since looking for credentials may take seconds."""
        with self._lock:
            if self._connected is None:
                region = self.settings.region or os.environ.get("AWS_REGION")
                session, seconds = boto3.Session(region_name=region), self.settings.timeout_seconds
                config = Config(
                    connect_timeout=min(seconds, CONNECT_SECONDS),
                    read_timeout=seconds,
                    # boto3 would also repeat a call that timed out, and was billed.
                    retries={"total_max_attempts": 1},
                    max_pool_connections=THREADS,
                    tcp_keepalive=True,
                )
                reranks = self.section == "reranker"
                service: Any = "bedrock-agent-runtime" if reranks else "bedrock-runtime"
                client = session.client(service, endpoint_url=self.settings.base_url, config=config)
                self._connected = session, client
            return self._connected

    def address(self) -> str:
        return str(self._connect()[1].meta.endpoint_url)

    def chat(self, body: Json, hangup: Hangup) -> Parts:
        extra = self.settings.extra_body if isinstance(self.settings, Llm) else {}
        return self._converse(body, extra, hangup)

    def _converse(self, body: Json, extra: Json, hangup: Hangup) -> Parts:
        try:
            request = converse.request(body, extra)
        except (AttributeError, LookupError, TypeError):
            reason = "Converse has no form for one of these messages or tools."
            raise ProviderError(
                self._said("was given a faulty request"), 400, reason=reason
            ) from None

        async def parts() -> AsyncIterator[Json]:
            if not body.get("stream"):
                yield converse.completion(await self._ask(lambda c: c.converse(**request), body))
                return
            stream = (await self._ask(lambda c: c.converse_stream(**request), body))["stream"]
            read = partial(next, iter(stream), None)
            calls: list[int] = []
            try:
                while event := await self._in_thread(read, body):
                    for chunk in converse.chunks(event, calls):
                        yield chunk
            finally:
                _threads.submit(stream.close)

        return self.stream(parts(), hangup)

    def embed(self, texts: Sequence[str], kind: TextKind, count: Count = uncounted) -> Vectors:
        model, is_urgent = str(self.settings.model), kind == "query"
        if (problem := self._unfit_embedder()) or not (family := embeddings.family_of(model)):
            raise ProviderError(str(problem), 503)

        def invoke(request: Json, client: Any) -> list[list[float]]:
            reply = client.invoke_model(modelId=model, body=json.dumps(request))
            said, headers = json.load(reply["body"]), reply["ResponseMetadata"]["HTTPHeaders"]
            read = said.get("inputTextTokenCount") or headers.get(
                "x-amzn-bedrock-input-token-count"
            )
            sent = request.get("texts") or [request["inputText"]]
            count(Usage.of_texts({"input_tokens": int(read or 0)}, sent))
            return embeddings.vectors_in(said)

        async def embedded() -> list[list[float]]:
            requests, rows = family.requests(texts, kind, self.dimensions), []
            for start in range(0, len(requests), EMBEDDING_CALLS_AT_ONCE):
                wave = requests[start : start + EMBEDDING_CALLS_AT_ONCE]
                calls = (self._ask(partial(invoke, each), urgent=is_urgent) for each in wave)
                rows += [row for reply in await asyncio.gather(*calls) for row in reply]
            return rows

        return self._unit_vectors(embedded, texts, kind)

    def rerank(
        self, query: str, texts: Sequence[str], count: Count = uncounted
    ) -> Mapping[int, float]:
        def text(value: str) -> Json:
            return {"text": value[:RERANK_CHARS] or "-"}

        def scores(client: Any) -> Mapping[int, float]:
            model, meta = str(self.settings.model), client.meta
            if not model.startswith("arn:"):
                model = f"arn:{meta.partition}:bedrock:{meta.region_name}::foundation-model/{model}"
            documents = ({"type": "TEXT", "textDocument": text(each)} for each in texts)
            chosen = {"modelConfiguration": {"modelArn": model}, "numberOfResults": len(texts)}
            pages = client.get_paginator("rerank").paginate(
                queries=[{"type": "TEXT", "textQuery": text(query)}],
                sources=[{"type": "INLINE", "inlineDocumentSource": each} for each in documents],
                rerankingConfiguration={
                    "type": "BEDROCK_RERANKING_MODEL",
                    "bedrockRerankingConfiguration": chosen,
                },
            )
            places = range(len(texts))
            return {places.index(r["index"]): r["relevanceScore"] for r in pages.search("results")}

        ranked = self.call(lambda: self._ask(scores, urgent=True), self.settings.timeout_seconds)
        count(Usage.of_texts(None, [query, *texts]))
        return ranked

    async def _ask(
        self, call: Callable[[Any], Answer], body: Json | None = None, *, urgent: bool = False
    ) -> Answer:
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: getattr(error, "kind", None) in _BUSY),
            wait=wait_random_exponential(BACKOFF_SECONDS),
            stop=stop_after_attempt(ATTEMPTS // 2 if urgent else ATTEMPTS),
            reraise=True,
        )
        return await retrying(self._in_thread, lambda: call(self._connect()[1]), body)

    async def _in_thread(self, work: Callable[[], Answer], body: Json | None) -> Answer:
        try:
            return await asyncio.get_running_loop().run_in_executor(_threads, work)
        except exceptions.ClientError as error:
            code = error.response["Error"].get("Code", "")
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            status = status or _STATUSES.get(code.lower().removesuffix("exception"), 502)
            told = {"message": error.response["Error"].get("Message"), "type": code}
            raise self.refusal(told, status, body=body) from None

    def send(
        self,
        path: str,
        body: Json,
        headers: Headers,
        hangup: Hangup,
        on_headers: Callable[[Headers], object] | None = None,
    ) -> Parts:
        """Throttling is passed on, as from any upstream, for the client to retry."""
        if path == "chat/completions" and ONLY_BY_CONVERSE in str(body.get("model")):
            return self._as_chat_completions(body, hangup)
        if not path.startswith("messages"):
            return super().send(f"openai/v1/{path}", body, headers, hangup, on_headers)
        headers = {"anthropic-version": anthropic.VERSION, **headers}
        return super().send(f"anthropic/v1/{path}", body, headers, hangup, on_headers)

    def _as_chat_completions(self, body: Json, hangup: Hangup) -> Parts:
        if option := converse.unsupported_option(body):
            reason = f"`{option}` is not supported with {body['model']}."
            message = self._said("was given a faulty option")
            raise ProviderError(message, 400, reason=reason, param=option)
        head = {
            "id": f"chatcmpl-{uuid4().hex}",
            "created": int(time.time()),
            "model": body["model"],
        }
        wants_usage = (body.get("stream_options") or {}).get("include_usage")
        with closing(self._converse(body, {}, hangup)) as parts:
            for part in parts:
                yield head | part if part["choices"] or wants_usage else Tally(part["usage"])

    def get(self, path: str, headers: Headers) -> Json:
        is_anthropics = "anthropic-version" in map(str.lower, headers)
        return super().get(f"{'anthropic' if is_anthropics else 'openai'}/v1/{path}", headers)

    def request(
        self, url: str, body: Json | None, seconds: float, headers: Headers | None = None
    ) -> "httpx2.Request":
        """`url` is only a path, since the address is known only once connected."""
        # These choose a guardrail or a tier, which is for the account's owner to do.
        theirs = {k: v for k, v in (headers or {}).items() if not k.lower().startswith("x-amz")}
        try:
            session, client = self._connect()
            request = super().request(client.meta.endpoint_url + url, body, seconds, theirs)
            if token := os.environ.get("AWS_BEARER_TOKEN_BEDROCK"):
                request.headers["authorization"] = f"Bearer {token}"
                return request
            if (credentials := session.get_credentials()) is None:
                raise exceptions.NoCredentialsError
            signed = AWSRequest(request.method, str(request.url), data=request.content)
            keys = credentials.get_frozen_credentials()
            SigV4Auth(keys, "bedrock", client.meta.region_name).add_auth(signed)
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            failure = self.translated(error)
            self.last_problem = failure.message
            raise failure from None
        request.headers.update(dict(signed.headers))
        return request

    def refusal(
        self, told: Any, status: int | None = None, wait: str = "", body: Json | None = None
    ) -> ProviderError:
        error = super().refusal(told, status, wait, body)
        words, model = error.reason or "", (body or {}).get("model") or self.settings.model
        if remedies.is_about_credentials(error.answered, words):
            return self._signed_out("was refused its AWS credentials")
        if not (remedy := remedies.remedy_for(error.answered, words)):
            return error
        others = self.settings.job_models.values() if isinstance(self.settings, Llm) else ()
        if model in (self.settings.model, *others):
            return ProviderError(f"{self._said(f'cannot use {model} on Bedrock')} {remedy}", 403)
        # A client chose it, so nothing is wrong with the broker.
        reason = f"The broker cannot use {model} on Bedrock. {remedy}"
        message = self._said("was asked for a model that it cannot use")
        return ProviderError(message, 404, reason=reason, code="model_not_found", param="model")

    def translated(self, error: BaseException) -> ProviderError:
        if isinstance(error, (*_NO_CREDENTIALS, exceptions.ClientError)):
            return self._signed_out("found no AWS credentials")
        match error:
            case exceptions.NoRegionError() | exceptions.InvalidRegionError():
                self._connected = None
                fault = f"needs a region; set AWS_REGION or {self.section}.region"
            case exceptions.ConnectTimeoutError() | exceptions.ReadTimeoutError() | StreamTimeout():
                return super().translated(TimeoutError())
            case exceptions.ConnectionError() | exceptions.HTTPClientError() | HTTPError():
                fault = (
                    f"could not be reached, or the connection failed; check {self.section}.region"
                )
            case exceptions.ParamValidationError():
                reason = "An option has a value that Converse does not take."
                return ProviderError(self._said("was given a faulty option"), 400, reason=reason)
            case converse.MalformedOutput():
                fault = "could not read what its model wrote"
            case _:
                return super().translated(error)
        return ProviderError(self._said(fault))

    def _signed_out(self, fault: str) -> ProviderError:
        """The next call looks for credentials again, so that new ones need no restart."""
        self._connected = None
        return ProviderError(f"{self._said(fault)} {remedies.SIGN_IN}", 401)
