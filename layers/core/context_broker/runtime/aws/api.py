"""The function behind API Gateway, for everything but chat."""

from functools import cached_property, partial
from typing import Any
from urllib.parse import unquote

import orjson
from mangum import Mangum

from context_broker.access.calls import ToolRunner
from context_broker.api.app import create_app
from context_broker.api.gate import Gate
from context_broker.api.protected_resource import OAUTH_MCP_PATH
from context_broker.backends.aws import stores
from context_broker.backends.aws.tool_functions import (
    PAYLOAD_BYTES,
    ToolFunctions,
    reply_too_large,
)
from context_broker.core.caller import Caller
from context_broker.core.errors import BrokerError, NotFound, Unauthenticated, as_broker_error
from context_broker.runtime.aws import buffered, telemetry
from context_broker.runtime.aws.instance import Instance
from context_broker.runtime.aws.tool import run_here
from context_broker.runtime.catalog import CATALOG

# A page of this size fits Lambda's limit even over MCP, which sends it twice, escaped.
PAGE_BYTES = 1_500_000


class Api:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        prefix = instance.wiring.tool_function_prefix
        self._tools: ToolRunner = (
            ToolFunctions(CATALOG, prefix) if prefix else partial(run_here, instance)
        )

    @cached_property
    def _gate(self) -> Gate:
        operator_key = stores.secret(self._instance.wiring.operator_secret or "")
        return Gate(self._instance.services, operator_key, keyless=False, reply_bytes=PAGE_BYTES)

    @cached_property
    def _app(self) -> Mangum:
        app = create_app(self._instance.services, self._gate, self._run_tool)
        return Mangum(app, lifespan="off")

    def _run_tool(self, name: str, arguments: Any, caller: Caller) -> bytes:
        """Counted here, since a function that crashes or is throttled cannot count itself."""
        try:
            result = self._result_that_fits(name, arguments, caller)
        except Exception as error:
            failure = as_broker_error(error, caller.correlation_id)
            telemetry.count_tool_call(name, failure)
            raise failure from None
        telemetry.count_tool_call(name, None)
        return result

    def _result_that_fits(self, name: str, arguments: Any, caller: Caller) -> bytes:
        """Refused here, a result that is too large is still a tool's error to an MCP client."""
        result = self._tools(name, arguments, caller)
        if len(result) > PAYLOAD_BYTES // 8:
            records, _, text = result.decode().partition("\n")
            as_mcp_text = orjson.dumps(orjson.dumps(text).decode())
            if len(orjson.dumps(records)) + len(as_mcp_text) > PAYLOAD_BYTES:
                raise reply_too_large()
        return result

    def handle(self, event: dict[str, Any], context: Any) -> dict[str, Any]:
        if event.get("type") == "TOKEN":
            with self._instance.working("authorizer", context.aws_request_id):
                return self._policy(event, context.aws_request_id)
        correlation_id = buffered.settle_correlation_id(event, context.aws_request_id)
        with self._instance.working("request", correlation_id):
            return buffered.respond(partial(self._response, event, context), correlation_id)

    def _policy(self, event: dict[str, Any], correlation_id: str) -> dict[str, Any]:
        """As the gateway's authorizer, deny what would get a 401, so that it gives the challenge.

        This grants nothing: a request that passes is checked again, and any other failure told.
        """
        effect = "Allow"
        try:
            self._gate.identify(event["authorizationToken"].partition(" ")[2].strip())
        except BrokerError as error:
            effect = "Deny" if isinstance(error, Unauthenticated) else effect
            self._gate.note_refusal(error, OAUTH_MCP_PATH, correlation_id)
        rule = {"Action": "execute-api:Invoke", "Effect": effect, "Resource": event["methodArn"]}
        policy = {"Version": "2012-10-17", "Statement": [rule]}
        return {"principalId": "caller", "policyDocument": policy}

    def _response(self, event: dict[str, Any], context: Any) -> dict[str, Any]:
        # The gateway sends chats to their own function, unless the path is spelt with escapes.
        path = unquote(event["path"])
        is_chat = (event["httpMethod"], path) == ("POST", "/v1/chat/completions")
        if is_chat or path.startswith("/memory/"):
            raise NotFound("No such route. Write the path of a chat with no escapes.")
        return self._app(event, context)
