"""Finding the Imperator's answers that quote what is being erased.

Each answer lists in its metadata the conversations and the users that its tools showed it.
"""

from dataclasses import replace
from uuid import NAMESPACE_URL, uuid5

from context_broker.conversations.erasure import Erasure, Excerpt
from context_broker.core.caller import IMPERATOR
from context_broker.db.database import as_json, queries

SQL = queries(__package__)

FIELD = "quotes"
# Stands in that list for text whose owner could not be told.
ANYONE = "*"


def about(user: str) -> str:
    """How the owner's id begins, of a conversation in which someone else asks about a user."""
    return f"{IMPERATOR}{uuid5(NAMESPACE_URL, user).hex}:"


def including_quotes(erasure: Erasure) -> Erasure:
    """With those answers too, whose conversations it locks.

    A conversation that quotes an erased user goes whole, since its questions are about them.
    """
    tx, user = erasure.tx.of_every_user(), erasure.user
    whole = list(erasure.conversations)
    if user:
        asking = [id_ for (id_,) in tx.rows(SQL["lock_about"], {"about": about(user)})]
        whole = list(dict.fromkeys([*whole, *asking]))
    excerpts = {each.conversation_id: each for each in erasure.excerpts}
    seen = {*whole, *excerpts}
    sought = [*map(str, seen), *([user, ANYONE] if user else [])]
    # An answer may quote another answer.
    while True:
        where = {"sought": as_json(sought)}
        if not (ids := [id_ for (id_,) in tx.rows(SQL["lock_quoting"], where) if id_ not in seen]):
            return replace(erasure, conversations=whole, excerpts=list(excerpts.values()))
        if user:
            whole += ids
        else:
            rows = tx.rows(SQL["quoting_answers"], where | {"ids": ids})
            excerpts |= {row[0]: Excerpt(*row) for row in rows}
        seen.update(ids)
        sought = list(map(str, ids))
