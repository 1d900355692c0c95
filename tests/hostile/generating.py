"""What the generated cases are made from, and how many are made."""

import os

from hypothesis import HealthCheck, Phase, settings

from context_broker.runtime.catalog import CATALOG

# Multiplies the number of generated cases.
EFFORT = int(os.environ.get("CONTEXT_BROKER_TEST_EFFORT", "1"))
# Those that remove a planted record go last. A review needs its lesson as it was first learnt.
TOOLS = sorted(CATALOG.tools.values(), key=lambda t: (t.destructive, t.name != "guidance_review"))

TEXTS = [
    *("", " ", "\n", "\x00", "\ud800", "\u0301", "\u202e\u200b", "\x1c\x85\u2028", "ﷺİß" * 80),
    *(
        "<|endoftext|>",
        "%_\\",
        "'\";--",
        "{0} {x} %(y)s $1",
        "[",
        "!",
        "**/[z-a]",
        "-1",
        "²",
        "9" * 30,
    ),
    *("0001-01-01", "9999-12-31", "0002-01-01", "9998-12-31"),
    "I moved to Oslo 99999999999 years ago, on 31 February 0000, until December 9999.",
]
ODD = [
    *TEXTS,
    *(None, True, 0, -1, 0.5, 2**31, 2**63 - 1, 2**63, 2**64, -(2**63) - 1, 1.7e308, 5e-324),
    *([], [None], [[]], [{}], [""], ["\x00"], {}, {"": ""}, {"\x00": "\ud800"}, {"a": 2**64 - 1}),
    *({"a": 1.7e308}, [{"type": []}], [{"type": "x", "text": 1}], [{"name": "f", "id": []}]),
]


def seeded(cases):
    """The same cases on every run. None is shrunk, since each changes what the broker holds."""
    return settings(
        max_examples=cases * EFFORT,
        derandomize=True,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
