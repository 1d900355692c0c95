"""The `space_*` tools."""

from collections import Counter
from typing import Annotated

from pydantic import Field

from context_broker.access.settings import oversees
from context_broker.conversations.erasure import Erasure
from context_broker.core.caller import Access, Caller
from context_broker.core.errors import Forbidden
from context_broker.core.fields import Input, Limit, Name, Offset, Output, Page
from context_broker.core.services import Services
from context_broker.core.tool import Need, tool
from context_broker.events.outbox import change_by
from context_broker.spaces import membership
from context_broker.spaces.membership import EVERYONE, SQL, Space

MOST_MEMBERS = 10_000
# An owner's id has the space's name in it, and must be a name itself.
SpaceName = Annotated[Name, Field(max_length=200)]
Members = Annotated[list[Name], Field(max_length=MOST_MEMBERS)]


class PutSpace(Input):
    name: SpaceName
    members: Members | None = Field(
        None, description="User ids, `group:NAME`, or `*` for everyone. Left out, they stay."
    )
    writers: Members | None = Field(None, description="Likewise. A writer may also read.")


def _require_oversight(services: Services, caller: Caller) -> None:
    if caller.key_project or not oversees(services, caller):
        raise Forbidden("Spaces are for an admin who is confined to no user and no project.")


@tool(access=Access.ADMIN, toolsets=["admin"], needs=[Need.QUEUES])
def space_put(request: PutSpace, caller: Caller, services: Services) -> Space:
    """Make a space for shared facts and documents, or set who may read and write one."""
    _require_oversight(services, caller)
    with change_by(caller, services) as change:
        old = membership.held(change.tx, request.name, "NO KEY UPDATE")
        lists = {
            name: list(dict.fromkeys(getattr(old, name, []) if given is None else given))
            for name, given in (("members", request.members), ("writers", request.writers))
        }
        [space] = change.tx.records(Space, SQL["put"], lists | {"name": request.name})
        readers = {*space.members, *space.writers}
        if old and EVERYONE not in readers and {*old.members, *old.writers} - readers:
            change.retracted.append(space.id)  # Those who stay are given it again.
        change.announce("space.updated", space.owner, space.id)
    return space


class ListSpaces(Input):
    limit: Limit = 100
    offset: Offset = 0


class Spaces(Page):
    listing = "spaces"
    spaces: list[Space]


@tool(access=Access.READ, toolsets=["knowledge"])
def space_list(request: ListSpaces, caller: Caller, services: Services) -> Spaces:
    """List the spaces that the caller may read."""
    found = membership.visible(services, caller, None, request.limit + 1, request.offset)
    return Spaces(spaces=found[: request.limit], has_more=len(found) > request.limit)


class DeleteSpace(Input):
    name: SpaceName


class DeletedSpace(Output):
    name: str
    memories: int = 0
    documents: int = 0


@tool(access=Access.ADMIN, toolsets=["admin"], needs=[Need.QUEUES], destructive=True)
def space_delete(request: DeleteSpace, caller: Caller, services: Services) -> DeletedSpace:
    """Erase a space, with its facts and documents. It cannot be undone."""
    _require_oversight(services, caller)
    counts = Counter[str]()
    with change_by(caller, services) as change:
        if (space := membership.held(change.tx, request.name, "UPDATE")) is None:
            raise membership.missing(request.name)
        erasure = Erasure(change.tx, services, caller.correlation_id, user=space.owner, lasts=True)
        for eraser in services.catalog.erasers:
            counts.update(eraser(erasure))
        change.tx.run(SQL["delete"], {"name": space.name})
        change.retracted.append(space.id)
        change.announce("space.deleted", None, space.id)
    return DeletedSpace(name=space.name, memories=counts["memories"], documents=counts["documents"])
