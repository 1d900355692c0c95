"""Who is asking, and what they are confined to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import Enum, IntEnum
from typing import NamedTuple
from uuid import UUID, uuid4

from context_broker.core import limits
from context_broker.core.errors import Forbidden, InvalidInput

Every = Enum("Every", ["EVERY"])
EVERY = Every.EVERY


@dataclass(frozen=True, slots=True)
class Scope:
    """Every tenant, or every user, is asked for by name. None is only what belongs to no user."""

    tenant: str | Every
    user: str | Every | None
    # Only that project's records. A request's own scope comes from its caller, which sets this.
    project: str | None = None
    # Other owners, whose records it may read and not change.
    spaces: tuple[str, ...] = ()


DEPLOYMENT = Scope(EVERY, EVERY)

DEFAULT_TENANT = "default"
OPERATOR = "operator"
# Owners that are no user: a space, a conversation that has no user, and someone's questions to the
# Imperator. Each keeps its records under such a prefix, as a user does under their id.
SPACE, ANONYMOUS, IMPERATOR = RESERVED = ("space:", "anonymous:", "imperator:")
# The last two may be named in an argument, to read or erase what they hold.
_NAMEABLE = re.compile(rf"{ANONYMOUS}(import|[0-9a-f-]{{36}})|{IMPERATOR}[0-9a-f]{{32}}:.*")


class Access(IntEnum):
    """What a tool asks of its caller. Each level includes those below it."""

    READ = 1
    WRITE = 2
    ADMIN = 3


@dataclass(frozen=True, slots=True)
class Caller:
    """One request's identity."""

    tenant: str
    role: str
    user: str | None = None
    agent: str | None = None
    project: str | None = None
    correlation_id: str = field(default_factory=lambda: uuid4().hex)
    # The most that the transport can carry back. Lists are paged to fit.
    reply_bytes: int = limits.BODY_BYTES
    reply_tokens: int | None = None
    # Whether the result's JSON is followed by a line break and its text for a model.
    wants_text: bool = False
    # Tells one key or sign-in from another, for rate limits. It is no secret.
    credential: str | None = None
    key_id: str | None = None
    # Whether its key or token is that user's own, and no app's or admin's that only names them.
    is_its_user: bool = False
    # The project that its key is confined to. `project` alone hides no conversation.
    key_project: str | None = None
    # Those that its sign-in token names.
    groups: Sequence[str] = ()

    @property
    def is_operator(self) -> bool:
        return self.role == OPERATOR

    @property
    def scope(self) -> Scope:
        """A caller who is confined to no user reaches every user of its tenant."""
        return Scope(self.tenant, EVERY if self.user is None else self.user, self.key_project)

    @property
    def own_scope(self) -> Scope:
        """For what goes into a prompt: with no user, it is no user's records."""
        return Scope(self.tenant, self.user, self.key_project)

    @property
    def oversight(self) -> Scope:
        """For keys, jobs and figures, which the operator sees of every tenant."""
        return DEPLOYMENT if self.is_operator and self.user is None else self.scope

    def as_payer(self) -> "Payer":
        whose = self.user, self.agent, self.key_project or self.project
        return Payer(self.tenant, datetime.now(UTC), self.correlation_id, *whose)

    def scope_for(self, user: str | None) -> Scope:
        """Its scope, narrowed by a `user_id` argument."""
        return replace(self, user=self.user_for(user)).scope

    def user_for(self, requested: str | None) -> str | None:
        """The user that a tool acts for, given its `user_id` argument."""
        if requested and requested != self.user and not _NAMEABLE.fullmatch(requested):
            person("user_id", requested)
        return narrow("user_id", self.user, requested)


class Payer(NamedTuple):
    """Whom a request's or a job's calls to models are for."""

    tenant: str
    # When that work began. Its usage does not name what has been erased since.
    since: datetime
    correlation_id: str | None = None
    user_id: str | None = None
    agent: str | None = None
    project: str | None = None
    conversation_id: UUID | None = None
    message_id: UUID | None = None


def person(name: str, user: str | None) -> str | None:
    """An id that comes from outside, as whom a request, a key or a conversation is for."""
    if user and user.startswith(RESERVED):
        raise InvalidInput(
            f"{name}: no user's id may begin with '{user.partition(':')[0]}:'. "
            f"Send '{unreserved(user)}'. To reach a space, name it in `space`."
        )
    return user


def unreserved(user: str) -> str:
    return f"user:{user}"[: limits.NAME_CHARS] if user.startswith(RESERVED) else user


def narrow(name: str, confined: str | None, requested: str | None) -> str | None:
    """Let a request set a scope that is open, and never change one that is set."""
    if confined is not None and requested not in (None, confined):
        raise Forbidden(f"{name}: this request is confined to '{confined}'. Leave {name} out.")
    return confined or requested
