"""Reading a chat route's request: its body, and what its headers say of the conversation."""

from dataclasses import dataclass, field, replace

from fastapi import Request

from context_broker.access import keys
from context_broker.api.settings import ApiSettings
from context_broker.chat.client_headers import ClientHeaders
from context_broker.chat.housekeeping import asks_for_summary
from context_broker.chat.request import ChatRequest
from context_broker.core import limits
from context_broker.core.caller import Caller
from context_broker.core.errors import InvalidInput
from context_broker.core.services import Services
from context_broker.core.text import Json, clean, parse_json
from context_broker.models.port import Hangup
from context_broker.models.transport import KEY_HEADERS
from context_broker.protocols.base import Protocol


@dataclass(frozen=True, slots=True)
class Call:
    services: Services
    request: Request
    # Emptied once it has been read, since it may be large.
    body: bytearray
    # Not yet counted, since a chat's body may name its user.
    caller: Caller
    protocol: Protocol
    hangup: Hangup
    received: float
    # The provider's, for a reply that is passed straight on.
    reply_headers: dict[str, str] = field(default_factory=dict)

    def json(self) -> Json:
        body = parse_json(self.body or b"{}")
        self.body.clear()
        if not isinstance(body, dict):
            raise InvalidInput("The body must be a JSON object.")
        return body

    @property
    def path(self) -> list[str]:
        return [clean(value) for value in self.request.path_params.values()]

    @property
    def client_headers(self) -> ClientHeaders:
        headers = self.request.headers
        given = {name: ",".join(headers.getlist(name)) for name in headers}
        ours = given.pop("x-broker-key", None)
        for name in KEY_HEADERS:
            is_ours = ours in given.get(name, "") if ours else self.caller.credential is not None
            if is_ours or keys.PREFIX in given.get(name, "")[:16]:
                given.pop(name, None)
        return ClientHeaders(given)

    def chat_request(self) -> ChatRequest:
        request, headers = ChatRequest.of(self.json(), self.protocol), self.request.headers

        def given(name: str) -> str | None:
            if len(value := headers.get(name, "")) > limits.NAME_CHARS:
                raise InvalidInput(f"{name}: send at most {limits.NAME_CHARS} characters.")
            return value or None

        named = given("X-Conversation-Id") or request.conversation
        # Apps share a `prompt_cache_key`, so that is no conversation's id.
        of_a_ui = map(given, ApiSettings.of(self.services).http.conversation_headers)
        chat_id, session = next(filter(None, of_a_ui), None), given("x-claude-code-session-id")
        sub_agent = given("x-claude-code-agent-id")
        thread = (f"{session} {sub_agent}" if session and sub_agent else session) or given(
            "thread-id"
        )
        # Claude Code says which requests are no turn of its user's, such as for a suggestion.
        kind = headers.get("x-claude-code-request-class")
        is_compacting = kind == "compaction" or asks_for_summary(request.turns)
        return replace(
            request,
            conversation=named or chat_id or thread,
            window=given("X-Context-Window-Id") or request.window,
            client=None if named else "ui" if chat_id else "agent" if thread else None,
            names_sub_agents=session is not None,
            is_sub_agent=bool(sub_agent or is_compacting or "x-openai-subagent" in headers),
            stores=kind != "auxiliary"
            and headers.get("X-No-Store", "false").lower() in ("false", "0", "no"),
            client_headers=self.client_headers,
            received=self.received,
        )
