"""Running `context-broker serve` as a user would, in a process of its own."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from benchmarks.client import Client
from context_broker.backends.embedded_postgres import EmbeddedPostgres

COMMAND = Path(sys.executable).with_name("context-broker")
# The broker looks for a missing vector index within this time of a change to its settings.
UPKEEP_SECONDS = 5
# For a benchmark that makes keys, and goes on as the operator with none.
STAYS_KEYLESS = {"CONTEXT_BROKER__HTTP__KEYLESS": "true"}


class Server:
    def __init__(
        self,
        data_dir: Path,
        *flags: str,
        command: Path = COMMAND,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name != "DATABASE_URL" and not name.startswith("CONTEXT_BROKER")
        }
        self.process = subprocess.Popen(
            [command, "serve", "--port", "0", "--data-dir", data_dir, *flags],
            cwd=data_dir.parent,
            env=inherited | dict(environment or {}),
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.process.stdout
        if not (url := re.search(r"http://\S+", self.process.stdout.readline())):
            raise RuntimeError(f"serve exited with {self.process.wait()}")
        self.client = Client(url[0])

    def stop(self) -> int:
        self.client.http.close()
        self.process.terminate()
        self.process.communicate(timeout=60)
        return self.process.returncode


class Tunable(Client):
    """A client of a broker whose settings file it can rewrite."""

    def __init__(
        self, url: str, settings_file: Path, pid: int, fixed: Mapping[str, object]
    ) -> None:
        super().__init__(url)
        self.pid = pid
        self._settings_file, self._fixed = settings_file, fixed

    def configure(self, **sections: object) -> None:
        self._settings_file.write_text(json.dumps({**self._fixed, **sections}))


@contextmanager
def scratch_broker(
    environment: Mapping[str, str] | None = None,
    data_dir: Path | None = None,
    **sections: object,
) -> Iterator[Tunable]:
    """With a `data_dir`, what it stores is kept for the next run. `sections` are its settings."""
    with tempfile.TemporaryDirectory() as scratch:
        settings_file = Path(scratch) / "config.yml"
        settings_file.write_text(json.dumps(sections))
        fixed = {name: value for name, value in sections.items() if name == "embeddings"}
        environment = {"CONTEXT_BROKER_CONFIG": str(settings_file), **(environment or {})}
        server = Server(data_dir or Path(scratch) / "data", environment=environment)
        client = Tunable(server.client.url, settings_file, server.process.pid, fixed)
        try:
            yield client
        finally:
            client.http.close()
            server.stop()


@contextmanager
def scratch_database(data_dir: Path | None = None) -> Iterator[EmbeddedPostgres]:
    """For a benchmark that also reaches the database itself. Give its `url` as DATABASE_URL."""
    with tempfile.TemporaryDirectory() as scratch:
        (folder := data_dir or Path(scratch)).mkdir(parents=True, exist_ok=True)
        postgres = EmbeddedPostgres(folder / "postgres")
        try:
            yield postgres
        finally:
            postgres.stop()
