"""What a server sends, on its way to the SDK's session: sifted, and bounded."""

import asyncio
import time
from collections.abc import Callable

import anyio
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCNotification, JSONRPCRequest

MESSAGE_BYTES = 16_000_000
TOO_LARGE = f"sent a message of over {MESSAGE_BYTES:,} bytes"
FLOODED = "flooded the connection"
# Junk, notifications and the server's own requests. No server at work comes near these rates.
NOISE_SECONDS, NOISE_MESSAGES, NOISE_BYTES = 5, 10_000, MESSAGE_BYTES
# The session takes each message at once, so only a flood fills this.
WAITING_MESSAGES = 1_000


class Inbox:
    def __init__(self, on_tools_changed: Callable[[], None]) -> None:
        self._on_tools_changed = on_tools_changed
        self._send, self.stream = anyio.create_memory_object_stream[SessionMessage | Exception](
            WAITING_MESSAGES
        )
        # Set as soon as no new call should be sent, which may be before the last answer is read.
        self.ending = asyncio.Event()
        # What the server did, as the rest of a sentence that starts with its name.
        self.fault: str | None = None
        self.junk_at = -float("inf")
        self._noise_since, self._noise_messages, self._noise_bytes = 0.0, 0, 0

    def put(self, item: SessionMessage | Exception, size: int = 0) -> None:
        """Junk is skipped, since many a working server prints a banner."""
        if self.fault:
            return
        if isinstance(item, Exception):
            self.junk_at = time.monotonic()
            self._count_noise(size)
        elif isinstance(item.message, JSONRPCNotification):
            if item.message.method == "notifications/tools/list_changed":
                self._on_tools_changed()
            self._count_noise(size)
        else:
            try:
                self._send.send_nowait(item)
            except (anyio.WouldBlock, anyio.BrokenResourceError):
                self.end(FLOODED)
            if isinstance(item.message, JSONRPCRequest):
                self._count_noise(size)

    def end(self, fault: str) -> None:
        """The session reads what has arrived, and then fails the calls that still wait."""
        self.fault = self.fault or fault
        self._send.close()
        self.ending.set()

    def _count_noise(self, size: int) -> None:
        if (now := time.monotonic()) - self._noise_since > NOISE_SECONDS:
            self._noise_since, self._noise_messages, self._noise_bytes = now, 0, 0
        self._noise_messages += 1
        self._noise_bytes += size
        if self._noise_messages > NOISE_MESSAGES or self._noise_bytes > NOISE_BYTES:
            self.end(FLOODED)
