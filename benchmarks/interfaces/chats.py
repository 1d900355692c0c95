"""A chat's turn in each protocol, through the proxy and straight to the provider."""

from collections.abc import Iterator
from functools import partial

from benchmarks.client import Client
from benchmarks.datasets import Message
from benchmarks.interfaces.scene import Scene, Timed
from benchmarks.proxy import ANSWER, REPLIES, first_token
from benchmarks.speed import LONG_SECONDS


def rows(scene: Scene, provider: Client) -> Iterator[tuple[str, list[Timed]]]:
    """The client resends its history, and its user has the scene's memory."""

    def turn(client: Client, url: str, history: list[Message]) -> float:
        scene.broker.settle(LONG_SECONDS)
        history.append({"role": "user", "content": scene.query()})
        elapsed = first_token(client, url, history, user=scene.user)
        history.append({"role": "assistant", "content": ANSWER})
        return elapsed

    for path in REPLIES:
        history = scene.turns(scene.size.batch // 4 * 2)
        straight = partial(turn, provider, f"/v1/{path}", [*history])
        through = partial(turn, scene.broker, f"/memory/v1/{path}", history)
        yield f"Proxy: `{path}`", [straight, through]
