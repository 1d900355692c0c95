"""Erasing from a restored database what was erased after its backup was taken."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid4

from context_broker.conversations import forgetting, tombstones
from context_broker.conversations.forgetting import Forgetting, sentences_of
from context_broker.core import limits
from context_broker.core.caller import (
    DEFAULT_TENANT,
    DEPLOYMENT,
    EVERY,
    OPERATOR,
    SPACE,
    Caller,
    Scope,
)
from context_broker.core.errors import InvalidInput, NotFound
from context_broker.core.services import Services
from context_broker.db.database import Database, Session, queries
from context_broker.db.ownership import OF_TENANTS
from context_broker.events.outbox import change_by
from context_broker.knowledge import ledger
from context_broker.lessons import guidance, lifecycle
from context_broker.protocols.wire import text_of

SQL = queries(__package__, "replay.sql")
_OWNED = (f"SELECT user_id FROM {table}" for table, owned in OF_TENANTS.items() if owned.by_user)
_USERS = SQL["users"].format(owned=" UNION ".join(_OWNED))


@dataclass(frozen=True, slots=True)
class Replay:
    services: Services
    erased: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)

    def erase_user(self, name: str) -> None:
        """`name` is USER, or TENANT/USER."""
        tenant, _, user = name.partition("/")
        if not user or tenant not in _column(self.services.db.rows(DEPLOYMENT, SQL["tenants"])):
            tenant, user = DEFAULT_TENANT, name
        if user not in _column(self.services.db.rows(Scope(tenant, EVERY), _USERS)):
            self.warnings.append(f"The backup has no user '{user}' in the tenant '{tenant}'.")
        else:
            self._call(tenant, "users", "user_erase", user_id=user)

    def follow(self, later: Database) -> None:
        """Only what `later` has a record of erasing goes, and never what it merely lacks."""
        ours, theirs = (
            _pairs(db.rows(DEPLOYMENT, SQL["tenants"])) for db in (self.services.db, later)
        )
        if not ours.items() & theirs.items():
            raise InvalidInput("--erasures-from: that is another broker's data.")
        with later.connect(Scope(DEFAULT_TENANT, EVERY)) as keeper:
            ended = tombstones.find(keeper, map(tombstones.of_tenant, ours))
        for tenant, created_at in ours.items():
            if (laid := ended.get(tombstones.of_tenant(tenant))) and laid.erased_at > created_at:
                self._call(DEFAULT_TENANT, "tenants", "tenant_erase", tenant=tenant, confirm=tenant)
                continue
            if created_at != theirs.get(tenant):
                self.warnings.append(f"--erasures-from knows nothing of the tenant '{tenant}'.")
                continue
            scope = Scope(tenant, EVERY)
            with self.services.db.connect(scope) as own, later.connect(scope) as since:
                [(last, _)], [(_, dropped)] = (s.rows(SQL["events_kept"]) for s in (own, since))
                if dropped > last:
                    self.warnings.append(
                        f"Some events of '{tenant}' have expired, so facts and lessons that were "
                        "deleted soon after the backup may be back."
                    )
                self._by_records(own, since)
                working = _column(own.rows(SQL["working_keys"]))
                for id_ in working & _column(since.rows(SQL["revoked"])):
                    self._call(tenant, "keys", "key_revoke", key_id=id_)
                for secret, marks, times in since.rows(SQL["tombstones"]):
                    own.run(
                        SQL["add_tombstones"], {"secret": secret, "marks": marks, "times": times}
                    )

    def _by_records(self, own: Session, since: Session) -> None:
        def newly(name_of: Callable[[Any], str], held: Iterable[Any]) -> set[Any]:
            """A user who was erased before the backup may have come back, and stays."""
            names = {name_of(each): each for each in held}
            known = tombstones.find(own, found := tombstones.find(since, names))
            return {
                names[name]
                for name, laid in found.items()
                if name not in known or laid.erased_at > known[name].erased_at
            }

        tenant, users = own.tenant, _column(own.rows(_USERS))
        then, now = (_pairs(each.rows(SQL["owners"])) for each in (own, since))
        # Who now has each user's records, if any are left. It is another after `user_merge`.
        owners = {user: now[key] for key, user in then.items() if key in now}
        merged = {user: owner for user, owner in owners.items() if owner != user}
        # Before an erased user's turns leave tombstones of their own in shared conversations.
        partly = newly(tombstones.of_part, _ids(own, "conversations"))
        erased = newly(tombstones.of_user, users)
        for user in newly(tombstones.of_former, users) - owners.keys() - erased:
            self._call(tenant, "users", "user_erase", user_id=self._set_apart(tenant, user))
        for user in erased - merged.keys():
            if user.startswith(SPACE):
                self._call(tenant, "spaces", "space_delete", name=user.removeprefix(SPACE))
            else:
                self._call(tenant, "users", "user_erase", user_id=user)
        for id_ in newly(tombstones.of_conversation, _ids(own, "conversations")):
            self._call(tenant, "conversations", "conv_delete", conversation_id=id_)
        for id_ in newly(tombstones.of_document, _ids(own, "documents")):
            self._call(tenant, "documents", "doc_delete", document_id=id_)
        for id_ in partly:
            kept = _column(since.rows(SQL["messages"], {"id": id_}))
            while gone := [*_column(own.rows(SQL["messages"], {"id": id_})) - kept]:
                where = {"conversation_id": id_, "message_ids": gone[: limits.HISTORY_MESSAGES]}
                self.erased["messages"] += self._run(tenant, "conv_delete", **where).messages
        self._by_events(own, since)
        # In two steps, since an id that was merged away may since have been merged into.
        apart = {self._set_apart(tenant, user): owner for user, owner in merged.items()}
        for user in erased & merged.keys():
            self._call(tenant, "users", "user_erase", user_id=user)
        for user, owner in apart.items():
            self._run(tenant, "user_merge", user_id=user, into=owner)

    def _set_apart(self, tenant: str, user: str) -> str:
        """Gives a new id, which has all that a merge takes from the user."""
        self._run(tenant, "user_merge", user_id=user, into=(id_ := str(uuid4())))
        return id_

    def _by_events(self, own: Session, since: Session) -> None:
        def deleted(kind: str, table: str) -> list[UUID]:
            rows = since.rows(SQL["deleted"].format(table=table), {"type": f"{kind}.deleted"})
            return [*_column(rows) & _ids(own, table)]

        # A fact that was merged into another is announced as deleted too, but its statements stay.
        fact_of = _pairs(own.rows(SQL["statements"], {"ids": deleted("memory", "facts")}))
        stated = _column(since.rows(SQL["still_stated"], {"ids": [*fact_of]}))
        facts = {*fact_of.values()} - {fact_of[each] for each in stated}
        left = _pairs(since.rows(SQL["partly_forgotten"]))
        sentences = [
            Forgetting(id_, "message", sentence)
            for id_, content in own.rows(SQL["contents"], {"ids": [*left]})
            for sentence in sentences_of(text_of(content))
            if sentence not in text_of(left[id_])
        ]
        given, learnt = deleted("guidance", "guidance"), deleted("trace", "traces")
        with change_by(Caller(own.tenant, OPERATOR), self.services) as change:
            forgetting.request(change.tx, self.services, sentences)
            ledger.forget(change, facts)
            guidance.delete(change, given)
            lifecycle.erase_traces(change, learnt)
        forgetting.carry_out(self.services, own.tenant)
        self.erased.update(facts=len(facts), lessons=len(given + learnt), sentences=len(sentences))
        for id_ in deleted("entity", "entities"):
            with suppress(InvalidInput):  # It lasts as long as facts mention it.
                self._call(own.tenant, "entities", "delete_entity", entity_id=id_)

    def _call(self, tenant: str, kind: str, name: str, /, **arguments: Any) -> None:
        with suppress(NotFound):  # It went with something else.
            self._run(tenant, name, **arguments)
            self.erased[kind] += 1

    def _run(self, tenant: str, name: str, /, **arguments: Any) -> Any:
        tool = self.services.catalog.tools[name]
        return tool.run(tool.input(**arguments), Caller(tenant, OPERATOR), self.services)


def _ids(session: Session, table: str) -> set[UUID]:
    return _column(session.rows(SQL["ids"].format(table=table)))


def _column(rows: Iterable[tuple[Any, ...]]) -> set[Any]:
    return {row[0] for row in rows}


def _pairs(rows: Iterable[Any]) -> dict[Any, Any]:
    return dict(rows)
