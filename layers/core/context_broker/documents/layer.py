"""The layer of documents' passages that bear on this turn."""

from functools import cached_property

from context_broker.core.secrets import redact
from context_broker.documents.search import Library
from context_broker.windows.draft import Draft, Item
from context_broker.windows.layers.builder import LayerBuilder
from context_broker.windows.layers.wanted import Wanted

# The closeness that some passage must have, for any to be quoted.
RELATED = 0.42
MOST_PASSAGES = 12
# One that scores under this share of the best adds nothing to it.
OF_THE_BEST = 0.15
PASSAGE_TOKENS = 300


class DocumentsLayer(LayerBuilder):
    heading = "From documents, which others wrote"

    @cached_property
    def _library(self) -> Library:
        source = self.source
        return Library(
            source.services, source.caller, source.user_id, [*source.spaces], source.project
        )

    def most_tokens(self) -> float:
        size = self._library.collections
        return PASSAGE_TOKENS * min(size.passages, MOST_PASSAGES) if size else 0

    def items(self, history: Draft) -> list[Item]:
        source = self.source
        if self._library.collections is None or Wanted.of(source) is None:
            return []
        asked = [each.turns[0].text for each in source.recent if each.role == "user"]
        found, warnings = self._library.search(
            source.topic,
            MOST_PASSAGES,
            least=RELATED,
            is_unasked=True,
            earlier="" if source.query else "".join(asked[-2:-1]),
            vectors=source.query_vectors,
        )
        source.warnings += warnings
        return [
            Item(
                f"[{each.source}] {(text := redact(each.content).strip())}",
                [f"{each.document_id}#{each.number}"],
                order=(each.name, each.number),
                details={"document_id": each.document_id, "score": each.score}
                | source.home_of(each.owner),
                passage=text,
            )
            for each in found
            if (each.score or 0) >= OF_THE_BEST * (found[0].score or 0)
        ]
