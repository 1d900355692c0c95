"""A scripted provider that refuses what a real one refuses, in any of the three protocols.

model = Strict(provider, "anthropic", size=8_000)
model.script = lambda body: Say(calls=[("lookup", {"city": "Porto"})])
broker.configure(llm=model.settings())
...
assert not model.refusals
"""

import json
from dataclasses import dataclass
from functools import partial
from itertools import count

from context_broker.core import tokens
from tests.support import replies
from tests.support.profiles import (
    PROFILES,
    calls_are_answered,
    prefixes,
    responses_items,
    thinking_in,
)
from tests.support.provider import Reply
from tests.support.sdk_types import mismatch

MODEL = "scripted"
ROUTES = {"chat": "/chat/completions", "responses": "/responses", "messages": "/messages"}
# What an attachment costs, whatever its length.
MEDIUM_TOKENS = 500
_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_UNREAD = ("signature", "thought_signature", "encrypted_content", "type", "role", "cache_control")


@dataclass
class Say:
    text: str = ""
    # Each is a tool's name and its arguments.
    calls: tuple | list = ()


class Strict:
    """`script` gives a Say or a text for each body that passes, or a Reply to send as it is."""

    def __init__(self, provider, profile, *, size=32_000, reasons=True, extras=()):
        self.provider, self.profile, self.size = provider, PROFILES[profile], size
        self.reasons, self.extras = reasons, (*self.profile.extras, *extras)
        self.script = lambda body: "A scripted reply."
        # A reply whose limit is no more than this is used up by reasoning.
        self.reasoning_tokens = 0
        self.accepted, self.refusals = [], []
        self._issued, self._numbers = {}, count(1)
        for protocol in self.profile.protocols:
            mismatch(protocol, {})  # An SDK is slow to import, and no request should wait for it.
        for protocol, route in ROUTES.items():
            is_spoken = protocol in self.profile.protocols
            missing = Reply(self.profile.error("Not found."), 404)
            provider.routes[route] = (
                partial(self._answer, protocol) if is_spoken else lambda body, no=missing: no
            )
        provider.routes["/models"] = lambda body: Reply(
            {"object": "list", "data": [self.profile.entry(MODEL, self.size)]}
        )
        provider.routes["/messages/count_tokens"] = lambda body: Reply({"input_tokens": read(body)})
        if self.profile.overflow is None:
            provider.routes["/api/ps"] = self._running
            provider.routes["/api/show"] = lambda body: Reply(
                {"model_info": {"llama.context_length": 131_072}}
            )

    def upstream(self, **more):
        """For `chat.upstreams`."""
        if "messages" in self.profile.protocols:
            return {"provider": "anthropic", "base_url": self.provider.url[: -len("/v1")], **more}
        return {"base_url": self.provider.url, **more}

    def settings(self, **more):
        """For `llm`."""
        return self.upstream(model=MODEL, **more)

    def rebind(self):
        """From now on it refuses the thinking so far, for a change that no client can see."""
        for said in self._issued.values():
            said.prefix = "another"

    def _running(self, body):
        loaded = [{"name": f"{MODEL}:latest", "context_length": self.size}]
        return Reply({"models": loaded if self.accepted else []})

    def _faults(self, protocol, body):
        if fault := mismatch(protocol, body, self.extras):
            yield f"{'.'.join(map(str, fault[0]))}: {fault[1]}"
        rules = {
            "chat": (calls_are_answered, *self.profile.rules),
            "responses": (responses_items,),
            "messages": self.profile.rules,
        }
        for rule in rules[protocol]:
            yield from rule(body, self._issued)
        if read(body) > self.size and self.profile.overflow:
            yield self.profile.overflow.format(size=self.size, read=read(body))

    def _answer(self, protocol, body):
        if fault := next(self._faults(protocol, body), None):
            self.refusals.append(fault)
            return Reply(self.profile.error(fault), 400)
        if read(body) > self.size:
            self.refusals.append("The oldest messages were dropped in silence.")
        self.accepted.append(body)
        limit = next((body[name] for name in _REPLY_LIMITS if body.get(name)), None)
        cut_off = limit is not None and limit <= self.reasoning_tokens
        say = Say() if cut_off else self.script(body)
        if not isinstance(say, Say | str):
            return say
        say, number = Say(say) if isinstance(say, str) else say, next(self._numbers)
        calls = [(f"call_{number}_{n}", *call) for n, call in enumerate(say.calls)]
        thought = f"Private thought {number}." if self.reasons else None
        said = replies.Said(number, say.text, calls, thought, read(body), cut_off)
        self._issued |= {call[0]: said for call in calls}
        if protocol == "messages" and thought:
            *_, said.prefix = prefixes(body)
            signed = [block["signature"] for m in body["messages"] for block in thinking_in(m)]
            said.follows, self._issued[said.seal] = signed[-1] if signed else None, said
        if protocol == "chat":
            return replies.chat(body, said, self.profile.dress)
        return getattr(replies, protocol)(body, said)


def read(body):
    """A request's tokens, by the provider's own count."""
    said = [body.get(name) for name in ("system", "instructions", "messages", "input")]
    return _cost(said) + (tokens.count(json.dumps(body["tools"])) if body.get("tools") else 0)


def _cost(value):
    if isinstance(value, list):
        return sum(map(_cost, value))
    if not isinstance(value, dict):
        text = str(value or "")
        return MEDIUM_TOKENS if text.startswith("data:") else tokens.count(text)
    costs = (
        MEDIUM_TOKENS if k == "data" else _cost(v) for k, v in value.items() if k not in _UNREAD
    )
    return sum(costs) + 3 * ("role" in value)
