"""What a build type reads to make one window. Each read costs by the budget, not the history."""

import re
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import accumulate
from typing import Any
from uuid import UUID

from context_broker.conversations.documents import own_words
from context_broker.core import limits
from context_broker.core.caller import Caller
from context_broker.core.fields import local
from context_broker.core.services import Services
from context_broker.db.database import Session
from context_broker.protocols.turn import Turn
from context_broker.search.corpus import Vectors
from context_broker.search.terms import names_a_topic, terms
from context_broker.spaces.membership import of_member
from context_broker.windows.clips import clip_exchange, with_only
from context_broker.windows.exchanges import Exchange, group
from context_broker.windows.packer import Frame
from context_broker.windows.records import SQL, OpenWindow, Summary
from context_broker.windows.registry import history_named
from context_broker.windows.settings import BuildType, Strategy, WindowSettings

_TURNS = {
    name: sql.format(columns=SQL["turn_columns"]) for name, sql in SQL.items() if "turns" in name
}
# Several times faster than `Turn._make`, and a window reads hundreds.
_turn: Callable[[Sequence[Any]], Turn] = partial(tuple.__new__, Turn)
# The system prompt is the first system message, and at most this many that directly follow it.
PROMPT_MESSAGES = 8
# An older exchange that could never fit is clipped to this share, so that it hides nothing else.
OVERSIZED_SHARE = 0.3
# "And then?" says too little to search by, so the turns before it join the topic.
TOPIC_EXCHANGES = 3
_STANDS_FOR = re.compile(r"\b(?:he|him|his|she|her|it|its|they|them|their)\b|\A(?:and|but)\b", re.I)
FEW_TERMS = 3
MOST_PINS = MOST_REQUESTS = 200
# The most messages that one call and its results can be.
EXCHANGE_MESSAGES = 2 * limits.TOOL_CALLS


@dataclass(frozen=True, slots=True)
class Live:
    """A window for a chat request, which brings its newest turns itself."""

    # They have their numbers and their tokens.
    turns: Sequence[Turn] = ()
    # Whether the stored system prompt goes in. A request usually brings its own.
    keeps_prompt: bool = False
    # The tool with which the model can read what is cleared, if it has one.
    reader: str | None = None
    # The last message to take from the store.
    through: int = limits.INTEGER - 1
    # The most that the layers of memory may take together.
    memory_tokens: int | None = None


class Source:
    """`docs/guides/build-types.md` lists the attributes that a builder of your own may rely on."""

    def __init__(
        self,
        services: Services,
        caller: Caller,
        window: OpenWindow,
        build_type: BuildType,
        query: str | None = None,
        live: Live | None = None,
    ) -> None:
        self.services = services
        self.caller = caller
        self.window = window
        self.build_type = build_type
        self.query = query
        self.live = live
        self.tuning = WindowSettings.of(services).tuning
        self.encoding = build_type.encoding
        self.where = {"id": window.conversation_id}
        self._prompt_range = {"prompt_from": 0, "prompt_to": 0}
        prompt = self._system_prompt()
        pinned = prompt if live is None or live.keeps_prompt else []
        self.frame = Frame.around(pinned, window.budget, self.encoding)
        self.query_vectors: Vectors = {}
        self.warnings: list[str] = []
        # What earlier reads of this window left, and what this one leaves.
        self.saved: Mapping[str, Any] = window.saved or {}
        self.to_save: dict[str, Any] = {}
        # Set by a builder that finds the summaries behind, to have the workers catch up.
        self.wants_assembly = False

    @property
    def options(self) -> dict[str, Any]:
        return self.build_type.options

    @property
    def logs_steps(self) -> bool:
        return history_named(self.build_type.history).logs_steps

    @property
    def strategy(self) -> Strategy:
        return self.window.strategy or self.build_type.compression_strategy

    @property
    def room(self) -> int:
        return self.frame.room

    @property
    def history_tokens(self) -> int:
        """The least that the history gets."""
        beside = sum(self.build_type.beside_history.values()) - self.build_type.shared
        return self.room - int(round(beside, 9) * self.room)

    @property
    def user_id(self) -> str | None:
        return self.window.user_id

    @cached_property
    def spaces(self) -> dict[str, UUID]:
        return of_member(self.services, self.caller, self.user_id)

    def home_of(self, owner: str) -> dict[str, Any]:
        """For an item's details, so that it goes when its space is closed to someone."""
        return {"space_id": self.spaces[owner]} if owner in self.spaces else {}

    @property
    def tenant(self) -> str:
        return self.caller.tenant

    @cached_property
    def topic(self) -> str:
        """What this turn is about: the caller's query, or else the newest user message."""
        if self.query and self.query.strip():
            return self.query
        recent = self.recent
        if self.request and self.request not in recent:
            recent = [self.request]
        users = (n for n in reversed(range(len(recent))) if recent[n].role == "user")
        end = next(users, len(recent) - 1) + 1
        topic = ""
        for exchange in reversed(recent[max(end - TOPIC_EXCHANGES, 0) : end]):
            if not (topic and exchange.role != "user" and names_a_topic(topic)):
                topic += _ends(exchange.turns[0].text, self.tuning.query_truncation_chars) + "\n"
                if names_a_topic(topic) and not _refers_back(topic):
                    break
        return topic

    @property
    def has_a_subject(self) -> bool:
        """Whether the user had named one before their newest turn."""
        earlier = [each for each in self.recent if each.role == "user"][:-1]
        return any(names_a_topic(each.turns[0].text[:1_000]) for each in earlier)

    @cached_property
    def utc_offset(self) -> int:
        """Of the user's clock, by their newest message."""
        if self.live:
            return 0
        rows = self.rows(SQL["newest_offset"])
        return int(rows[0][0]) if rows else 0

    @property
    def today(self) -> str:
        return str(local(datetime.now(UTC), self.utc_offset).date())

    @property
    def project(self) -> str | None:
        return self.window.project or self.caller.project

    @property
    def recent(self) -> list[Exchange]:
        """The newest exchanges, oldest first: enough to overfill the room, or all there are."""
        return self._tail[0]

    @property
    def recent_is_everything(self) -> bool:
        return self._tail[1]

    @cached_property
    def request(self) -> Exchange | None:
        """The newest user message, however long ago that was."""
        found = next((each for each in reversed(self.recent) if each.is_request), None)
        return found or next(iter(self.requests_before(self.recent, limit=1)), None)

    @cached_property
    def protected(self) -> list[Exchange]:
        """What every window holds besides its newest messages: the request, then the pins."""
        exchanges = [self.request] if self.request else []
        pins = self._turns("pinned_turns", limit=MOST_PINS + 1) if self.window.has_pins else []
        if len(pins) > MOST_PINS:
            self.warnings.append(f"Only the newest {MOST_PINS} pinned messages are kept.")
        for turn in pins[:MOST_PINS]:
            if not any(turn.id == held.id for each in exchanges for held in each.turns):
                in_company = turn.role == "tool" or turn.tool_calls
                turns = self._exchange_at(turn.sequence_number) if in_company else []
                exchanges.append(self._pinned_of(group(turns or [turn], self.encoding)[-1], pins))
        return exchanges

    @cached_property
    def sizes(self) -> list[int]:
        """For each recent exchange, the tokens from it on, and of what is protected before."""
        recent = self.recent
        sizes = list(accumulate([each.tokens for each in reversed(recent)]))[::-1]
        for held in self.protected:
            after = bisect_right(recent, held.first_sequence, key=lambda each: each.first_sequence)
            sizes[after:] = [size + held.tokens for size in sizes[after:]]
        return sizes

    def requests_before(self, exchanges: Sequence[Exchange], limit: int) -> list[Exchange]:
        """The user's messages before some exchanges, newest first: a roomful, or `limit`."""
        before = exchanges[0].first_sequence if exchanges else 0
        found = [
            turn for turn in self._brought if turn.role == "user" and turn.sequence_number < before
        ]
        found.reverse()
        if len(found) < limit and before > 1 and self.window.total_messages:
            found += self._stored_requests(before, limit)
        return group(found[:limit], self.encoding)

    def connect(self) -> AbstractContextManager[Session]:
        return self.services.db.connect(self.caller.scope)

    def rows(self, query: str, **where: object) -> list[tuple[Any, ...]]:
        """Of a statement about its conversation, which is `id`."""
        return self.services.db.rows(self.caller.scope, query, self.where | where)

    def summaries(self, earlier_chunks: int) -> list[Summary]:
        """Summaries in order, from some chunks before the recent exchanges to the newest."""
        near = self.recent[0].first_sequence
        rows = self.rows(SQL["summaries_near"], sequence=near, limit=earlier_chunks)
        return list(map(Summary._make, rows))

    def turns_between(self, after: int, before: int, limit: int, *, tokens: int) -> list[Turn]:
        """Oldest first. A message of more than `tokens` may come with only its start."""
        bounds = {"after": after, "before": min(before, self._end), "limit": limit}
        brought = (turn for turn in self._brought if after < turn.sequence_number < before)
        return [*self._turns("turns_after", **bounds, budget=tokens), *brought][:limit]

    def turns_until(self, after: int, before: int, limit: int, tokens: int) -> list[Turn]:
        """Oldest first: the last `limit` between two messages, or fewer if over `tokens`."""
        spent = {"tokens": tokens, "room": self.room, "clipped": self.room}
        stored = self._turns(
            "turns_before", after=after, before=min(before, self._end), limit=limit, **spent
        )
        brought = (turn for turn in self._brought if after < turn.sequence_number < before)
        return [*stored[::-1], *brought][-limit:]

    def last_before(self, sequence: int) -> int:
        """The sequence number before this one, passing over the system prompt."""
        first, last = self._prompt_range.values()
        return first - 1 if 0 < first <= sequence - 1 <= last else sequence - 1

    def _stored_requests(self, before: int, limit: int) -> list[Turn]:
        """A run asks twice, and one query serves both while no recent exchange is a request."""
        if (
            self.logs_steps
            and not self._brought
            and limit <= MOST_REQUESTS
            and (recent := self.recent)
            and recent[0].first_sequence <= before
            and not any(each.is_request and each.first_sequence < before for each in recent)
        ):
            return self._requests_before_recent[:limit]
        return self._user_turns(before, limit)

    @cached_property
    def _requests_before_recent(self) -> list[Turn]:
        before = self.recent[0].first_sequence
        return self._user_turns(before, MOST_REQUESTS) if before > 1 else []

    def _user_turns(self, before: int, limit: int) -> list[Turn]:
        stored = min(before, self._end)
        return self._turns("user_turns", before=stored, limit=limit, tokens=self.room)

    def _system_prompt(self) -> list[Turn]:
        if (first := self.window.system_sequence) is None:
            return []
        found = self._turns("system_turns", limit=PROMPT_MESSAGES)
        run = [turn for place, turn in enumerate(found) if turn.sequence_number == first + place]
        self._prompt_range = {"prompt_from": first, "prompt_to": first + len(run) - 1}
        return run

    @property
    def _brought(self) -> Sequence[Turn]:
        return self.live.turns if self.live else ()

    def _newest_brought(self, clipped: int) -> Sequence[Turn]:
        """Enough to fill the room twice, from the start of an exchange."""
        turns, spent = self._brought, 0
        for start in reversed(range(len(turns))):
            spent += clipped if turns[start].tokens > self.room else turns[start].tokens
            if spent > 2 * self.room and turns[start].role != "tool":
                return turns[start:]
        return turns

    @property
    def _end(self) -> int:
        return self.live.through + 1 if self.live else limits.INTEGER

    def _pinned_of(self, exchange: Exchange, pins: Sequence[Turn]) -> Exchange:
        """A pinned result brings its own call, and not those that were made beside it."""
        ids, results = {pin.id for pin in pins}, exchange.rendered[1:]
        pinned = [each for each in results if each.turn and each.turn.id in ids]
        is_answer = any(each.message["role"] == "tool" for each in pinned)
        if not is_answer or len(pinned) == len(results) or exchange.turns[0].id in ids:
            return exchange
        return with_only(exchange, pinned, self.encoding)

    def _exchange_at(self, sequence: int) -> list[Turn]:
        return self._turns("exchange_turns", sequence=sequence, limit=EXCHANGE_MESSAGES)

    @cached_property
    def _tail(self) -> tuple[list[Exchange], bool]:
        room, window = self.room, self.window
        clipped = int(room * OVERSIZED_SHARE)
        typical = window.total_tokens / window.total_messages if window.total_tokens else room
        page = int(1.25 * room / min(typical, self.tuning.tokens_per_message_estimate)) + 4
        turns = [*reversed(self._newest_brought(clipped))]
        is_enough = len(turns) < len(self._brought)
        # What stored counts must add up to. It grows when they prove to be more than is rendered.
        wanted = room
        while True:
            before = min(turns[-1].sequence_number, self._end) if turns else self._end
            found = self._turns(
                "turns_before",
                after=0,
                before=0 if is_enough else before,
                limit=page,
                tokens=wanted,
                room=room,
                clipped=clipped,
            )
            turns += found
            spent = sum([clipped if turn.tokens > room else turn.tokens for turn in found])
            everything = not is_enough and (not found or (len(found) < page and spent <= wanted))
            if not everything and (edge := turns[-1]).role == "tool":
                rest = self._exchange_at(edge.sequence_number)
                if rest and rest[0].tool_calls:
                    turns += [t for t in reversed(rest) if t.sequence_number < edge.sequence_number]
            exchanges = group(reversed(turns), self.encoding)
            large = [n for n, each in enumerate(exchanges[:-1]) if each.tokens > room]
            others = sum([each.tokens for each in exchanges])
            others -= sum(exchanges[n].tokens for n in large)
            # With little else to show, they share what is spare, in steps that keep a cache warm.
            spare = (self.history_tokens - others) // max(len(large), 1) if everything else 0
            limit = max(spare - spare % max(clipped // 2, 1), clipped)
            for n in large:
                is_followed = any(each.is_request for each in exchanges[n + 1 :])
                is_in_hand = exchanges[n].is_request and not is_followed
                most = max(limit, 2 * clipped) if is_in_hand else limit
                exchanges[n] = clip_exchange(exchanges[n], most, self.encoding) or exchanges[n]
            wanted = room - others - sum(exchanges[n].tokens for n in large)
            if everything or is_enough or wanted < 0:
                return exchanges, everything
            page *= 2

    def _turns(self, query: str, **bounds: int) -> list[Turn]:
        if bounds.get("before", limits.INTEGER) <= 1:
            return []
        where = self._prompt_range | {"budget": self.window.budget} | bounds
        rows = self.rows(_TURNS[query], **where)
        return [
            _turn(row[:-1])._replace(content=row[-1]) if row[-1] else _turn(row[:-1])
            for row in rows
        ]


def _ends(text: str, most: int) -> str:
    """A request comes before what it is about, or after it."""
    text = own_words(text).strip() or text
    return text if len(text) <= most else f"{text[: most // 2]} {text[-most // 2 + 1 :]}"


def _refers_back(text: str) -> bool:
    return len(set(terms(text))) < FEW_TERMS and bool(_STANDS_FOR.search(text))
