"""Packing a draft into a budget. Every window leaves through here, and nothing here does I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from context_broker.conversations.records import indexed_text
from context_broker.core.tokens import EncodingName
from context_broker.protocols import PROTOCOLS, wire
from context_broker.protocols.turn import Turn
from context_broker.windows.account import HELD, SYSTEM, Filling, Tier, fill
from context_broker.windows.clips import clip_alone, clip_exchange
from context_broker.windows.draft import Draft, Layer, ToolItem, ToolLayer
from context_broker.windows.exchanges import (
    ROLE,
    Exchange,
    Rendered,
    added_message,
    as_quote,
    group,
)
from context_broker.windows.explanation import Choices, Explanation

# Providers add these after the last message, to start the reply.
REPLY_TOKENS = 3
# What the other layers may keep when the newest message has to be clipped anyway.
BESIDE_A_CLIPPED_MESSAGE = 0.3
# What the newest result keeps even if the request must be clipped for it.
NEWEST_SHARE, LEAST_NEWEST_TOKENS = 0.05, 60
ROOM_FOR_A_NOTE = 120
# The shortest note, the shortest clipped message and the start of the reply.
BESIDE_THE_PROMPT = 21


@dataclass(frozen=True, slots=True)
class Frame:
    """A budget, with the system prompt already pinned in it."""

    budget: int
    encoding: EncodingName
    system: Exchange | None = None

    @classmethod
    def around(cls, prompts: Sequence[Turn], budget: int, encoding: EncodingName) -> "Frame":
        if not prompts:
            return cls(budget, encoding)
        if len(prompts) == 1:
            [whole] = group(prompts, encoding)[0].rendered
        else:
            message = {"role": "system", "content": "\n\n".join(each.text for each in prompts)}
            whole = Rendered(message, wire.cost(message, encoding), prompts[0])
        pinned = clip_alone(whole, min(budget // 2, budget - BESIDE_THE_PROMPT), encoding)
        return cls(budget, encoding, Exchange.of(prompts, [pinned]))

    @property
    def room(self) -> int:
        """The tokens that the layers and the recent messages share."""
        return self.budget - REPLY_TOKENS - (self.system.tokens if self.system else 0)


def room_beside(newest: Exchange, room: int) -> int:
    """The most that everything but the newest exchange may take."""
    if newest.tokens <= room:
        return room - newest.tokens
    if len(newest.rendered) > 1 and newest.rendered[-1].tokens <= room:
        # The newest message can stay whole, if the rest of its exchange gives way.
        spare = room - newest.rendered[-1].tokens
        return int(spare * BESIDE_A_CLIPPED_MESSAGE)
    return int(room * BESIDE_A_CLIPPED_MESSAGE)


@dataclass(frozen=True, slots=True)
class Window:
    rendered: list[Rendered]
    tiers: dict[str, Tier]
    warnings: list[str]
    explanation: Explanation | None
    tools: Sequence[ToolItem] = ()
    # How many of the first messages a compaction leaves as they are.
    stable: int = 0
    fillings: Sequence[Filling] = ()

    @property
    def tokens(self) -> int:
        return sum(tier.tokens for tier in self.tiers.values())

    @property
    def messages(self) -> list[wire.ChatMessage]:
        """An OpenAI message list, with what its providers added to their own replies."""
        chat = PROTOCOLS["chat"]
        return [
            message
            for each in self.rendered
            for message in (chat.items_for(each.shown) if each.original else (each.message,))
        ]


def pack(frame: Frame, draft: Draft, *, explain: bool = False) -> Window:
    """The system prompt, the newest exchange and what is held, each layer's share, older turns."""
    window, room = _packed(frame, draft, explain), frame.budget
    # What the notes take is known only once the gaps are.
    while (excess := window.tokens - frame.budget) > 0 and room > frame.budget // 2:
        window = _packed(replace(frame, budget=(room := room - excess)), draft, explain)
    return window if excess <= 0 else _packed(frame, draft, explain, has_notes=False)


def _packed(frame: Frame, draft: Draft, explain: bool, *, has_notes: bool = True) -> Window:
    encoding = frame.encoding
    held = _fit_held(frame, draft)
    room = frame.room - sum(each.tokens for each in held.values())
    unreserved = room_beside(draft.exchanges[-1], room) if draft.exchanges else room
    reserved, beside = [0] * len(draft.layers), room
    # Summaries are served first, because a promise rests on them.
    for place, layer in sorted(enumerate(draft.layers), key=lambda each: not each[1].covers):
        unreserved = unreserved if layer.covers else min(unreserved, max(beside, 0))
        share = min(max(round(layer.share * frame.room), 0), unreserved)
        reserved[place] = min(layer.demand(encoding, enough=share), share)
        unreserved -= reserved[place]
        if layer.covers:  # No later layer may open a gap between it and the verbatim messages.
            wanted = sum(e.tokens for e in draft.exchanges if e.first_sequence not in held)
            beside = room - wanted - sum(reserved)

    recent = _fit_recent(draft.exchanges, held, room - sum(reserved), encoding)
    older = [held[first] for first in sorted(held) if first < recent[0].first_sequence]
    system = [frame.system] if frame.system else []
    verbatim = [each for exchange in (*system, *older, *recent) for each in exchange.rendered]
    shown = {r.turn.id: _remainder(r) if r.clipped else None for r in verbatim if r.turn}
    shown |= {turn.id: None for each in system for turn in each.turns}

    spare = frame.room - sum([exchange.tokens for exchange in (*older, *recent)])
    fillings = fill(draft.layers, reserved, spare, shown, encoding)

    rendered, stable, notes = _in_order(frame, fillings, older, recent, has_notes)
    tiers = {SYSTEM: _tier_of(system)} if system else {}
    if older:
        tiers[HELD] = Tier(tokens=_tier_of(older).tokens, ids=_tier_of(older).ids)
    tiers |= {each.layer.name: each.tier() for each in fillings if not each.layer.late}
    tiers[draft.verbatim_name] = _tier_of(recent, REPLY_TOKENS + notes)
    tiers |= {each.layer.name: each.tier() for each in fillings if each.layer.late}
    warnings = [*draft.warnings, *_clip_warnings(verbatim)]
    warnings += [
        f"The budget leaves no room for message {each.first_sequence}, a request or a pin."
        for each in draft.held
        if each.turns[0].id not in shown
    ]
    warnings += [
        f"The budget leaves no room for {each.layer.name}. Raise max_tokens."
        for each in fillings
        if each.layer.covers and not each.chosen
    ]
    if recent and len(recent[-1].turns) < len(draft.exchanges[-1].turns):
        warnings.append("The budget leaves no room for all of the newest tool calls.")
    choices = frame.system, draft.verbatim_name, older, recent, fillings, shown, encoding
    return Window(
        rendered=rendered,
        tools=[item for each in fillings for item in each.items() if isinstance(item, ToolItem)],
        tiers=tiers,
        warnings=warnings,
        explanation=Choices(*choices).explained(rendered) if explain else None,
        stable=stable,
        fillings=fillings,
    )


def _fit_held(frame: Frame, draft: Draft) -> dict[int, Exchange]:
    """By first sequence number. The user's words come before all but a part of a new result."""
    if not draft.exchanges:
        return {}
    newest, room = draft.exchanges[-1], frame.room
    if newest.is_request:
        room = room_beside(newest, room)
    else:
        room -= min(newest.tokens, max(int(room * NEWEST_SHARE), LEAST_NEWEST_TOKENS))
    fitted = {}
    for exchange in draft.held:
        is_new = (
            exchange.first_sequence < newest.first_sequence
            and exchange.first_sequence not in fitted
        )
        if is_new and room > 0 and (kept := clip_exchange(exchange, room, frame.encoding)):
            fitted[exchange.first_sequence], room = kept, room - kept.tokens
    return fitted


def _fit_recent(
    exchanges: Sequence[Exchange], held: Mapping[int, Exchange], room: int, encoding: EncodingName
) -> list[Exchange]:
    """What is held has been paid for."""
    if not exchanges:
        return []
    kept = [_fit_newest(exchanges[-1], room, encoding)]
    room -= kept[0].tokens
    for exchange in reversed(exchanges[:-1]):
        paid = held.get(exchange.first_sequence) if held else None
        if paid and len(paid.turns) >= len(exchange.turns):
            kept.append(paid)
        elif (room := room - exchange.tokens + (paid.tokens if paid else 0)) >= 0:
            kept.append(exchange)
        else:
            break
    return kept[::-1]


def _in_order(
    frame: Frame,
    fillings: Sequence[Filling],
    older: Sequence[Exchange],
    recent: Sequence[Exchange],
    has_notes: bool,
) -> tuple[list[Rendered], int, int]:
    """The messages, how many of them a compaction leaves alone, and what their notes cost."""

    def layers(is_wanted: Callable[[Layer], object]) -> list[Rendered]:
        quoted = (f for f in fillings if f.chosen and not isinstance(f.layer, ToolLayer))
        return [
            Rendered(each.message(), each.tokens, None) for each in quoted if is_wanted(each.layer)
        ]

    exchanges = [*older, *recent]
    request = next((each for each in reversed(exchanges) if each.role == "user"), None)
    rendered = [*(frame.system.rendered if frame.system else ())]
    rendered += layers(lambda layer: not (layer.late or layer.covers))
    last = frame.system.turns[-1] if frame.system else None
    stable = notes = 0
    for exchange in exchanges:
        covering = []
        if exchange is recent[0]:
            stable = len(rendered)
            rendered += (covering := layers(lambda layer: layer.covers and not layer.late))
        if exchange is (request or recent[0]):
            rendered += layers(lambda layer: layer.late)
        first = exchange.turns[0]
        has_gap = first.token_offset > (last.token_offset + last.tokens if last else 0)
        is_unasked, may_open = False, not rendered or rendered[-1].message["role"] == "system"
        if first.role == "assistant" and (has_gap or may_open):
            roles = (each.message["role"] for each in reversed(rendered))
            speaker = next((role for role in roles if role != "system"), None)
            is_unasked = speaker is None or (has_gap and speaker != "user")
        is_unmarked = has_gap and older and exchange is recent[0] and not covering
        if has_notes and (is_unasked or is_unmarked):
            rendered.append(_note(frame, last, first, has_gap))
            notes += rendered[-1].tokens
        opening = len(rendered)
        rendered += exchange.rendered
        if has_gap:
            rendered[opening] = rendered[opening]._replace(follows_gap=True)
        last = exchange.turns[-1]
    return rendered, stable, notes


def _note(frame: Frame, last: Turn | None, first: Turn, has_gap: bool) -> Rendered:
    """Marks a gap, and gives an assistant's turn the user's turn that providers want before it."""
    start = last.sequence_number + 1 if last and last.sequence_number < first.sequence_number else 1
    text = f"[Messages {start} to {first.sequence_number - 1} are left out.]"
    message = added_message(text if has_gap else "[The conversation begins.]")
    if frame.room < ROOM_FOR_A_NOTE:
        message = {"role": ROLE, "content": "…"}
    return Rendered(message, wire.cost(message, frame.encoding), None)


def _remainder(rendered: Rendered) -> str:
    """What clipping left of a message, in the form that search quotes from."""
    message = rendered.message
    return indexed_text(message["content"], message.get("tool_calls"))


def _fit_newest(newest: Exchange, room: int, encoding: EncodingName) -> Exchange:
    if fitted := clip_exchange(newest, room, encoding):
        return fitted
    # Not even the bare calls fit, so the newest message goes in without them.
    turn = newest.turns[-1]
    alone = as_quote(turn, encoding) if turn.role == "tool" else newest.rendered[0]
    if turn.tool_calls:
        message = {"role": turn.role, "content": turn.text}
        alone = Rendered(message, wire.cost(message, encoding), turn)
    return Exchange.of([turn], [clip_alone(alone, room, encoding)])


def _tier_of(exchanges: Sequence[Exchange], extra_tokens: int = 0) -> Tier:
    turns = [turn for exchange in exchanges for turn in exchange.turns]
    return Tier(
        tokens=sum([exchange.tokens for exchange in exchanges]) + extra_tokens,
        ids=[turn.id for turn in turns],
        first_sequence=turns[0].sequence_number if turns else None,
        last_sequence=turns[-1].sequence_number if turns else None,
    )


def _clip_warnings(rendered: Sequence[Rendered]) -> list[str]:
    return [
        f"Message {each.turn.sequence_number} ({each.turn.id}) was clipped to fit the budget."
        for each in rendered
        if each.clipped and each.turn
    ]
