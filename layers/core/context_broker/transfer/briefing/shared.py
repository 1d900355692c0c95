"""What documents, and the facts of a user's spaces, say on a prompt."""

from context_broker.core.caller import Caller
from context_broker.core.secrets import redact
from context_broker.core.services import Services
from context_broker.core.text import one_line
from context_broker.documents.search import Library
from context_broker.knowledge.records import FactFilter
from context_broker.knowledge.search import find_facts
from context_broker.search.corpus import Vectors
from context_broker.spaces.membership import of_member

# Above a chat's floor: most of what a coding agent is asked needs nothing but its repository.
RELATED = 0.5
MOST_EACH = 3


def bearing_on(services: Services, reader: Caller, prompt: str) -> dict[str, str]:
    """Lines, each under a name that holds no text."""
    spaces = tuple(of_member(services, reader, reader.user))
    vectors: Vectors = {}
    library = Library(services, reader, reader.user, spaces, reader.project)
    lines = {}
    if spaces:
        wanted = FactFilter.current(reader, spaces[0], spaces[1:])
        facts, _ = find_facts(
            services, wanted, prompt, MOST_EACH, least_similarity=RELATED, vectors=vectors
        )
        lines = {str(fact.id): fact.dated for fact in facts}
    passages, _ = library.search(prompt, MOST_EACH, least=RELATED, is_unasked=True, vectors=vectors)
    for each in passages:
        if (each.score or 0) >= (passages[0].score or 0) / 2:
            lines[f"{each.document_id}#{each.number}"] = f"[{each.source}] {each.content}"
    return {name: redact(one_line(line)) for name, line in lines.items()}
