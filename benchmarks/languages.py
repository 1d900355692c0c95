"""What the proxy recalls in other languages than English, with one embedder or another."""

import argparse
from pathlib import Path
from statistics import mean

from benchmarks.proxy import running_provider
from benchmarks.recall import LOAD_SECONDS
from benchmarks.report import table
from benchmarks.selective import MODEL_TOKENS, added_to, use
from benchmarks.serving import scratch_broker
from benchmarks.transcripts import Scripted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedder", help="a local model, in place of the default")
    embeddings = {"model": parser.parse_args().embedder}
    blocks = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").split("\n\n")[1:]
    rows: list[list[object]] = []
    with running_provider(Scripted) as provider, scratch_broker(embeddings=embeddings) as client:
        use(client, provider, MODEL_TOKENS)
        for heading, *lines in map(str.splitlines, blocks):
            user, pairs = heading.strip("[]"), [line.split(" | ") for line in lines if "|" in line]
            for said, _ in pairs:
                client.conversation([{"role": "user", "content": said}], user_id=user)
            client.settle(LOAD_SECONDS)
            added = {said: added_to(client, user, asked) for said, asked in pairs}
            found = sum(said in text for said, text in added.items())
            others = mean(text.count("\n> ") - (said in text) for said, text in added.items())
            silent = [not added_to(client, user, line) for line in lines if "|" not in line]
            rows.append(
                [user, f"{found} of {len(pairs)}", float(others), f"{sum(silent)} of {len(silent)}"]
            )
    table("Recall by language", ["Language", "Recalled", "Other lines with it", "Silent"], rows)


if __name__ == "__main__":
    main()
