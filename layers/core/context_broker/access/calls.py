"""The one path of every tool call: authorise, validate, run, record."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any
from uuid import UUID

from pydantic import ValidationError

from context_broker.access.audit import OWN_SERVER, AuditRecord, hash_of
from context_broker.access.settings import AccessSettings
from context_broker.core import late, limits
from context_broker.core.caller import Access, Caller
from context_broker.core.errors import Forbidden, InvalidInput, NotFound, as_broker_error, describe
from context_broker.core.fields import Input, Output
from context_broker.core.services import Services
from context_broker.core.text import clean, clean_json
from context_broker.core.tool import Target, Tool

log = logging.getLogger(__name__)

# Runs a tool wherever it lives, and gives its result as JSON.
ToolRunner = Callable[[str, Any, Caller], bytes]
_with_id_for_name = late.function("conversations.names:resolved")

# What a key that is confined to a project may not call, and why.
_BEYOND_A_PROJECT = {
    "audit_search": "the audit trail does not record projects",
    "events_list": "events do not record projects",
    "graph_rebuild": "it acts on every project",
    "import_records": "a bundle names its own projects",
    "upkeep_run": "it acts on every project",
    "user_erase": "it erases a user from every project",
    "user_merge": "it moves a user's records of every project",
}
_OPERATORS_OWN = ("tenant_erase",)


def may_call(caller: Caller, tool: Tool, settings: AccessSettings) -> bool:
    return _refusal(caller, tool, settings) is None


def require_access(caller: Caller, tool: Tool, settings: AccessSettings) -> None:
    if refusal := _refusal(caller, tool, settings):
        raise Forbidden(refusal)


def _refusal(caller: Caller, tool: Tool, settings: AccessSettings) -> str | None:
    if caller.is_operator:
        return None
    if caller.key_project and (reason := _BEYOND_A_PROJECT.get(tool.name)):
        return f"{tool.name}: {reason}. Use a key that is not confined to a project."
    if tool.name in _OPERATORS_OWN:
        return f"Only the operator may call {tool.name}. Use the operator's key."
    role = settings.roles.get(caller.role)
    patterns = role.tools if role and Access[role.access.upper()] >= tool.access else ()
    if any(fnmatchcase(tool.name, pattern) for pattern in patterns):
        return None
    return (
        f"The role '{caller.role}' may not call {tool.name}. Use a key whose role has "
        f"{tool.access.name.lower()} access and allows this tool."
    )


def require_tool(services: Services, name: str, arguments: Any, caller: Caller) -> None:
    """For a name that a caller gave. A call to no tool at all is recorded too."""
    try:
        services.catalog.require_tool(name)
    except NotFound as error:
        audit(services, Target(OWN_SERVER, name, arguments), caller, error.type)
        raise


def call_tool(services: Services, name: str, arguments: Any, caller: Caller) -> bytes:
    return run_tool(services, services.catalog.tool(name), arguments, caller)


def run_tool(services: Services, tool: Tool, arguments: Any, caller: Caller) -> bytes:
    """Run a tool and give its result as JSON. Raises only BrokerError."""
    name, settings = tool.name, AccessSettings.of(services)
    started = time.perf_counter()
    outcome, reply = "ok", None
    try:
        require_access(caller, tool, settings)
        request = _validated(tool, arguments, caller, services)
        with _in_callers_terms(arguments, request):
            result = tool.run(request, caller, _charging(services, caller, request)).fitted(caller)
        reply = result.__pydantic_serializer__.to_json(result)
        outcome = "tool_error" if result.is_failure else outcome
        return b"\n".join([reply, _text(request, result).encode()]) if caller.wants_text else reply
    except Exception as error:
        failure = as_broker_error(error, caller.correlation_id)
        outcome = failure.type
        raise failure from None
    finally:
        seconds = time.perf_counter() - started
        services.meter.add(caller.tenant, "tool_calls", tool=name, outcome=outcome)
        services.meter.observe(caller.tenant, "tool_seconds", seconds, tool=name)
        brokered = tool.target(arguments, services) if tool.target else None
        call = brokered or Target(OWN_SERVER, name, arguments)
        audit(services, call, caller, outcome, reply, seconds)
        level = logging.INFO if settings.tuning.verbose_logging else logging.DEBUG
        log.log(
            level, "%s: %s in %.1f ms (%s)", name, outcome, seconds * 1e3, caller.correlation_id
        )


def _charging(services: Services, caller: Caller, request: Input) -> Services:
    """Calls to models are for the user and the conversation that the arguments name."""
    user, named = vars(request).get("user_id"), vars(request).get("conversation_id")
    conversation = named if isinstance(named, UUID) else None
    return services.charging(caller, user_id=user, conversation_id=conversation)


def _text(request: Input, result: Output) -> str:
    asked = request.model_dump(include={"format"}, exclude_unset=True)
    most = getattr(request, "max_tokens", None)
    if asked.get("format") == "records" and most is None:
        return result.as_records()
    return result.as_text(most)


def audit(
    services: Services,
    call: Target,
    caller: Caller,
    outcome: str,
    reply: bytes | None = None,
    seconds: float = 0,
) -> None:
    if AccessSettings.of(services).audit.sinks and (call.enabled or outcome == Forbidden.type):
        # A caller who is confined to a user can erase only that one.
        erases = (call.server, call.tool, outcome) == (OWN_SERVER, "user_erase", "ok")
        is_erased = erases and caller.user is not None
        size = None if reply is None else min(len(reply), call.truncate_result or len(reply))
        record = AuditRecord(
            tenant=caller.tenant,
            ts=datetime.now(UTC),
            agent_role=caller.role,
            agent=caller.agent,
            user_id=None if is_erased else caller.user,
            server=clean(call.server[: limits.NAME_CHARS]),
            tool=clean(call.tool[: limits.NAME_CHARS]),
            args_hash=hash_of(call.arguments, call.truncate_args),
            success=outcome == "ok",
            result_size=size,
            duration_ms=round(seconds * 1e3),
            error=None if outcome == "ok" else outcome,
            correlation_id=caller.correlation_id,
            key_id=None if is_erased else caller.key_id,
        )
        services.audit.add(record)


@contextmanager
def _in_callers_terms(arguments: dict[str, Any], request: Input) -> Iterator[None]:
    """A conversation that was asked for by its name is missing by that name."""
    try:
        yield
    except NotFound as error:
        if not (given := arguments.get("conversation_id")):
            raise
        id_ = str(getattr(request, "conversation_id", given))
        raise NotFound(error.message.replace(id_, clean(given))) from None


def _validated(tool: Tool, arguments: Any, caller: Caller, services: Services) -> Input:
    if not isinstance(arguments, dict):
        raise InvalidInput("arguments: send a JSON object with one key for each argument.")
    arguments = clean_json(arguments)
    if "conversation_id" in tool.input.__pydantic_fields__:
        arguments = _with_id_for_name(tool, arguments, caller, services)
    try:
        return tool.input.model_validate(arguments)
    except ValidationError as error:
        raise InvalidInput(describe(error)) from None
