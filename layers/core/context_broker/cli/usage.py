"""`context-broker usage`."""

from typing import Annotated, Any

import typer

from context_broker.cli.remote import DEFAULT_URL, AsJson, Key, Url, connected
from context_broker.cli.terminal import as_sent, say, say_json, say_table

_GROUPS = "user, agent, conversation, day, model, purpose or tenant. Join several with commas."
_COUNTS = {
    "Calls": "requests",
    "Input": "input_tokens",
    "Cached": "cached_input_tokens",
    "Output": "output_tokens",
    "Memory": "memory_tokens",
}


def usage(
    by: Annotated[list[str] | None, typer.Option(help=_GROUPS, show_default="model")] = None,
    user: Annotated[str | None, typer.Option(help="Only this user's calls.")] = None,
    conversation: Annotated[str | None, typer.Option(help="Only this conversation's.")] = None,
    since: Annotated[str | None, typer.Option(help="A date, such as 2024-05-08.")] = None,
    until: Annotated[str | None, typer.Option(help="A date, which is included.")] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Show the tokens and the cost of calls to models.

    Example: context-broker usage --by user,purpose --since 2024-05-01
    """
    groups: list[Any] = [name.strip() for names in by or ["model"] for name in names.split(",")]
    with connected(url, key) as broker:
        whose: dict[str, Any] = {"user_id": user, "conversation_id": conversation}
        found = broker.paginate(
            broker.usage_get, group_by=groups, date_from=since, date_to=until, **whose
        )
        rows = list(map(as_sent, found))
    if as_json:
        say_json({"rows": rows})
    elif rows:
        _show(groups, rows)
    else:
        say("No calls to a model were found.")


def _show(groups: list[str], rows: list[dict[str, Any]]) -> None:
    if "tenant" not in groups and len({row["tenant"] for row in rows}) > 1:
        groups = ["tenant", *groups]
    say_table(
        [*map(str.title, groups), *_COUNTS, "Cost"],
        (
            [
                *(row.get(group) or row.get(f"{group}_id") or "-" for group in groups),
                *(f"{row[name]:,}" for name in _COUNTS.values()),
                _cost(row),
            ]
            for row in rows
        ),
    )
    if unpriced := sum(row["unpriced_requests"] for row in rows):
        say(f"Calls with no known price: {unpriced:,}. Set usage.prices for their models.")
    if estimated := sum(row["estimated_requests"] for row in rows):
        say(f"Calls whose tokens are estimated: {estimated:,}.")


def _cost(row: dict[str, Any]) -> str:
    known = f"${row['known_cost']:,.4f}"
    if row["cost"] is not None:
        return known
    return f"over {known}" if row["known_cost"] else "unknown"
