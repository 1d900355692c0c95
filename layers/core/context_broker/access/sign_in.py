"""Turning an OIDC issuer's token into a caller."""

from contextlib import suppress
from typing import Any

from context_broker.access.issuer import issuer_at
from context_broker.access.keys import SQL
from context_broker.access.settings import SignIn
from context_broker.core import limits
from context_broker.core.caller import DEFAULT_TENANT, DEPLOYMENT, Caller, person
from context_broker.core.errors import Forbidden, Unauthenticated, Unavailable
from context_broker.core.text import clean
from context_broker.db.database import Database

# Only those with a private key. With HS256, whoever has the public key could sign.
ALGORITHMS = (
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
)
CLOCK_SKEW_SECONDS = 30
DEFAULT_ROLE = "agent"

Claims = dict[str, Any]


class MissingScope(Forbidden):
    """The token lacks a scope that sign_in.scopes names. Sign in again, and grant it."""


def is_token(credential: str) -> bool:
    """Whether it is meant as a JWT, valid or not. In base64, a JSON object starts with `e`."""
    return credential.startswith("e") and credential.count(".") >= 2


def identify(db: Database, token: str, settings: SignIn) -> Caller:
    """A token is always confined to one user. Its tenant comes into being if it is new."""
    claims = _verified(token, settings)
    granted = _values(claims.get("scope") or claims.get("scp"))
    if not {scope for each in granted for scope in each.split()}.issuperset(settings.scopes):
        raise MissingScope
    user, role = _name(claims, settings.user_claim), _role(claims, settings)
    person(settings.user_claim, user)
    tenant = settings.tenant or DEFAULT_TENANT
    if settings.tenant_claim:
        tenant = _name(claims, settings.tenant_claim)
    with suppress(Unavailable):  # The token itself says who calls.
        if db.rows(DEPLOYMENT, SQL["found_tenant"], {"tenant": tenant}):
            raise Forbidden("The token's tenant was erased. The operator's key_create restarts it.")
    return Caller(
        tenant,
        role,
        user=user,
        credential=f"token of {user}",
        is_its_user=True,
        groups=tuple(sorted(_values(_claim(claims, settings.groups_claim)))),
    )


def _verified(token: str, settings: SignIn) -> Claims:
    import jwt

    assert settings.issuer
    audience = settings.audience or settings.resource
    try:
        header = jwt.get_unverified_header(token)
        if (algorithm := header.get("alg")) not in ALGORITHMS:
            raise _refusal(f"is not signed with one of {', '.join(ALGORITHMS)}")
        for key in issuer_at(settings.issuer).keys(header.get("kid")):
            if key.get("alg", algorithm) != algorithm:
                continue
            with suppress(jwt.InvalidSignatureError, jwt.InvalidKeyError, jwt.PyJWKError):
                return jwt.decode(
                    token,
                    jwt.PyJWK(key, algorithm),
                    algorithms=ALGORITHMS,
                    audience=audience,
                    issuer=settings.issuer,
                    leeway=CLOCK_SKEW_SECONDS,
                    options={"require": ["exp", "iss", "aud"]},
                )
    except jwt.ExpiredSignatureError:
        raise _refusal("has expired") from None
    except jwt.ImmatureSignatureError:
        raise _refusal("is not valid yet") from None
    except jwt.InvalidAudienceError:
        raise _refusal(f"is not for the audience {audience}") from None
    except jwt.InvalidIssuerError:
        raise _refusal(f"is not from the issuer {settings.issuer}") from None
    except jwt.MissingRequiredClaimError as error:
        raise _refusal(f"has no '{error.claim}' claim") from None
    except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError):
        raise _refusal("is malformed") from None
    raise _refusal("is not signed with a key of the issuer")


def _refusal(fault: str) -> Unauthenticated:
    return Unauthenticated(f"The token {fault}. Sign in again.")


def _claim(claims: Claims, name: str) -> object:
    """By its whole name, which may be a URL, or else by a path such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    found: object = claims
    for step in name.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    return found


def _values(claim: object) -> list[str]:
    listed = claim if isinstance(claim, list) else [claim]
    return [value for value in listed if isinstance(value, str)]


def _name(claims: Claims, claim: str) -> str:
    """Never trimmed or mended, since two names could then become one."""
    value = _claim(claims, claim)
    name = str(value) if type(value) in (str, int) else ""
    if not 0 < len(name) <= limits.NAME_CHARS or clean(name).strip() != name:
        raise _refusal(f"has no usable '{claim}' claim")
    if claim == "email" and claims.get("email_verified") not in (True, "true"):
        raise _refusal("has an email address that the issuer has not verified")
    return name


def _role(claims: Claims, settings: SignIn) -> str:
    if settings.role_claim is None:
        return settings.role or DEFAULT_ROLE
    held = _values(_claim(claims, settings.role_claim))
    mapped = (role for value, role in settings.role_map.items() if value in held)
    if (role := next(mapped, settings.role)) is None:
        raise Forbidden(
            f"The token's '{settings.role_claim}' claim gives it no role. See sign_in.role_map."
        )
    return role
