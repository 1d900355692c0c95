"""Whether each part works, and if not, why."""

from typing import Literal

from context_broker import __version__
from context_broker.access.settings import AccessSettings
from context_broker.core.caller import DEPLOYMENT
from context_broker.core.errors import Unavailable
from context_broker.core.fields import Output
from context_broker.core.services import Services
from context_broker.jobs.tools import JobsStatus, status_of, stuck_kinds
from context_broker.knowledge.graph import sync
from context_broker.monitoring.providers import shared_problems


class Check(Output):
    status: Literal["ok", "off", "degraded", "down"]
    detail: str = ""


class Health(Output):
    status: Literal["healthy", "degraded", "unhealthy"]
    version: str = __version__
    checks: dict[str, Check]


def check(services: Services) -> Health:
    """Anyone may ask, so this calls no provider and names no tenant."""
    try:
        jobs = _jobs(status_of(services, DEPLOYMENT), stuck_kinds(services))
        elsewhere = shared_problems(services)
        graph = _unless(sync.problem(services), "Neptune" if services.graph else "PostgreSQL")
    except Unavailable as error:
        database = Check(status="down", detail=error.message)
        return Health(status="unhealthy", checks={"database": database})
    checks = {
        "database": _unless(services.db.faults.write_problem),
        "settings": _settings(services),
        "embeddings": _embeddings(services, elsewhere.get("embeddings")),
        "llm": _language_model(services, elsewhere.get("llm")),
        "reranker": _reranker(services, elsewhere.get("reranker")),
        "graph": graph,
        "audit": _audit(services),
        "jobs": jobs,
    }
    degraded = any(each.status == "degraded" for each in checks.values())
    return Health(status="degraded" if degraded else "healthy", checks=checks)


def _unless(problem: str | None, detail: str = "") -> Check:
    """A part works, unless it has a problem."""
    return Check(status="degraded" if problem else "ok", detail=problem or detail)


def _settings(services: Services) -> Check:
    live = services.live_settings
    live.current()
    return _unless(live.problem, " ".join(live.warnings))


def _embeddings(services: Services, elsewhere: str | None) -> Check:
    if (embedder := services.models.embedder()) is None:
        return Check(status="off", detail="No embedding model is set. Search is by keyword only.")
    if problem := embedder.problem() or elsewhere:
        return Check(status="degraded", detail=f"{problem} Search is by keyword only.")
    if rival := services.models.rival_embedder:
        detail = (
            f"Another broker on this database embeds with {rival}, so this one makes no vectors. "
            "Give both the same embeddings settings."
        )
        return Check(status="degraded", detail=detail)
    return Check(status="ok", detail=embedder.name)


def _language_model(services: Services, elsewhere: str | None) -> Check:
    if (model := services.models.language_model()) is None:
        return Check(status="off", detail="No language model is set. Summaries are extractive.")
    return _unless(model.problem() or elsewhere, model.name)


def _reranker(services: Services, elsewhere: str | None) -> Check:
    if (reranker := services.models.reranker()) is None:
        return Check(status="off")
    return _unless(reranker.problem() or elsewhere)


def _audit(services: Services) -> Check:
    if problem := services.audit.problem:
        return Check(status="degraded", detail=problem)
    return Check(status="ok" if AccessSettings.of(services).audit.sinks else "off")


def _jobs(jobs: JobsStatus, stuck: list[str]) -> Check:
    if stuck:
        detail = f"The {' and '.join(stuck)} jobs are stuck: they are overdue, and none has begun."
        return Check(status="degraded", detail=detail)
    if failed := [kind for kind, status in jobs.kinds.items() if status.failed]:
        detail = f"Some {' and '.join(failed)} jobs have failed. jobs_status says why."
        return Check(status="degraded", detail=detail)
    return Check(status="ok")
