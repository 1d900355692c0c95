"""A broker whose servers are lists in memory, for tests of what it makes of them."""

import threading

from context_broker.gateway import refresh
from context_broker.gateway.port import ServerFailed
from tests.support.broker import eventually

EVERYONE = [{"role": "*", "tenant": "*"}]
OFFICE = {
    "files": {
        "read_file": "Read the text of a document on disk.",
        "deleteFile": "Remove a document from disk for good.",
    },
    "sky": {"forecast": "Get the weather for a city.", "tides": "Give the times of high water."},
}


def definition(name, description, **properties):
    schema = {"type": "object", "properties": properties or {"text": {"type": "string"}}}
    return {"name": name, "description": description, "inputSchema": schema}


class Listed:
    """Each of `lists` is a server's tools, an error to raise, or an event to wait for."""

    def __init__(self, broker, servers=OFFICE):
        self.broker = broker
        self.changed = set()
        self.lists = {
            server: [definition(*each) for each in tools.items()]
            for server, tools in servers.items()
        }
        object.__setattr__(broker.services, "servers", self)

    def list_tools(self, server):
        listed = self.lists[server.name]
        if isinstance(listed, threading.Event):
            listed.wait(30)
            return []
        if isinstance(listed, str):
            raise ServerFailed(listed)
        return listed

    def call(self, server, tool, arguments, correlation_id, meta):
        return {"content": [], "isError": bool(arguments.get("fails"))}

    def configure(self, fields=None, **sections):
        entries = [
            {"name": name, "command": "unused", "access": EVERYONE} | (fields or {}).get(name, {})
            for name in self.lists
        ]
        self.broker.configure(servers=entries, **sections)
        eventually(lambda: len(self.broker.services.settings.servers) == len(entries))
        refresh.request_if_due(self.broker.services)

    def fill(self, fields=None, **sections):
        self.configure(fields, **sections)
        assert self.broker.settle()["failed"] == 0
        return self

    def refresh(self):
        self.broker.sql("UPDATE brokered_servers SET checked_at = now() - interval '1 day'")
        refresh.request_if_due(self.broker.services)
        assert self.broker.settle()["failed"] == 0


def matched(client, intent, **options):
    return [m["tool"] for m in client.call("broker_match", intent=intent, **options)["matches"]]
