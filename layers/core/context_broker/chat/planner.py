"""The second step of a turn: which turns go whole, what stands for the rest, and what is added.

A plan takes over the records of the request before it, so that what is sent only grows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from context_broker.chat import path, recall, records
from context_broker.chat.budget import Budget, with_space_around
from context_broker.chat.compaction import compacted
from context_broker.chat.history import digest
from context_broker.chat.memory import insertion_for
from context_broker.chat.position import Position
from context_broker.chat.recipe import Recipe
from context_broker.chat.records import Earlier, Note
from context_broker.chat.settings import ChatSettings
from context_broker.core.text import Json
from context_broker.db.database import queries
from context_broker.models.port import Provider
from context_broker.protocols import thinking, wire
from context_broker.protocols.plan import Checkpoint, Plan, Record
from context_broker.protocols.turn import Turn
from context_broker.windows import seals
from context_broker.windows.source import Live

SQL = queries(__package__)

# The most of a stored history that is sent to a model of unknown size.
MOST_OF_A_GUESS = 200_000
# A conversation with a tool call among this many of its newest messages is an agent's.
RECENT_MESSAGES = 200
# A checkpoint is made again if the room has grown by this much, as for a larger model.
OUTGROWN = 1.5


class _Stored(NamedTuple):
    messages: int = 0
    tokens: int = 0
    has_prompt: bool = False
    has_calls: bool = False


@dataclass(frozen=True)
class Planner:
    position: Position
    recipe: Recipe
    provider: Provider
    model: str
    # Whether plans build on the request before. The Imperator starts afresh each time.
    inherits: bool = True
    # The part of the room that a plan may take.
    share: float = 1

    def plan(self, *, may_offer: bool = False) -> Plan:
        plan, is_remembered = self._inherited()
        if not is_remembered and self._stands(plan, may_offer):
            insertion = insertion_for(self.position, self.chosen, plan, self.room(plan))
            plan = replace(plan, insertions=[*plan.insertions, insertion]) if insertion else plan
        elif self.inherits and self.earlier and self.earlier.note.budget != self.room(plan):
            self.chosen.window(self.position, self.room(plan))
        return self.fitted(plan, may_offer=may_offer)

    def fitted(self, plan: Plan, *, may_offer: bool) -> Plan:
        """The plan as it is for as long as it can stay so, and otherwise compacted."""
        if self._stands(plan, may_offer):
            return plan
        return compacted(self.position, self.chosen, plan, self.room(plan), may_offer=may_offer)

    def room(self, plan: Plan | None = None) -> int:
        """The tokens that a whole request may take."""
        room = self.budget.room()
        if room.tokens is not None:
            return room.fixed + int(room.tokens * self.share)
        guess = room.fixed + int(self._guess * self.share)
        return max(guess, plan.checkpoint.room) if plan and plan.checkpoint else guess

    def made(self, plan: Plan) -> list[Record]:
        """The records that are this request's own."""
        inherited = {each.id for each in self.earlier.records} if self.earlier else set()
        return [each for each in plan.records if each.id not in inherited]

    def note(self, plan: Plan) -> Note:
        caller, turns = self.position.caller, plan.turns
        return Note(
            plan.protocol.name,
            self.model,
            self.chosen.build_type,
            self.room(plan) if self.position.exists else 0,
            plan.body.tokens,
            depth=plan.depth + len(turns) - 1,
            digest=digest(turns[-1]) if turns else "",
            turns=sum(bool(turn.id) or not self._fills_in for turn in turns[plan.first_whole :]),
            is_whole_path=self._fills_in and self._path.is_whole,
            hidden=len(plan.hidden),
            agent=caller.agent,
            project=caller.project,
        )

    @cached_property
    def budget(self) -> Budget:
        own = self.chosen.definition(self.position).max_context_tokens
        configured = self.recipe.max_tokens or (None if own == "auto" else own)
        reserve = ChatSettings.of(self.position.services).tuning.reply_reserve_tokens
        return Budget(self.position.request, self.provider, self.model, configured, reserve)

    @cached_property
    def chosen(self) -> Recipe:
        request = self.position.request
        if request.is_housekeeping:
            return replace(self.recipe, build_type="passthrough")
        is_at_work = request.is_an_agents or self._stored.has_calls
        for_agents = self.recipe.agent_build_type
        return (
            replace(self.recipe, build_type=for_agents)
            if for_agents and is_at_work
            else self.recipe
        )

    @cached_property
    def earlier(self) -> Earlier | None:
        position = self.position
        if not (self.inherits and position.exists):
            return None
        with position.services.db.connect(position.caller.scope) as session:
            return records.earlier_for(session, position, with_preambles=self._keeps_prompt)

    def _stands(self, plan: Plan, may_offer: bool) -> bool:
        room, most, checkpoint = self.budget.room(), self.room(plan), plan.checkpoint
        if checkpoint is None:
            if room.tokens is None and self.share == 1 and not self._fills_in:
                return True
            return not plan.has_earlier and plan.body.tokens <= most
        is_outgrown = not room.is_guess and most > OUTGROWN * checkpoint.room
        return plan.body.tokens <= most and not is_outgrown and (may_offer or not plan.offers_tool)

    def _inherited(self) -> tuple[Plan, bool]:
        """And whether memory has been looked up for the user's request that is in hand."""
        position, request, earlier = self.position, self.position.request, self.earlier
        plan = Plan(
            request.protocol,
            request.options,
            request.prompts,
            request.turns,
            tool=recall.TOOL,
            unseen=position.unseen,
            is_bare=request.is_bare,
        )
        plan = self._filled_in(plan) if self._fills_in else plan
        turns = plan.turns
        asked = next((n for n in reversed(range(len(turns))) if turns[n].role == "user"), None)
        is_remembered = asked is None or request.is_housekeeping
        if earlier and (last := _place_of(earlier.note.digest, turns, position.unseen)) is not None:
            depth = earlier.note.depth - last
            checkpoint, insertions = earlier.placed(turns, depth)
            if checkpoint and (self._is_needless(checkpoint, plan)):
                checkpoint, insertions = None, []
            plan = replace(plan, depth=depth, checkpoint=checkpoint, insertions=insertions)
            due = [each for each in earlier.records if each.depth < depth + len(turns)]
            has_lost = earlier.has_lost or len(plan.records) < len(due)
            if asked is not None and asked <= last:
                has_its_own = any(each.depth == depth + asked for each in insertions)
                is_remembered |= not has_lost or has_its_own or asked < plan.first_whole
        return replace(plan, seals=self._seals(plan)), is_remembered

    def _is_needless(self, checkpoint: Checkpoint, plan: Plan) -> bool:
        """Whether the whole history fits again, since the model is a larger one."""
        is_outgrown = self.room() > OUTGROWN * checkpoint.room and not self.budget.room().is_guess
        return is_outgrown and self._stands(plan, may_offer=False)

    def _seals(self, plan: Plan) -> dict[str, thinking.Seal]:
        items = [item for turn in plan.turns[plan.first_whole :] for item in turn.items]
        items += [item for each in plan.insertions for item in each.rounds]
        if not (signatures := [*filter(None, map(thinking.signature_in, items))]):
            return {}
        with self.position.services.db.connect(self.position.caller.scope) as session:
            return seals.find(session, signatures)

    def _filled_in(self, plan: Plan) -> Plan:
        """For a client that leaves its history to us."""
        position, request = self.position, self.position.request
        # Back to the turn that the last checkpoint hangs on, and enough for a new one.
        count, enough = (
            position.unseen + (self.earlier.note.turns if self.earlier else 0) + 2,
            self.room(),
        )
        with position.services.db.connect(position.caller.scope) as session:
            stored = self._path.turns(session, count, enough)
        has_earlier = sum(turn.tokens for turn in stored[:-1]) > enough
        source = self.chosen.source(position, self.room(), Live(keeps_prompt=True))
        system = source.frame.system
        prompt_ids = {turn.id for turn in system.turns} if system else ()
        stored = [turn for turn in stored if turn.id not in prompt_ids]
        waiting = [each.turn for each in position.unstored]
        own = stored[len(stored) - len(request.current) :]
        if not waiting and list(map(digest, own)) == list(map(digest, request.current)):
            # A retry may come with other marks, or with another late instruction.
            for place, turn in enumerate(request.current, len(stored) - len(own)):
                stored[place] = stored[place]._replace(original=turn.original)
        turns = path.written(request.protocol, [*stored, *waiting])
        plan = replace(plan, turns=turns, has_earlier=has_earlier, is_bare=False)
        if not (system and self._keeps_prompt):
            return plan
        options, prompts = self._last_prompt(plan)
        if system.rendered[0].clipped or not (prompts or options != plan.options):
            text = wire.text_of(system.rendered[0].message["content"])
            options, prompts = request.protocol.with_prompt(plan.options, text)
        return replace(plan, options=options, prompts=prompts)

    def _last_prompt(self, plan: Plan) -> tuple[Json, Sequence[Json]]:
        """As it was sent, which the stored one's text may not be."""
        protocol, sent = plan.protocol, self.earlier.preamble if self.earlier else {}
        name = "" if protocol.has_passing_prompt else protocol.prompt_field or ""
        return plan.options | ({name: sent[name]} if name in sent else {}), sent.get(
            protocol.field, []
        )

    @property
    def _path(self) -> path.Path:
        position = self.position
        is_whole = not (position.request.after or position.is_aside)
        return path.Path(position.conversation_id, position.question, is_whole)

    @cached_property
    def _guess(self) -> int:
        """For a model of unknown size. The steps are few, so that a request seldom changes."""
        request = self.position.request
        wanted = with_space_around(request.current)
        if request.is_transparent:
            wanted = max(wanted, min(2 * self._stored.tokens, MOST_OF_A_GUESS))
        guess = self.chosen.definition(self.position).fallback_tokens
        while guess < wanted:
            guess *= 2
        return guess

    @cached_property
    def _stored(self) -> _Stored:
        """Empty for a client whose request is all that it wants the model to see."""
        position, request = self.position, self.position.request
        is_named = request.conversation or request.window
        sends_only_news = request.continues or (is_named and not position.history.answered)
        may_leave_out = sends_only_news or not request.is_transparent
        if not (position.exists and may_leave_out) or request.client:
            return _Stored()
        where = {"id": position.conversation_id, "recent": RECENT_MESSAGES}
        rows = position.services.db.rows(position.caller.scope, SQL["stored"], where)
        return _Stored(*rows[0]) if rows else _Stored()

    @property
    def _keeps_prompt(self) -> bool:
        """A client that sends no prompt, and only its newest turns, relies on the stored one."""
        request = self.position.request
        relies = request.continues or not (request.lasting_prompt or self.position.history.answered)
        return self._stored.has_prompt and relies and not request.prompts

    @property
    def _fills_in(self) -> bool:
        position, stored = self.position, self._stored
        more = stored.messages - stored.has_prompt + len(position.unstored) > len(position.history)
        return more or self._keeps_prompt or bool(position.request.after)


def _place_of(wanted: str, turns: Sequence[Turn], unseen: int) -> int | None:
    places = reversed(range(len(turns) - unseen))
    return next((place for place in places if digest(turns[place]) == wanted), None)
