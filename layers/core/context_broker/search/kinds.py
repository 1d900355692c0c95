"""A kind of record that can be searched: its collections, and the job that embeds them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby
from typing import Any, NamedTuple

from context_broker.core.caller import DEPLOYMENT, EVERY
from context_broker.core.services import Services
from context_broker.db.database import Session, queries
from context_broker.jobs.kinds import Job, JobKind, JobRef
from context_broker.jobs.outbox import JobRequest
from context_broker.search import index
from context_broker.search.corpus import Collections
from context_broker.search.settings import SearchSettings

SQL = queries(__package__, "kinds.sql")
CAUGHT_UP_AT_ONCE = 5_000
# The rest are found in the job table, by the workers or by the sweep.
ANNOUNCED = 500
# Below any write's default, so that new records are embedded first.
CATCH_UP_PRIORITY = -1
# The subject of a job that serves all of a tenant's collections.
WHOLE_TENANT = "tenant"


class Place(NamedTuple):
    """Where a record is in the index. Its own row keeps both."""

    collection: int
    position: int


class Wanted(NamedTuple):
    """Some documents of one collection."""

    key: Any
    collection: int
    positions: list[int]


@dataclass(frozen=True)
class RecordKind:
    job_name: str
    # Gives the indexed text of some documents, by position.
    read: Callable[[Session, Wanted], Mapping[int, str]]
    # A tenant has one collection for each of these, and one job for all of them.
    keys: Sequence[str] = ()
    # Or else a table of the kind's own has one for each row, and this column is the job's subject.
    table: str = "shelves"
    key_column: str = "kind"
    subject_column: str | None = None
    # Turns of a conversation are embedded when messages are stored, and with those before them.
    is_turns: bool = False
    # The parts of a turn whose sentences get vectors of their own.
    spoken: Callable[[str], Iterable[slice]] = lambda text: ()
    batch_seconds: float = 0.1
    # Work that must not wait for the embedder. It says whether any is left.
    first: Callable[[Job, Services], bool] = lambda job, services: False
    # More work for the job once every vector is made. It says whether any is left.
    then: Callable[[Job, Services], bool] = lambda job, services: False

    @cached_property
    def job(self) -> JobKind:
        return JobKind(
            self.job_name,
            queue="embedding",
            handle=self._embed,
            batch_seconds=lambda services: self.batch_seconds,
            unrequested=self._count_behind,
        )

    def sizes(self, session: Session, keys: Sequence[str]) -> dict[str, Collections]:
        rows = session.rows(self._sql["sizes"], {"keys": list(keys)})
        return {key: Collections(*size) for key, *size in rows}

    def size(self, session: Session, *keys: str) -> Collections | None:
        """Of those keys' collections together. None if they have none."""
        if not (sizes := sorted(self.sizes(session, keys).values())):
            return None
        ids, ends, passages, terms, speakers = zip(*sizes, strict=True)
        return Collections(
            [*chain(*ids)], [*chain(*ends)], sum(passages), sum(terms), [*chain(*speakers)]
        )

    def hold(self, tx: Session, key: str) -> Collections | None:
        """Keep other writers out of a collection until the commit."""
        return self.size(tx, key) if tx.run(self._sql["lock"], {"key": key}) else None

    def open(self, tx: Session, key: str) -> Place:
        """Hold a collection, made if it is new, and give its next place."""
        while (size := self.hold(tx, key)) is None:
            collection = index.create_collection(tx)
            if not tx.run(self._sql["add"], {"key": key, "collection": collection}):
                index.drop_collections(tx, [collection])  # Another writer made it first.
        return Place(size.ids[0], size.last_positions[0] + 1)

    def append(
        self, tx: Session, services: Services, key: str, documents: Sequence[index.Document]
    ) -> Place:
        """Index documents at consecutive positions, and give the first one's place."""
        place = self.open(tx, key)
        if documents:
            index.add(tx, *place, documents)
            index.merge_filled(tx, *place, len(documents))
            self.request(services, tx.tenant, place.collection).add(tx)
        return place

    def remove(self, tx: Session, places: Iterable[Sequence[int]]) -> None:
        for collection, gone in groupby(sorted(map(tuple, places)), lambda place: place[0]):
            index.remove(tx, collection, [position for _, position in gone])

    def request(self, services: Services, tenant: str, subject: object = None) -> JobRequest:
        return JobRequest(
            services, [self.job], tenant, str(subject) if self.subject_column else WHOLE_TENANT
        )

    def catch_up(self, services: Services) -> None:
        """Request vectors for what was stored under another model, or while there was none."""
        if (asked := self._under_current_model(services)) is None:
            return
        asked |= {"priority": CATCH_UP_PRIORITY, "limit": CAUGHT_UP_AT_ONCE}
        refs: list[JobRef] = []
        while added := services.db.rows(DEPLOYMENT, self._sql["request_behind"], asked):
            room = ANNOUNCED - len(refs)
            refs += [JobRef(tenant, self.job_name, subject) for tenant, subject in added[:room]]
        if refs:
            services.queue.announce(refs)

    def _count_behind(self, session: Session, services: Services) -> int:
        is_theirs = self.subject_column or session.scope.user is EVERY
        if not is_theirs or (asked := self._under_current_model(services)) is None:
            return 0
        return int(session.rows(self._sql["count_behind"], asked)[0][0])

    def _under_current_model(self, services: Services) -> dict[str, Any] | None:
        if (embedder := services.models.embedder()) is None or embedder.lacks_key:
            return None
        if services.models.rival_embedder:
            return None
        space = SearchSettings.of(services).embeddings.space(embedder.name)
        keys, parts = list(self.keys), index.EMBEDDED_PARTS
        return {"name": space, "job": self.job_name, "keys": keys, "parts": parts}

    def _embed(self, job: Job, services: Services) -> bool:
        from context_broker.search.vectors import embed_next  # Brings numpy in.

        if self.first(job, services):
            return True
        with job.connect() as session:
            asked = {"subject": job.subject, "keys": list(self.keys)}
            owners = session.rows(self._sql["of_job"], asked)
        more = []
        for key, collection in owners:
            theirs = services.charging(user_id=key if self.key_column == "user_id" else None)
            more.append(embed_next(job, theirs, self, key, collection))
        return any(more) or self.then(job, services)

    @cached_property
    def _sql(self) -> dict[str, str]:
        column = self.subject_column
        names = {
            "table": self.table,
            "is_spoken": index.SQL["is_spoken"],
            "key": self.key_column,
            "subject": f"owner.{column}" if column else f"'{WHOLE_TENANT}'",
            "own": "true" if column else f"owner.{self.key_column} = ANY(%(keys)s)",
        }
        names["behind"] = SQL["behind"].format(**names)
        return {name: sql.format(**names) for name, sql in SQL.items()}
