"""How steps of other agents, with other tools, read in the log."""

import json
import re

import pytest

from context_broker.windows.summaries.steps import Step
from context_broker.windows.summaries.work_log import log_lines
from tests.support.broker import said
from tests.support.runs import TASK, parallel, reads, step


def log_of(broker, steps, after=14):
    conversation = broker.conversation([*said(TASK), *reads(2), *steps, *reads(after, 2)])
    messages = broker.retrieve(broker.window(conversation, "agent", 4_000))["context_messages"]
    return next(text for each in messages if "earlier steps" in (text := each["content"] or ""))


def test_a_result_in_json_says_by_its_fields_whether_it_failed(broker):
    good = [{"result": "sent", "error": ""}, {"sent": 3, "failed": []}, {"status": 200}]
    bad = [{"ok": False}, {"status": "error"}, {"status_code": 500}, {"error": {"code": 7}}]
    steps = [m for n, each in enumerate(good + bad) for m in step(f"t{n}", {}, json.dumps(each))]
    log = log_of(broker, [*reads(10, 50), *steps], 3)
    lines = [line for line in log.splitlines() if "() →" in line]
    assert ["FAILED" in line for line in lines] == [False] * 3 + [True] * 4


@pytest.mark.parametrize(
    ("arguments", "result", "shown", "hidden"),
    [
        ({"password": "hunter-two-secret9"}, "open", "odd(", "hunter-two"),
        ({}, '{"a\\u0000b": 1, "c\\ud83d": 2}', "a\ufffdb: 1", "\x00"),
        (
            {},
            "Größe_prüfen.py\nотчёт_2024.xlsx\n" + "words\n" * 50,
            "отчёт_2024.xlsx",
            "e_pr,",
        ),
    ],
)
def test_odd_text_is_logged_safely(broker, arguments, result, shown, hidden):
    log = log_of(broker, [*reads(10, 50), *step("odd", arguments, result)], 3)
    assert shown in log
    assert hidden not in log


def test_equal_calls_with_different_results_keep_each(broker):
    steps = [m for n in range(30) for m in step("next_ticket", {}, f"TCK-{9_000 + n}")]
    log = log_of(broker, steps)
    assert [n for n in range(30) if f"TCK-{9_000 + n}" not in log] == []


def test_parallel_calls_that_cannot_all_stay_are_all_logged(broker):
    log = log_of(broker, parallel(40, 60), after=1)
    assert [n for n in range(40) if f"item_{n:02}" not in log] == []


@pytest.mark.parametrize("rounds", [1, 6])
def test_calls_to_a_tool_with_state_keep_their_order(broker, rounds):
    moves = ["up", "left", "up", "down", "up", "left", "up", "right"] * rounds
    corridor = "\n".join(f"Wall {n} is bare, and so is the floor beneath it." for n in range(8))
    log = log_of(broker, [m for to in moves for m in step("go", {"to": to}, corridor)], after=12)
    assert re.findall(r"go\((\w+)\)", log) == moves


def test_a_screen_that_is_printed_again_gives_its_new_lines(broker):
    screen = ["Error: the lamp is cold", *(f"boot stage {n} is over" for n in range(40))]
    steps = step("terminal", {"keys": "boot"}, "\n".join([*screen, "$"]))
    screen += ["disk two is mounted", "link is up"]
    steps += step("terminal", {"keys": "mount"}, "\n".join([*screen, "$"]))
    log = log_of(broker, [*reads(10, 50), *steps], 6)
    assert re.search(
        r"terminal\(mount\) → #\d+: 43 lines, new: disk two is mounted ⏎ link is up", log
    )


def test_sizes_headers_and_the_inside_of_a_written_file_are_not_names(broker):
    listing = [f"-rw-r--r-- 1 kim kim {7_301 + n} Mar 3 2031 map_{n}.csv" for n in range(6)]
    header = "Chunk ID: 9be41c\nWall time: 0.7713 seconds\nProcess exited with code 0\nOutput:\n"
    body = "\n".join(f"    rows = pd.step_{n}(rows)" for n in range(20))
    steps = [
        *step("shell", {"cmd": "ls -l"}, header + "\n".join(["total 48", *listing])),
        *step("write", {"path": "geo/tidy.py", "text": f"def tidy_rows(rows):\n{body}"}, "Saved."),
    ]
    log = log_of(broker, [*reads(10, 50), *steps], 6)
    assert [name for name in ("map_4.csv", "geo/tidy.py", "tidy_rows") if name not in log] == []
    assert [name for name in ("7305", "2031", "9be41c", "0.7713", "pd.step_9") if name in log] == []


@pytest.mark.parametrize("is_an_argument", [True, False])
def test_an_old_conclusion_outlasts_the_steps_after_it(broker, is_an_argument):
    found = "Caching failed because two workers share one lock file."
    musing = " ".join(f"Let me go over part {n} of what is in front of me." for n in range(12))
    thought = f"{musing} {found} I will try a queue."
    noted = step("think", {"thought": thought}, "Noted.")
    said_aloud = step("read", {"path": "src/queue.py"}, "Empty.", thought)
    assert found in log_of(broker, noted if is_an_argument else said_aloud, after=70)


def test_steps_that_an_earlier_release_saved_are_read():
    saved = [3, "run", "make all", True, 4, "", "no output", False, "a1", ["Makefile.am"], []]
    [line] = log_lines([Step(*saved)], 200)
    assert str(line) == "#3 run(make all) → #4: no output [used: Makefile.am]"
