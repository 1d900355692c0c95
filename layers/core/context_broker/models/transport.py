"""The wire to a provider: the connection, the headers that cross it, and server-sent events."""

import re
from collections.abc import AsyncIterator
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from context_broker import __version__
from context_broker.access.settings import names_loopback
from context_broker.models.port import Comment, Done, Headers

if TYPE_CHECKING:
    import httpx2

KEY_HEADERS = ("authorization", "x-api-key", "api-key")
# About one connection, or about the body as it was encoded on it.
_OF_THE_CONNECTION = (
    *("host", "connection", "keep-alive", "upgrade", "trailer", "transfer-encoding", "date"),
    *("content-length", "content-type", "content-encoding", "accept-encoding", "server", "etag"),
)
# A browser would take these to be about the broker's own address.
_OF_THE_HOST = re.compile(
    r"cookie|^(access-control-|proxy-|strict-transport|alt-svc|report-to|nel$|.*-policy$)"
)
_OF_THE_ACCOUNT = re.compile(r"organi[sz]ation|project|workspace|account|key|auth|user|credit")
_LINE_END = re.compile(rb"\r\n|\r|\n")


def client_for(url: str) -> "httpx2.AsyncClient":
    """It never retries: the job table counts retries, and a chat client makes its own.

    It keeps no cookie, since one user's would go out with another's request.
    """
    import httpx2

    limits = httpx2.Limits(max_connections=None)
    return httpx2.AsyncClient(
        headers={"user-agent": f"context-broker/{__version__}", "content-type": "application/json"},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        transport=httpx2.AsyncHTTPTransport(proxy=_proxy_for(url), limits=limits),
    )


def _proxy_for(url: str) -> str | None:
    """No proxy is on this machine's loopback, whatever `no_proxy` leaves out."""
    address, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy or names_loopback(url) or proxy_bypass(address.netloc):
        return None
    return proxy.replace("socks://", "socks5://") if "://" in proxy else f"http://{proxy}"


def passed_on(headers: Headers, *, with_key: bool) -> dict[str, str]:
    """Of a client's request."""
    kept_back = ("cookie", *_OF_THE_CONNECTION, *(() if with_key else KEY_HEADERS))
    return {name.lower(): value for name, value in headers.items() if name.lower() not in kept_back}


def passed_back(headers: Headers, *, with_account: bool) -> dict[str, str]:
    """Of a provider's reply."""
    return {
        name: value
        for name, value in headers.items()
        if value.isascii()
        and not (name in _OF_THE_CONNECTION or _OF_THE_HOST.search(name))
        and (with_account or "ratelimit" in name or not _OF_THE_ACCOUNT.search(name))
    }


async def events(response: "httpx2.Response") -> AsyncIterator[str | Comment | Done]:
    """Each event's data, and the comments, which the libraries' readers drop.

    Some providers answer with a plain error in place of a stream, and that is given as an event.
    """
    data: list[str] = []
    stray: list[str] | None = []
    async for line in _lines(response):
        field, _, value = line.partition(":")
        if line.startswith(":"):
            yield Comment(text=value)
        elif field == "data" and value.lstrip().startswith("[DONE]"):
            yield Done()
            return
        elif field == "data":
            data.append(value.removeprefix(" "))
        elif not line and any(data):
            yield "\n".join(data)
            data, stray = [], None
        elif stray is not None:
            stray.append(line)
    if '"error"' in (whole := "\n".join(stray or ())):
        yield whole


async def _lines(response: "httpx2.Response") -> AsyncIterator[str]:
    """`aiter_lines` would also break at separators that JSON allows inside a string."""
    begun, follows_return = bytearray(), False
    async for chunk in response.aiter_bytes():
        *ends, rest = _LINE_END.split(chunk.removeprefix(b"\n") if follows_return else chunk)
        for end in ends:
            yield (begun + end).decode("utf-8-sig", "replace")
            begun.clear()
        begun += rest
        follows_return = chunk.endswith(b"\r")
    if begun:
        yield begun.decode("utf-8-sig", "replace")
