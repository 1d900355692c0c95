"""Embedding passages in the background. Models are never mixed."""

from collections import Counter
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pgvector import HalfVector

from context_broker.core.errors import ProviderFailed
from context_broker.core.services import Services
from context_broker.db.database import Binary, Session
from context_broker.jobs.kinds import Job
from context_broker.search import calibration
from context_broker.search.index import EMBEDDED_PARTS, SQL
from context_broker.search.kinds import RecordKind, Wanted
from context_broker.search.passages import QUESTION_MARKS, sentence_spans
from context_broker.search.refusals import Vectors, embed_into
from context_broker.search.settings import SearchSettings
from context_broker.search.terms import names_a_topic

# How much of each earlier document goes before a passage, if the settings ask for any.
PREFIX_CHARS = 150
# Of one passage. More are a list or a table, and not speech.
MOST_SENTENCES = 12
_UNEMBEDDED = SQL["unembedded"].format(is_spoken=SQL["is_spoken"])


def packed(vector: NDArray[np.floating]) -> Binary:
    return Binary(HalfVector(vector).to_binary())


class _Span(NamedTuple):
    position: int
    part: int
    span_start: int
    span_end: int
    is_stale: bool
    is_spoken: bool
    passages: int


class _Sentence(NamedTuple):
    passage: _Span
    span: slice
    text: str


def find_model(session: Session, name: str, dimensions: int | None) -> int | None:
    """The id of a model that has vectors stored, checked against the size of a new one."""
    for model, stored in session.rows(SQL["find_model"], {"name": name}):
        if dimensions not in (None, stored):
            raise ProviderFailed(
                f"The embedding model {name} gave {dimensions} dimensions, and its stored vectors "
                f"have {stored}. If that is meant, set embeddings.dimensions to {dimensions}."
            )
        return int(model)
    return None


def embed_next(
    job: Job,
    services: Services,
    kind: RecordKind,
    key: Any,
    collection: int,
) -> bool:
    """Embed one batch past the collection's mark, and say whether more are waiting."""
    if (embedder := services.models.embedder()) is None or embedder.lacks_key:
        return False
    settings = SearchSettings.of(services).embeddings
    batch, space = settings.batch_size, settings.space(embedder.name)
    where: dict[str, Any] = {"collection": collection, "name": space}
    with job.connect() as session:
        bounds = {"parts": EMBEDDED_PARTS, "limit": batch + 1}
        waiting = session.records(_Span, _UNEMBEDDED, where | bounds)
        if not (spans := waiting[:batch]):
            return False
        earlier = range(settings.context_window_size if kind.is_turns else 0, -1, -1)
        positions = {span.position - back for span in spans for back in earlier}
        texts = kind.read(session, Wanted(key, collection, list(positions)))

    def text_of(span: _Span) -> str:
        prefix = [texts.get(span.position - back, "")[-PREFIX_CHARS:] for back in earlier[:-1]]
        own = texts.get(span.position, "")[span.span_start : span.span_end]
        return "\n".join(filter(None, [*prefix, own])) or " "

    whole = {span: text_of(span) for span in spans if span.is_stale}
    said = [each for s in spans for each in _sentences(s, texts.get(s.position, ""), kind)]
    wanted = list(dict.fromkeys([*whole.values(), *(each.text for each in said)]))
    count = services.counter("embeddings", embedder)
    vectors: Vectors = {}
    refusals: dict[str, str] = {}
    for start in range(0, len(wanted), batch):
        embed_into(embedder, count, wanted[start : start + batch], vectors, refusals)
    if settings.space(embedder.name) != space:  # A local model is fully named once it has loaded.
        return True
    refused = {span: refusals[text] for span, text in whole.items() if text in refusals}
    lost = {each.passage: refusals[each.text] for each in said if each.text in refusals}
    for span, reason in (lost | refused).items():
        job.pass_over(f"passage {span.part + 1} of record {span.position} in {key}", reason)
    said = [each for each in said if each.text in vectors and each.passage not in refused]
    size = next(map(len, vectors.values()), None)
    with job.connect() as session:
        if (model := find_model(session, space, size)) is None:
            session.run(SQL["add_model"], where | {"dimensions": size})
        where["model"] = model or find_model(session, space, size)
    # The examples that it is measured on are no user's.
    of_tenant = services.overhead().counter("embeddings", embedder)
    scale = calibration.made(services.db, embedder, of_tenant, space, batch)

    counts = Counter(each.passage for each in said)
    rows = [
        where
        | span._asdict()
        | {
            "sentences": counts[span],
            "vector": packed(vectors[whole[span]]) if span in whole else None,
        }
        for span in spans
        if span not in refused
    ]
    sentences = [
        where
        | passage._asdict()
        | {"start": span.start, "end": span.stop, "vector": packed(vectors[text])}
        | scale.traits(vectors[text])
        | ({"idle": 1, "lasting": 0} if text.endswith(QUESTION_MARKS) else {})
        for passage, span, text in said
    ]
    with job.commit() as tx:
        tx.run_many(SQL["set_vector"], rows)
        tx.run_many(SQL["add_sentence"], sentences)
        more = len(waiting) > batch
        tx.run(SQL["set_mark"], where | spans[-1]._asdict() | ({"passages": 0} if more else {}))
    return more


def _sentences(passage: _Span, text: str, kind: RecordKind) -> list[_Sentence]:
    """People mention things in passing, and a whole passage's vector hides those."""
    if not passage.is_spoken:
        return []
    parts = (
        slice(max(part.start, passage.span_start), min(part.stop, passage.span_end))
        for part in kind.spoken(text)
    )
    spans = (span for part in parts for span in sentence_spans(text, part))
    found = (_Sentence(passage, span, text[span]) for span in spans if names_a_topic(text[span]))
    return list(islice(found, MOST_SENTENCES))
