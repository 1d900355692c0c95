"""The settings of roles, sign-in, rate limits and the audit trail."""

import re
from ipaddress import ip_address
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from context_broker.core.caller import OPERATOR, Caller
from context_broker.core.fields import Input, Name
from context_broker.core.services import Services
from context_broker.core.settings import BaseSettings, Count, Days, over

# The characters that an address can have and still be quoted in a header as it is.
_PLAIN_URL = re.compile(r"https?://[\w.~:/%\[\]-]+", re.ASCII)


def names_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _secure(url: str) -> str:
    """Kept as it is written, since a token's claims are compared with it exactly."""
    parts = urlsplit(url)
    if not _PLAIN_URL.fullmatch(url) or not parts.hostname or parts.port == 0:
        raise ValueError("write the address as https://HOST/PATH, with no query")
    if parts.scheme != "https" and not names_loopback(url):
        raise ValueError("use https; plain http is only for a loopback address")
    return url


SecureUrl = Annotated[str, AfterValidator(_secure)]
Scope = Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]


class SignIn(Input):
    issuer: SecureUrl | None = None
    resource: SecureUrl | None = None
    audience: Annotated[str, Field(min_length=1)] | None = None
    scopes: list[Scope] = Field(default_factory=list)
    user_claim: Name = "sub"
    tenant_claim: Name | None = None
    tenant: Name | None = None
    groups_claim: Name = "groups"
    role_claim: Name | None = None
    role_map: dict[str, Name] = Field(default_factory=dict)
    role: Name | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.issuer and not (self.resource or "").endswith("/mcp"):
            raise ValueError("issuer needs `resource`: the address for clients, ending in /mcp")
        if self.tenant and self.tenant_claim:
            raise ValueError("tenant and tenant_claim exclude each other; remove one")
        if bool(self.role_claim) != bool(self.role_map):
            raise ValueError("role_claim and role_map go together; give both")
        return self


class RateLimits(Input):
    key_requests_per_minute: Count | None = None
    user_requests_per_minute: Count | None = None
    tenant_tokens_per_day: Annotated[int, Field(ge=1, le=10**15)] | None = None
    background_tokens_per_day: Annotated[int, Field(ge=1, le=10**15)] | None = 10_000_000


class Role(Input):
    access: Literal["read", "write", "admin"] = "read"
    tools: list[str] = Field(default_factory=lambda: ["*"])


class Audit(Input):
    sinks: list[Literal["database", "jsonl"]] = Field(default=["database"])
    path: str | None = None
    retention_days: Days = 90


SHIPPED_ROLES: dict[str, dict[str, Any]] = {
    "admin": {"access": "admin"},
    "agent": {"access": "write"},
    "reader": {"access": "read"},
}


class AccessSettings(BaseSettings):
    roles: Annotated[dict[str, Role], over(SHIPPED_ROLES)] = Field(
        default_factory=dict, validate_default=True
    )
    sign_in: SignIn = Field(default_factory=SignIn)
    rate_limits: RateLimits = Field(default_factory=RateLimits)
    audit: Audit = Field(default_factory=Audit)

    @field_validator("roles")
    @classmethod
    def _operator_is_reserved(cls, roles: dict[str, Role]) -> dict[str, Role]:
        if OPERATOR in roles:
            raise ValueError(f"'{OPERATOR}' is reserved; choose another name")
        return roles


def oversees(services: Services, caller: Caller) -> bool:
    """Whether it may read and write any space."""
    if caller.user is not None:
        return False
    role = AccessSettings.of(services).roles.get(caller.role)
    return caller.is_operator or (role is not None and role.access == "admin")
