"""Whose memory a turn feeds."""

from uuid import UUID

from context_broker.conversations.records import SQL
from context_broker.core.caller import ANONYMOUS, unreserved

# A chat request names its user in `user` alone. There, a message's `name` is only a label.
_CHAT_FLOWS = ("chat", "imperator")
# SQL that is true of a `record` which an earlier release filed under a sender who names nobody.
MISFILED = SQL["misfiled"].format(flows=", ".join(f"'{flow}'" for flow in _CHAT_FLOWS))


def anonymous_user(conversation_id: UUID) -> str:
    """A conversation with no user has a memory of its own, which no other shares."""
    return f"{ANONYMOUS}{conversation_id}"


def owner_of(conversation_id: UUID, user_id: str | None, flow_id: str | None, sender: str) -> str:
    """The conversation's user, or else the person who spoke, if they have a name."""
    is_unnamed = sender.lower() == "user" or flow_id in _CHAT_FLOWS
    return user_id or (anonymous_user(conversation_id) if is_unnamed else unreserved(sender))
