"""The tools that only the Imperator has, and only with `imperator.admin_tools` on."""

from typing import Any, Literal

from pydantic import Field

from context_broker.chat.settings import ChatSettings
from context_broker.core.caller import Access, Caller
from context_broker.core.errors import Forbidden
from context_broker.core.fields import Input, Limit, Output
from context_broker.core.services import Services
from context_broker.core.tool import Tool, tool
from context_broker.db.database import queries

SQL = queries(__package__, "admin.sql")

# These name code to run, or are its options, which may hold anything.
_CLOSED_FIELDS = {"builder", "history", "layers", "options"}


class NamedQuery(Input):
    name: Literal["users", "largest_conversations", "messages_by_day", "predicates", "windows"]
    limit: Limit = 20


class Rows(Output):
    rows: list[dict[str, Any]]


@tool(access=Access.ADMIN, toolsets=[], read_only=True)
def admin_query(request: NamedQuery, caller: Caller, services: Services) -> Rows:
    """Run a named report on this tenant's data, with the largest or newest rows first."""
    with services.db.connect(caller.scope) as session:
        return Rows(rows=session.records(dict, SQL[request.name], {"limit": request.limit}))


class ReadSettings(Input):
    pass


class OpenSettings(Output):
    tuning: dict[str, Any]
    build_types: dict[str, Any]

    @classmethod
    def of(cls, settings: ChatSettings) -> "OpenSettings":
        return cls(
            tuning=settings.tuning.model_dump(),
            build_types={
                name: build_type.model_dump(exclude=_CLOSED_FIELDS, exclude_defaults=True)
                for name, build_type in settings.build_types.items()
            },
        )


@tool(access=Access.ADMIN, toolsets=[], read_only=True)
def settings_get(request: ReadSettings, caller: Caller, services: Services) -> OpenSettings:
    """Read the deployment's tuning and build types."""
    return OpenSettings.of(ChatSettings.of(services))


class ChangeSettings(Input):
    tuning: dict[str, Any] = Field(default_factory=dict, description='Such as {"chunk_size": 30}.')
    build_types: dict[str, dict[str, Any]] = Field(
        default_factory=dict, description="By name, the fields to set."
    )


@tool(access=Access.ADMIN, toolsets=[])
def settings_change(request: ChangeSettings, caller: Caller, services: Services) -> OpenSettings:
    """Change tuning values or build types for the whole deployment. Only when the user asks."""
    if any(_CLOSED_FIELDS & fields.keys() for fields in request.build_types.values()):
        closed = ", ".join(sorted(_CLOSED_FIELDS))
        raise Forbidden(f"build_types: these are set only in the settings themselves: {closed}.")
    changes = {section: fields for section, fields in vars(request).items() if fields}
    services.live_settings.change(changes)
    return OpenSettings.of(ChatSettings.of(services))


def admin_tools(caller: Caller, settings: ChatSettings) -> list[Tool]:
    """A request that is confined to a user is an end user's, whoever's key it came with."""
    if not settings.imperator.admin_tools:
        return []
    is_operator = caller.is_operator and caller.user is None
    return [admin_query, settings_get, settings_change] if is_operator else [admin_query]
