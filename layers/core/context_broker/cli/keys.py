"""`context-broker keys`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from context_broker.cli.remote import DEFAULT_URL, AsJson, Key, Url, connected
from context_broker.cli.terminal import complain, one_line, say, say_json, say_table
from context_broker.core.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    from context_broker_client import models

_COLUMNS = {
    "Prefix": "prefix",
    "Tenant": "tenant",
    "Role": "role",
    "Name": "name",
    "User": "user_id",
    "Agent": "agent",
    "Project": "project",
}


def keys(
    action: Annotated[Literal["list", "create", "revoke"], typer.Argument()] = "list",
    which: Annotated[
        str | None, typer.Argument(help="To revoke: a key's prefix or id, or the key itself.")
    ] = None,
    tenant: Annotated[str | None, typer.Option(help="Only the operator may name another.")] = None,
    role: Annotated[
        str, typer.Option(help="A new key's: admin, agent, reader or one of your own.")
    ] = "agent",
    name: Annotated[str | None, typer.Option(help="A note of what a new key is for.")] = None,
    user: Annotated[str | None, typer.Option(help="Confine a new key to this user.")] = None,
    agent: Annotated[str | None, typer.Option(help="The agent that a new key acts as.")] = None,
    project: Annotated[str | None, typer.Option(help="Confine a new key to this project.")] = None,
    expires: Annotated[
        str | None, typer.Option(help="A new key's last day, such as 2030-06-30, or a time.")
    ] = None,
    url: Url = DEFAULT_URL,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """List, create or revoke API keys.

    Example: context-broker keys create --tenant acme --role agent --name laptop
    """
    if (which is None) == (action == "revoke"):
        raise typer.BadParameter("`revoke` takes one key; `list` and `create` take only options.")
    with connected(url, key) as broker:
        if action == "create":
            made = broker.key_create(
                tenant=tenant,
                role=role,
                name=name,
                agent=agent,
                user_id=user,
                project=project,
                expires_at=expires,
            )
            # Alone on stdout, for KEY=$(context-broker keys create).
            say_json(made) if as_json else say(made.key)
            if not as_json:
                complain(f"Made {_described(made)}. It is shown this once.")
            return
        found = list(broker.paginate(broker.key_list, tenant=tenant))
        revoked = None if which is None else broker.key_revoke(key_id=_id_of(which, found))
    if as_json:
        say_json(revoked or {"keys": found})
    elif revoked:
        say(f"Revoked {_described(revoked)}.")
    elif found:
        # Empty columns are left out, or the rest would not fit a terminal.
        columns = zip([*_COLUMNS, "Made", "Expires", "Revoked"], *map(_row, found), strict=True)
        headings, *rows = zip(*(each for each in columns if any(each[1:])), strict=True)
        say_table(list(headings), map(list, rows))
    else:
        say("There are no keys. `context-broker keys create` makes one.")


def _id_of(given: str, records: list["models.Key"]) -> str:
    ids = [r.id for r in records if given.lower() == r.id or given.startswith(r.prefix)]
    if not ids:
        raise NotFound("No key has that prefix or id. `context-broker keys` lists them.")
    if len(ids) > 1:
        raise InvalidInput(f"Several keys have that prefix. Give an id: {', '.join(ids)}.")
    return ids[0]


def _described(record: "models.Key | models.NewKey") -> str:
    return one_line(f"the {record.role} key {record.prefix} of tenant {record.tenant}")


def _row(record: "models.Key") -> list[object]:
    days = (
        time and time.date() for time in (record.created_at, record.expires_at, record.revoked_at)
    )
    return [*(getattr(record, field) for field in _COLUMNS.values()), *days]
