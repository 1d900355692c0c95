"""Compacting a request that no longer fits: a window is packed once, and kept as a checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from context_broker.chat import memory, path, recall
from context_broker.chat.erasure import SQL
from context_broker.chat.recipe import KEPT_SHARE, Recipe
from context_broker.chat.request import items_of
from context_broker.chat.settings import ChatSettings
from context_broker.chat.threads import Position
from context_broker.chat.writer import checked
from context_broker.conversations.likeness import digest
from context_broker.core import limits
from context_broker.core.text import Json, clean_json
from context_broker.models.port import OVERFLOW, Relayed
from context_broker.protocols import measures, thinking
from context_broker.protocols.media import media_in
from context_broker.protocols.plan import Checkpoint, Plan
from context_broker.protocols.turn import Turn
from context_broker.windows.exchanges import Rendered, as_shown
from context_broker.windows.packer import Window, pack
from context_broker.windows.registry import history_named
from context_broker.windows.retrieval import draft_of, record_read
from context_broker.windows.source import Live, Source

# A window is packed again, smaller, if it is too large in its protocol.
FITTINGS = 5
# Of what the request in hand leaves. A compaction that used more would soon need another.
FULLEST_SHARE = 0.8
# For the tools and instructions that came in the middle of the history.
LASTING_SHARE = 0.3


def compacted(recipe: Recipe, plan: Plan, room: int, *, may_offer: bool) -> Plan:
    protocol, position, request = plan.protocol, recipe.position, recipe.position.request
    turns = _stored_forms(position, plan)
    beside = protocol.fixed_cost(plan.options, plan.prompts) + measures.cost_of_items(plan.hidden)
    tool = protocol.schema_cost({"tools": [protocol.tool(**recall.TOOL)]})
    # In a very small window, the tool would take more than it could give back.
    may_offer = may_offer and bool(plan.hidden or tool < (room - beside) * recall.RESULT_SHARE)
    beside += tool if may_offer else 0
    most = int((room - beside) * (1 - protocol.framing))
    in_hand = measures.cost_of_items(items_of(request.in_hand))
    kept, fullest = (
        min(in_hand + int((most - in_hand) * s), most) for s in (KEPT_SHARE, FULLEST_SHARE)
    )
    # A history that logs its steps leaves room to grow by itself, once it has to compact.
    leaves_room = request.is_an_agents and history_named(recipe.definition.history).logs_steps
    budget = most if leaves_room else kept
    brought = [turn for turn in turns if turn]
    through = 0 if position.is_aside or not brought else brought[0].sequence_number - 1
    ceiling = ChatSettings.of(position.services).chat.max_memory_tokens
    live = Live(brought, False, recall.NAME if may_offer else None, through, ceiling)
    steps = plan.checkpoint and plan.checkpoint.steps
    if plan.checkpoint and not steps:  # A stored one is read without them.
        steps = next((each for (each,) in position.rows(SQL["steps"], id=plan.checkpoint.id)), None)
    for _ in range(FITTINGS):
        source = recipe.source(room, live, budget)
        source.saved = {"steps": steps}
        window = pack(source.frame, draft_of(source))
        made = _Freezing(position, plan, turns, source, window).plan(room, may_offer)
        if (excess := made.body.tokens - room) > 0 and budget > limits.MIN_BUDGET:
            budget = min(window.tokens, budget) - excess
        elif window.tokens > fullest and budget > kept:
            budget = kept
        else:
            break
    record_read(source, peek=True)
    _require_attachments(position, window, room - beside)
    return made


def _stored_forms(position: Position, plan: Plan) -> list[Turn | None]:
    """As the packer takes them, and without the thinking, which no checkpoint leaves valid."""
    found: list[Turn | None] = []
    offset = None
    for turn in path.numbered(position, plan.turns):
        if turn is not None:
            turn = turn.with_items(plan.protocol.name, list(map(thinking.without, turn.items)))
            plain = checked(turn._replace(original=None).fields(), plan.protocol.field)
            turn = turn._replace(content=plain.content, tool_calls=plain.tool_calls)
            offset = turn.token_offset if offset is None else offset
            turn = turn._replace(tokens=measures.cost_of_items(turn.items), token_offset=offset)
            offset += turn.tokens
        found.append(turn)
    return found


@dataclass(frozen=True, slots=True)
class _Freezing:
    """Dividing a window into a checkpoint, the memory for the request, and turns that go whole."""

    position: Position
    old: Plan
    turns: Sequence[Turn | None]
    source: Source
    window: Window

    def plan(self, room: int, may_offer: bool) -> Plan:
        old, window, protocol = self.old, self.window, self.old.protocol
        first, start, asked = self._whole_end()
        late = [each for each in window.fillings if each.layer.late and asked is not None]
        texts = [each.message() for each in late if each.chosen]
        rendered = [each for each in window.rendered if each.turn or each.message not in texts]
        start -= sum(each.message in texts for each in window.rendered[:start])
        pieces = protocol.pieces(as_shown(rendered))
        items = protocol.items_of(pieces[:start])
        lasting = self._lasting(first, room)
        # Before the first reply, which is the one place where every protocol takes them.
        place = sum(1 for _ in takewhile(lambda item: item.get("role") == "user", items))
        joins = any(piece.joins for piece in pieces[start : start + 1])
        place = 0 if joins and place == len(items) and protocol.prompt_field != "system" else place
        items[place:place] = [item for item in lasting if item not in items]

        quoted, sources = memory.quoted_in(each for each in window.fillings if each not in late)
        held = (each for each in rendered[:start] if each.turn and not each.clipped)
        is_cleared = self.source.window.total_messages > 0 and self._has_cleared()
        checkpoint = Checkpoint(
            depth=old.depth + first - 1,
            digest=digest(old.turns[first - 1]) if first else "",
            quoted=quoted | dict.fromkeys(each.turn.id for each in held if each.turn),
            sources=sources,
            through=max(self.position.through + len(self.position.waiting), 1),
            memory_tokens=sum(f.tokens for f in window.fillings if f.layer.today and f not in late),
            items=clean_json(items),
            stable=len(protocol.items_of(pieces[: min(window.stable, start)])),
            joins=joins,
            offers_tool=may_offer and (is_cleared or bool(old.hidden)),
            room=room,
            lasting=lasting,
            is_behind=self.source.wants_assembly,
            cuts_current_turn=self._cuts_current_turn(),
            steps=self.source.to_save.get("steps"),
        )
        # The model has yet to read what our tool gave it beside the client's own.
        unread = old.depth + len(old.turns) - len(self.position.request.current) - 1
        is_due = old.turns[-1].role == "tool" and unread > checkpoint.depth
        insertions = [each for each in old.insertions if is_due and each.depth == unread]
        if asked is not None and (turn := self.turns[asked]):
            insertions[:0] = memory.inserted(late, old, asked, turn.id)
        return replace(old, room=room, checkpoint=checkpoint, insertions=insertions)

    def _whole_end(self) -> tuple[int, int, int | None]:
        """Where the turns that go whole begin, among the plan's and among the window's messages.

        And the place of the user's newest turn, if it is one of them.
        """
        rendered, first = self.window.rendered, len(self.turns)
        late = [each.message() for each in self.window.fillings if each.layer.late and each.chosen]
        found: tuple[int, int, int | None] = first, len(rendered), None
        for start in reversed(range(len(rendered))):
            each, turn = rendered[start], self.turns[first - 1] if first else None
            if each.turn is None and each.message in late and found[2] == first:
                continue
            if not turn or each.clipped or each.original is not turn.original:
                break
            first -= 1
            if turn.role != "tool":
                is_asked = turn.role == "user" and found[2] is None
                found = first, start, first if is_asked else found[2]
        return found

    def _lasting(self, first: int, room: int) -> list[Json]:
        """The newest, where a client repeats an instruction or sends more than can be kept."""
        old, spare = self.old, room * LASTING_SHARE
        earlier = old.checkpoint.lasting if old.checkpoint and old.has_earlier else ()
        if old.has_earlier and not old.checkpoint:
            earlier = path.instructions_before(self.position, old.turns[0])
        kept: list[Json] = []
        for item in reversed(old.protocol.lasting([*earlier, *items_of(old.turns[:first])])):
            cost = measures.of_item(item).tokens
            # Text can be done without. A tool, or the provider's own compaction, cannot.
            if item not in [*kept, *old.prompts] and (cost <= spare or "content" not in item):
                kept.insert(0, item)
                spare -= cost
        return kept

    def _has_cleared(self) -> bool:
        shown = [each for each in self.window.rendered if each.turn]
        is_everything = self.source.recent_is_everything and len(shown) >= sum(
            len(each.turns) for each in self.source.recent
        )
        return not is_everything or any(each.clipped for each in shown)

    def _cuts_current_turn(self) -> bool:
        current, asked, calling = _in_hand(self.window)
        is_short = len(current) < len(self.position.request.current)
        return is_short or any(each.clipped for each in (*current, *asked, *calling))


def _in_hand(window: Window) -> tuple[list[Rendered], list[Rendered], list[Rendered]]:
    """The turns since the last answer, the user's request, and the calls that are answered."""
    said = [each for each in reversed(window.rendered) if each.turn]
    current = [*takewhile(lambda each: each.turn and each.turn.role != "assistant", said)]
    asked = [each for each in said if each.turn and each.turn.role == "user"][:1]
    return current, asked, [e for e in said[len(current) :][:1] if e.turn and e.turn.tool_calls]


def _require_attachments(position: Position, window: Window, room: int) -> None:
    protocol, sent = position.request.protocol, items_of(position.request.in_hand)
    current, asked, _ = _in_hand(window)
    shown = [*current, *(each for each in asked if each not in current)]
    if media_in(sent) > sum(media_in(protocol.items_for(each.shown)) for each in shown):
        raise Relayed(
            f"An attachment does not fit. With it, the newest turn is about "
            f"{measures.cost_of_items(sent):,} tokens, and there is room for {room:,}. "
            "Send a smaller one, or use a model with a larger context.",
            400,
            code=OVERFLOW,
        )
