"""The broker that an agent was connected to, and calling its tools."""

from __future__ import annotations

import _socket  # `socket` takes half as long to import as Python takes to start.
import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

    from context_broker.core.text import Json

SETTINGS_FILE = "connection.json"
REPLY_SECONDS = 30
# Lambda takes no more. A server may close on a longer body before its refusal can be read.
BODY_BYTES = 5_800_000
_LOOPBACK = "http://127.0.0.1:"


class Down(Exception):
    """It may work later."""


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def try_lock(file: IO[bytes], *, shared: bool) -> bool:
    import fcntl  # Windows has none, and can still use a broker elsewhere.

    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def local_url(data_dir: str) -> str | None:
    """As `presence.look`: an address counts only while its broker holds the file's lock."""
    try:
        with open(os.path.join(data_dir, "address.json"), "rb") as file:
            return None if try_lock(file, shared=True) else str(json.load(file)["url"])
    except (ImportError, OSError, ValueError):
        return None


def without_a_key(url: str, data_dir: str) -> tuple[str, dict[str, str]]:
    """The address and headers for a caller that was given no key.

    The data directory's key goes only to the very address that its living broker has noted.
    """
    noted = local_url(data_dir)
    if noted and noted in (url, url.replace("//localhost:", "//127.0.0.1:")):
        try:
            with open(os.path.join(data_dir, "operator.key")) as file:
                return noted, {"X-Local-Key": file.read().strip()}
        except (OSError, ValueError):
            pass
    return url, {}


def _usual_data_dir() -> str:
    """As `remote.data_directory`, whose library a hook cannot import."""
    base = os.environ.get("XDG_DATA_HOME") or (
        "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
    )
    return os.path.expanduser(os.environ.get("CONTEXT_BROKER_DATA_DIR") or f"{base}/context-broker")


class Connection:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        with open(os.path.join(folder, SETTINGS_FILE), "rb") as file:
            self.settings: Json = json.load(file)

    @property
    def user(self) -> str:
        return str(self.settings["user"] or self.settings["login"])

    @property
    def is_remote(self) -> bool:
        return not (self.settings["url"] or _LOOPBACK).startswith((_LOOPBACK, "http://localhost"))

    def call(self, tool: str, **arguments: object) -> Json:
        arguments["user_id" if self.settings["user"] else "default_user_id"] = self.user
        body = json.dumps(arguments, ensure_ascii=False).encode(errors="backslashreplace")
        if len(body) > BODY_BYTES:
            raise Refused(413, "The request is too large to send.")
        data_dir = self.settings["data_dir"] or self.settings.get("key_dir") or _usual_data_dir()
        if not (url := self.settings["url"] or local_url(data_dir)):
            raise Down(f"No broker is serving {data_dir}.")
        if key := self.settings["key"]:
            headers = {"Authorization": f"Bearer {key}"}
        else:
            url, headers = without_a_key(url, data_dir)
        headers["Content-Type"] = "application/json"
        is_near = url.removeprefix(_LOOPBACK).isdigit()
        try:
            status, reply = (_post_nearby if is_near else _post)(
                url, f"/v1/tools/{tool}", headers, body
            )
        except (OSError, ValueError) as error:
            raise Down(f"No broker answered at {url} ({error}).") from None
        try:
            result = json.loads(reply)
        except ValueError:
            result = None
        match result:
            case dict() if status == 200:
                return result
            case {"error": {"message": str(message)}}:
                pass
            case _:
                message = f"{url} answered {status}, unlike a broker."
                status = status if status in (401, 403, 413) else 502
        raise Down(message) if status >= 500 or status == 429 else Refused(status, message)


def _post_nearby(url: str, path: str, headers: dict[str, str], body: bytes) -> tuple[int, bytes]:
    """Importing `urllib` would double a hook's time. An HTTP/1.0 reply ends with its connection."""
    port = int(url.removeprefix(_LOOPBACK))
    headers = headers | {"Host": f"127.0.0.1:{port}", "Content-Length": str(len(body))}
    lines = [f"POST {path} HTTP/1.0", *(f"{name}: {value}" for name, value in headers.items())]
    connection = _socket.socket()
    try:
        connection.settimeout(REPLY_SECONDS)
        connection.connect((b"127.0.0.1", port))  # A `str` would load the IDNA codec.
        connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
        reply = b"".join(iter(lambda: connection.recv(65_536), b""))
    finally:
        connection.close()
    head, _, content = reply.partition(b"\r\n\r\n")
    return int(head[9:12]), content


def _post(url: str, path: str, headers: dict[str, str], body: bytes) -> tuple[int, bytes]:
    from http.client import HTTPException
    from urllib import parse, request

    # It has no handler of redirects, which would take the key elsewhere, nor of error statuses.
    opener = request.OpenerDirector()
    is_local = parse.urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
    opener.add_handler(request.ProxyHandler({} if is_local else None))
    opener.add_handler(request.HTTPSHandler() if url.startswith("https") else request.HTTPHandler())
    try:
        with opener.open(request.Request(url + path, body, headers), timeout=REPLY_SECONDS) as got:
            return got.status, got.read()
    except HTTPException as error:
        raise OSError(repr(error)) from None
