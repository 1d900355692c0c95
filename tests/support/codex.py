"""The real Codex CLI, kept apart: an empty environment, a scratch home, and only loopback.

`make test-codex` installs it, and runs tests/codex through this module. That puts pytest, and so
the broker and the provider too, in a network namespace of their own, which needs Linux.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

PACKAGES = Path(sys.prefix) / "codex/node_modules/@openai"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1

CLIENT = {"name": "tests", "version": "1"}

SETTINGS = """\
model = "{model}"
model_provider = "scripted"
check_for_update_on_startup = false
{more}
[analytics]
enabled = false

[model_providers.scripted]
name = "{name}"
base_url = "{base_url}"
wire_api = "responses"
env_key = "SCRIPTED_KEY"
request_max_retries = 0
stream_max_retries = 0
"""


class Codex:
    """`settings` are more top-level lines for its config.toml. It works in `repository`.

    The names of its model and of its provider decide the shape of its requests.
    """

    def __init__(self, folder, base_url, settings="", *, model="scripted", name="scripted"):
        self.home, self.repository = folder / "home", folder / "repository"
        self.settings_file = self.home / ".codex/config.toml"
        for each in (self.settings_file.parent, self.repository, folder / "tmp"):
            each.mkdir(parents=True, exist_ok=True)
        self.settings_file.write_text(
            SETTINGS.format(base_url=base_url, more=settings, model=model, name=name)
        )
        self.environment = {
            "HOME": str(self.home),
            "CODEX_HOME": str(self.settings_file.parent),
            "TMPDIR": str(folder / "tmp"),
            "PATH": "/usr/bin:/bin",
            "SCRIPTED_KEY": "unused",
        }

    def command(self, *arguments):
        """Gives what it printed."""
        result = subprocess.run(
            [_program(), *arguments],
            cwd=self.repository,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def run(self, *arguments):
        """One turn, given as `PROMPT` or `resume --last PROMPT`. Gives the events it printed."""
        flags = ["--json", "--skip-git-repo-check", "--sandbox", "workspace-write"]
        return list(map(json.loads, self.command("exec", *flags, *arguments).splitlines()))

    def trust_hooks(self):
        """What a user does in /hooks: each hook that Codex lists is noted as trusted."""
        requests = [
            {"id": 1, "method": "initialize", "params": {"clientInfo": CLIENT}},
            {"method": "initialized"},
            {"id": 2, "method": "hooks/list", "params": {"cwds": [str(self.repository)]}},
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [_program(), "app-server"]
        with subprocess.Popen(
            command, cwd=self.repository, env=self.environment, **pipes
        ) as server:
            print(*map(json.dumps, requests), sep="\n", file=server.stdin, flush=True)
            reply = next(each for each in map(json.loads, server.stdout) if each.get("id") == 2)
            server.terminate()
        [listed] = reply["result"]["data"]
        assert listed["hooks"] and not listed["warnings"] and not listed["errors"], listed
        with self.settings_file.open("a") as file:
            for hook in listed["hooks"]:
                file.write(f"\n[hooks.state.{json.dumps(hook['key'])}]\n")
                file.write(f'trusted_hash = "{hook["currentHash"]}"\n')

    def session_files(self):
        return sorted(self.settings_file.parent.glob("sessions/**/*.jsonl"))


def _program():
    assert _has_only_loopback(), "run `make test-codex`, which keeps Codex off the network"
    [program] = PACKAGES.glob("codex-*/vendor/*/bin/codex")
    return program


def _has_only_loopback():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def _run_pytest_apart(arguments):
    if arguments[:1] != ["--inside"]:
        own_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
        again = [sys.executable, "-m", __spec__.name, "--inside", *arguments]
        os.execvp("unshare", ["unshare", "--net", *own_user, *again])
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    os.execv(sys.executable, [sys.executable, "-m", "pytest", *arguments[1:]])


if __name__ == "__main__":
    _run_pytest_apart(sys.argv[1:])
