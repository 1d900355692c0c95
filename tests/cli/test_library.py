"""`context_broker.open`, from programs that start nothing by hand."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest

import context_broker
from context_broker.cli import presence
from context_broker_client import Forbidden, NotFound, Unavailable
from tests.support.broker import eventually
from tests.test_docs import blocks


@pytest.fixture
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{tmp_path}/the-apps-own.db")
    (directory := tmp_path / "memory").mkdir()
    (directory / "config.yml").write_text("embeddings: {provider: none}")
    yield directory
    eventually(lambda: not presence.look(directory).is_alive, 60)


def test_programs_share_a_broker_which_outlives_a_crash_and_then_stops(data_dir):
    [example] = [each for each in blocks("docs/guides/client.md", "python") if ".open(" in each]
    programs = [
        subprocess.Popen([sys.executable, "-c", example], cwd=data_dir.parent, stdout=-1, text=True)
        for _ in range(2)
    ]

    async def in_an_event_loop():
        async with context_broker.open(data_dir) as client:
            made = await client.key_create(name="after which callers need one", role="reader")
            with context_broker.open(data_dir, key=made.key) as reader, pytest.raises(Forbidden):
                reader.knowledge_add(content="A key is held to its role.", user_id="dara")
            await client.conversation("bees", user="dara").add("The hive is in the orchard.")
            with context_broker.open(str(data_dir), user="dara") as plain:
                assert [each.communicate()[0] for each in programs] == ["Dara keeps bees.\n"] * 2
                os.kill(presence.look(data_dir).address.pid, signal.SIGKILL)
                assert "orchard" in str(plain.conversation("bees").window(1000).context_messages)
                with pytest.raises(NotFound):
                    plain.load_skill(name="none")
            return await client.knowledge_list(user_id="dara")

    assert "Dara keeps bees." in [each.content for each in asyncio.run(in_an_event_loop()).memories]


def test_a_broker_that_cannot_start_says_why(data_dir):
    (data_dir / "config.yml").write_text("embedings: {}")
    with pytest.raises(Unavailable, match="embedings"), context_broker.open(data_dir):
        pass
