"""Every capability's settings as one model, and the checks that span several sections."""

import os
from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from context_broker.api.settings import ApiSettings
from context_broker.chat.settings import ChatSettings, ChatTuning
from context_broker.core.errors import InvalidSettings
from context_broker.core.settings_file import parse_as
from context_broker.core.text import suggest
from context_broker.db.pool import DatabaseSettings
from context_broker.gateway.settings import GatewaySettings
from context_broker.jobs.settings import JobSettings, JobTuning
from context_broker.knowledge.settings import KnowledgeTuning
from context_broker.lessons.settings import LessonSettings
from context_broker.runtime.build_types import Entry, with_shipped
from context_broker.runtime.catalog import CATALOG
from context_broker.usage.settings import UsageSettings
from context_broker.windows import registry

_NEVER_WAITS = "a read never waits for assembly"


class Tuning(ChatTuning, KnowledgeTuning, JobTuning):
    pass


class Settings(
    ApiSettings, ChatSettings, GatewaySettings, LessonSettings, JobSettings, UsageSettings
):
    read_at_start = ("database",)
    without_effect: ClassVar[Mapping[str, str]] = {
        "packages": "build types with new code are installed as Python packages",
        "storage": "everything is stored in PostgreSQL",
        "hnsw.distance": "vectors have unit length, so every distance gives the same order",
        "tuning.assembly_wait_timeout_seconds": _NEVER_WAITS,
        "tuning.assembly_poll_interval_seconds": _NEVER_WAITS,
    }

    build_types: Annotated[
        dict[str, Annotated[Entry, BeforeValidator(lambda entry: entry or {})]],
        AfterValidator(with_shipped),
    ] = Field(default_factory=dict, validate_default=True)
    tuning: Tuning = Field(default_factory=Tuning)
    database: DatabaseSettings = Field(default_factory=DatabaseSettings)


def parse(source: bytes | str, environment: Mapping[str, str]) -> tuple[Settings, list[str]]:
    return parse_as(Settings, source, environment)


def load(source: bytes) -> tuple[Settings, list[str]]:
    """Also refuses names that lead nowhere."""
    settings, warnings = parse(source, os.environ)
    check_settings(settings)
    return settings, warnings


def check_settings(settings: Settings) -> None:
    _check_code(settings)
    _check_build_types(settings)
    _check_roles(settings)


def _check_code(settings: Settings) -> None:
    """Every function runs this, so it loads only what is installed from elsewhere."""
    for name, build_type in settings.build_types.items():
        try:
            if build_type.history not in registry.HISTORIES:
                registry.history_named(build_type.history)
            for layer in build_type.beside_history.keys() - CATALOG.layers.keys():
                registry.layer_named(CATALOG, layer)
        except InvalidSettings as error:
            raise InvalidSettings(f"build_types.{name}: {error}") from None


def _check_build_types(settings: Settings) -> None:
    for name, section in (("chat", settings.chat), ("imperator", settings.imperator)):
        if section.build_type not in settings.build_types:
            hint = suggest(section.build_type, settings.build_types)
            raise InvalidSettings(f"{name}.build_type: it is not in build_types. {hint}")


def _check_roles(settings: Settings) -> None:
    """The operator is never among `roles`, so no token can be given that role."""
    for role in filter(None, [settings.sign_in.role, *settings.sign_in.role_map.values()]):
        if role not in settings.roles:
            hint = suggest(role, settings.roles)
            raise InvalidSettings(f"sign_in: '{role}' is not a role that a token can have. {hint}")
