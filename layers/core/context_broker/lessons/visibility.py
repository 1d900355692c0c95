"""Which projects' and agents' lessons a caller sees. The session's scope decides on users."""

from dataclasses import dataclass, replace
from typing import Any

from context_broker.access.settings import oversees
from context_broker.core.caller import OPERATOR, Caller, Scope, narrow
from context_broker.core.services import Services
from context_broker.db.database import as_json, queries
from context_broker.lessons.settings import LessonSettings

_SQL = queries(__package__, "visibility.sql")
UNRESTRICTED = {"project": None, "reader": None, "sharing": None}


def _reachable(row: str, author: str) -> str:
    return _SQL["reachable"].format(row=row, author=author)


def sees_trace(row: str) -> str:
    return _reachable(row, f"{row}.agent")


def sees_guidance(row: str) -> str:
    """Guidance that was given in no agent's name is for every agent, isolated ones too."""
    author = f"coalesce({row}.agent, CASE WHEN {row}.trace_id IS NULL THEN %(reader)s::text END)"
    bundled = _SQL["bundled_rules"].format(skill=row, sees_rule=sees_trace("member"))
    has_two = f"({row}.origin <> 'bundled' OR EXISTS (SELECT {bundled} OFFSET 1))"
    return f"{_reachable(row, author)} AND {has_two}"


def statements(file: str) -> dict[str, str]:
    """A file's SQL, with the conditions for `traces t` and `p` and for `guidance g` filled in.

    A statement may also include an earlier one, by its name in braces.
    """
    parts = {
        "sees_t": sees_trace("t"),
        "sees_p": sees_trace("p"),
        "sees_g": sees_guidance("g"),
        "rules_of_g": _SQL["bundled_rules"].format(skill="g", sees_rule=sees_trace("member")),
    }
    for name, sql in queries(__package__, file).items():
        parts[name] = sql.format(**parts)
    return parts


@dataclass(frozen=True, slots=True)
class Visibility:
    caller: Caller
    services: Services
    # With no user, a tool sees every user's records. A prompt must see none of them.
    all_users: bool = True

    def narrowed(self, user: str | None, project: str | None) -> "Visibility":
        caller = self.caller
        project = narrow("project", caller.project, project)
        return replace(self, caller=replace(caller, user=caller.user_for(user), project=project))

    @classmethod
    def of_all(cls, services: Services, tenant: str) -> "Visibility":
        return cls(Caller(tenant, OPERATOR), services)

    @property
    def scope(self) -> Scope:
        return self.caller.scope if self.all_users else self.caller.own_scope

    @property
    def oversees(self) -> bool:
        return oversees(self.services, replace(self.caller, user=None))

    @property
    def parameters(self) -> dict[str, Any]:
        caller = self.caller
        rules = [
            rule.model_dump()
            for rule in LessonSettings.of(self.services).lessons.sharing
            if rule.tenant in (None, caller.tenant) and (caller.agent or not self.oversees)
        ]
        return {
            "user": caller.user,
            "project": caller.project,
            "reader": caller.agent,
            "sharing": as_json(rules) if rules else None,
        }
