"""The memory that goes with a user's turn: what bears on it, and the conversation has not had."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from context_broker.chat import path, recall
from context_broker.chat.recipe import KEPT_SHARE, Recipe
from context_broker.chat.settings import ChatSettings
from context_broker.conversations.likeness import digest
from context_broker.core import tokens
from context_broker.protocols import wire
from context_broker.protocols.plan import Checkpoint, Insertion, Plan
from context_broker.protocols.turn import Turn
from context_broker.windows.account import Filling, fill
from context_broker.windows.draft import Draft, Layer, Verbatim
from context_broker.windows.exchanges import Exchange, Rendered
from context_broker.windows.layers.builder import LayerBuilder, allowances
from context_broker.windows.registry import history_named, layers_of
from context_broker.windows.retrieval import record_read
from context_broker.windows.source import Live

# The records that a quoted one is a part of, and goes with.
_HOMES = ("conversation_id", "document_id", "space_id")


def insertion_for(recipe: Recipe, plan: Plan) -> list[Insertion]:
    """For the user's newest turn, if there is anything to add."""
    position, room = recipe.position, plan.room
    asked = max(place for place, turn in enumerate(plan.turns) if turn.role == "user")
    sent = plan.turns[plan.first_whole :]
    turns = [_as_text(turn) for turn in path.numbered(position, sent, 4 * len(sent)) if turn]
    if not turns:
        return []
    ceiling = ChatSettings.of(position.services).chat.max_memory_tokens
    budget = room - plan.protocol.fixed_cost(plan.options, plan.prompts)
    live = Live(
        [turn for turn in turns if turn.role != "tool"],
        reader=recall.NAME if plan.offers_tool else None,
        through=0 if position.is_aside else turns[0].sequence_number - 1,
        memory_tokens=ceiling,
    )
    source = recipe.source(room, live, budget)
    plain = (Rendered({"role": t.role, "content": t.content}, t.tokens, t) for t in turns)
    history = Draft([Exchange([t], [each], 0) for t, each in zip(turns, plain, strict=True)])
    had = _had(plan)
    builders = (e for e in layers_of(source) if e.is_offered() and not e.follows_compaction)
    shares = {each: int(source.build_type.layers[each.name] * source.room) for each in builders}
    layers = [_news(each, history, had) for each in shares]
    record_read(source, peek=True)

    most = ceiling
    if not (plan.checkpoint or any(turn.role == "assistant" for turn in sent)):
        most = min(most, room - plan.body.tokens)  # No compaction could make room.
    fillings = fill(layers, allowances(source, shares, layers), most, had, source.encoding)
    through = 0
    if (checkpoint := plan.checkpoint) and not any(i.memory and i.through for i in plan.insertions):
        summaries = _late_summaries(recipe, checkpoint, room)
        spare = ceiling - sum(each.tokens for each in fillings)
        fillings[:0] = fill(summaries, [spare] * len(summaries), spare, had, source.encoding)
        through = checkpoint.through if summaries else 0
    own = next((turn for turn in reversed(turns) if turn.role == "user"), plan.turns[asked])
    return inserted(fillings, plan, asked, own.id, through)


def inserted(
    fillings: Sequence[Filling], plan: Plan, place: int, id_: str, through: int = 0
) -> list[Insertion]:
    """On the plan's turn at `place`, which is stored as `id_`. None is made for nothing."""
    if not (filled := [each for each in fillings if each.chosen]):
        return []
    # Today's date is said once.
    dated = next((each for each in filled if each.layer.today), None)
    layers = (each.layer if each is dated else replace(each.layer, today="") for each in filled)
    text = "\n".join(a.message(b.items())["content"] for a, b in zip(layers, filled, strict=True))
    quoted, sources = quoted_in(fillings)
    insertion = Insertion(
        depth=plan.depth + place,
        digest=digest(plan.turns[place]),
        quoted=quoted,
        sources=[*sources, id_],
        through=through,
        memory=text,
        memory_tokens=tokens.count(text),
    )
    return [insertion]


def quoted_in(fillings: Iterable[Filling]) -> tuple[dict[str, str | None], list[str]]:
    """What they show by id, and the ids of all that they came from."""
    items = [item for each in fillings for item in each.items()]
    homes = (item.details.get(name) for item in items for name in _HOMES)
    sources = {*(id_ for item in items for id_ in item.ids), *map(str, filter(None, homes))}
    return {name: item.passage for item in items for name in item.names}, sorted(sources)


def _had(plan: Plan) -> dict[str, str | None]:
    had: dict[str, str | None] = {}
    for record in plan.records:
        for name, passage in record.quoted.items():
            before = had.get(name, "")
            had[name] = None if before is None or passage is None else f"{before}\n{passage}"
    return had


def _late_summaries(recipe: Recipe, checkpoint: Checkpoint, room: int) -> list[Layer]:
    """Those that were not ready for a checkpoint go with a later turn, and leave it as it is."""
    if not checkpoint.is_behind:
        return []
    live = Live(through=checkpoint.through)
    source = recipe.source(room, live, int(room * KEPT_SHARE))
    draft = history_named(source.build_type.history).fit(source, source.history_tokens)
    summaries = [each for each in draft.layers if all(item.ids for item in each.items)]
    return [] if source.wants_assembly else summaries


def _news(builder: LayerBuilder, history: Draft, had: Verbatim) -> Layer:
    """Without what the request says itself, as one that is a copy of another chat does."""
    said = "\n".join(str(each.turns[0].content) for each in history.exchanges)
    layer = builder.layer(history)
    items = [item for item in layer.items if not item.passage or item.passage.strip() not in said]
    items = [item for item in [*builder.corrections(had), *items] if not item.repeats(had)]
    return replace(layer, items=items, today=builder.source.today)


def _as_text(turn: Turn) -> Turn:
    text = wire.plain_text(turn.content)
    cost = wire.MESSAGE_TOKENS + len(text) // wire.CHARS_A_TOKEN
    return turn._replace(content=text, tool_calls=None, original=None, tokens=cost)
