"""`context-broker window`."""

import time
from contextlib import suppress
from itertools import accumulate, cycle, pairwise
from typing import TYPE_CHECKING, Annotated, Any
from uuid import UUID

import typer

from context_broker.cli.remote import DEFAULT_URL, AsJson, Key, Url, connected
from context_broker.cli.terminal import (
    as_sent,
    complain,
    console,
    one_line,
    say,
    say_json,
    say_passage,
    say_table,
)
from context_broker.core import limits
from context_broker.core.errors import Forbidden, InvalidInput, NotFound

if TYPE_CHECKING:
    from context_broker.cli.client import Remote
    from context_broker_client import models

PARTICIPANT = "terminal"
BAR_CELLS = 60
POLL_SECONDS = 0.25
# Layers differ in shape as well as colour, so that the bar reads in a pipe too.
_LOOKS = (
    ("█", "cyan"),
    ("▒", "magenta"),
    ("▓", "green"),
    ("▚", "yellow"),
    ("▄", "blue"),
    ("▀", "red"),
    ("░", "bright_cyan"),
    ("▌", "bright_magenta"),
)
_UNUSED = ("·", "dim")


def window(
    id_: Annotated[
        str | None,
        typer.Argument(
            metavar="[ID]", help="A conversation's id or name, or a window. Default: latest."
        ),
    ] = None,
    query: Annotated[str | None, typer.Option(help="What to recall for.")] = None,
    budget: Annotated[
        int | None,
        typer.Option(
            min=limits.MIN_BUDGET, max=limits.MAX_BUDGET, help="Tokens. Default: the build type's."
        ),
    ] = None,
    build_type: Annotated[
        str | None,
        typer.Option(help="Default: standard-tiered, or knowledge-enriched with --query."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Also say what was left out, and why.")
    ] = False,
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait for summaries.")] = 15,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Show what a model would get of a conversation: the layers, then the messages.

    Example: context-broker window --budget 2000 --query "which flat did we choose"
    """
    with connected(url, key) as broker:
        record = _chosen(broker, _id_of(broker, id_), build_type, budget, bool(query))
        context = _settled(broker, wait, context_window_id=record.id, query=query, explain=explain)
    if as_json:
        names = ("context_window_id", "conversation_id", "build_type")
        say_json({name: getattr(record, name) for name in names} | as_sent(context))
        return
    from context_broker.protocols.wire import full_text

    say(f"Conversation {record.conversation_id}, as {one_line(record.build_type)}")
    _show_layers(context)
    for message in context.context_messages:
        speaker = message["role"] + (f" ({message['name']})" if "name" in message else "")
        say_passage(speaker, full_text(message["content"], message.get("tool_calls")))
    if context.explanation:
        _show_left_out(context.explanation.left_out)
    for warning in context.warnings:
        complain(warning)


def _id_of(broker: "Remote", given: str | None) -> str:
    with suppress(ValueError):
        return str(UUID(given or ""))
    found = broker.conv_search(conversation_id=given, limit=10 if given else 1).conversations
    if not (found or given):
        raise NotFound("There is no conversation yet. `context-broker import FILE` brings some in.")
    if len(found) != 1:
        ids = ", ".join(f"{each.id} ({each.user_id})" for each in found) or "`search` prints them"
        raise InvalidInput(f"{len(found)} conversations have the name {given}. Give an id: {ids}.")
    return found[0].id


def _chosen(
    broker: "Remote", id_: str, build_type: str | None, budget: int | None, recalls: bool
) -> "models.ContextWindow":
    def windows(**among: Any) -> list["models.ContextWindow"]:
        return broker.conv_search_context_windows(limit=1, **among).context_windows

    default_type = "knowledge-enriched" if recalls else "standard-tiered"
    for named in windows(context_window_id=id_):
        if not (build_type or budget):
            return named
        id_, default_type = named.conversation_id, named.build_type
        budget = budget or named.max_token_budget
    try:
        return broker.conv_create_context_window(
            conversation_id=id_,
            participant_id=PARTICIPANT,
            build_type=build_type or default_type,
            max_tokens=budget,
        )
    except NotFound:
        raise InvalidInput(
            f"No conversation or window has the id {id_}. `context-broker search` prints ids."
        ) from None
    except Forbidden:  # A reader cannot make a window, but may look through one that is there.
        if budget or not (there := windows(conversation_id=id_, build_type=build_type)):
            raise
        return there[0]


def _settled(broker: "Remote", seconds: float, **request: Any) -> "models.Context":
    """A new window has no summaries until a worker has been there."""
    context = broker.conv_retrieve_context(**request)
    if not (context.warnings and seconds):
        return context
    deadline = time.monotonic() + seconds
    try:
        while time.monotonic() < deadline:
            assembly = broker.jobs_status().kinds["assembly"]
            if assembly.pending <= assembly.retrying:
                break
            time.sleep(POLL_SECONDS)
    except Forbidden:
        return context
    return broker.conv_retrieve_context(**request)


def _show_layers(context: "models.Context") -> None:
    from rich.text import Text

    screen = console()
    used, budget = context.total_tokens_used, context.max_token_budget
    tiers = context.context_tiers.items()
    parts = [(one_line(name), tier.tokens) for name, tier in tiers if tier.tokens]
    looks = [look for look, _ in zip(cycle(_LOOKS), parts, strict=False)] + [_UNUSED]
    parts.append(("unused", budget - used))
    cells = _cells([tokens for _, tokens in parts], min(BAR_CELLS, screen.width))
    runs = ((mark * count, style) for (mark, style), count in zip(looks, cells, strict=True))
    screen.print(Text.assemble(*runs))
    width = max(len(name) for name, _ in parts)
    for look, (name, tokens) in zip(looks, parts, strict=True):
        screen.print(Text.assemble(look, f" {name:<{width}} {tokens:>9,} {tokens / budget:>5.0%}"))
    say(f"{used:,} of {budget:,} tokens\n")


def _cells(sizes: list[int], width: int) -> list[int]:
    """Shares of the width, in which nothing that has a size is too thin to see."""
    spare = max(width - sum(map(bool, sizes)), 0)
    edges = [round(spare * total / sum(sizes)) for total in accumulate(sizes, initial=0)]
    spans = zip(sizes, pairwise(edges), strict=True)
    return [bool(size) + end - start for size, (start, end) in spans]


def _show_left_out(decisions: list["models.Decision"]) -> None:
    def what(decision: "models.Decision") -> str:
        match decision.details:
            case {"first_sequence": first, "last_sequence": last}:
                return f"messages {first} to {last}"
        return ", ".join(decision.ids)

    if decisions:
        rows = ((each.layer, what(each), each.reason) for each in decisions)
        say_table(["Layer", "Left out", "Why"], rows)
    else:
        say("Nothing was left out.")
