"""The TypeScript client as a user gets it: packed, and installed outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.test_docs import ROOT, blocks

PACKAGE = ROOT / "clients/typescript"
EXAMPLES = blocks("docs/guides/typescript.md", "ts")


def run(folder, *command, **variables):
    """What it prints. Node is the one in this environment."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | variables | {"PATH": path}
    done = subprocess.run(command, cwd=folder, env=environment, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder):
    """Gives a project that has the client alone. It is built in a copy, as tests run at once."""
    assert (PACKAGE / "node_modules").is_dir(), "`make test` installs what this needs"
    source, project = folder / "source", folder / "project"
    shutil.copytree(PACKAGE, source, ignore=shutil.ignore_patterns("node_modules", "dist", "*.tgz"))
    (source / "node_modules").symlink_to(PACKAGE / "node_modules")
    run(source, "npm", "pack")
    [packed] = source.glob("context-broker-client-*.tgz")
    project.mkdir()
    (project / "package.json").write_text('{"type": "module"}')
    run(project, "npm", "install", "--no-audit", "--no-fund", packed)
    assert [each.name for each in project.glob("node_modules/[!.]*")] == ["context-broker-client"]
    return project


def add_ai_sdk(project):
    for name in ("ai", "@ai-sdk"):
        (project / "node_modules" / name).symlink_to(PACKAGE / "node_modules" / name)


def run_example(project, example, url, key="", **variables):
    code = example.replace('"http://localhost:8080"', f"{url!r}, key: {key!r}")
    (project / "example.ts").write_text(code)
    return run(project, "node", "example.ts", **variables)
