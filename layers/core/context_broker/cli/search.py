"""`context-broker search`."""

import os
import shlex
from typing import Annotated, Literal

import typer

from context_broker.cli.remote import DEFAULT_URL, AsJson, Key, Url, connected
from context_broker.cli.terminal import complain, one_line, say, say_json, say_passage


def search(
    words: Annotated[list[str], typer.Argument(help="A question, some words, or an identifier.")],
    user: Annotated[str | None, typer.Option(help="Only this user's conversations.")] = None,
    conversation: Annotated[
        str | None, typer.Option(help="Only the one of this id or name.")
    ] = None,
    role: Annotated[
        Literal["system", "user", "assistant", "tool"] | None, typer.Option(help="Only this role.")
    ] = None,
    since: Annotated[str | None, typer.Option(help="A date, such as 2024-05-08.")] = None,
    until: Annotated[str | None, typer.Option(help="A date, which is included.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100, help="The most results.")] = 10,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Find past messages by keyword and by meaning, best first.

    Example: context-broker search "which flat did we choose" --since 2024-01-01
    """
    query = " ".join(words)
    with connected(url, key) as broker:
        found = broker.conv_search_messages(
            query=query,
            user_id=user,
            conversation_id=conversation,
            role=role,
            date_from=since,
            date_to=until,
            limit=limit,
        )
    if as_json:
        say_json(found)
        return
    for warning in found.warnings:
        complain(warning)
    if not (hits := found.messages):
        say("Nothing was found. `context-broker import FILE` brings a history in.")
        return
    for hit in hits:
        place = f"{hit.conversation_id} #{hit.sequence_number}"
        say_passage(f"{place}  {hit.created_at.date()}  {hit.sender}", hit.content)
    command = ["context-broker", "window", hits[0].conversation_id, "--query", one_line(query)]
    if url != os.environ.get("CONTEXT_BROKER_URL", DEFAULT_URL):
        command += ["--url", url]
    say(f"See what a model would get of the best one's conversation:\n  {shlex.join(command)}")
