"""Finding a stored reply by an id that its provider gave it, or one of its items."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from context_broker.chat.tree import SQL
from context_broker.core.caller import Caller
from context_broker.core.text import Json, clean
from context_broker.db.database import Session


class Aliased(NamedTuple):
    conversation_id: UUID
    message_id: UUID
    original: Json | None


def find(session: Session, caller: Caller, aliases: Sequence[str]) -> dict[str, Aliased]:
    """Among this user's replies. Unknown ids are left out."""
    where = {"aliases": [clean(alias) for alias in aliases], "user": caller.user}
    rows = session.rows(SQL["by_aliases"], where)
    return {name: Aliased(*row) for names, *row in rows for name in names if name in aliases}
