"""Do a user's corrections reach the later session that needs them, and no other?"""

import argparse
import json
import random
from pathlib import Path
from statistics import mean

from benchmarks import datasets
from benchmarks.recall import LOAD_SECONDS, load
from benchmarks.report import table
from benchmarks.serving import scratch_broker
from context_broker.core import tokens

WHO = {"user_id": "developer"}
UNRELATED_TASKS = 40
# Model-written. No session is about any of them.
CODING = (
    "Add a dark mode toggle to the settings page, and keep the choice in localStorage.",
    "The Docker image is 2 GB. Make it smaller with a multi-stage build.",
    "Which branch am I on?",
    "Set up a GitHub Actions workflow that publishes the docs on every tag.",
    "Login with Google fails with redirect_uri_mismatch on staging. Find out why.",
    "Write a Terraform module for an S3 bucket with versioning.",
    "Upgrade React to the next major version and fix what breaks.",
    "The Android app crashes on rotation in the checkout screen.",
    "Add a Prometheus metric for the depth of the email queue.",
    "commit this and push",
    "Our websocket connections drop after sixty seconds behind nginx. Can you look?",
    "Generate thumbnails for uploaded videos with ffmpeg.",
    "Translate the onboarding screens into Japanese.",
    "The invoice PDF shows the logo upside down. A failing repro is at tests/test_regression.py.",
    "Train the churn model again with last month's data, and plot the ROC curve.",
    "Add two-factor authentication with TOTP to the admin panel.",
    "Why is this SQL join slow? Add an index if it needs one.",
    "Replace the Makefile with a justfile.",
    "The map does not centre on the user's position in Safari.",
    "Write a Rust binding for the image decoder.",
)


def _flat(text: str) -> str:
    return " ".join(text.replace("\n>", " ").split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds sde-bench/ and self-instruct/")
    parser.add_argument("--keep", type=Path, help="a data directory to reuse between runs")
    parser.add_argument("--log", type=argparse.FileType("w"), help="a file for the briefings")
    options = parser.parse_args()
    tasks, decoys = (
        json.loads((options.data / f"sde-bench/{name}.json").read_text())
        for name in ("tasks", "decoys")
    )
    sessions = [*(task["conversations"] for task in tasks), *decoys]
    random.Random(0).shuffle(sessions)
    with scratch_broker(None, options.keep) as client:
        client.http.headers["X-Project"] = "one"
        for number, turns in enumerate(sessions):
            messages = [
                {"role": each["role"], "content": each["text"], "idempotency_key": str(n)}
                for n, each in enumerate(turns)
            ]
            load(client, f"session {number}", messages, **WHO)
        client.settle(LOAD_SECONDS)
        start = client.call("conv_briefing", **WHO)

        def briefed(prompt: str) -> str:
            text = str(
                client.call("conv_briefing", query=prompt, told=start["told"], **WHO)["text"]
            )
            if options.log:
                print(f"## {prompt}\n{text}", file=options.log)
            return text

        rows: list[list[object]] = []
        # The thresholds were chosen on the first of each pair.
        for half, name in enumerate(("Tuning", "Held out")):
            reached, sizes = [], []
            for task in tasks[half::2]:
                given = _flat(start["text"] + (text := briefed(task["bug_report"])))
                said = [each["text"] for each in task["conversations"] if each["role"] == "user"]
                reached += [_flat(correction) in given for correction in said[1:]]
                sizes.append(tokens.count(text))
            rows.append(
                [name, "Corrections that arrive", len(reached), 100 * mean(reached), max(sizes)]
            )
            others = datasets.self_instruct(options.data)[:UNRELATED_TASKS]
            for kind, prompts in ("coding prompts", CODING), ("other requests", others):
                sizes = [tokens.count(briefed(prompt)) for prompt in prompts[half::2]]
                silent = 100 * mean(not size for size in sizes)
                rows.append(
                    [name, f"Unrelated {kind} that get nothing", len(sizes), silent, max(sizes)]
                )
    table("Briefings chosen by a prompt", ["Half", "Measure", "Of", "%", "Most tokens"], rows)


if __name__ == "__main__":
    main()
