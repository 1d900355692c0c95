"""From an intent to the tools that fit it. The shared ranking proposes, and profiles decide."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from context_broker.core.caller import EVERY, Scope
from context_broker.core.services import Services
from context_broker.db.database import queries
from context_broker.gateway import catalogue
from context_broker.gateway.catalogue import Definition, Entry, View
from context_broker.gateway.intents import INTENTS
from context_broker.gateway.settings import GatewaySettings, Server
from context_broker.search import rank
from context_broker.search.corpus import Collections, Condition, Corpus, Vectors, int_array
from context_broker.search.query import ParsedQuery, prepared
from context_broker.search.terms import terms

SQL = queries(__package__, "matcher.sql")

# The documents that each search proposes, besides two for each match that is asked for.
PROPOSED = 100
# A word in a name, or in the closest learnt intent, beside the same in a description.
NAME_WORDS, LEARNT_WORDS = 0.5, 0.3
# What a point of BM25 adds to a similarity, and what it stands for where there is no vector.
KEYWORD_WEIGHT, KEYWORD_ALONE = 0.02, 0.1
# For an intent that names a tag of the tool's server, or the server itself.
TAG_BONUS, SERVER_BONUS = 0.1, 0.05
# Short texts are often a little alike by chance, so meaning with no word in common needs more.
WORDLESS_FACTOR = 2.25


class Match(NamedTuple):
    server: str
    definition: Definition
    score: float


@dataclass(slots=True)
class _Evidence:
    own_words: float = 0
    learnt_words: float = 0
    is_tagged: bool = False
    names_server: bool = False
    similarity: float | None = None

    @property
    def words(self) -> float:
        return self.own_words + LEARNT_WORDS * self.learnt_words

    @property
    def closeness(self) -> float:
        if self.similarity is None:
            return KEYWORD_ALONE * self.words / (1 + KEYWORD_ALONE * self.words)
        return self.similarity + KEYWORD_WEIGHT * self.words

    @property
    def score(self) -> float:
        return self.closeness + TAG_BONUS * self.is_tagged + SERVER_BONUS * self.names_server

    def fits(self, floor: float) -> bool:
        if self.is_tagged or self.similarity is None:
            return self.score > 0
        return self.score >= floor * (1 if self.words or self.names_server else WORDLESS_FACTOR)


def match(
    services: Services, tenant: str, view: View, intent: str, limit: int, vectors: Vectors
) -> tuple[list[Match], list[str]]:
    """The best tools in view, and warnings. There are none unless one of them fits well."""
    if not view.entries or not intent.strip():
        return [], []
    # What any user has taught serves the whole tenant.
    scope = Scope(tenant, EVERY)
    with services.db.connect(catalogue.SCOPE) as session:
        tools = catalogue.TOOLS.size(session, catalogue.COLLECTION)
    with services.db.connect(scope) as session:
        intents = INTENTS.size(session, INTENTS.keys[0])
    assert tools
    search = _Search(services, scope, view, intent, PROPOSED + 2 * limit, vectors)
    warnings = search.by_own_text(tools)
    if intents:
        search.by_learnt_intents(intents)
    search.by_server()
    search.by_profile(tools, intents)

    found, floor = search.found, GatewaySettings.of(services).gateway.least_similarity
    if not any(each.fits(floor) for each in found.values()):
        return [], warnings
    # Beside a tool that fits, the others need only be plausible.
    plausible = (e for e, each in found.items() if each.fits(floor / 2) or each.score >= floor / 2)
    best = sorted(plausible, key=lambda entry: -found[entry].score)[:limit]
    with services.db.connect(catalogue.SCOPE) as session:
        definitions = catalogue.definitions(session, (entry.position for entry in best))
    return [
        Match(entry.server, definitions[entry.position], round(found[entry].score, 4))
        for entry in best
        if entry.position in definitions
    ], warnings


@dataclass
class _Search:
    """Gathers the evidence for each tool that any signal proposes."""

    services: Services
    scope: Scope
    view: View
    intent: str
    depth: int
    vectors: Vectors

    def __post_init__(self) -> None:
        self.text = prepared(self.intent, GatewaySettings.of(self.services))
        self.found: defaultdict[Entry, _Evidence] = defaultdict(_Evidence)

    def by_own_text(self, tools: Collections) -> list[str]:
        at = {entry.position + shift: entry for entry in self.view.entries for shift in (0, 1)}
        seen = Condition("position = ANY(%(seen)s::integer[])", {"seen": int_array(at)}, True)
        corpus = Corpus(
            catalogue.SCOPE, tools, condition=seen, standalone=True, vectors=self.vectors
        )
        ranking = rank(self.services, corpus, self.intent, self.depth)
        for hit in ranking.hits:
            entry = at[hit.position]
            weight = NAME_WORDS if hit.position == entry.position else 1
            self.found[entry].own_words += weight * hit.signals["bm25"]
        return ranking.warnings

    def by_learnt_intents(self, intents: Collections) -> None:
        corpus = Corpus(self.scope, intents, standalone=True, vectors=self.vectors)
        hits = rank(self.services, corpus, self.intent, self.depth).hits
        words = {hit.position: hit.signals["bm25"] for hit in hits}
        named = {(entry.server, entry.name): entry for entry in self.view.entries}
        with self.services.db.connect(self.scope) as session:
            where = {"positions": int_array(words)}
            for position, server, tool in session.rows(SQL["taught"], where):
                if entry := named.get((server, tool)):
                    evidence = self.found[entry]
                    evidence.learnt_words = max(evidence.learnt_words, words[position])

    def by_server(self) -> None:
        asked = set(terms(self.text))
        tagged = _named(asked, ((each, each.tags) for each in self.view.servers))
        named = _named(asked, ((each, [each.name]) for each in self.view.servers))
        proposed = [entry for entry in self.view.entries if entry.server in tagged | named]
        for entry in [*self.found, *proposed[: self.depth]]:
            self.found[entry].is_tagged = entry.server in tagged
            self.found[entry].names_server = entry.server in named

    def by_profile(self, tools: Collections, intents: Collections | None) -> None:
        meaning = self.vectors.get(ParsedQuery.of(self.text, ()).text)
        if meaning is None or meaning.vector is None:
            return
        from context_broker.gateway.profiles import similarities  # Brings numpy in.

        where = {"tools": tools.ids[0], "intents": intents.ids[0] if intents else 0}
        positions = [entry.position for entry in self.found]
        near = similarities(self.services.db, self.scope, where, meaning.parameters(), positions)
        for entry, evidence in self.found.items():
            evidence.similarity = near.get(entry.position)


def _named(asked: Collection[str], labelled: Iterable[tuple[Server, Sequence[str]]]) -> set[str]:
    """The servers that have a label whose every word is among those asked."""
    return {
        server.name
        for server, labels in labelled
        for label in labels
        for form in (label, catalogue.spaced(label))
        if (words := set(terms(form))) and words.issubset(asked)
    }
