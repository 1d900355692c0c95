"""The tools that give, review, list, load and delete guidance."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import AfterValidator, Field, StringConstraints

from context_broker.core import limits
from context_broker.core.caller import Access, Caller
from context_broker.core.errors import Forbidden, InvalidInput, NotFound
from context_broker.core.fields import Input, Name, Offset, Output, Page
from context_broker.core.secrets import redact
from context_broker.core.services import Services
from context_broker.core.text import one_line
from context_broker.core.tool import Need, tool
from context_broker.db.database import Session
from context_broker.events.outbox import change_by
from context_broker.lessons import globs, guidance
from context_broker.lessons.guidance import SQL, Guidance, Kind, Provenance, Tags, slug
from context_broker.lessons.lifecycle import bundle
from context_broker.lessons.trace_tools import Scoped
from context_broker.lessons.traces import Prose
from context_broker.lessons.visibility import Visibility

_TOOLSETS = ["lessons"]
LINE_CHARS = 200
Glob = Annotated[Name, AfterValidator(globs.checked)]
OneLine = Annotated[Name, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00-\x1f]+$")]


class Named(Scoped):
    kind: Literal["skill", "rule", "agent"]
    name: OneLine

    def existing(self, session: Session, visibility: Visibility) -> Guidance | None:
        """The one with exactly this project and user."""
        owner = visibility.caller.user, visibility.caller.project
        found = _named(session, visibility, self.kind, self.name)
        return next((each for each in found if (each.user_id, each.project) == owner), None)


def _named(session: Session, visibility: Visibility, kind: str, name: str) -> list[Guidance]:
    return session.records(
        Guidance, SQL["named"], visibility.parameters | {"kind": kind, "name": name}
    )


class PutGuidance(Named):
    description: Prose = Field(description="When it applies. Tasks are matched against this.")
    body: Annotated[str, Field(max_length=limits.GUIDANCE_CHARS), AfterValidator(redact)] = ""
    globs: list[Glob] = Field(
        default_factory=list,
        max_length=globs.MOST_GLOBS,
        description="The files that it is for, as in gitignore.",
    )
    tags: Tags = Field(default_factory=list)
    provenance: Provenance | None = None


@tool(access=Access.WRITE, toolsets=_TOOLSETS, needs=[Need.QUEUES])
def guidance_put(request: PutGuidance, caller: Caller, services: Services) -> Guidance:
    """Add a skill, a rule or an agent for route_task to hand out, or replace one by its name."""
    visibility = request.visibility(caller, services)
    owner = {
        "user_id": visibility.caller.user,
        "project": visibility.caller.project,
        "agent": caller.agent,
    }
    by_admin = {"by_admin": visibility.oversees}
    with change_by(visibility.caller, services) as change:
        old = request.existing(change.tx, visibility)
        # An agent's words must not pass under another's name, since sharing goes by it.
        if old and old.origin == "given" and caller.agent in (None, old.agent):
            owner |= {"id": str(old.id), "agent": old.agent}
        guidance.put(change, item := Guidance.model_validate(vars(request) | owner | by_admin))
    return item


class DeletedGuidance(Output):
    kind: str
    name: str
    deleted: bool = True


@tool(access=Access.WRITE, toolsets=_TOOLSETS, needs=[Need.QUEUES], destructive=True)
def guidance_delete(request: Named, caller: Caller, services: Services) -> DeletedGuidance:
    """Delete a skill, a rule or an agent that was given."""
    visibility = request.visibility(caller, services)
    with change_by(visibility.caller, services) as change:
        if (item := request.existing(change.tx, visibility)) is None:
            raise NotFound(
                f"name: the {request.kind} '{request.name}' was not found. If it has a project or "
                "a user, name those. list_skills lists each kind."
            )
        if item.origin != "given":
            raise InvalidInput(
                "name: it was learnt, and would be learnt again. Report failures with "
                "trace_validate, or erase its trace with trace_delete."
            )
        guidance.delete(change, [item.id])
    return DeletedGuidance(kind=item.kind, name=item.name)


class ReviewGuidance(Input):
    id: UUID = Field(description="From list_skills with `waiting`.")
    approve: bool = Field(
        description="True shares it. False leaves it, or puts it back, with its user."
    )
    description: Prose | None = Field(None, description="Words to share in place of its own.")


@tool(access=Access.ADMIN, toolsets=["admin"], needs=[Need.QUEUES])
def guidance_review(request: ReviewGuidance, caller: Caller, services: Services) -> Guidance:
    """Approve or reject sharing a rule or an anti-pattern that was learnt from one user."""
    if request.approve and caller.user is not None:
        raise Forbidden("Sharing a lesson affects every user, so use a key that is for none.")
    if request.description and not request.approve:
        raise InvalidInput("description: only an approval can reword a lesson. Leave it out.")
    where = Visibility(caller, services).parameters | {"id": request.id}
    with change_by(caller, services) as change:
        if (item := change.tx.record(Guidance, SQL["to_review"], where)) is None:
            raise NotFound(
                f"id: {request.id} is no lesson learnt from a user. It may have been rewritten or "
                "withdrawn. list_skills with `waiting` lists those to review."
            )
        if caller.key_project not in (None, item.project):
            raise Forbidden("id: it is for every project, so one project's key cannot review it.")
        changes: dict[str, object] = {"review": "approved", "user_id": None}
        if not request.approve:
            [(user,)] = change.tx.rows(SQL["learnt_from"], {"id": item.trace_id})
            changes = {"review": "rejected", "user_id": user}
        elif text := request.description:
            # Its name and tags came from the words that are being replaced.
            changes |= {"description": text, "name": slug(text), "tags": []}
        guidance.put(change, item := item.model_copy(update=changes))
        bundle(change)
    return item


class ListSkills(Scoped):
    kind: Kind = "skill"
    every_version: bool = Field(False, description="Each owner's, with its id, where names repeat.")
    waiting: bool = Field(False, description="Instead, users' lessons that await guidance_review.")
    limit: int = Field(200, ge=1, le=limits.LISTED)
    offset: Offset = 0


def is_unset(value: object) -> bool:
    return value is None


class SkillLine(Output):
    name: str
    description: str
    project: str | None
    id: UUID | None = Field(None, exclude_if=is_unset)
    user_id: str | None = Field(None, exclude_if=is_unset)
    agent: str | None = Field(None, exclude_if=is_unset)
    kind: Kind | None = Field(None, exclude_if=is_unset)
    tags: list[str] | None = Field(None, exclude_if=is_unset)


class Skills(Page):
    listing = "skills"
    skills: list[SkillLine]


def skill_lines(services: Services, visibility: Visibility, request: ListSkills) -> Skills:
    page = {"kind": request.kind, "limit": request.limit + 1, "offset": request.offset}
    sql, details = SQL["list"], set[str]()
    if request.waiting:
        sql, details = SQL["list_waiting"], {"id", "user_id", "agent", "kind", "tags"}
    elif request.every_version:
        sql, details = SQL["list_every"], {"id", "user_id", "agent"}
    with services.db.connect(visibility.scope) as session:
        found = session.records(
            Guidance, sql, visibility.parameters | page | {"learnt_only": False}
        )
    lines = [
        SkillLine(
            name=g.name,
            description=one_line(g.description)[: LINE_CHARS if g.kind == "skill" else None],
            project=g.project,
            **g.model_dump(include=details),
        )
        for g in found[: request.limit]
    ]
    return Skills(skills=lines, has_more=len(found) > request.limit)


@tool(access=Access.READ, toolsets=_TOOLSETS)
def list_skills(request: ListSkills, caller: Caller, services: Services) -> Skills:
    """List skills, one line each. load_skill gives the whole of one."""
    return skill_lines(services, request.visibility(caller, services), request)


class LoadSkill(Scoped):
    name: Name
    kind: Kind = "skill"
    id: UUID | None = Field(None, description="Which one, where several have that name.")


@tool(access=Access.READ, toolsets=_TOOLSETS)
def load_skill(request: LoadSkill, caller: Caller, services: Services) -> Guidance:
    """Get a skill's whole text, and where it came from."""
    visibility = request.visibility(caller, services)
    with services.db.connect(visibility.scope) as session:
        named = _named(session, visibility, request.kind, request.name)
        for item in (each for each in named if request.id in (None, each.id)):
            for (body,) in session.rows(SQL["body"], visibility.parameters | {"id": item.id}):
                return item.model_copy(update={"body": body or ""})
    raise NotFound(f"name: the {request.kind} '{request.name}' was not found. See list_skills.")
