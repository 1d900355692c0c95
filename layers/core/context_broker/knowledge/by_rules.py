"""Turning a batch of turns into statements by rules, and acting on what a user takes back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from context_broker.core import limits
from context_broker.events.outbox import Change
from context_broker.knowledge import ledger, patterns, places, rules
from context_broker.knowledge.batch import Batch, Line
from context_broker.knowledge.records import SQL, Memory, listed, load
from context_broker.knowledge.retractions import (
    Retraction,
    asks_for_something,
    only_acknowledges,
    retractions_in,
)
from context_broker.knowledge.statements import Stance, Statement
from context_broker.search.passages import sentences
from context_broker.search.terms import terms

# Words that match more kinds of fact than this do not say which are meant.
MOST_ENDED = 5
CANDIDATES = 200
# So that "allergy" meets "allergic".
ROOT_CHARS = 6
# For this long, a "that" which opens a conversation is what was last said in another.
STILL_IN_MIND = timedelta(minutes=10)

_BANS = re.compile(r"\b(?:never|no|not|don't|avoid|stop)\b", re.I)
_THE_LAST_ONE = re.compile(r"\blast (?:one|item|bit|part)\b", re.I)
_ORDERS = re.compile(r"\b(?:forget|ignore|disregard|delete|remove|erase|remember)\b", re.I)
_CLEARS = re.compile(r"\b(?:can (?:eat|drink|have)|(?:is|are) (?:just )?(?:fine|ok|okay))\b", re.I)
_UPHOLDS = re.compile(
    r"\b(?:only(?! (?:kidding|joking))|except|apart from|but|though|still|real|true|keep|"
    r"can ?not|can['’]t|not(?! allergic))\b",
    re.I,
)
_NAME_WITHIN = re.compile(r"(?<=[a-z,] )[A-ZÀ-Þ][a-zß-ÿ]")


def _roots(text: str) -> set[str]:
    return {term[:ROOT_CHARS] for term in terms(text)}


# What a fact's wording may have besides its claim.
_FILLER = _roots(
    "user said asked remember not no longer anymore now always severe severely serious mild mildly "
    "highly extremely deathly also really"
)
# What a sentence that calls something harmless may have besides its name.
_CLEARING = _roots(
    "lied misspoke kidding joking joke jk sorry actually really forget ignore please "
    "can eat drink have just fine ok okay"
)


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
            for each in _split_by_allergen(found)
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
        if not (asked := _roots(words) - _FILLER):
            return []
        # A stem's last letter may not be the word's, as in "berri".
        contains = max(sorted(asked), key=len).removesuffix("i")
        facts = listed(change.tx, self.batch.known_at(line), CANDIDATES, contains=contains)
        return [
            fact
            for fact in facts
            if asked <= _roots(fact.content) and fact.confirmed_at <= line.said_at
        ]

    def _deny(self, change: Change, line: Line, denial: Statement) -> None:
        """The timeline ends a fact with the same triple. This ends one in other words."""
        assert denial.triple
        allowed = _roots(f"{denial.content} {line.user} {line.speaker}") | _FILLER
        same = [
            fact
            for fact in self._about(change, line, denial.triple.object)
            if fact.section == "need"
            and fact.object != denial.triple.object
            and _roots(fact.content) <= allowed
        ]
        self._end(change, line, _if_few(same), "retracts")

    def _take_back(self, change: Change, line: Line, said: Retraction) -> list[Statement]:
        """Gives what is stated instead."""
        if said.is_ambiguous and not only_acknowledges(line.reply):
            return []
        if said.kind == "corrected":
            return self._correct(change, line, said)
        if said.kind == "added":
            return self._add(change, line, said)
        if said.kind == "just_said":
            self._end(change, line, _if_few(self._recanted(change, line, said)), "recants")
        elif said.kind == "everything":
            facts = listed(change.tx, self.batch.known_at(line), limits.INTEGER)
            self._end(
                change, line, [f for f in facts if f.confirmed_at <= line.said_at], "retracts"
            )
        else:
            facts = [f for f in self._about(change, line, said.words) if _is_of_kind(f, said)]
            self._end(change, line, _if_few(facts), "retracts")
        return []

    def _recanted(self, change: Change, line: Line, said: Retraction) -> list[Memory]:
        """After a question or an order, a bare "forget that" drops that alone."""
        is_bare = said.is_ambiguous or re.match(r"(?i)\w+ that\W*$", said.sentence)
        if is_bare and "?" in _besides(line, []):
            return []
        facts = self._just_said(change, line)
        if is_bare and asks_for_something(_besides(line, facts)):
            return []
        return _singled_out(facts, line, said)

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
            if not (fact.quote and fact.object and (restated or _is_meant(fact, line, said))):
                continue
            again = rules.read(
                fact.quote.replace(fact.object, said.words), fact.confirmed_at, line.speaker
            )
            right = [
                each
                for each in _one_allergen_each(restated or again)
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
            if facts and not asks_for_something(_besides(line, facts)):
                found = rules.read(f"I'm allergic to {said.words}.", line.said_at, line.speaker)
        return self._following_on(line, _one_allergen_each(found), said)

    def _following_on(
        self, line: Line, readings: Sequence[rules.Found], said: Retraction
    ) -> list[Statement]:
        sources = [line.id, line.previous[0]] if line.previous else [line.id]
        return [
            replace(self._statement(line, each, said.sentence), message_ids=sources)
            for each in readings
        ]


def _if_few(facts: Sequence[Memory]) -> Sequence[Memory]:
    kinds = {fact.predicate or fact.id for fact in facts}
    return facts if len(kinds) <= MOST_ENDED else []


def _singled_out(facts: list[Memory], line: Line, said: Retraction) -> list[Memory]:
    """Of the last turn's facts, those that this turn points at; all, if it points at none.

    An item may be named as the true one, and losing an allergy is worse than keeping a false one.
    So where the meaning is in doubt, none is given.
    """
    read = rules.read(line.speech, line.said_at, line.speaker)
    again = {each.triple[1:3] for each in _one_allergen_each(read) if each.triple}
    doubted = [fact for fact in facts if (fact.predicate, fact.object) not in again]
    pointing = [
        each
        for each in sentences(line.speech)
        if len(facts) > 1 and (_THE_LAST_ONE.search(each) or _named(doubted, each))
    ]
    if any(map(_UPHOLDS.search, pointing)):
        return []
    if line.previous and _THE_LAST_ONE.search(said.sentence):
        return _closing(facts, line)
    cleared = {fact.id for each in pointing for fact in _cleared(doubted, each)}
    if cleared or (pointing and not _ORDERS.search(said.sentence)):
        return [fact for fact in facts if fact.id in cleared]
    return facts


def _named(facts: Sequence[Memory], sentence: str) -> list[Memory]:
    """With "pine nuts" in the sentence, neither "brazil nuts" nor "nuts" is named."""
    found = [(fact, _roots(fact.object or "") & _roots(sentence)) for fact in facts]
    return [fact for fact, own in found if own and not any(own < other for _, other in found)]


def _cleared(facts: Sequence[Memory], sentence: str) -> list[Memory]:
    """Those that the sentence calls harmless, if it says nothing else."""
    named = _named(facts, sentence)
    rest = _roots(sentence) - _CLEARING - _roots(" ".join(fact.object or "" for fact in named))
    return named if _CLEARS.search(sentence) and not rest else []


def _closing(facts: Sequence[Memory], line: Line) -> list[Memory]:
    """The fact with which the last turn ended, unless it went on to something else."""
    turn = _besides(line, [])

    def end_of(words: str | None) -> int:
        found = re.finditer(rf"(?<!\w){re.escape(words or '')}(?!\w)", turn, re.I)
        return max((each.end() for each in found if words), default=0)

    last = sorted(facts, key=lambda f: (end_of(f.quote), end_of(f.object), len(f.object or "")))
    return [fact for fact in last[-1:] if not re.search(r"\w", turn[end_of(fact.quote) :])]


def _besides(line: Line, facts: Sequence[Memory]) -> str:
    """The user's last turn, without the sentences that these facts came from."""
    rest = line.previous[1].replace("’", "'") if line.previous else ""
    for fact in facts:
        rest = rest.replace(fact.quote or "", "")
    return rest.strip()


def _is_of_kind(fact: Memory, said: Retraction) -> bool:
    if said.kind == "quit":
        return (fact.section, fact.predicate, fact.object) == ("identity", "works_at", said.words)
    # "Stop using emojis" agrees with "Never use emojis", and "use them again" does not.
    return said.kind == "named" or (
        fact.section in ("request", "preference")
        and bool(_BANS.search(fact.content)) == (said.kind == "allowed")
    )


def _is_meant(fact: Memory, line: Line, said: Retraction) -> bool:
    """Whether a correction is of this fact's object, and not of something else in its turn."""
    if said.wrong_words:
        return _roots(said.wrong_words) <= _roots(fact.object or "")
    turn, rest = _besides(line, []), _besides(line, [fact])
    if fact.predicate == "allergic_to":
        return not patterns.ALLERGEN.search(rest) and "?" not in (fact.quote or "")
    if fact.predicate == "lives_in":
        is_a_place = not said.is_ambiguous or places.is_known(said.words)
        return is_a_place and len(_NAME_WITHIN.findall(turn)) <= len((fact.object or "").split())
    return not (rest or said.is_ambiguous or "?" in turn)


def _taking_back(line: Line) -> list[Retraction]:
    return [*retractions_in(line.speech)] if line.is_the_user else []


def _is_a_denial(statement: Statement) -> bool:
    return statement.triple is not None and statement.triple.predicate.startswith("not_")


def _restated(line: Line, said: Retraction) -> list[rules.Found]:
    """What the new words state by themselves, as those of "I meant that I live in Faro" do."""
    return rules.read(said.words.removeprefix("that "), line.said_at, line.speaker)


def _one_allergen_each(readings: Sequence[rules.Found]) -> list[rules.Found]:
    return [each for found in readings for each in _split_by_allergen(found)]


def _split_by_allergen(found: rules.Found) -> list[rules.Found]:
    """So that one of them can be denied or corrected by itself."""
    if not (triple := found.triple) or not triple.predicate.endswith("allergic_to"):
        return [found]
    allergens = patterns.LIST.split(triple.object)
    if not all(map(patterns.ALLERGEN.search, allergens)):
        return [found]
    return [
        found._replace(
            content=found.content.replace(triple.object, each), triple=triple._replace(object=each)
        )
        for each in allergens
    ]
