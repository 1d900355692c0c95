"""Prints the one table: every feature, through each interface, on a small input and a large one."""

import sys
import tempfile
from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path

from benchmarks.baselines import bare_routes
from benchmarks.interfaces import chats, processes, tools
from benchmarks.interfaces.scene import SIZES, Scene
from benchmarks.proxy import running_provider
from benchmarks.report import table
from benchmarks.speed import LONG_SECONDS, fresh

HEADER = ("Feature", "Bare", "Broker", "Ratio", "MCP", "Python", "TypeScript")


def row(name: str, small: list[float], large: list[float]) -> list[str]:
    def cell(*pair: float) -> str:
        return "/".join(f"{each:.{1 if each < 10 else 0}f}" for each in pair)

    bare, ours, *others = map(cell, small, large)
    cells = [name, bare, ours, cell(small[1] / small[0], large[1] / large[0]), *others]
    return cells + [""] * (len(HEADER) - len(cells))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="a process gets about half")
    parser.add_argument("--only", default="", help="the rows whose names hold this")
    options = parser.parse_args()
    times: defaultdict[str, list[list[float]]] = defaultdict(list)
    with (
        fresh() as (broker, url),
        bare_routes(url) as bare,
        running_provider() as provider,
        tools.interfaces(broker) as ways,
        tempfile.TemporaryDirectory() as scratch,
    ):
        upstream = {"base_url": f"{provider.url}/v1"}
        broker.configure(chat={"upstreams": {"openai": upstream, "anthropic": upstream}})
        for size in SIZES:
            scene = Scene(broker, bare, size)
            broker.settle(LONG_SECONDS)
            for rows, rounds in (
                (tools.rows(scene, ways), options.rounds),
                (processes.rows(scene, Path(scratch)), options.rounds // 2 + 1),
                (chats.rows(scene, provider), options.rounds),
            ):
                for name, sides in rows:
                    if options.only.lower() in name.lower():
                        times[name].append(scene.medians(sides, rounds))
                        print(f"{name}, {size.name}: {times[name][-1][1]:.1f} ms", file=sys.stderr)
    title = "Median milliseconds, on the small input/the large one"
    table(title, HEADER, [row(name, *sizes) for name, sizes in times.items()])


if __name__ == "__main__":
    main()
