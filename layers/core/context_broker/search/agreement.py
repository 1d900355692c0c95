"""Brokers on one database agree on one embedder, or each would redo the other's vectors.

The broker that last started with an embedder, or changed to it, wins for as long as it runs. On
AWS every function reads the same settings, so there is nothing to agree.
"""

from context_broker.core.caller import DEPLOYMENT
from context_broker.core.services import Services
from context_broker.search.settings import SearchSettings

# A choice lapses once no broker has repeated it for this long.
LAPSE_SECONDS = 60

_CHOOSE = """
    WITH chosen AS (
        INSERT INTO chosen_embedder (name, seen_at) VALUES (%(name)s, now())
        ON CONFLICT (is_only) DO UPDATE SET name = excluded.name, seen_at = excluded.seen_at
        WHERE %(is_new)s OR chosen_embedder.name = excluded.name
           OR chosen_embedder.seen_at < now() - make_interval(secs => %(seconds)s)
        RETURNING name
    )
    SELECT coalesce((SELECT name FROM chosen), (SELECT name FROM chosen_embedder))
"""


class Agreement:
    def __init__(self) -> None:
        self._proposed: str | None = None

    def keep(self, services: Services) -> None:
        """Repeat this broker's choice, and learn whether another's stands in its place."""
        name = chosen = None
        if (embedder := services.models.embedder()) and not embedder.lacks_key:
            # A local model's name lacks its `#pooling` until it has loaded.
            name = SearchSettings.of(services).embeddings.space(embedder.name.partition("#")[0])
            choice = {"name": name, "is_new": name != self._proposed, "seconds": LAPSE_SECONDS}
            [(chosen,)] = services.db.rows(DEPLOYMENT, _CHOOSE, choice)
        self._proposed = name
        services.models.rival_embedder = None if chosen == name else chosen
