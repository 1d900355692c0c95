"""The `key_*` tools."""

from dataclasses import replace
from datetime import UTC, datetime
from uuid import UUID

from pydantic import Field, computed_field

from context_broker.access import keys
from context_broker.access.keys import SQL
from context_broker.access.settings import AccessSettings
from context_broker.core.caller import DEPLOYMENT, Access, Caller, Scope, narrow, person
from context_broker.core.errors import InvalidInput, NotFound
from context_broker.core.fields import Input, Limit, Name, Offset, Output, Page, Until
from context_broker.core.services import Services
from context_broker.core.text import suggest
from context_broker.core.tool import tool

# Enough of a key to tell it from the others, and far too little to guess it.
SHOWN_CHARS = 9


class Key(Output):
    id: UUID
    tenant: str
    prefix: str
    role: str
    name: str | None
    agent: str | None
    user_id: str | None
    project: str | None
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None

    @computed_field
    def key_id(self) -> UUID:
        return self.id


class NewKey(Key):
    key: str = Field(description="The key itself. It is shown this once.")


def _scope(caller: Caller, tenant: str | None) -> Scope:
    if caller.oversight != DEPLOYMENT:
        narrow("tenant", caller.tenant, tenant)
    return replace(caller.oversight, tenant=tenant) if tenant else caller.oversight


class CreateKey(Input):
    tenant: Name | None = Field(None, description="Only the operator may name another tenant.")
    role: Name = Field("agent", description="admin, agent, reader, or a role from the settings.")
    name: Name | None = Field(None, description="A note of what the key is for.")
    agent: Name | None = Field(None, description="The agent that this key always acts as.")
    user_id: Name | None = Field(None, description="The one user that this key is confined to.")
    project: Name | None = Field(None, description="The one project that it is confined to.")
    expires_at: Until | None = Field(None, description="ISO 8601. A date alone includes that day.")


@tool(access=Access.ADMIN, toolsets=["admin"])
def key_create(request: CreateKey, caller: Caller, services: Services) -> NewKey:
    """Make an API key. A tenant comes into being with its first key."""
    roles = AccessSettings.of(services).roles
    if request.role not in roles:
        raise InvalidInput(f"role: '{request.role}' is not a role. {suggest(request.role, roles)}")
    if not caller.is_operator and "*" not in roles[caller.role].tools:
        narrow("role", caller.role, request.role)  # Or a new key would lift the role's limits.
    if request.expires_at and request.expires_at <= datetime.now(UTC):
        raise InvalidInput("expires_at: that time has passed. Give a later one, or leave it out.")
    key = keys.generate()
    parameters = {
        "project": narrow("project", caller.key_project, request.project),
        "expires_at": request.expires_at,
        "maker": caller.key_id,
        "user": person("user_id", caller.user_for(request.user_id)),
        "agent": narrow("agent", caller.agent, request.agent),
        "role": request.role,
        "name": request.name,
        "digest": keys.digest(key),
        "prefix": key[:SHOWN_CHARS],
    }
    with services.db.connect(_scope(caller, request.tenant or caller.tenant)) as session:
        [record] = session.records(Key, SQL["create_key"], parameters)
    keys.note_one(services.db)
    return NewKey(**dict(record), key=key)


class ListKeys(Input):
    tenant: Name | None = Field(None, description="For the operator: one tenant, not all.")
    limit: Limit = 100
    offset: Offset = 0


class Keys(Page):
    listing = "keys"
    keys: list[Key]


@tool(access=Access.ADMIN, toolsets=["admin"], read_only=True)
def key_list(request: ListKeys, caller: Caller, services: Services) -> Keys:
    """List keys, oldest first. The keys themselves are not stored, so they are not shown."""
    parameters = {"agent": caller.agent, "limit": request.limit + 1, "offset": request.offset}
    with services.db.connect(_scope(caller, request.tenant)) as session:
        found = session.records(Key, SQL["list_keys"], parameters)
    return Keys(keys=found[: request.limit], has_more=len(found) > request.limit)


class RevokeKey(Input):
    key_id: UUID = Field(description="The key's id, from key_create or key_list.")


@tool(access=Access.ADMIN, toolsets=["admin"], destructive=True)
def key_revoke(request: RevokeKey, caller: Caller, services: Services) -> Key:
    """Revoke a key. It stops working at once."""
    with services.db.connect(caller.oversight) as session:
        revoked = session.record(
            Key, SQL["revoke_key"], {"agent": caller.agent, "id": request.key_id}
        )
    if revoked is None:
        raise NotFound(f"key_id: {request.key_id} was not found. key_list shows the keys.")
    keys.forget(services.db, [str(revoked.id)])
    return revoked
