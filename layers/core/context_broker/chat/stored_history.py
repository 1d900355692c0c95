"""The history of a client that leaves it to the broker, and sends only its newest turns."""

from dataclasses import dataclass, replace

from context_broker.chat.path import SQL, turns_to
from context_broker.chat.position import Position
from context_broker.chat.recipe import Recipe
from context_broker.chat.records import Earlier
from context_broker.chat.request import items_of
from context_broker.conversations.likeness import digest
from context_broker.protocols.cache_marks import unmarked
from context_broker.protocols.plan import Plan
from context_broker.windows.exchanges import written
from context_broker.windows.source import Live

# A conversation with a tool call among this many of its newest messages is an agent's.
RECENT_MESSAGES = 200


@dataclass(frozen=True, slots=True)
class StoredHistory:
    position: Position
    messages: int = 0
    tokens: int = 0
    has_prompt: bool = False
    has_calls: bool = False

    @classmethod
    def of(cls, position: Position) -> "StoredHistory":
        """Empty for a client whose request is all that it wants the model to see."""
        request = position.request
        is_named = request.conversation or request.window
        sends_only_news = request.continues or (is_named and not position.history.answered)
        may_leave_out = sends_only_news or not request.is_transparent
        if not (position.exists and may_leave_out) or request.client:
            return cls(position)
        rows = position.rows(SQL["stored"], recent=RECENT_MESSAGES)
        return cls(position, *rows[0]) if rows else cls(position)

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
        system = recipe.source(position, room, live).frame.system if self.has_prompt else None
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
