"""The facts that bear on a query: those that rank well, and those that the graph leads to."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from pydantic import Field

from context_broker.core.services import Services
from context_broker.knowledge import profile
from context_broker.knowledge.graph.walk import walk
from context_broker.knowledge.records import FACTS, SQL, FactFilter, Memory, load
from context_broker.knowledge.settings import KnowledgeSettings
from context_broker.knowledge.statements import entity_key, folded
from context_broker.search import rank
from context_broker.search.corpus import Condition, Corpus, Hit, Vectors
from context_broker.search.query import prepared
from context_broker.search.terms import STOP_WORDS, names_a_topic, terms

HEADING = "Known facts"
# Age and the graph reorder the ranking, so it goes this much deeper than what is asked for.
EXTRA_DEPTH = 30
# "My sister" names no entity, but the fact that ranks first for it does.
SEEDING_FACTS = 3
# What a fact gets of the score of an entity that has no other.
HOP_SHARE = 0.7
# However old a fact is, it keeps this much of its score.
AGELESS_SHARE = 0.5
NAME_WORDS = 4
UNSPACED_NAME_CHARS = 8
MOST_NAMES = 400
# Two facts that are this alike are about one matter. All of a user's facts are somewhat alike.
SAME_MATTER = 0.55
MOST_CONTRADICTED = 3
# A question about the world comes up to about this much above the floor with some short fact.
IMPERSONAL_FACTOR = 1.4

_PUNCTUATION = re.compile(r"'s\b|[,;:?!\"()\[\]，。？！]|\.(?!\S)")
_THE_USER = re.compile(r"\b(?:(?:the )?(?P<own>user['’]s)|the user)\b", re.I)
_PERSONAL = re.compile(r"\b(?:I|me|my|mine|we|our|user|s?he|his|her|their)\b", re.I)


class ScoredMemory(Memory):
    score: float
    hops: int | None = Field(description="Steps from an entity of the query, if a walk reached it.")


class _Edge(NamedTuple):
    id: UUID
    key: int
    subject_id: UUID | None
    object_id: UUID | None
    category: str
    confirmed_at: datetime

    @property
    def ends(self) -> set[UUID]:
        return {end for end in (self.subject_id, self.object_id) if end}


def find_facts(
    services: Services,
    wanted: FactFilter,
    query: str,
    limit: int,
    *,
    least_similarity: float = 0,
    vectors: Vectors | None = None,
) -> tuple[list[ScoredMemory], list[str]]:
    """Best first, with warnings. It gives fewer facts, or none, rather than unrelated ones.

    What the user said later on a fact's matter comes before that fact.
    """
    assert wanted.as_of
    settings, where = KnowledgeSettings.of(services), vars(wanted)
    if (corpus := _corpus(services, wanted, {} if vectors is None else vectors)) is None:
        return [], []
    ranking = rank(services, corpus, query, limit + EXTRA_DEPTH)
    floor = max(settings.ranking.least_similarity, least_similarity)
    hits = {hit.key: hit for hit in ranking.hits if hit.relates(floor)}

    own_key = entity_key(wanted.user)
    with services.db.connect(wanted.scope) as session:
        ranked = session.records(_Edge, SQL["edges_at"], {"keys": list(hits)})
        keys = [own_key, *_possible_names(prepared(query, settings))]
        named: dict[str, UUID] = dict(session.rows(SQL["entities_named"], where | {"keys": keys}))
    # Nearly every fact is about the user, so a walk through them would reach everything.
    hub = [named.pop(own_key)] if own_key in named else []
    seeding = ranked[:SEEDING_FACTS]
    # Where the walk starts, with the score that each start has to hand on.
    seeds = dict.fromkeys(named.values(), max((hit.score for hit in hits.values()), default=1.0))
    for edge in seeding:
        for end in edge.ends.difference(hub):
            seeds.setdefault(end, hits[edge.key].score)
    hops, warnings = walk(services, wanted.tenant, wanted.user, list(seeds), hub, wanted.as_of)

    with services.db.connect(wanted.scope) as session:
        sql = SQL["edges_by_id"].format(filters=wanted.sql)
        walked = session.records(_Edge, sql, where | {"ids": list(hops)}) if hops else []
        scores = _spread(seeds, seeding, walked, hops, hub)
        for edge in ranked:
            scores[edge.id] += hits[edge.key].score
        half_lives = vars(settings.tuning.memory_half_lives)
        for edge in {*ranked, *walked}:
            days = max((wanted.as_of - edge.confirmed_at) / timedelta(days=1), 0)
            fresh = 0.5 ** (days / half_lives[edge.category])
            scores[edge.id] *= AGELESS_SHARE + (1 - AGELESS_SHARE) * fresh
        best = sorted(filter(scores.get, scores), key=lambda id_: -scores[id_])[:limit]
        memories = load(session, best)
    others = (
        profile.candidates(services, wanted) if any(m.subject_matters for m in memories) else []
    )
    found: dict[UUID, ScoredMemory] = {}
    for memory in memories:
        for each in [*profile.since(memory, others), memory]:
            scored = ScoredMemory(**vars(each), score=scores[memory.id], hops=hops.get(each.id))
            found.setdefault(each.id, scored)
    return [*found.values()][:limit], [*ranking.warnings, *warnings]


def search_facts(
    services: Services, wanted: FactFilter, query: str, limit: int
) -> tuple[list[ScoredMemory], list[str]]:
    """For a caller's own query, to which nothing is a better answer than a guess."""
    floor = KnowledgeSettings.of(services).ranking.least_similarity
    if len(query.split()) > 1 and not _PERSONAL.search(query):
        floor *= IMPERSONAL_FACTOR
    # Nearly every fact says "the user", so those words would match them all.
    reworded = _THE_USER.sub(lambda hit: "my" if hit["own"] else "me", query)
    asked = reworded if names_a_topic(reworded) else query
    return find_facts(services, wanted, asked, limit, least_similarity=floor)


def nearest_facts(
    services: Services, wanted: FactFilter, text: str, limit: int
) -> list[tuple[Memory, Hit]]:
    """By keyword and meaning alone, whatever their age."""
    if (corpus := _corpus(services, wanted, {})) is None:
        return []
    hits = {hit.key: hit for hit in rank(services, corpus, text, limit).hits}
    places = {"keys": list(hits)}
    with services.db.connect(wanted.scope) as session:
        by_id = {e.id: hits[e.key] for e in session.records(_Edge, SQL["edges_at"], places)}
        return [(memory, by_id[memory.id]) for memory in load(session, list(by_id))]


def may_contradict(services: Services, wanted: FactFilter, new: Memory) -> list[Memory]:
    """Other facts on the same matter. Only a reader can tell whether they are still true."""
    own = set(terms(f"user {wanted.user}"))
    claimed = set(terms(new.content)) - own
    found = []
    for old, hit in nearest_facts(services, wanted, new.content, 2 * MOST_CONTRADICTED):
        words = set(terms(old.content)) - own
        shares_half = 2 * len(words & claimed) >= min(len(words), len(claimed)) > 0
        if old.id != new.id and (shares_half or hit.signals["similarity"] >= SAME_MATTER):
            found.append(old)
    return found[:MOST_CONTRADICTED]


def _corpus(services: Services, wanted: FactFilter, vectors: Vectors) -> Corpus | None:
    with services.db.connect(wanted.scope) as session:
        collections = FACTS.size(session, wanted.user, *wanted.spaces)
    if collections is None or not collections.passages:
        return None
    is_small = collections.passages <= KnowledgeSettings.of(services).ranking.exact_scan_limit
    sql = SQL["is_among_wanted" if is_small else "is_wanted"].format(filters=wanted.sql)
    is_selective = any((wanted.project, wanted.topic, wanted.metadata, wanted.key_project))
    condition = Condition(sql, vars(wanted), is_selective)
    return Corpus(wanted.scope, collections, condition=condition, standalone=True, vectors=vectors)


def _possible_names(query: str) -> list[str]:
    """The keys that an entity named in the query could have."""

    def runs(pieces: Sequence[str], longest: int, joint: str) -> Iterator[str]:
        for start in range(len(pieces)):
            for end in range(start + 1, min(start + longest, len(pieces)) + 1):
                yield joint.join(pieces[start:end])

    words = _PUNCTUATION.sub(" ", folded(query)).split()
    names = [name for name in runs(words, NAME_WORDS, " ") if name not in STOP_WORDS]
    for unspaced in re.findall(r"[\u3040-\u30ff\u3400-\u9fff]{2,}", query):
        names += runs(unspaced, UNSPACED_NAME_CHARS, "")
    return list(dict.fromkeys(map(entity_key, names[:MOST_NAMES])))


def _spread(
    seeds: Mapping[UUID, float],
    seeding: Sequence[_Edge],
    walked: Sequence[_Edge],
    hops: Mapping[UUID, int],
    hub: Sequence[UUID],
) -> defaultdict[UUID, float]:
    """Each entity hands its score on to its facts. The more that lead on, the less each gets."""
    gains: defaultdict[UUID, float] = defaultdict(float)
    energy = dict(seeds)
    for hop in (1, 2):
        around: defaultdict[UUID, list[_Edge]] = defaultdict(list)
        for edge in walked:
            for end in edge.ends & energy.keys() if hops[edge.id] == hop else ():
                around[end].append(edge)
        reached: dict[UUID, float] = {}
        for entity, edges in around.items():
            onward = sum(edge not in seeding for edge in edges)
            gain = HOP_SHARE * energy[entity] / math.sqrt(onward or 1)
            for edge in edges:
                gains[edge.id] = max(gains[edge.id], gain)
                for end in edge.ends.difference(seeds, hub):
                    reached[end] = max(reached.get(end, 0), gain)
        energy = reached
    return gains
