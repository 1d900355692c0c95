"""The last step of a turn: sending a plan to the provider, and relaying and storing its reply."""

import logging
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import count

from context_broker.chat import outage, recall, replies, stored
from context_broker.chat.planner import Planner
from context_broker.chat.records import Sent
from context_broker.chat.request import items_of
from context_broker.chat.settings import ChatSettings
from context_broker.chat.upstreams import failure_of
from context_broker.chat.writer import Entry
from context_broker.core.errors import DatabaseFault, as_broker_error
from context_broker.core.text import Json
from context_broker.models.port import OVERFLOW, Comment, Hangup, Parts, ProviderError, Relayed
from context_broker.models.relay import relay
from context_broker.models.usage import Usage
from context_broker.protocols import thinking, wire
from context_broker.protocols.media import media_in
from context_broker.protocols.plan import Insertion, Plan
from context_broker.protocols.reader import ReplyReader
from context_broker.protocols.thinking import Seal

log = logging.getLogger(__name__)

# Each overflow that names no limit about halves the request.
MOST_ATTEMPTS = 8
MALFORMED = "The provider's reply is not in the format of this protocol. Check its base_url."
# It has done its work here, and is the only field of a client's that is ever dropped.
_USER = "user"


@dataclass
class Proxy:
    planner: Planner
    hangup: Hangup
    # False for an `llm` with an API of its own, which /v1 reaches as the broker's own work does.
    speaks_the_protocol: bool
    # The last plan that was sent, which is known once there is a first part.
    plan: Plan | None = None
    headers: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # The reply's rounds as the model made them, with the results of our tool.
    _rounds: list[Json] = field(default_factory=list)
    _seals: dict[str, Seal] = field(default_factory=dict)
    _attempts: int = 0
    _is_counted: bool = False

    def __post_init__(self) -> None:
        self.position = self.planner.position
        self.request = self.position.request
        self.reader: ReplyReader = self.request.protocol.reply(None)
        self._recall = recall.Recall(self.position, self.planner.room)
        self._may_offer = recall.may_offer(self.position)

    def parts(self) -> Parts:
        """Events, or the one whole reply. The reply is stored when they end, or are closed."""
        try:
            yield from self._reply(self._planned())
        except Relayed as error:
            if error.as_sent and error.as_sent.status == 200:
                yield from map(self._as_asked, self.reader.opening())
            raise
        finally:
            self._store()
        yield from map(self._as_asked, self.reader.ending())

    def _planned(self, last: Plan | None = None) -> Plan:
        """The first plan, or else what the `last` one must become."""
        try:
            if last:
                return self.planner.fitted(last, may_offer=self._may_offer)
            return self.planner.plan(may_offer=self._may_offer)
        except DatabaseFault as fault:
            services, caller = self.position.services, self.position.caller
            position = outage.alone(services, caller, self.request, fault)
            self.planner, self._may_offer = replace(self.planner, position=position), False
            return self.planner.plan()

    def _store(self) -> None:
        """The reply has been paid for, so nothing that goes wrong here keeps it from the client."""
        entry = None
        try:
            try:
                entry = self._entry()
            finally:
                replies.settle(self.position, entry, self._sent(entry))
        except Exception as error:
            fault = as_broker_error(error, self.position.caller.correlation_id)
            log.warning("A reply was not stored: %s", fault.type)
            self.warnings.append(outage.NOT_STORED)

    def _reply(self, plan: Plan) -> Parts:
        protocol, options = self.request.protocol, self.request.options
        most = ChatSettings.of(self.position.services).chat.recall_rounds
        # With tools of the client's to call, the model is first only told that ours is used up.
        last = most + 1 if protocol.tools_in(options, plan.prompts) else most
        for number in count():
            # Text beside a call to our tool would spoil a structured reply, so each round waits.
            waits = plan.offers_tool and protocol.wants_one_value(options)
            held = []
            with closing(self._round(plan, may_call=number < last)) as parts:
                for part in parts:
                    if waits and not isinstance(part, Comment):
                        held.append(part)
                    else:
                        yield part
            assert self.plan
            said = self.reader.items()
            turns = protocol.turns(said) if self.reader.own_tool else []
            calls = [call for turn in turns for call in turn.tool_calls or ()]
            ours = [call for call in calls if call["function"]["name"] == recall.NAME]
            self._rounds += [*said, *self._recall.results(ours, most - number)]
            for signature in filter(None, map(thinking.signature_in, said)):
                seal = self.plan.body.prefix.seal(signature)
                self._seals[seal.block] = seal
            # A round that also calls the client's tools ends the reply.
            if not ours or len(ours) < len(calls) or number >= last:
                yield from held
                return
            if waits:
                spent, self.reader = self.reader.total_usage(), protocol.reply(recall.NAME)
                self.reader.earlier_usage = spent
            else:
                self.reader.next_round()
            seals = {**self.plan.seals, **self._seals}
            plan = replace(self.plan, hidden=[*self._rounds], seals=seals)
            plan = self.planner.fitted(plan, may_offer=True)

    def _round(self, plan: Plan, *, may_call: bool) -> Parts:
        """It is tried again, with less, only while the client has seen nothing of it."""
        budget, protocol = self.planner.budget, self.request.protocol
        drops_user = budget.habits.refuses_user
        while True:
            self.plan, self._attempts = plan, self._attempts + 1
            if plan.hidden:
                self.reader.start_round()
            else:
                self.reader = protocol.reply(recall.NAME if plan.offers_tool else None)
            body = {k: v for k, v in plan.body.json.items() if k != _USER or not drops_user}
            if plan.offers_tool and not may_call:
                body["tool_choice"] = protocol.no_calls
            has_begun = False
            try:
                with closing(self._exchange(body, plan.body.tokens)) as parts:
                    for part in parts:
                        has_begun |= not isinstance(part, Comment)
                        yield part
                break
            except ProviderError as error:
                may_retry = not has_begun and self._attempts < MOST_ATTEMPTS
                if may_retry and error.blames_request and error.param == _USER and _USER in body:
                    drops_user = True
                elif may_retry and (another := self._after(error, plan)):
                    plan = another
                else:
                    raise failure_of(error, verbatim=self.request.is_transparent) from None
        budget.accept()
        budget.habits.refuses_user = drops_user

    def _after(self, error: ProviderError, plan: Plan) -> Plan | None:
        """A plan that may cure a refusal."""
        sent, current = plan.body.json.get(plan.protocol.field), items_of(self.request.current)
        if error.code == OVERFLOW:
            if not self.planner.budget.shrink(error, plan.body.tokens):
                return None
        elif error.answered == 413 and media_in(sent) > media_in(current):
            # With old attachments, it may be too many bytes long before it is too many tokens.
            self.planner.budget.halve(plan.body.tokens)
        elif thinking.is_refused(error.reason):
            if not (kept := plan.body.prefix.kept):
                return None
            self._seals |= {each.block: Seal(each.block, "", "") for each in kept}
            return replace(plan, seals={**plan.seals, **self._seals})
        else:
            # llama.cpp refuses tools with a 500.
            blames_tools = error.answered == 500 and "tools" in (error.reason or "")
            has_theirs = plan.protocol.tools_in(plan.options, plan.prompts)
            is_ours_alone = plan.offers_tool and not (has_theirs or plan.hidden)
            if not (is_ours_alone and (error.blames_request or blames_tools)):
                return None
            self._may_offer = False
        return self._planned(plan)

    def _exchange(self, body: Json, tokens: int) -> Parts:
        def estimate() -> tuple[int, int]:
            return tokens, wire.cost_as_sent(self.reader.items())

        def send(body: Json) -> Parts:
            provider, request = self.planner.provider, self.request
            if not self.speaks_the_protocol:
                return provider.chat(body, self.hangup)
            headers = request.client_headers.for_provider(provider)
            self.headers.clear()  # Those of an earlier attempt say nothing of this one.
            path = request.protocol.path
            return provider.send(path, body, headers, self.hangup, self.headers.update)

        body, option = {"model": self.planner.model} | body, self.planner.budget.habits.usage_option
        sent = option.parts(send, body) if self.request.protocol.name == "chat" else send(body)
        with closing(relay(body, sent, self.reader, self._count, estimate, MALFORMED)) as parts:
            for part in parts:
                yield part if isinstance(part, Comment) else self._as_asked(part)

    def _as_asked(self, part: Json) -> Json:
        if not self.request.is_transparent:
            return part | {"model": self.request.model}
        asked = stored.as_asked(self.request, self.reader.own_tool)
        return self.request.protocol.as_asked(part, asked, self.reader.own_tool) if asked else part

    def _entry(self) -> Entry | None:
        """The reply as the client has it."""
        reader = self.reader
        if not (self.position.stores and (visible := reader.visible())):
            return None
        if (turn := self.request.protocol.as_one_turn(visible)) is None:
            raise Relayed(MALFORMED, 502)
        if not (reader.is_finished or turn.content):
            return None
        last = self._as_asked(reader.held[-1]) if reader.is_finished and reader.held else None
        turn, aliases = stored.findable(turn, self.request, last, reader.id)
        fields = {"model_name": self.planner.model, "interrupted": not reader.is_finished}
        return replies.entry_for(self.position, turn, aliases, **fields)

    def _sent(self, reply: Entry | None) -> Sent | None:
        if (plan := self.plan) is None or self.planner.position.is_alone:
            return None
        note, rounds = self.planner.note(plan), None
        is_whole = self.reader.is_finished and self._rounds not in ([], self.reader.visible())
        # Rounds that end in nothing for the client would leave a user's turn after our results.
        calls = reply and reply.message.tool_calls
        if reply and is_whole and (calls or self._rounds[-1] in self.reader.items()):
            rounds = Insertion(
                depth=note.depth + 1,
                digest=str(reply.digest),
                sources=sorted(self._recall.sources),
                rounds=self._rounds,
            )
        unsealed = [seal for seal in plan.body.prefix.kept if seal != plan.seals.get(seal.block)]
        seals = [*unsealed, *self._seals.values()]
        is_precedent = self.reader.is_finished or self._attempts == 1
        return Sent(plan, note, self.planner.earlier, rounds, seals, is_precedent)

    def _count(self, usage: Usage) -> None:
        """Memory is added once, however many rounds send it."""
        services, url = self.position.services, self.planner.provider.public_url
        added = self.planner.memory_tokens(self.plan) if self.plan and not self._is_counted else 0
        services.usage.add(services, "chat", url, self.planner.model, usage, added)
        self._is_counted = True
