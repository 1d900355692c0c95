"""The settings of the HTTP routes."""

from typing import Annotated, Literal

from pydantic import Field

from context_broker.access.settings import AccessSettings
from context_broker.core.fields import Input
from context_broker.core.settings import Url

HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]


class Http(Input):
    keyless: Literal["auto"] | bool = "auto"
    allowed_origins: list[Url] = Field(default_factory=list)
    user_headers: list[HeaderName] = Field(default_factory=lambda: ["X-OpenWebUI-User-Id"])
    conversation_headers: list[HeaderName] = Field(default_factory=lambda: ["X-OpenWebUI-Chat-Id"])


class ApiSettings(AccessSettings):
    http: Http = Field(default_factory=Http)
