"""Comparing what a provider was sent from one request to the next."""

import json
import re
from itertools import pairwise

_BEFORE_THE_HISTORY = ("system", "instructions", "tools")


def history_of(body):
    history = body.get("messages") or body["input"]
    return [{"role": "user", "content": history}] if isinstance(history, str) else history


def unmarked(value):
    """A cache mark is no part of a prefix, and nor is a field that is null."""
    return json.loads(
        json.dumps(value),
        object_hook=lambda fields: {
            k: v for k, v in fields.items() if k != "cache_control" and v is not None
        },
    )


def parts_of(body):
    return unmarked([*map(body.get, _BEFORE_THE_HISTORY), *history_of(body)])


def begins_with(later, earlier):
    """Down to the order of its keys."""
    before = parts_of(earlier)
    return json.dumps(parts_of(later)[: len(before)]) == json.dumps(before)


def rewrites(bodies):
    """The places of the requests that do not begin with the one before."""
    return [n for n, (a, b) in enumerate(pairwise(bodies), 1) if not begins_with(b, a)]


def thoughts_in(body):
    """The numbers of the scripted replies whose thinking it holds."""
    return list(map(int, re.findall(r"Private thought (\d+)", json.dumps(body))))
