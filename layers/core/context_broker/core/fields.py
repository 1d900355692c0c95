"""Base models and field types that tools share."""

import json
import math
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import Annotated, Any, ClassVar, Literal, Self
from uuid import UUID

import orjson
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)

from context_broker.core import limits, tokens
from context_broker.core.caller import Caller
from context_broker.core.text import suggest

# Times are kept a year inside what Python can hold, so that every time zone can show them.
YEARS = range(2, 9999)
NOTHING = "Nothing matched."


class Input(BaseModel):
    """Arguments from outside. An unknown name is an error, and null means left out."""

    model_config = ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False, frozen=True)
    # Arguments that a brief list of tools leaves out. They are taken all the same.
    for_programs: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = cls.__pydantic_fields__
        if cls.model_config["extra"] == "forbid" and (unknown := given.keys() - known.keys()):
            name = min(map(str, unknown))
            raise ValueError(f"'{name[:64]}' is not a known field. {suggest(name, known)}")
        return {name: value for name, value in given.items() if value is not None}


class Output(BaseModel):
    """A tool's result, or a part of one."""

    model_config = ConfigDict(defer_build=True)

    @property
    def is_failure(self) -> bool:
        """Whether it carries another server's failure."""
        return False

    def fitted(self, caller: Caller) -> Self:
        """This result, cut down if it can be to what the caller's transport carries."""
        return self

    def prose(self) -> str | None:
        """All that a model needs of it, if it has that as text."""
        return getattr(self, "text", None)

    def as_text(self, max_tokens: int | None = None) -> str:
        """For a model: its prose, with the warnings that fit beside it, or else compact JSON."""
        if (text := self.prose()) is None:
            return self.as_records()
        most, notes = max_tokens or math.inf, list(getattr(self, "warnings", ()))
        if getattr(self, "has_more", False):
            notes.append("More results follow these.")
        if not text:
            text = notes.pop(0) if notes else NOTHING
        for note in notes:
            if tokens.count(longer := f"{text.rstrip()}\n{note}") <= most:
                text = longer
        return tokens.head(text, max_tokens) if max_tokens else text

    def as_records(self) -> str:
        """JSON without the fields that hold nothing."""
        return json.dumps(
            _filled(self, self.model_dump(mode="json")), ensure_ascii=False, separators=(",", ":")
        )


def _filled(value: Any, dumped: Any) -> Any:
    """Only a result's own fields are dropped. In a caller's data, a null may mean something."""
    if isinstance(value, list) and isinstance(dumped, list):
        return list(map(_filled, value, dumped))
    if not (isinstance(value, BaseModel) and isinstance(dumped, dict)):
        return dumped
    return {
        name: _filled(getattr(value, name, None), each)
        for name, each in dumped.items()
        if each not in (None, [], {}) or name == getattr(value, "listing", None)
    }


class Page(Output):
    """A result whose list can be cut short, to be continued by another call."""

    listing: ClassVar[str]
    has_more: bool = Field(default=False, description="Whether more follow this page.")

    def fitted(self, caller: Caller, *, keep_last: bool = False) -> Self:
        items: list[Output] = getattr(self, self.listing)
        step = -1 if keep_last else 1
        size = spent = 0
        for kept, item in enumerate(items[::step]):
            text = item.model_dump_json()
            size += len(text.encode())
            spent += tokens.count(text) if caller.reply_tokens else 0
            # The first item always goes, whole: an empty page could never be continued.
            if kept and (size > caller.reply_bytes or spent > (caller.reply_tokens or 0)):
                page = items[::step][:kept][::step]
                return self.model_copy(update={self.listing: page, "has_more": True})
        return self


class Matches(Page):
    """What a search found: as records, or as text for a model."""

    text: str | None = Field(
        None,
        exclude_if=lambda text: text is None,
        description="With `format: text`, the results. The list is then empty.",
    )

    def lines(self) -> Iterable[str]:
        raise NotImplementedError

    def prose(self) -> str:
        return self.text or "\n".join(self.lines()) or NOTHING

    def formatted(self, form: "Format", caller: Caller) -> Self:
        if form == "records":
            return self
        page = self.fitted(caller)
        return page.model_copy(update={self.listing: [], "text": page.prose()})


# The zone of a date that came alone. It is UTC, unless a reader can go by the speaker's clock.
ANY_CLOCK = timezone(timedelta(0), "UTC")


def moment_from(value: Any, time_of_day: time = time.min) -> datetime:
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(value)
        if isinstance(value, str) and len(value) <= len("2000-01-01"):
            moment = datetime.combine(date.fromisoformat(value), time_of_day, ANY_CLOCK)
    except (TypeError, ValueError):
        raise ValueError("use ISO 8601, such as 2024-05-08 or 2024-05-08T13:56:00Z") from None
    moment = moment.replace(tzinfo=moment.tzinfo or UTC)
    # Judged in UTC too, since that is how an export writes it for the next import.
    if moment.year not in YEARS or moment.astimezone(UTC).year not in YEARS:
        raise ValueError(f"use a year from {YEARS[0]} to {YEARS[-1]}")
    return moment


def utc_offset(moment: datetime) -> int:
    """In minutes."""
    return int((moment.utcoffset() or timedelta()) / timedelta(minutes=1))


def local(moment: datetime, offset: int) -> datetime:
    """As a clock that is `offset` minutes ahead of UTC shows it."""
    return moment.astimezone(timezone(timedelta(minutes=offset)))


def _metadata(given: dict[str, Any]) -> dict[str, Any]:
    if (size := len(orjson.dumps(given))) > limits.METADATA_BYTES:
        raise ValueError(
            f"it is {size:,} bytes of JSON, and the limit is {limits.METADATA_BYTES:,}; shorten it"
        )
    return given


_AS_TEXT = WithJsonSchema({"type": "string"})

# A time keeps its offset, and with none is UTC. A date alone is the start of that day, or as an
# `Until` its end.
Moment = Annotated[datetime, PlainValidator(lambda value: moment_from(value)), _AS_TEXT]
Until = Annotated[datetime, PlainValidator(lambda value: moment_from(value, time.max)), _AS_TEXT]
Name = Annotated[str, Field(min_length=1, max_length=limits.NAME_CHARS)]
# It may come as the app's own name. See conversations/names.py.
ConversationId = Annotated[UUID, _AS_TEXT]
Role = Literal["system", "user", "assistant", "tool"]
Query = Annotated[str, Field(max_length=limits.QUERY_CHARS)]
Limit = Annotated[int, Field(ge=1, le=limits.RESULTS)]
Offset = Annotated[int, Field(ge=0, le=limits.INTEGER, description="Results to skip.")]
Format = Annotated[Literal["records", "text"], Field(description="`text` is far shorter.")]
_Metadata = Annotated[
    dict[str, Any], Field(max_length=limits.METADATA_KEYS), AfterValidator(_metadata)
]
Metadata = Annotated[_Metadata, Field(description="Your own JSON values, to filter by later.")]
MetadataFilter = Annotated[_Metadata, Field(description="Only records with all of these values.")]
