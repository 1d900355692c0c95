"""Trying each configured model for real, which /health never does."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

from context_broker.core.caller import DEPLOYMENT, Access, Caller
from context_broker.core.errors import BrokerError, ProviderFailed
from context_broker.core.fields import Input, Output
from context_broker.core.services import Services
from context_broker.core.tool import Need, tool
from context_broker.models.language import LanguageModel
from context_broker.models.port import Provider
from context_broker.monitoring.health import Check
from context_broker.search.hnsw import MOST_DIMENSIONS
from context_broker.search.settings import SearchSettings

# Well inside API Gateway's 29 seconds.
PROBE_SECONDS = 15.0
# The least that OpenAI's reasoning models accept.
PROBE_TOKENS = 16
# Below this, the Imperator and the jobs have little room beside their instructions.
AMPLE_CONTEXT = 8_192
# With this much text that the embedder cannot read, another one is suggested.
UNREAD_SHARE = 0.2
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
PROBE_TEXT = "Is this working?"


class CheckProviders(Input):
    pass


class ProviderChecks(Output):
    checks: dict[str, Check]


@tool(access=Access.ADMIN, toolsets=["admin"], needs=[Need.MODELS], read_only=True)
def providers_check(request: CheckProviders, caller: Caller, services: Services) -> ProviderChecks:
    """Make one small call to each configured model, and check the size of the embeddings."""
    models = services.models
    sizes: list[int] = []
    probes: dict[str, Callable[[], str]] = {}
    if embedder := models.embedder():
        probes["embeddings"] = partial(_embed, services, embedder, sizes)
    if main := models.language_model():
        probes["llm"] = partial(_complete, services, main)
        for purpose in SearchSettings.of(services).llm.job_models:
            if (model := models.language_model(purpose)) and model.name != main.name:
                probes[f"llm.job_models.{purpose}"] = partial(_complete, services, model)
    if reranker := models.reranker():
        probes["reranker"] = partial(_rerank, services, reranker)

    pool = ThreadPoolExecutor(len(probes) or 1)
    running = {section: pool.submit(probe) for section, probe in probes.items()}
    pool.shutdown(wait=False)  # One that hangs ends at its provider's own timeout.
    wait(running.values(), PROBE_SECONDS)
    checks = {section: _outcome(section, probe) for section, probe in running.items()}
    if main and checks["llm"].status == "ok":  # By now, Ollama has loaded it.
        checks["context"] = _context(main)
    if embedder and sizes:
        checks["dimensions"] = _dimensions(services, embedder, sizes[0])
        if unread := _unread_text(services, caller, embedder):
            checks["languages"] = unread
    return ProviderChecks(checks=checks)


def _embed(services: Services, embedder: Provider, sizes: list[int]) -> str:
    count = services.counter("embeddings", embedder)
    sizes.append(embedder.embed([PROBE_TEXT], "document", count).shape[1])
    return f"{embedder.name} answered."


def _complete(services: Services, model: LanguageModel) -> str:
    count = services.counter("check", model.provider, model.name)
    model.complete(
        "Reply with one word.", PROBE_TEXT, max_tokens=PROBE_TOKENS, temperature=0, count=count
    )
    return f"{model.name} answered."


def _context(model: LanguageModel) -> Check:
    if (size := model.context_length()) is None:
        unknown = "will be learnt from its first overflow. To state it, set llm.context_tokens."
        return Check(status="ok", detail=f"The size of {model.name} is not known, and {unknown}")
    told = f"{model.name} reads {size:,} tokens"
    if size >= AMPLE_CONTEXT:
        return Check(status="ok", detail=f"{told}.")
    remedy = model.provider.how_to_enlarge()
    return Check(status="degraded", detail=f"{told}, which leaves little room for memory. {remedy}")


def _rerank(services: Services, reranker: Provider) -> str:
    reranker.rerank(PROBE_TEXT, ["It works.", "It rains."], services.counter("reranking", reranker))
    return "It answered."


def _outcome(section: str, probe: Future[str]) -> Check:
    where = f"It is set under `{section}` in the settings."
    if not probe.done():
        slow = f"No answer came in {PROBE_SECONDS:g} s. If the model is loading, try again."
        return Check(status="down", detail=f"{slow} {where}")
    try:
        return Check(status="ok", detail=probe.result())
    except BrokerError as error:
        return Check(status="down", detail=f"{error.message} {where}")


def _dimensions(services: Services, embedder: Provider, size: int) -> Check:
    from context_broker.search.vectors import find_model

    try:
        with services.db.connect(DEPLOYMENT) as session:
            stored = find_model(
                session, SearchSettings.of(services).embeddings.space(embedder.name), size
            )
    except ProviderFailed as error:
        return Check(status="down", detail=error.message)
    if size > MOST_DIMENSIONS:
        return Check(
            status="degraded",
            detail=f"{size} is too many to index, so a large search is slow. Set "
            f"embeddings.dimensions to {MOST_DIMENSIONS} or fewer, if the model allows it.",
        )
    state = "as the stored vectors have" if stored else "and no vector of this model is stored yet"
    return Check(status="ok", detail=f"{size}, {state}.")


def _unread_text(services: Services, caller: Caller, embedder: Provider) -> Check | None:
    from context_broker.search.calibration import unread_share

    space = SearchSettings.of(services).embeddings.space(embedder.name)
    if (share := unread_share(services.db, caller.scope, space)) < UNREAD_SHARE:
        return None
    return Check(
        status="degraded",
        detail=f"About {share:.0%} of what users last wrote is in a language that {embedder.name} "
        "cannot read, so it is recalled by its words alone. Set embeddings.model to a multilingual "
        f"model. With the local provider, use {MULTILINGUAL_MODEL}.",
    )
