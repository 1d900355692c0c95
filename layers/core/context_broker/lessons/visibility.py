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


def _sees(row: str, author: str) -> str:
    return _SQL["reachable"].format(row=row, author=author)


_RULES_OF_G = _SQL["rules_of_g"].format(sees_rule=_sees("member", "member.agent"))
_HAS_TWO_RULES = f"(g.origin <> 'bundled' OR EXISTS (SELECT {_RULES_OF_G} OFFSET 1))"
# Guidance that was given in no agent's name is for every agent, isolated ones too.
_AUTHOR_OF_G = "coalesce(g.agent, CASE WHEN g.trace_id IS NULL THEN %(reader)s::text END)"


def statements(file: str) -> dict[str, str]:
    """A file's SQL, with the conditions for `traces t` and `p` and for `guidance g` filled in.

    A statement may also include an earlier one, by its name in braces.
    """
    parts = {
        "sees_t": _sees("t", "t.agent"),
        "sees_p": _sees("p", "p.agent"),
        "sees_g": f"{_sees('g', _AUTHOR_OF_G)} AND {_HAS_TWO_RULES}",
        "rules_of_g": _RULES_OF_G,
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
