"""Who may read and write a space. It is asked anew for each request, so leaving takes no time."""

from dataclasses import replace
from datetime import datetime
from typing import Self
from uuid import UUID

from pydantic import Field, model_validator

from context_broker.access.settings import oversees
from context_broker.conversations.erasure import Erasure
from context_broker.core import limits
from context_broker.core.caller import EVERY, SPACE, Caller, Scope
from context_broker.core.errors import Forbidden, InvalidInput, NotFound
from context_broker.core.fields import Input, Name, Output
from context_broker.core.services import Services
from context_broker.db.database import Parameters, Session, queries

SQL = queries(__package__)

EVERYONE, GROUP = "*", "group:"


class Space(Output):
    id: UUID
    name: str
    members: list[str]
    writers: list[str]
    created_at: datetime
    updated_at: datetime

    @property
    def owner(self) -> str:
        return SPACE + self.name


class OfAnOwner(Input):
    user_id: Name | None = Field(None, description="Whose memory. Needed unless already confined.")
    space: Name | None = Field(None, description="A shared space, in place of user_id.")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if self.user_id and self.space:
            raise ValueError("space: give it or user_id, and not both")
        return self

    def user(self, caller: Caller) -> str:
        if (user := caller.user_for(self.user_id)) is None:
            raise InvalidInput(
                "user_id: say whose memory this is, here or in the X-User-Id header."
            )
        return user

    def owner(self, caller: Caller, services: Services, *, writes: bool = False) -> str:
        if self.space is None:
            return self.user(caller)
        return require(services, caller, self.space, writes=writes).owner


def space_of(owner: str) -> str | None:
    return owner.removeprefix(SPACE) if owner.startswith(SPACE) else None


def _names(caller: Caller) -> list[str]:
    """By which a space may list it. A user whose id looks like a group's is not that group."""
    own = [caller.user] if caller.user and not caller.user.startswith(GROUP) else []
    return [EVERYONE, *own, *(GROUP + each for each in caller.groups)]


def visible(
    services: Services,
    caller: Caller,
    name: str | None = None,
    limit: int = limits.LISTED,
    offset: int = 0,
) -> list[Space]:
    names = None if oversees(services, caller) else _names(caller)
    return _listed(
        services, caller, {"name": name, "names": names, "limit": limit, "offset": offset}
    )


def of_member(services: Services, caller: Caller, user: str | None) -> dict[str, UUID]:
    """The spaces that feed a user's memory: their ids, by owner. An admin's rights add none."""
    member = caller if user == caller.user else replace(caller, user=user, groups=())
    where = {"name": None, "names": _names(member), "limit": limits.LISTED, "offset": 0}
    return {each.owner: each.id for each in _listed(services, caller, where)}


def _listed(services: Services, caller: Caller, where: Parameters) -> list[Space]:
    with services.db.connect(caller.scope) as session:
        return session.records(Space, SQL["visible"], where)


def require(services: Services, caller: Caller, name: str, *, writes: bool = False) -> Space:
    """To anyone but its members, a space is not there."""
    for space in visible(services, caller, name):
        if writes and not (oversees(services, caller) or {*space.writers} & {*_names(caller)}):
            raise Forbidden(f"space: only its writers may change '{name}'. An admin can add one.")
        return space
    raise missing(name)


def acting_on(services: Services, caller: Caller, sql: str, id_: UUID, *, writes: bool) -> Caller:
    """For a record that is named by its id: the caller, or else the space that owns the record.

    `sql` gives the record's owner. If the caller may not see it, it is not found in their scope.
    """
    everyone = Scope(caller.tenant, EVERY, caller.key_project)
    for (owner,) in services.db.rows(everyone, sql, {"id": id_, "project": caller.project}):
        if name := space_of(owner):
            if not visible(services, caller, name):
                return replace(caller, user=SPACE)
            return replace(caller, user=require(services, caller, name, writes=writes).owner)
    return caller


def hold(tx: Session, owner: str) -> None:
    """Keep an owner that is a space from being deleted until the commit."""
    if (name := space_of(owner)) and not held(tx, name, "KEY SHARE"):
        raise missing(name)


def held(tx: Session, name: str, how: str) -> Space | None:
    return tx.record(Space, SQL["hold"].format(how=how), {"name": name})


def missing(name: str) -> NotFound:
    return NotFound(f"space: '{name}' was not found. space_list shows those that you are in.")


def erase(erasure: Erasure) -> dict[str, int]:
    if erasure.user and erasure.user != EVERYONE and not erasure.user.startswith(GROUP):
        erasure.tx.run(SQL["drop_user"], {"user": erasure.user})
    return {}
