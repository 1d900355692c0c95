"""Turning a batch of turns into statements by rules, and acting on what a user takes back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from context_broker.conversations import forgetting
from context_broker.conversations.forgetting import Forgetting
from context_broker.core import limits
from context_broker.events.outbox import Change
from context_broker.knowledge import ledger, patterns, rules
from context_broker.knowledge.batch import Batch, Line
from context_broker.knowledge.forgetting import forget_sources
from context_broker.knowledge.records import SQL, Memory, listed, load
from context_broker.knowledge.referents import (
    FILLER,
    besides,
    if_few,
    is_meant,
    is_of_kind,
    roots,
    singled_out,
)
from context_broker.knowledge.retractions import (
    Retraction,
    asks_for_something,
    only_acknowledges,
    retractions_in,
)
from context_broker.knowledge.statements import Stance, Statement
from context_broker.search.passages import sentences
from context_broker.search.terms import names_a_topic

CANDIDATES = 200
# For this long, a "that" which opens a conversation is what was last said in another.
STILL_IN_MIND = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class RuleReader:
    batch: Batch
    method: str = "rules"

    @property
    def takes_anything_back(self) -> bool:
        return any(map(_taking_back, self.batch.lines))

    def statements(self, line: Line, modelled: Sequence[Statement] | None) -> list[Statement]:
        """Beside a model's, only requests, which need no rewording and must not be missed."""
        read = rules.read_with_sentences(
            line.speech, line.said_at, line.speaker, line.follows_material
        )
        own = [
            self._statement(line, each, sentence)
            for found, sentence in read
            for each in rules.one_allergen_each([found])
        ]
        if modelled is None:
            return own
        theirs = [each for each in modelled if each.message_ids[0] == line.id]
        quoted = {each.quote for each in theirs if each.section == "request"}
        return theirs + [s for s in own if s.section == "request" and s.quote not in quoted]

    def record(self, change: Change, stated: Sequence[Sequence[Statement]]) -> None:
        """Each line's statements. What a turn takes back is looked up once all before it are in."""
        waiting: list[Statement] = []
        for line, statements in zip(self.batch.lines, stated, strict=True):
            denials = [each for each in statements if _is_a_denial(each)]
            if (said := _taking_back(line)) or (denials and line.is_the_user):
                ledger.record(change, waiting)
                waiting = []
                for retracted in said:
                    if meant := _sentence_before(line, retracted):
                        statements = [each for each in statements if each.quote != meant]
                        wanted = (
                            [Forgetting(line.id, "message", meant)] if retracted.forgets else []
                        )
                        forgetting.request(change.tx, change.services, wanted)
                        continue
                    waiting += self._take_back(change, line, retracted)
                for denial in denials:
                    self._deny(change, line, denial)
            for retraction in (each for each in statements if not each.content):
                ledger.retract(change, retraction)
            waiting += [each for each in statements if each.content]
        ledger.record(change, waiting)

    def _statement(self, line: Line, found: rules.Found, sentence: str) -> Statement:
        if not line.is_the_user:
            found = found._replace(section="none")
            if found.triple and found.triple.subject == "user":
                found = found._replace(triple=found.triple._replace(subject=line.speaker))
        return self.batch.statement([line], method=self.method, quote=sentence, **found._asdict())

    def _end(self, change: Change, line: Line, facts: Sequence[Memory], stance: Stance) -> None:
        ids = [fact.id for fact in facts]
        fields = {"content": "", "method": self.method, "stance": stance, "replaces": ids}
        ledger.retract(change, self.batch.statement([line], **fields))

    def _about(self, change: Change, line: Line, words: str) -> list[Memory]:
        """The standing facts that have all of the words."""
        if not (asked := roots(words) - FILLER):
            return []
        # A stem's last letter may not be the word's, as in "berri".
        contains = max(sorted(asked), key=len).removesuffix("i")
        facts = listed(change.tx, self.batch.known_at(line), CANDIDATES, contains=contains)
        return [
            fact
            for fact in facts
            if asked <= roots(fact.content) and fact.confirmed_at <= line.said_at
        ]

    def _deny(self, change: Change, line: Line, denial: Statement) -> None:
        """The timeline ends a fact with the same triple. This ends one in other words."""
        assert denial.triple
        allowed = roots(f"{denial.content} {line.user} {line.speaker}") | FILLER
        same = [
            fact
            for fact in self._about(change, line, denial.triple.object)
            if fact.section == "need"
            and fact.object != denial.triple.object
            and roots(fact.content) <= allowed
        ]
        self._end(change, line, if_few(same), "retracts")

    def _take_back(self, change: Change, line: Line, said: Retraction) -> list[Statement]:
        """Gives what is stated instead."""
        if said.is_ambiguous and not only_acknowledges(line.reply):
            return []
        if said.kind == "corrected":
            return self._correct(change, line, said)
        if said.kind == "added":
            return self._add(change, line, said)
        if said.kind == "just_said":
            facts = if_few(self._recanted(change, line, said))
        elif said.kind == "everything":
            facts = listed(change.tx, self.batch.known_at(line), limits.INTEGER, expired=True)
            facts = [f for f in facts if f.confirmed_at <= line.said_at]
        else:
            facts = if_few(
                [f for f in self._about(change, line, said.words) if is_of_kind(f, said)]
            )
        if said.forgets:
            forget_sources(change, [fact.id for fact in facts])
            forgetting.request(
                change.tx, change.services, self._beyond_facts(change, line, said, facts)
            )
        if said.kind == "everything":
            ledger.forget(change, [fact.id for fact in facts])
            return []
        current = [fact for fact in facts if not fact.invalid_at or fact.invalid_at > line.said_at]
        self._end(change, line, current, "recants" if said.kind == "just_said" else "retracts")
        return []

    def _beyond_facts(
        self, change: Change, line: Line, said: Retraction, facts: Sequence[Memory]
    ) -> list[Forgetting]:
        """Most of what a user says gives no fact, and can be forgotten all the same."""
        if said.kind == "everything":
            return [Forgetting(line.id, "everything")]
        if said.is_ambiguous and not facts:
            return []
        if said.kind == "named":
            words = " ".join(word for word in said.words.split() if roots(word) - FILLER)
            return [Forgetting(line.id, "mentions", said.sentence, words)] if words else []
        if len(facts) < len(self._just_said(change, line)) or _drops_a_request(line, said, facts):
            return []
        where = {"user": line.user, "id": line.id, "since": line.said_at - STILL_IN_MIND}
        meant = [line.previous] if line.previous else change.tx.rows(SQL["last_turn"], where)
        return [Forgetting(turn[0], "message") for turn in meant]

    def _recanted(self, change: Change, line: Line, said: Retraction) -> list[Memory]:
        facts = self._just_said(change, line)
        return [] if _drops_a_request(line, said, facts) else singled_out(facts, line, said)

    def _just_said(self, change: Change, line: Line) -> list[Memory]:
        if line.previous:
            where = {"conversation_id": self.batch.conversation_id, "message_id": line.previous[0]}
            rows = change.tx.rows(SQL["said_in"], where | {"user": line.user})
        else:
            known = self.batch.known_at(line)
            since = {"since": line.said_at - STILL_IN_MIND}
            rows = change.tx.rows(
                SQL["last_said"].format(filters=known.sql), known.parameters | since
            )
        return load(change.tx, [id_ for (id_,) in rows])

    def _correct(self, change: Change, line: Line, said: Retraction) -> list[Statement]:
        """Read the last turn again with the new words. Just one of its facts must take them."""
        restated = _restated(line, said)
        meant = {said.words, *patterns.LIST.split(said.words)}
        readings = []
        for fact in self._just_said(change, line):
            if not (fact.quote and fact.object and (restated or is_meant(fact, line, said))):
                continue
            again = rules.read(
                fact.quote.replace(fact.object, said.words), fact.confirmed_at, line.speaker
            )
            right = [
                each
                for each in rules.one_allergen_each(restated or again)
                if each.triple
                and each.triple.predicate == fact.predicate
                and (restated or each.triple.object in meant)
                and each.stance == "states"
            ]
            readings += [(fact, right)] * bool(right)
        if len(readings) != 1:
            return []
        [(wrong, right)] = readings
        instead = self._following_on(line, right, said)
        if all(each.triple and each.triple.object != wrong.object for each in instead):
            self._end(change, line, [wrong], "recants")
        return instead

    def _add(self, change: Change, line: Line, said: Retraction) -> list[Statement]:
        """A whole statement, or one more allergen after a turn that told only of an allergy."""
        found = _restated(line, said)
        if not found and patterns.ALLERGEN.search(said.words):
            facts = [f for f in self._just_said(change, line) if f.predicate == "allergic_to"]
            if facts and not asks_for_something(besides(line, facts)):
                found = rules.read(f"I'm allergic to {said.words}.", line.said_at, line.speaker)
        return self._following_on(line, rules.one_allergen_each(found), said)

    def _following_on(
        self, line: Line, readings: Sequence[rules.Found], said: Retraction
    ) -> list[Statement]:
        sources = [line.id, line.previous[0]] if line.previous else [line.id]
        return [
            replace(self._statement(line, each, said.sentence), message_ids=sources)
            for each in readings
        ]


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
    return bool(is_bare) and ("?" in besides(line, []) or asks_for_something(besides(line, facts)))


def _is_a_denial(statement: Statement) -> bool:
    return statement.triple is not None and statement.triple.predicate.startswith("not_")


def _restated(line: Line, said: Retraction) -> list[rules.Found]:
    """What the new words state by themselves, as those of "I meant that I live in Faro" do."""
    return rules.read(said.words.removeprefix("that "), line.said_at, line.speaker)
