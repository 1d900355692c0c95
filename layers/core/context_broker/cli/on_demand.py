"""The broker that its clients start for themselves, which stops after the last of them."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from context_broker.cli import presence
from context_broker.cli.serve import REFUSAL, run
from context_broker.core.errors import Unavailable

LOG_FILE = "serve.log"
LOG_BYTES = 1_000_000
# Recovery after a crash replays PostgreSQL's log first.
START_SECONDS = 330


@dataclass(frozen=True, slots=True)
class OnDemand:
    data_dir: Path
    config: Path | None
    linger: float
    environment: Mapping[str, str] | None = None
    _starting: threading.Lock = field(default_factory=threading.Lock)

    def url(self) -> str:
        """The address of the data directory's broker, which is started if there is none."""
        if url := presence.look(self.data_dir).url:
            return url
        with self._starting:
            deadline = time.monotonic() + START_SECONDS
            log_start = None
            while not (url := (seen := presence.look(self.data_dir)).url):
                if time.monotonic() > deadline:
                    raise Unavailable(f"The broker is still starting or stopping. See {self._log}.")
                if not seen.is_alive:
                    if log_start is not None:
                        raise Unavailable(f"The broker could not start. {self._reason(log_start)}")
                    log_start = self._launch()
                time.sleep(presence.POLL_SECONDS)
            return url

    def recover(self) -> None:
        """A killed broker leaves PostgreSQL running. Its successor takes it over, and stops it."""
        seen = presence.look(self.data_dir)
        if seen.has_crashed and seen.address and seen.address.on_demand:
            self._launch()

    @property
    def _log(self) -> Path:
        return self.data_dir / LOG_FILE

    def _launch(self) -> int | None:
        """Where the new broker's log begins, or None if another process got there first.

        The broker inherits the claim, so there is no moment at which a second could be started.
        """
        try:
            if (claimed := presence.claim(self.data_dir)) is None:
                return None
            with claimed, self._log.open("ab") as log:
                start = log.truncate(0) if log.tell() > LOG_BYTES else log.tell()
                arguments = [str(claimed.fileno()), str(self.linger), str(self.config or "")]
                subprocess.run(
                    [sys.executable, "-P", "-m", __name__, *arguments],
                    # A client runs in any project, whose config.yml could name commands to run.
                    cwd=self.data_dir,
                    env=self.environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[claimed.fileno()],
                    start_new_session=True,
                )
                return start
        except OSError as error:
            raise Unavailable(f"Cannot start a broker in {self.data_dir}: {error}.") from None

    def _reason(self, log_start: int) -> str:
        written = self._log.read_bytes()[log_start:].decode(errors="replace")
        return written.partition(REFUSAL)[2].partition("\n")[0] or f"See {self._log}."


def _serve(descriptor: str, linger: str, config: str) -> None:
    if os.fork():  # Some clients kill every descendant of their server as they leave.
        os._exit(0)
    claimed = os.fdopen(int(descriptor), "ab", buffering=0)
    os.set_inheritable(claimed.fileno(), False)
    settings_file = Path(config) if config else None
    sys.exit(run("127.0.0.1", 0, Path.cwd(), settings_file, claimed, linger=float(linger)))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
