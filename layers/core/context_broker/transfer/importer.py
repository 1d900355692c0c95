"""Sending a file's records to a broker. Ids are stable, so a second run adds only what is new."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from context_broker.core import limits
from context_broker.core.caller import ANONYMOUS
from context_broker.core.errors import InvalidInput, NotFound
from context_broker.core.text import Json
from context_broker.protocols import wire
from context_broker.transfer.batches import batched, gist, prepared
from context_broker.transfer.bundle import VERSION, WITHIN_CONVERSATIONS, Renamed, is_header
from context_broker.transfer.detection import MISREAD, Report, cause_of, items
from context_broker.transfer.files import Source
from context_broker.transfer.formats.chatgpt import DO_NOT_REMEMBER
from context_broker.transfer.formats.items import Chat, Fact, in_utc
from context_broker.transfer.identity import conversation_id, digest
from context_broker.transfer.sessions.places import Exclusions
from context_broker.transfer.sessions.reader import EXCLUDED
from context_broker.transfer.sessions.repository import claim_of
from context_broker.transfer.values import Value, values

# A chat with no id is compared with stored ones for this many batches, which are held in memory.
COMPARED_BATCHES = 10
# Whose facts they are when nothing says.
NOBODY = f"{ANONYMOUS}import"
BYTES_A_TOKEN = 4
# The instructions and the reply of one extraction call, and the turns that it reads.
CALL_TOKENS, CALL_TURNS = 700, 30
ERASED = "records that were erased"


@dataclass(slots=True)
class Importer:
    # Calls a tool by its name. None for a dry run.
    call: Callable[..., Any] | None
    user: str | None
    tick: Callable[[], None] = lambda: None
    report: Report = field(default_factory=Report)
    exclusions: Exclusions = field(default_factory=Exclusions)
    restores_erased: bool = False
    # Whether anything came in that belongs to no user.
    has_unowned: bool = False
    # Where this import began among the broker's events. Nothing erased after that is brought back.
    _since: int | None = None
    _erased_conversations: set[str] = field(default_factory=set)

    def run(self, source: Source) -> None:
        report = self.report
        for name, text in source.texts():
            try:
                if name.endswith(".zst"):
                    raise InvalidInput("It is compressed. Unpack it with `zstd -d`.")
                self._file(name, values(text))
            except InvalidInput as error:
                report.fail(name, error.message)
        if report.skipped[ERASED]:
            report.warnings.append(
                "Part of it was erased here, and stays out. To bring it back, add --restore-erased."
            )
        on_purpose = any(report.skipped[why] for why in (DO_NOT_REMEMBER, EXCLUDED, ERASED))
        was_read = +report.added or +report.already_there or "bundle" in report.formats
        if not (was_read or on_purpose or report.failed):
            report.fail("Nothing was imported", "it holds no message or fact that could be read")

    def _file(self, name: str, found: Iterator[Value]) -> None:
        if (first := next(found, None)) is None:
            self.report.warnings.append(f"{name} has no records.")
        elif is_header(first.value):
            self._bundle(name, chain([first], found))
        else:
            found = chain([first], found)
            for where, item in items(name, found, self.user, self.exclusions, self.report):
                self._item(where, item)

    def _item(self, where: str, item: Chat | Fact) -> None:
        try:
            self._chat(where, item) if isinstance(item, Chat) else self._fact(item)
        except InvalidInput as error:
            self.report.fail(where, error.message)
        except NotFound:
            self.report.fail(where, "someone whom this key cannot see imported it. Give --user")
        except MISREAD as error:
            self.report.fail(where, cause_of(error))

    def _send(self, tool: str, **arguments: Any) -> Json:
        assert self.call
        receipt: Json = self.call(
            tool, **arguments, since=self._since, restore_erased=self.restores_erased
        )
        self._since = receipt["since"]
        return receipt

    def _fact(self, fact: Fact) -> None:
        self.report.formats.add("mem0")
        user = self.user or fact.user
        self.has_unowned |= user is None
        if self.call is None:
            self._estimate("facts", [{"role": "fact", "content": fact.content}])
            return
        receipt = self._send(
            "import_fact",
            content=fact.content,
            user_id=user or NOBODY,
            valid_from=fact.created_at,
            idempotency_key=digest(f"mem0:{fact.source_id}:{fact.content}"),
        )
        self._count("facts", receipt)

    def _chat(self, where: str, chat: Chat) -> None:
        self.report.formats.add(chat.format)
        messages = prepared(chat.messages, self.report.skipped, has_ids=bool(chat.source_id))
        batches = batched(messages)
        if not (head := list(islice(batches, COMPARED_BATCHES))):
            self.report.skipped["empty conversations"] += 1
            return
        if self.call is None:
            self.has_unowned |= self.user is None
            for batch in chain(head, batches):
                self._estimate("messages", batch)
            self.report.added["conversations"] += 1
            return
        conversation = {
            "conversation_id": self._id_of(chat, list(chain(*head))),
            "title": str(chat.title)[: limits.TITLE_CHARS] if chat.title else None,
            "created_at": chat.created_at,
            "user_id": self.user,
            "project": chat.folder and self._project(chat.folder),
            "forked_from": [conversation_id(self.user, chat.format, each) for each in chat.parents],
            "flow_id": chat.flow_id,
        }
        for n, batch in enumerate(chain(head, batches)):
            receipt = self._send("import_messages", **conversation, messages=batch)
            self.has_unowned |= receipt["user_id"] is None
            for problem in receipt["failures"]:
                self.report.fail(where, problem)
            if n == 0 and not receipt["erased"]:
                counts = self.report.added if receipt["is_new"] else self.report.already_there
                counts["conversations"] += 1
            self._count("messages", receipt)

    def _project(self, folder: str) -> str:
        assert self.call
        return str(self.call("project_claim", **claim_of(folder), user_id=self.user)["project"])

    def _id_of(self, chat: Chat, messages: list[Json]) -> str:
        """One with no id is named by its opening, or if that is taken, by more of its text."""
        if chat.source_id:
            return conversation_id(self.user, chat.format, chat.source_id)
        said, began = [gist(each) for each in messages], in_utc(messages[0].get("created_at"))
        length = next((n for n, each in enumerate(messages, 1) if each["role"] == "user"), 1)
        while True:
            id_ = conversation_id(self.user, chat.format, chat.label, began or None, said[:length])
            if (differing := self._first_difference(id_, said, length)) is None:
                return id_
            length = differing

    def _first_difference(self, id_: str, said: list[Any], after: int) -> int | None:
        """Its sequence number, or None if they agree for as far as both go."""
        assert self.call
        has_more = not self._send("import_messages", conversation_id=id_, messages=[])["is_new"]
        while has_more and after < len(said):
            page = self.call(
                "conv_get_history",
                conversation_id=id_,
                after_sequence=after,
                limit=len(said) - after,
            )
            for stored in page["messages"]:
                after = int(stored["sequence_number"])
                if after <= len(said) and gist(stored) != said[after - 1]:
                    return after
            has_more = page["has_more"]
        return None

    def _bundle(self, name: str, found: Iterator[Value]) -> None:
        self.report.formats.add("bundle")
        for batch in batched(self._records(name, found)):
            if self.call is None:
                self.report.added.update(f"{each.get('type')} records" for each in batch)
                self._estimate(None, [each | {"role": "mined"} for each in batch])
                continue
            gone = self._erased_conversations
            kept = [
                each
                for each in batch
                if each.get("type") not in WITHIN_CONVERSATIONS
                or str(each.get("conversation_id")) not in gone
            ]
            receipt = self._send("import_records", records=kept)
            gone.update(receipt["erased_conversations"])
            self.report.added.update(receipt["added"])
            self.report.already_there.update(receipt["already_there"])
            self.report.skipped[ERASED] += len(batch) - len(kept) + receipt["erased"]
            for problem in receipt["failures"]:
                self.report.fail(name, problem)
            self.tick()

    def _records(self, name: str, found: Iterator[Value]) -> Iterator[Json]:
        """Of one bundle, or of several that were joined. Those before a fault are still given."""
        unended, renamed = 0, Renamed()
        try:
            for each in found:
                if not isinstance(each.value, dict):
                    self.report.fail(f"{name}, line {each.line}", each.problem or "not a record")
                elif is_header(each.value):
                    self._check_header(each.value)
                    unended, renamed.applies = unended + 1, each.value["version"] == 1
                elif each.value.get("type") == "end":
                    unended -= 1
                else:
                    yield renamed.of(each.value)
            if unended > 0:
                raise InvalidInput("it has no last line, so the export was cut short")
        except InvalidInput as error:
            self.report.fail(name, error.message)

    def _check_header(self, header: Json) -> None:
        if header.get("version") not in range(1, VERSION + 1):
            raise InvalidInput(
                f"It is version {header.get('version')}; this one reads up to {VERSION}. Upgrade."
            )
        if self.user not in (None, header.get("user_id")):
            raise InvalidInput("A bundle keeps its own users. Leave --user out.")

    def _count(self, kind: str, receipt: Json) -> None:
        self.report.added[kind] += receipt["added"]
        self.report.already_there[kind] += receipt["already_there"]
        self.report.skipped[ERASED] += receipt["left_out"]
        self.tick()

    def _estimate(self, kind: str | None, messages: list[Json]) -> None:
        for each in messages:
            text = wire.plain_text(each.get("content"))
            tokens = -(-len(text.encode(errors="replace")) // BYTES_A_TOKEN)
            self.report.estimated_tokens["embedding"] += tokens
            if each["role"] in ("user", "assistant"):
                self.report.estimated_tokens["extraction"] += tokens + CALL_TOKENS // CALL_TURNS
        self.report.added.update({kind: len(messages)} if kind else {})
        self.tick()
