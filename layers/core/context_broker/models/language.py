"""A language model of any provider, with its use counted."""

import re
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

from context_broker.core import tokens
from context_broker.core.errors import ModelRefused
from context_broker.core.text import Json
from context_broker.models.habits import REPLY_LIMITS, Habits
from context_broker.models.port import Hangup, Parts, Provider, ProviderError
from context_broker.models.relay import relay
from context_broker.models.reply import Reply, answer_so_far, without_reasoning
from context_broker.models.usage import Count, uncounted

# Given each request just before it is sent. It returns what to send, or raises.
Admit = Callable[[Json], Json]
MALFORMED = "The llm provider's reply is not in OpenAI's format. Check llm.base_url."
# Every model in use reads this much, so a smaller request need not ask its size.
SMALL_CONTEXT = 2_048
# A model's own tokenizer and template count differently from ours.
COUNTING_MARGIN = 1.1
LEAST_REPLY_TOKENS = 256
_REFUSALS = ("content_filter", "content_policy_violation", "context_length_exceeded")
_REASONING = re.compile(r"^.*</think(?:ing)?>|<think(?:ing)?>.*$", re.S)
_FENCED = re.compile(r"```\w*\n(.*?)\n?```", re.S)


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    cut_off: bool


@dataclass(slots=True)
class LanguageModel:
    provider: Provider
    name: str
    extra_body: Json = field(default_factory=dict)
    habits: Habits = field(default_factory=Habits)

    def problem(self) -> str | None:
        return self.provider.problem()

    def context_length(self) -> int | None:
        return self.provider.context_length(self.name)

    def chat(self, body: Json, reply: Reply, hangup: Hangup, count: Count) -> Parts:
        """The provider's parts, each added to `reply` on its way."""
        parts = self.provider.chat(body | {"model": self.name}, hangup)
        return relay(body, parts, reply, count, partial(_estimate, body, reply), MALFORMED)

    def respond(
        self, body: Json, defaults: Json, hangup: Hangup, count: Count, admit: Admit = dict
    ) -> Generator[str, None, Reply]:
        """A request of the broker's own, asked again in another form for as long as that may help.

        Yields the text that is meant to be read. A form is remembered once it has worked.
        """
        habits, starved = self.habits, None
        if body.keys() & set(REPLY_LIMITS):  # A client's limit grows only if it has to.
            habits = replace(habits, reasoning_room=0)
        while True:
            sent, reply = self._with_extras(habits.applied(body, defaults)), Reply()
            try:
                has_spoken = yield from self._spoken(admit(sent), reply, hangup, count)
            except ProviderError as error:
                if starved and error.blames_request:  # It has no more room to give.
                    reply = starved
                    break
                habits = habits.after(error, {k: v for k, v in defaults.items() if k not in body})
                if reply.texts or self._with_extras(habits.applied(body, defaults)) == sent:
                    raise
                continue
            room = max(habits.reasoning_room, self.habits.reasoning_room)
            self.habits, habits = replace(habits, reasoning_room=room), habits.with_more_room()
            if has_spoken:
                return reply
            is_roomier = self._with_extras(habits.applied(body, defaults)) != sent
            if not (reply.was_spent_on_reasoning and is_roomier):
                break
            starved = reply
        if text := without_reasoning(reply.text):
            yield text
        return reply

    def _spoken(
        self, body: Json, reply: Reply, hangup: Hangup, count: Count
    ) -> Generator[str, None, bool]:
        """A stream's text as it comes, from where any reasoning ends. Says if there was any."""
        told, has_spoken = 0, False
        with closing(self.chat(body, reply, hangup, count)) as parts:
            for _ in parts:
                text, told = "".join(reply.texts[told:]), len(reply.texts)
                if text and not has_spoken:
                    text = answer_so_far("".join(reply.texts)) if body.get("stream") else ""
                if text:
                    has_spoken = True
                    yield text
        return has_spoken

    def _with_extras(self, body: Json) -> Json:
        if self.extra_body.keys() & set(REPLY_LIMITS):
            body = {name: value for name, value in body.items() if name not in REPLY_LIMITS}
        return {k: v for k, v in (body | self.extra_body).items() if v is not None}

    def complete(
        self,
        instructions: str,
        material: str,
        *,
        max_tokens: int,
        temperature: float,
        count: Count = uncounted,
        admit: Admit = dict,
        hangup: Hangup | None = None,
    ) -> Completion:
        """Answer `instructions` about `material`, with any reasoning removed."""
        messages = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": material},
        ]
        limit = self._reply_room(tokens.count(instructions) + tokens.count(material), max_tokens)
        defaults = {"max_tokens": limit, "temperature": temperature}
        texts = self.respond({"messages": messages}, defaults, hangup or Hangup(), count, admit)
        try:
            reply = _result(texts)
        except ProviderError as error:
            if error.blames_request and error.code in _REFUSALS:
                raise ModelRefused from None
            self.provider.last_problem = error.message
            raise
        if reply.finish_reason in _REFUSALS or reply.refuses:
            raise ModelRefused
        text = _REASONING.sub("", without_reasoning(reply.text)).strip()
        fenced = _FENCED.fullmatch(text)
        return Completion(fenced[1].strip() if fenced else text, reply.finish_reason == "length")

    def _reply_room(self, read: int, wanted: int) -> int:
        """Refuses what the model cannot read, since Ollama would cut it and say nothing."""
        if read + wanted <= SMALL_CONTEXT or (context := self.context_length()) is None:
            return wanted
        if (room := context - int(read * COUNTING_MARGIN)) < min(wanted, LEAST_REPLY_TOKENS):
            raise ModelRefused
        return min(wanted, room)

    def input_room(self, wanted: int) -> int:
        """For material that can be shortened: it leaves half of the context for all the rest."""
        return min(wanted, (self.context_length() or 2 * wanted) // 2)


def _result(texts: Generator[str, None, Reply]) -> Reply:
    while True:
        try:
            next(texts)
        except StopIteration as end:
            reply: Reply = end.value
            return reply


def _estimate(body: Json, reply: Reply) -> tuple[int, int]:
    sent = [*(each.get("content") or "" for each in body["messages"]), *body.get("tools", ())]
    said = [reply.text, *reply.calls]
    return sum(tokens.count(str(each)) for each in sent), tokens.count("".join(map(str, said)))
