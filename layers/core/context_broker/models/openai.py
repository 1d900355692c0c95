"""Models behind any OpenAI-compatible address, called with the `openai` package."""

import json
import os
import re
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from context_broker.core.errors import ProviderFailed
from context_broker.core.text import Json, clean
from context_broker.models import ollama
from context_broker.models.port import Hangup, Headers, Parts, ProviderError, TextKind, Vectors
from context_broker.models.remote import CONNECT_SECONDS, RemoteProvider, context_size
from context_broker.models.settings import Endpoint
from context_broker.models.usage import Count, Usage, uncounted

if TYPE_CHECKING:
    import httpx2
    from openai import AsyncOpenAI

ADDRESS = "https://api.openai.com/v1"
# Headers that OpenAI's own clients take from the environment.
_ACCOUNT = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
# The most texts that TEI takes in one request, by default.
TEI_BATCH = 32
_AZURE = (".azure.com", ".azure.us", ".azure-api.net")
# The package imports each of its parts on first use. That is slow, so it is done before a call's
# time starts, off the event loop, and by one thread at a time.
_IMPORTING = threading.Lock()


class OpenAi(RemoteProvider):
    def __init__(self, section: str, settings: Endpoint, key: str | None) -> None:
        super().__init__(section, settings, key)
        self.url = (settings.base_url or os.environ.get("OPENAI_BASE_URL") or ADDRESS).rstrip("/")
        self.public_url, address = self.url, urlsplit(self.url)
        self.lacks_key = address.hostname == urlsplit(ADDRESS).hostname and not key
        self._is_azure = str(address.hostname).endswith(_AZURE)
        self._is_ollama = address.port == ollama.PORT
        root = self.url.removesuffix("/v1")
        self._ollama = ollama.Ollama(lambda path, body: self.fetch(f"{root}/{path}", body))
        # The form that worked last is tried first.
        self._rerankings = [self._as_cohere, self._as_tei]

    @cached_property
    def http(self) -> "httpx2.AsyncClient":
        client = super().http
        # A bearer key does not go to another host, but a client's may be in another header.
        client.follow_redirects = not self.takes_clients_key
        return client

    @cached_property
    def _client(self) -> "AsyncOpenAI":
        import openai

        own_headers = self.headers

        class Client(openai.AsyncOpenAI):
            @property
            def default_headers(self) -> dict[str, str | openai.Omit]:
                """Its own include OPENAI_CUSTOM_HEADERS, which may be for another provider."""
                return dict(own_headers())

        seconds = self.settings.timeout_seconds
        return Client(
            api_key=self.key or "none",
            base_url=self.url,
            timeout=openai.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS)),
            max_retries=0,
            http_client=self.http,
        )

    def headers(self) -> Headers:
        account = {name: value for name, env in _ACCOUNT.items() if (value := os.environ.get(env))}
        return account | {"authorization": f"Bearer {self.key or 'none'}"}

    def list_models(self) -> Mapping[str, int | None] | None:
        """Azure lists its catalogue, which says nothing of the deployments that a request names."""
        if self._is_azure:
            return None
        # Not through the package, which the proxy would then have to import.
        reply = self.fetch(f"{self.url}/models")
        listing = reply if isinstance(reply, list) else reply["data"]
        sizes = {_plain(str(model["id"])): context_size(model) for model in listing}
        self._is_ollama |= not any(sizes.values()) and ollama.is_ollamas(listing)
        return None if any("lifecycle_status" in model for model in listing) else sizes

    def may_serve(self, model: str) -> bool:
        """Ollama adds `:latest` to a name, and OpenRouter takes options after a colon."""
        listed, name = self.listed(), _plain(model)
        return not listed or bool({name, f"{name}:latest", name.rpartition(":")[0]} & listed.keys())

    def stated_size(self, model: str) -> int | None:
        self.listed()
        if self._is_ollama:
            return self._ollama.context_length(model)
        return super().stated_size(_plain(model))

    def how_to_enlarge(self) -> str:
        return ollama.ADVICE if self._is_ollama else super().how_to_enlarge()

    def chat(self, body: Json, hangup: Hangup) -> Parts:
        """Replies are read as plain JSON, since few providers keep to the package's types."""
        with _IMPORTING:
            from openai import APIStatusError

            completions = self._client.chat.completions.with_streaming_response
        # The package cannot send half of a surrogate pair.
        body = json.loads(clean(json.dumps(body, ensure_ascii=False)))

        async def parts() -> AsyncIterator[Json]:
            # As `extra_body`, messages and a provider's own fields go exactly as they are.
            asked = completions.create(model=body["model"], messages=(), extra_body=body)
            try:
                async with asked as reply:
                    if body.get("stream"):
                        async for part in self._streamed(reply.http_response, body):
                            yield part
                    else:
                        yield self._checked(await reply.json(), body)
            except APIStatusError as error:
                raise self._refusal_in(error.response, body) from None

        yield from self._reply_to(body, parts(), hangup)

    def embed(self, texts: Sequence[str], kind: TextKind, count: Count = uncounted) -> Vectors:
        with _IMPORTING:
            from openai import omit

            embeddings = self._client.embeddings.with_raw_response

        async def rows() -> list[list[float]]:
            reply = await embeddings.create(
                model=str(self.settings.model),
                input=list(texts),
                dimensions=self.dimensions or omit,
                # The package would ask for base64, and some providers refuse the field.
                extra_body={"encoding_format": omit},
            )
            said = reply.http_response.json()
            data = said["data"]
            count(Usage.of_texts(said.get("usage"), texts))
            ordered = sorted(data, key=lambda item: item.get("index") or 0)
            return [item["embedding"] for item in ordered]

        vectors = self._unit_vectors(rows, texts, kind)
        if self.dimensions not in (None, size := vectors.shape[1]):
            raise ProviderFailed(f"{self.name} gave {size} dimensions. Fix embeddings.dimensions.")
        return vectors

    def rerank(
        self, query: str, texts: Sequence[str], count: Count = uncounted
    ) -> Mapping[int, float]:
        """In Cohere's form, which most servers copy, or else in that of Hugging Face's TEI."""
        seconds = self.settings.timeout_seconds
        forms = self._rerankings
        try:
            return self.call(lambda: forms[0](query, texts, count), seconds)
        except ProviderError as error:
            if error.answered not in (400, 404, 422):
                raise
            try:
                scores = self.call(lambda: forms[1](query, texts, count), seconds)
            except ProviderError:
                self.last_problem = error.message
                raise error from None
        self._rerankings = forms[::-1]
        return scores

    async def _as_cohere(
        self, query: str, texts: Sequence[str], count: Count
    ) -> Mapping[int, float]:
        url = self.url + ("/rerank" if re.search(r"/v\d+$", self.url) else "/v1/rerank")
        body = {"model": self.settings.model, "query": query, "documents": list(texts)}
        reply = await self.answer(self.request(url, body, self.settings.timeout_seconds))
        results = reply["results"] if "results" in reply else reply["data"]
        told = reply.get("usage") or (reply.get("meta") or {}).get("tokens")
        count(Usage.of_texts(told, [query, *texts]))
        return {range(len(texts)).index(r["index"]): float(r["relevance_score"]) for r in results}

    async def _as_tei(self, query: str, texts: Sequence[str], count: Count) -> Mapping[int, float]:
        url = f"{self.url.removesuffix('/v1')}/rerank"
        scores: dict[int, float] = {}
        for start in range(0, len(texts), TEI_BATCH):
            places = range(start, min(start + TEI_BATCH, len(texts)))
            body = {"query": query, "texts": [texts[n] for n in places], "truncate": True}
            reply = await self.answer(self.request(url, body, self.settings.timeout_seconds))
            count(Usage.of_texts(None, [query, *(texts[n] for n in places)]))
            scores |= {places[each["index"]]: float(each["score"]) for each in reply}
        return scores


def _plain(model: str) -> str:
    """Gemini lists `models/NAME`, and takes the name either way."""
    return model.removeprefix("models/")
