"""Giving each repository a project's name, which it keeps wherever it is cloned or moved."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from context_broker.conversations.erasure import Erasure
from context_broker.core import limits
from context_broker.core.caller import EVERY, Access, Caller, Scope
from context_broker.core.fields import Name, Output
from context_broker.core.services import Services
from context_broker.core.tool import tool
from context_broker.db.database import queries
from context_broker.transfer.history_tools import ForUser
from context_broker.transfer.identity import digest
from context_broker.transfer.sessions.repository import FOLDER

SQL = queries(__package__, "projects.sql")

SUFFIX_CHARS = 8


class ClaimProject(ForUser):
    name: Name = Field(description="The name of the repository's folder.")
    old_name: Name | None = Field(None, description="Another that its sessions may be under.")
    marks: Annotated[list[Name], Field(max_length=10)] = Field(
        default_factory=list,
        description="Digests that tell the repository from others, the surest first.",
    )


class Project(Output):
    project: str


@dataclass(frozen=True, slots=True)
class _Claim:
    is_own: bool
    mark: str
    project: str


@tool(access=Access.WRITE, toolsets=["programs"])
def project_claim(request: ClaimProject, caller: Caller, services: Services) -> Project:
    """Give a repository's project: its folder's name, unless another repository has that."""
    name, marks = request.name, request.marks
    if caller.project or not marks:
        return Project(project=name)
    apart = f"{name[: limits.NAME_CHARS - SUFFIX_CHARS - 1]}-{digest(marks[0])[:SUFFIX_CHARS]}"
    lasting = [each for each in marks if not each.startswith(FOLDER)] or marks
    names = [apart, request.old_name or name, name]
    where = {"user": request.user(caller), "marks": marks, "names": names}
    # Other users' claims count too, so that a team's clones share their project's rules.
    with services.db.transaction(Scope(caller.tenant, EVERY)) as tx:
        tx.rows(SQL["lock_claims"], {})
        claims = tx.records(_Claim, SQL["claims"], where)
        own = {each.mark: each.project for each in claims if each.is_own}
        theirs = {each.mark: each.project for each in claims if not each.is_own}
        used = {project for (project,) in tx.rows(SQL["names_in_use"], where)}
        # What the user stored with no claim goes to the first repository that asks for it.
        free = [each for each in names if each in used]
        free += [theirs[each] for each in lasting if each in theirs]
        free += [] if name in theirs.values() else [name]
        project = next(
            (own[each] for each in marks if each in own),
            next((each for each in free if each not in own.values()), apart),
        )
        tx.run(SQL["release"], where)
        tx.run(SQL["claim"], where | {"marks": lasting, "project": project})
    return Project(project=project)


def erase(erasure: Erasure) -> dict[str, int]:
    if erasure.user:
        erasure.tx.run(SQL["erase_claims"], {"user": erasure.user})
    return {}
