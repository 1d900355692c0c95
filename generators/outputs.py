"""Where each generated file goes."""

from pathlib import Path

from generators import python_client, reference, typescript_client

ROOT = Path(__file__).parents[1]


def files() -> dict[Path, str]:
    python = ROOT / "clients/python/context_broker_client/generated"
    return {
        ROOT / "docs/reference/tools.md": reference.page(),
        ROOT / "clients/typescript/src/generated.ts": typescript_client.source(),
        **{python / name: text for name, text in python_client.files().items()},
    }
