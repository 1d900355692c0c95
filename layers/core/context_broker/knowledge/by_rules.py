"""Recording a batch's statements, and acting on what its user takes back or puts right."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from context_broker.conversations import forgetting
from context_broker.conversations.forgetting import Forgetting
from context_broker.core import limits
from context_broker.events.outbox import Change
from context_broker.knowledge import ledger
from context_broker.knowledge.batch import Batch, Line
from context_broker.knowledge.erasure import forget_with_sources
from context_broker.knowledge.matters import Reading
from context_broker.knowledge.quoting import quoted
from context_broker.knowledge.records import SQL, Memory, selected
from context_broker.knowledge.retractions import (
    Retraction,
    asks_for_something,
    only_acknowledges,
    retractions_in,
)
from context_broker.knowledge.statements import Stance, Statement
from context_broker.search.passages import sentences
from context_broker.search.terms import names_a_topic, terms

# A short turn that scores this is taken to put the one before it right.
AMENDS, AMENDMENT_CHARS = 0.35, 120
# Words that match more kinds of fact than this do not say which are meant.
MOST_MEANT = 5
# So that "allergy" meets "allergic".
ROOT_CHARS = 6
CANDIDATES = 2_000
# For this long, a "that" which opens a conversation is what was last said in another.
STILL_IN_MIND = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class RuleReader:
    batch: Batch

    @property
    def takes_anything_back(self) -> bool:
        return any(_taking_back(line) or self._amends(line) for line in self.batch.lines)

    def record(self, change: Change, stated: Sequence[Sequence[Statement]]) -> None:
        """Each line's statements. What a turn takes back is looked up once all before it are in."""
        waiting: list[Statement] = []
        for line, statements in zip(self.batch.lines, stated, strict=True):
            said, amends = _taking_back(line), self._amends(line)
            if said or amends:
                ledger.record(change, waiting)
                waiting = []
            for retracted in said:
                meant = _sentence_before(line, retracted)
                withdrawn = {meant, retracted.sentence} - {None}
                statements = [s for s in statements if s.quote not in withdrawn]
                if meant and retracted.forgets:
                    wanted = [Forgetting(line.id, "message", meant)]
                    forgetting.request(change.tx, change.services, wanted)
                elif not meant:
                    amends = not self._take_back(change, line, retracted)
            if amends and (amended := self._amended(change, line)):
                waiting, statements = amended, [s for s in statements if s.section != "later"]
            for retraction in (each for each in statements if not each.content):
                ledger.retract(change, retraction)
            waiting += [each for each in statements if each.content]
        ledger.record(change, waiting)

    def _amends(self, line: Line) -> bool:
        is_short = line.is_the_user and 0 < len(line.speech) <= AMENDMENT_CHARS
        answers = line.reply.rstrip().endswith("?") and not names_a_topic(line.speech)
        scores = (self.batch.judge[each]["amends"] for each in line.speech.splitlines())
        return bool(is_short and line.previous and not answers and max(scores) >= AMENDS)

    def _amended(self, change: Change, line: Line) -> list[Statement]:
        """Only a reader can tell what is left of the last turn, so both are quoted."""
        facts = [f for f in self._just_said(change, line) if f.quote and f.subject_matters]
        if _besides(line, facts):  # The amendment may be of that, but a need is worth the doubt.
            facts = [fact for fact in facts if fact.section == "need"]
        if not facts:
            return []
        self._end(change, line, plain := [fact for fact in facts if fact.predicate], "recants")
        again = [
            replace(
                quoted(self.batch, line, f.quote, Reading(f.section, f.subject_matters)),
                said_at=f.confirmed_at,
                valid_from=f.confirmed_at,
                message_ids=[line.previous[0]],
            )
            for f in plain
            if f.quote and f.section and line.previous
        ]
        later = Reading("later", frozenset[str]().union(*(f.subject_matters for f in facts)))
        return [*again, quoted(self.batch, line, line.speech.replace("\n", " "), later)]

    def _end(self, change: Change, line: Line, facts: Sequence[Memory], stance: Stance) -> None:
        ids = [fact.id for fact in facts]
        ending = self.batch.statement([line], content="", stance=stance, replaces=ids)
        ledger.retract(change, ending)

    def _named(self, change: Change, line: Line, words: str) -> list[Memory]:
        """The facts that have all of the words."""
        if not (asked := _roots(words)):
            return []
        facts = [
            fact
            for fact in self.batch.known_at(line).newest(change.tx, CANDIDATES)
            if asked <= _roots(f"{fact.content} {fact.quote or ''}")
            and fact.confirmed_at <= line.said_at
        ]
        return facts if len({fact.predicate or fact.id for fact in facts}) <= MOST_MEANT else []

    def _take_back(self, change: Change, line: Line, said: Retraction) -> bool:
        """False if it is not clear what is meant, so that the turn can only be quoted."""
        if said.is_ambiguous and not only_acknowledges(line.reply):
            return True
        if said.kind == "everything":
            ever = replace(self.batch.known_at(line), as_of=None)
            facts = [
                f for f in ever.newest(change.tx, limits.INTEGER) if f.confirmed_at <= line.said_at
            ]
        elif said.kind == "named":
            facts = self._named(change, line, said.words)
            self._keep_ended(change, line, facts)
        elif _drops_a_request(line, said, facts := self._just_said(change, line)):
            return True
        if not said.forgets:
            is_clear = len(facts) == 1 and line.speech == said.sentence and not said.is_ambiguous
            if is_clear:
                self._end(change, line, facts, "recants")
            return is_clear
        beyond = self._beyond_facts(change, line, said, facts)
        forget_with_sources(change, [fact.id for fact in facts], beyond)
        return True

    def _keep_ended(self, change: Change, line: Line, facts: Sequence[Memory]) -> None:
        """To forget a user's home does not move them back to the one before."""
        ended = selected(change.tx, SQL["superseded"], {"ids": [fact.id for fact in facts]})
        self._end(change, line, ended, "retracts")

    def _beyond_facts(
        self, change: Change, line: Line, said: Retraction, facts: Sequence[Memory]
    ) -> list[Forgetting]:
        """Most of what a user says gives no fact, and can be forgotten all the same."""
        if said.kind == "everything":
            return [Forgetting(line.id, "everything")]
        if said.is_ambiguous and not facts:
            return []
        if said.kind == "named":
            words = " ".join(word for word in said.words.split() if _roots(word))
            return [Forgetting(line.id, "mentions", said.sentence, words)] if words else []
        where = {"user": line.user, "id": line.id, "since": line.said_at - STILL_IN_MIND}
        meant = [line.previous] if line.previous else change.tx.rows(SQL["last_turn"], where)
        return [Forgetting(turn[0], "message") for turn in meant]

    def _just_said(self, change: Change, line: Line) -> list[Memory]:
        known, where = self.batch.known_at(line), self.batch.conversation_id
        if line.previous:
            return known.select(change.tx, "said_in", conversation=where, message=line.previous[0])
        return known.select(change.tx, "last_said", since=line.said_at - STILL_IN_MIND)


def _taking_back(line: Line) -> list[Retraction]:
    return [*retractions_in(line.speech)] if line.is_the_user else []


def _sentence_before(line: Line, said: Retraction) -> str | None:
    """What "that" is, if its own turn has just said something of the user."""
    if said.kind != "just_said" or said.is_ambiguous:
        return None
    before = [*sentences(line.speech.partition(said.sentence)[0])][-1:]
    is_told = before and not any(retractions_in(before[0])) and names_a_topic(before[0])
    return before[0] if is_told and re.search(r"\b(?:I|[Mm]y)\b", before[0]) else None


def _drops_a_request(line: Line, said: Retraction, facts: Sequence[Memory]) -> bool:
    """After a question or an order, a bare "forget that" drops that alone."""
    is_bare = said.is_ambiguous or re.match(r"(?i)(?:no,? )?\w+ that\W*$", said.sentence)
    asked = "?" in _besides(line, []) or asks_for_something(_besides(line, facts))
    return bool(is_bare) and asked


def _besides(line: Line, facts: Sequence[Memory]) -> str:
    """The user's last turn, without the sentences that these facts came from."""
    rest = line.previous[1].replace("’", "'") if line.previous else ""
    for fact in facts:
        rest = rest.replace(fact.quote or "", "")
    return rest.strip()


def _roots(text: str) -> set[str]:
    return {term[:ROOT_CHARS] for term in terms(text)} - {"user", "said", "ask"}
