"""The second step of a turn: which turns go whole, what stands for the rest, and what is added.

A plan takes over the records of the request before it, so that what is sent only grows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from context_broker.chat import recall, records
from context_broker.chat.budget import Budget, with_space_around
from context_broker.chat.compaction import compacted
from context_broker.chat.memory import insertion_for
from context_broker.chat.path import SQL, turns_to
from context_broker.chat.recipe import Recipe
from context_broker.chat.records import Earlier, Note
from context_broker.chat.request import items_of
from context_broker.chat.settings import ChatSettings, WindowChoice
from context_broker.chat.threads import Position
from context_broker.conversations.likeness import digest
from context_broker.models.port import Provider
from context_broker.protocols.cache_marks import unmarked
from context_broker.protocols.plan import Checkpoint, Plan
from context_broker.windows import seals
from context_broker.windows.exchanges import written
from context_broker.windows.source import Live

# The most of a stored history that is sent to a model of unknown size.
MOST_OF_A_GUESS = 200_000
# A checkpoint is made again if the room has grown by this much, as for a larger model.
OUTGROWN = 1.5
# A conversation with a tool call among this many of its newest messages is an agent's.
RECENT_MESSAGES = 200


@dataclass(frozen=True, slots=True)
class StoredHistory:
    """Of a client that leaves its history to the broker, and sends only its newest turns."""

    position: Position
    messages: int = 0
    tokens: int = 0
    has_prompt: bool = False
    has_calls: bool = False

    @property
    def keeps_prompt(self) -> bool:
        """A client that sends no prompt, and only its newest turns, relies on the stored one."""
        request = self.position.request
        relies = request.continues or not (request.opening or self.position.history.answered)
        return self.has_prompt and relies and not request.prompts

    @property
    def is_needed(self) -> bool:
        position = self.position
        turns = self.messages - 1 if self.has_prompt else self.messages
        more = turns + len(position.unstored) > len(position.history)
        return more or self.keeps_prompt or bool(position.request.after)

    def filling(self, plan: Plan, recipe: Recipe, room: int, earlier: Earlier | None) -> Plan:
        position, protocol, current = self.position, plan.protocol, self.position.request.current
        # Back to the turn that the last checkpoint hangs on, and enough for a new one.
        count = position.unseen + (earlier.note.turns if earlier else 0) + 2
        end, is_whole = (position.conversation_id, position.question), not position.request.after
        with position.services.db.connect(position.caller.scope) as session:
            stored = turns_to(session, *end, count, room, is_whole=is_whole)
        has_earlier = sum(turn.tokens for turn in stored[:-1]) > room
        live = Live(keeps_prompt=True)
        system = recipe.source(room, live).frame.system if self.has_prompt else None
        prompt_ids = {turn.id for turn in system.turns} if system else ()
        stored = [turn for turn in stored if turn.id not in prompt_ids]
        stored += [each.turn for each in position.unstored]
        turns = written(protocol, stored)
        first = len(turns) - len(current)
        # Only the client's newest cache marks go, since a request may have but a few.
        turns = [each.with_items(protocol.name, unmarked(each.items)) for each in turns]
        if list(map(digest, turns[first:])) == list(map(digest, current)):
            for place, turn in enumerate(current, first):
                turns[place] = turns[place]._replace(original=turn.original)
        if system and self.keeps_prompt:
            items = items_of([written(protocol, [each])[0] for each in system.turns])
            if (kept := system.rendered[0]).clipped:
                items = [*(i for i in items if "content" not in i), *protocol.written(kept.message)]
            options, prompts = protocol.with_opening(plan.options, items)
            plan = replace(plan, options=options, prompts=prompts)
        return replace(plan, turns=turns, has_earlier=has_earlier, is_bare=False)


@dataclass(frozen=True)
class Planner:
    position: Position
    choice: WindowChoice
    provider: Provider
    model: str
    # Whether plans build on the request before. The Imperator starts afresh each time.
    inherits: bool = True
    # The part of the room that a plan may take.
    share: float = 1

    def plan(self, *, may_offer: bool = False) -> Plan:
        plan, is_remembered = self._inherited()
        if not is_remembered and self._stands(plan, may_offer):
            if added := insertion_for(self.recipe, plan):
                plan = replace(plan, insertions=[*plan.insertions, *added])
        elif self.earlier and self.earlier.note.budget != plan.room:
            self.recipe.window(plan.room)
        return self.fitted(plan, may_offer=may_offer)

    def fitted(self, plan: Plan, *, may_offer: bool) -> Plan:
        """The plan as it is for as long as it can stay so, and otherwise compacted."""
        if self._stands(plan, may_offer):
            return plan
        refused_by = plan.checkpoint and plan.checkpoint.refused_by
        plan = compacted(self.recipe, plan, self.room(plan), may_offer=may_offer)
        if plan.checkpoint and (self.budget.most or refused_by == self.model):
            return replace(plan, checkpoint=replace(plan.checkpoint, refused_by=self.model))
        return plan

    def room(self, plan: Plan | None = None) -> int:
        """The tokens that a whole request may take."""
        room = self.budget.room()
        if plan and plan.checkpoint and plan.checkpoint.refused_by == self.model:
            return min(plan.checkpoint.room, self.room())
        if room.tokens is not None:
            return room.fixed + int(room.tokens * self.share)
        guess = room.fixed + int(self._guess * self.share)
        return max(guess, plan.checkpoint.room) if plan and plan.checkpoint else guess

    def new_checkpoint(self, plan: Plan) -> Checkpoint | None:
        return None if self.earlier and plan.checkpoint in self.earlier.records else plan.checkpoint

    def memory_tokens(self, plan: Plan) -> int:
        """What memory adds to this turn."""
        first = plan.depth + len(plan.turns) - len(self.position.request.current)
        added = [self.new_checkpoint(plan), *(i for i in plan.insertions if i.depth >= first)]
        return sum(each.memory_tokens for each in added if each)

    def note(self, plan: Plan) -> Note:
        caller, turns, is_stored = self.position.caller, plan.turns, self._stored.is_needed
        whole = turns[plan.first_whole :]
        return Note(
            plan.protocol.name,
            self.model,
            self.recipe.build_type,
            plan.room if self.position.exists else 0,
            plan.body.tokens,
            depth=plan.depth + len(turns) - 1,
            digest=digest(turns[-1]) if turns else "",
            turns=len(whole) - (sum(not turn.id for turn in whole) if is_stored else 0),
            is_whole_path=is_stored and not self.position.request.after,
            hidden=len(plan.hidden),
            agent=caller.agent,
            project=caller.project,
            groups=caller.groups,
        )

    @cached_property
    def budget(self) -> Budget:
        sizes = self.choice.max_context_tokens, self.recipe.definition.max_context_tokens
        configured = next((size for size in sizes if size != "auto"), None)
        reserve = ChatSettings.of(self.position.services).tuning.reply_reserve_tokens
        return Budget(self.position.request, self.provider, self.model, configured, reserve)

    @cached_property
    def recipe(self) -> Recipe:
        position, choice, request = self.position, self.choice, self.position.request
        if request.is_housekeeping or position.is_alone:
            return Recipe(position, "passthrough", choice.participant_id)
        is_at_work = request.is_an_agents or self._stored.has_calls
        build_type = choice.for_agents if is_at_work else choice.build_type
        return Recipe(position, build_type, choice.participant_id)

    @cached_property
    def earlier(self) -> Earlier | None:
        may_have = self.inherits and self.position.exists
        return records.earlier_for(self.position) if may_have else None

    def _stands(self, plan: Plan, may_offer: bool) -> bool:
        if plan.checkpoint is None:
            if plan.has_earlier:
                return False
            if self.budget.room().tokens is None and self.share == 1 and not self._stored.is_needed:
                return True  # Only the provider can say that it is too long.
        return plan.body.tokens <= self.room(plan) and (may_offer or not plan.offers_tool)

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
        if self._stored.is_needed:
            plan = self._stored.filling(plan, self.recipe, self.room(), earlier)
        if position.is_alone:
            return replace(plan, room=self.room(plan)), True
        turns = plan.turns
        asked = next((n for n in reversed(range(len(turns))) if turns[n].role == "user"), None)
        is_remembered = asked is None or request.is_housekeeping
        seen = reversed(range(len(turns) - position.unseen))
        last = next((n for n in seen if earlier and digest(turns[n]) == earlier.note.digest), None)
        if earlier and last is not None:
            depth = earlier.note.depth - last
            checkpoint, insertions = earlier.placed(turns, depth)
            may_grow = checkpoint and checkpoint.refused_by != self.model
            is_outgrown = checkpoint and may_grow and self.room() > OUTGROWN * checkpoint.room
            if is_outgrown and not self.budget.room().is_guess:
                checkpoint, insertions = None, []
            plan = replace(plan, depth=depth, checkpoint=checkpoint, insertions=insertions)
            due = [each for each in earlier.records if each.depth < depth + len(turns)]
            has_lost = earlier.has_lost or len(plan.records) < len(due)
            if asked is not None and asked <= last:
                has_its_own = any(each.depth == depth + asked for each in insertions)
                is_remembered |= not has_lost or has_its_own or asked < plan.first_whole
        found = seals.find(position.services.db, position.caller.scope, plan.signatures)
        return replace(plan, seals=found, room=self.room(plan)), is_remembered

    @cached_property
    def _guess(self) -> int:
        """For a model of unknown size. The steps are few, so that a request seldom changes."""
        request = self.position.request
        wanted = with_space_around(request.current)
        if request.is_transparent:
            wanted = max(wanted, min(2 * self._stored.tokens, MOST_OF_A_GUESS))
        guess = self.recipe.definition.fallback_tokens
        while guess < wanted:
            guess *= 2
        return guess

    @cached_property
    def _stored(self) -> StoredHistory:
        """Empty for a client whose request is all that it wants the model to see."""
        position, request = self.position, self.position.request
        is_named = request.conversation or request.window
        sends_only_news = request.continues or (is_named and not position.history.answered)
        may_leave_out = sends_only_news or not request.is_transparent
        is_read = position.exists and may_leave_out and not request.client
        rows = position.rows(SQL["stored"], recent=RECENT_MESSAGES) if is_read else []
        return StoredHistory(position, *rows[0]) if rows else StoredHistory(position)
