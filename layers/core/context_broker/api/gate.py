"""From a request's headers to a caller."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from starlette.datastructures import Headers

from context_broker.access import calls, keys, rates, sign_in
from context_broker.access.audit import OWN_SERVER
from context_broker.access.settings import names_loopback
from context_broker.api.protected_resource import challenge
from context_broker.api.settings import ApiSettings
from context_broker.core import limits
from context_broker.core.caller import DEFAULT_TENANT, Caller, narrow, person
from context_broker.core.errors import Forbidden, InvalidInput, Unauthenticated
from context_broker.core.services import Services
from context_broker.core.tool import Target
from context_broker.db.database import Database

# It leaves the usual headers free for a provider's key.
KEY_HEADER = "x-broker-key"
# With the data directory's key in it, a request is let in as one with no key would once have been.
LOCAL_HEADER = "x-local-key"
_CLOSED = (
    "This broker needs a key: {why}. Send it as `Authorization: Bearer KEY`. The operator's is in "
    "operator.key in the data directory, and `context-broker keys create` makes others."
)
# A request that a proxy passed on came from another machine, whatever address it arrived at.
_FORWARDED = ("forwarded", "x-forwarded-for", "x-real-ip")


@dataclass(frozen=True, slots=True)
class Gate:
    services: Services
    operator_key: Callable[[], str | None]
    # Only for a server that is bound to a loopback address. The peer's address proves nothing.
    keyless: bool = False
    reply_bytes: int = limits.BODY_BYTES
    # The data directory's, for such a server. It is the operator's too.
    local_key: str | None = None

    def admit(
        self,
        headers: Headers,
        *,
        keyless_role: str,
        correlation_id: str,
        path: str = "",
        placeholder_keys: bool = False,
        counted: bool = True,
    ) -> Caller:
        """`placeholder_keys` is for chats. Their clients insist on a key, so a stray one is
        ignored, and they do not wait for a database that is away.

        A route that must read the body to know what to count passes `counted=False`, and counts.
        """
        db = self.services.db.hasty if placeholder_keys else self.services.db
        if (key := headers.get(KEY_HEADER)) is None:
            key = _key(headers)
            if placeholder_keys and self.keyless and not self._is_meant(key or ""):
                key = None
        try:
            caller = self._keyless(headers, keyless_role) if key is None else self.identify(key, db)
        except (Unauthenticated, sign_in.MissingScope) as error:
            self.note_refusal(error, path, correlation_id)
            if (settings := ApiSettings.of(self.services).sign_in).issuer:
                error.challenge = challenge(settings, error, had_credential=bool(key))
            raise
        user = caller.user
        for name in ("X-User-Id", *ApiSettings.of(self.services).http.user_headers):
            user = person(name, _scope(headers, name, user))
        caller = replace(
            caller,
            user=user,
            agent=_scope(headers, "X-Agent", caller.agent),
            project=_scope(headers, "X-Project", caller.project),
            correlation_id=correlation_id,
            reply_bytes=self.reply_bytes,
        )
        if counted:
            rates.count(self.services, caller)
        return caller

    def identify(self, key: str, db: Database | None = None) -> Caller:
        """Whose key or token this is."""
        db, operator_key = db or self.services.db, self.operator_key()
        if keys.is_same(key, self.local_key):
            operator_key = key
        if self._is_token(key) and not keys.is_ours(key, operator_key):
            return sign_in.identify(db, key, ApiSettings.of(self.services).sign_in)
        return keys.identify(db, key, operator_key)

    def note_refusal(self, error: Exception, path: str, correlation_id: str) -> None:
        """Only a key that has ended is audited, since no other says whose it was."""
        if isinstance(error, keys.KeyEnded):
            tried = Target(OWN_SERVER, path.removeprefix("/v1/tools/"), {})
            holder = replace(error.caller, correlation_id=correlation_id)
            calls.audit(self.services, tried, holder, error.outcome)

    def why_key_is_needed(self) -> str | None:
        """Even from this machine, where a reverse proxy's requests look like any other."""
        match ApiSettings.of(self.services).http.keyless:
            case False:
                return "http.keyless is false"
            case "auto" if keys.any_made(self.services.db.hasty):
                return "one has been made (see http.keyless)"
        return None

    def _is_token(self, key: str) -> bool:
        return sign_in.is_token(key) and ApiSettings.of(self.services).sign_in.issuer is not None

    def _is_meant(self, key: str) -> bool:
        is_ours = keys.is_ours(key, self.operator_key()) or keys.is_same(key, self.local_key)
        return is_ours or self._is_token(key)

    def _keyless(self, headers: Headers, role: str) -> Caller:
        if not self.keyless or any(name in headers for name in _FORWARDED):
            raise Unauthenticated
        is_local = keys.is_same(headers.get(LOCAL_HEADER, ""), self.local_key)
        if not is_local and (why := self.why_key_is_needed()):
            raise Unauthenticated(_CLOSED.format(why=why))
        if not names_loopback("//" + headers.get("host", "")):
            raise Forbidden("Host: without a key, use localhost or 127.0.0.1. Or send a key.")
        self._check_origin(headers)
        return Caller(DEFAULT_TENANT, role)

    def _check_origin(self, headers: Headers) -> None:
        """Any page can make a browser send a request here, but none can give it a key it lacks."""
        origin = headers.get("origin")
        if origin is None or origin in ApiSettings.of(self.services).http.allowed_origins:
            return
        if origin.partition("://")[2] != headers.get("host"):
            raise Forbidden("Origin: send a key, or add this page to http.allowed_origins.")


def _key(headers: Headers) -> str | None:
    if (authorization := headers.get("authorization")) is None:
        return headers.get("x-api-key")
    scheme, _, key = authorization.partition(" ")
    return key.strip() if scheme.lower() == "bearer" else headers.get("x-api-key", "")


def _scope(headers: Headers, name: str, confined: str | None) -> str | None:
    for raw in headers.getlist(name):
        try:
            value = raw.encode("latin-1").decode().strip()
        except UnicodeError:
            value = raw.strip()
        # An empty header must not fall back to seeing every user.
        if not 0 < len(value) <= limits.NAME_CHARS or "\x00" in value:
            raise InvalidInput(f"{name}: send 1 to {limits.NAME_CHARS} characters, or no header.")
        confined = narrow(name, confined, value)
    return confined
