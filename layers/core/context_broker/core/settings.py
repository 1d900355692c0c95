"""What each capability's settings are made of. config.example.yml explains every setting."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self, cast
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from context_broker.core import limits
from context_broker.core.fields import Input


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write the address as http://HOST:PORT/PATH, or with https")
    if not url.isprintable() or " " in url:
        raise ValueError("remove the spaces from the address")
    return url.rstrip("/")


Url = Annotated[str, AfterValidator(_http_url)]
Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=100)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
Days = Annotated[float, Field(gt=0, le=36_500)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Budget = Annotated[int, Field(ge=limits.MIN_BUDGET, le=limits.MAX_BUDGET)]


def over(shipped: dict[str, dict[str, Any]]) -> BeforeValidator:
    """Entries join the shipped ones, and change only the fields that they name."""

    def merge(given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return shipped | {
            name: shipped.get(name, {}) | (entry or {}) if isinstance(entry, dict | None) else entry
            for name, entry in given.items()
        }

    return BeforeValidator(merge)


class BaseTuning(Input):
    verbose_logging: bool = False


class HasSettings(Protocol):
    @property
    def settings(self) -> "BaseSettings": ...


class BaseSettings(Input):
    """A capability adds its sections in a subclass, and `runtime/settings.py` joins those."""

    # The sections that a reload does not apply.
    read_at_start: ClassVar[Sequence[str]] = ()
    # Keys that are accepted and do nothing, each with the reason.
    without_effect: ClassVar[Mapping[str, str]] = {}

    log_level: Annotated[
        Literal["DEBUG", "INFO", "WARN", "WARNING", "ERROR"],
        BeforeValidator(lambda level: str(level).upper()),
    ] = "INFO"
    tuning: BaseTuning

    @classmethod
    def of(cls, services: HasSettings) -> Self:
        """The current settings, as far as this capability knows them."""
        return cast(Self, services.settings)
