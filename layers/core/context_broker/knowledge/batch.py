"""A conversation's unread turns, each with whose it is and how much of it is their own speech."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import TYPE_CHECKING, Any
from uuid import UUID

from context_broker.conversations.documents import own_words
from context_broker.conversations.owners import owner_of
from context_broker.conversations.records import Conversation, indexed_text
from context_broker.core.fields import local
from context_broker.db.database import queries
from context_broker.jobs.kinds import Job
from context_broker.knowledge import matters, speech
from context_broker.knowledge.records import FactFilter
from context_broker.knowledge.settings import KnowledgeTuning
from context_broker.knowledge.statements import UNKNOWN_START, Statement, folded, names_the_user

if TYPE_CHECKING:
    from context_broker.search.speech import Judge

SQL = queries(__package__, "extraction.sql")

# Rules cost little, so they take more at a time.
RULES_BATCH = 200
UNNAMED = {"user": "The user", "assistant": "The assistant"}


@dataclass(frozen=True, slots=True)
class Line:
    """A turn, with its secrets redacted."""

    id: UUID
    sequence_number: int
    role: str
    text: str
    # By the speaker's clock.
    said_at: datetime
    # Whose memory it feeds, how a fact names its speaker, and whether that is the user.
    user: str
    speaker: str
    is_the_user: bool
    # Whether its requests bind the user's later answers, which takes more than a likely guess.
    may_order: bool
    # What a person says in it as themselves, and the id and text of their turn before it.
    speech: str
    previous: tuple[UUID, str] | None
    # What an assistant has said since that turn.
    reply: str
    pretending_at: datetime | None


@dataclass(frozen=True, slots=True)
class Batch:
    tenant: str
    conversation_id: UUID
    project: str | None
    lines: Sequence[Line]
    judge: "Judge"
    # What is reading it.
    method: str = "rules"

    def statement(self, sources: Sequence[Line], **fields: Any) -> Statement:
        """The first source is the one that stated it, and so gives its owner and its date."""
        main = sources[0]
        is_over = fields.get("invalid_at") and fields["invalid_at"] <= main.said_at
        if not fields.get("valid_from"):
            fields["valid_from"] = UNKNOWN_START if is_over else main.said_at
        return Statement(
            user=main.user,
            said_at=main.said_at,
            method=self.method,
            project=self.project,
            conversation_id=self.conversation_id,
            message_ids=[line.id for line in sources],
            **fields,
        )

    def known_at(self, line: Line) -> FactFilter:
        """The facts that a turn can be about. Old history cannot end what began later."""
        return FactFilter(self.tenant, line.user, line.said_at, within_project=self.project)


def next_batch(
    job: Job, judge: "Judge", conversation: Conversation, tuning: KnowledgeTuning, for_a_model: bool
) -> tuple[Batch, bool]:
    """And whether more turns follow."""
    size = tuning.extraction_batch_messages if for_a_model else RULES_BATCH
    room = tuning.extraction_max_chars
    most = room if for_a_model else speech.OWN_CHARS  # A model can tell a paste from a long story.
    where = {"id": conversation.id, "limit": size + 1, "chars": room}
    with job.connect() as session:
        rows = session.rows(SQL["unread"], where)
        [(earlier, pretending_at)] = session.rows(SQL["earlier"], where) or [([], None)]
        read = session.rows(SQL["last_read"], where) if earlier and rows else []
        prompts = session.rows(SQL["prompts"], where) if rows else []
    texts = [own_words(indexed_text(row[4], None))[:room] for row in (*read, *rows[:size])]
    spoken = (text for text, row in zip(texts, (*read, *rows), strict=False) if row[2] == "user")
    said = [each for text in spoken for each in speech.prose(text, most)]
    judge.read(chain(said, map(speech.lead_of, said), *map(matters.clauses, said)))
    is_material = any(speech.sets_a_task(judge, prompt or "") for (prompt,) in prompts)

    senders = [*reversed(earlier), *(sender for _, _, role, sender, *_ in rows if role == "user")]
    # An assistant's turn feeds the memory of whoever it answers.
    addressed = earlier[0] if earlier else senders[0] if senders else "user"
    previous: dict[str, tuple[UUID, str]] = {}
    expects_a_paste, reply = False, ""
    lines: list[Line] = []
    turns = zip((*read, *rows), texts, strict=False)
    for place, ((id_, sequence, role, sender, _, at, offset), text) in enumerate(turns, -len(read)):
        said_at, is_a_person = local(at, offset), role == "user"
        if place >= 0:
            if for_a_model and (room := room - len(text)) < 0:
                break
            if is_a_person:
                addressed = sender
                pretending_at = speech.pretending_after(judge, pretending_at, text, said_at)
            user = owner_of(conversation.id, conversation.user_id, conversation.flow_id, addressed)
            is_named = is_a_person and _goes_by(user, sender)
            # An id such as u-4821 says nothing of its user's name.
            is_likely = len(set(senders)) == 1 and any(map(str.isdigit, user))
            is_own = is_a_person and not (pretending_at or expects_a_paste or is_material)
            lines.append(
                Line(
                    id_,
                    sequence,
                    role,
                    text,
                    said_at,
                    user,
                    speaker=UNNAMED[role] if sender == role else sender,
                    is_the_user=is_named or (is_a_person and is_likely),
                    may_order=is_named,
                    speech=speech.own_speech(judge, text, most) if is_own else "",
                    previous=previous.get(sender),
                    reply=reply,
                    pretending_at=pretending_at,
                )
            )
        is_announced = expects_a_paste and not is_a_person
        expects_a_paste = is_announced or speech.announces_a_paste(judge, role, text)
        reply = "" if is_a_person else reply + text
        if is_a_person:
            previous[sender] = id_, text
    batch = Batch(job.tenant, conversation.id, conversation.project, lines, judge)
    return batch, len(lines) < len(rows)


def _goes_by(user: str, sender: str) -> bool:
    """As "Ana Silva" does with `ana` or `ana.silva@example.com`."""
    ours, theirs = (re.findall(r"[^\W\d_]+", folded(name))[:1] for name in (user, sender))
    return names_the_user(sender, user) or (
        bool(ours) and ours == theirs and not sender[-1].isdigit()
    )
