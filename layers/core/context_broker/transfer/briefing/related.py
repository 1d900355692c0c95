"""Which of a project's sessions bear on a prompt."""

import math
import re
from collections.abc import Sequence

from context_broker.conversations.matches import ConversationFilter
from context_broker.core.caller import Caller
from context_broker.core.services import Services
from context_broker.search import rank
from context_broker.search.corpus import Corpus, Floor
from context_broker.search.terms import CHATTER, terms
from context_broker.transfer.briefing.sessions import Session

# The closeness that a turn needs to the prompt, and how far below the best another may be.
RELATED, WITHIN = 0.56, 0.05
MOST_SESSIONS, CANDIDATES = 3, 10
# A prompt with fewer topic words, such as "yes, go on", keeps to the subject in hand.
LEAST_WORDS = 3
# What naming a file adds to a session that has it, if no other does. A file in many says less.
FILE = 0.6
MOST_FILES = 8
_FILE = re.compile(r"(?<![\w.-])[\w-]{2,}\.[a-z][a-z0-9]{0,5}\b(?![(.\w]\w|\()")
_WEIGHT = 20
_FLOOR = Floor(0, 0, math.inf, words=0.5, weight=_WEIGHT, takes_named_days=False)


def has_subject(prompt: str) -> bool:
    return len(set(terms(prompt)) - CHATTER) >= LEAST_WORDS or bool(_FILE.search(prompt))


def related(
    services: Services, reader: Caller, prompt: str, among: Sequence[Session]
) -> list[Session]:
    """The closest first. It gives none rather than a guess."""
    from context_broker.search.keywords import holding_all  # Brings numpy in.

    files = list(dict.fromkeys(_FILE.findall(prompt)))[:MOST_FILES]
    if not among:
        return []
    by_collection = {each.collection: each for each in among}
    with services.db.connect(reader.own_scope) as session:
        collections = ConversationFilter(collections=[*by_collection]).searchable(session)
        having = [
            {key >> 32 for key in holding_all(session, collections.ids, set(terms(f)))}
            for f in files
        ]
    corpus = Corpus(
        reader.own_scope, collections, first_position=1, except_role="system", floor=_FLOOR
    )
    near = {
        hit.collection: hit.signals.get("closeness", 0) / _WEIGHT
        for hit in rank(services, corpus, prompt, CANDIDATES, per_collection=True).hits
    }
    for collection in by_collection:
        named = max((FILE / len(each) for each in having if collection in each), default=0)
        near[collection] = near.get(collection, 0) + named
    if (closest := max(near.values())) < RELATED:
        return []
    least = closest - WITHIN
    best = sorted(
        (each for each in near if near[each] >= least), key=near.__getitem__, reverse=True
    )
    return [by_collection[each] for each in best[:MOST_SESSIONS]]
