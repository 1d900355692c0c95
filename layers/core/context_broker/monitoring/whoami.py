"""What a caller is and may do, and whether what it can see has changed."""

from datetime import datetime
from hashlib import sha256

from pydantic import Field

from context_broker.access.calls import may_call
from context_broker.access.settings import AccessSettings
from context_broker.core.caller import Caller
from context_broker.core.fields import Output
from context_broker.core.services import Services
from context_broker.db.database import queries
from context_broker.jobs.tools import status_of
from context_broker.windows.settings import WindowSettings

SQL = queries(__package__, "whoami.sql")


class Identity(Output):
    tenant: str
    role: str
    user_id: str | None = Field(description="The one user that the caller is confined to.")
    agent: str | None
    project: str | None = Field(description="The one project that the key is confined to.")
    expires_at: datetime | None = Field(description="When the key stops working.")
    key_name: str | None = Field(description="The key's name, or if it has none its prefix.")
    tools: list[str] = Field(description="Those that the caller may call.")
    build_types: list[str]
    revisions: dict[str, str] = Field(
        description="For `conversations`, `knowledge` and `jobs`: a value that changes with them."
    )


def identity_of(services: Services, caller: Caller) -> Identity:
    access = AccessSettings.of(services)
    with services.db.connect(caller.scope) as session:
        [(key_name, expires_at, *changes)] = session.rows(SQL["whoami"], {"key": caller.key_id})
    jobs = status_of(services, caller.oversight)
    states = {
        "conversations": changes[:-1],
        "knowledge": changes[-1],
        "jobs": (jobs.pending, jobs.failed, jobs.failures),
    }
    return Identity(
        tenant=caller.tenant,
        role=caller.role,
        user_id=caller.user,
        agent=caller.agent,
        project=caller.key_project,
        expires_at=expires_at,
        key_name=key_name,
        tools=[name for name, t in services.catalog.tools.items() if may_call(caller, t, access)],
        build_types=list(WindowSettings.of(services).build_types),
        revisions={
            name: sha256(repr(state).encode()).hexdigest()[:16] for name, state in states.items()
        },
    )
