"""Generated conversation, with word frequencies that fall off as a language's do."""

import json
import random
from itertools import accumulate, product

from benchmarks.datasets import Message

_COMMON = "the a of to and in it is that for we was on with this but".split()  # noqa: SIM905
_SYLLABLES = [first + second for first in "bdklmnprst" for second in "aeiou"]
_WORDS = [*_COMMON, *map("".join, product(_SYLLABLES, repeat=2))]
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))
_CYRILLIC = str.maketrans("abdeiklmnoprstu", "абдеиклмнопрсту")


def talk(count: int, seed: object = 0) -> list[Message]:
    """Turns of two sentences and 24 words."""
    dice = random.Random(str(seed))

    def sentence() -> str:
        return " ".join(dice.choices(_WORDS, cum_weights=_WEIGHTS, k=12)).capitalize() + "."

    return [
        {"role": ("user", "assistant")[n % 2], "content": f"{sentence()} {sentence()}"}
        for n in range(count)
    ]


def mixed(count: int, seed: object = 0) -> list[Message]:
    """Turns of uneven length: prose, code, JSON, logs, Russian and Chinese. No two are alike."""
    dice = random.Random(str(seed))

    def words(most: int) -> list[str]:
        return dice.choices(_WORDS, cum_weights=_WEIGHTS, k=dice.randint(most // 4, most))

    def prose() -> str:
        return " ".join(f"{' '.join(words(16)).capitalize()}." for _ in words(8))

    def code() -> str:
        lines = (f"    {name}_id = get{name.title()}({dice.randrange(999)})" for name in words(12))
        return "Why does this fail?\n```python\ndef load():\n" + "\n".join(lines) + "\n```"

    def data() -> str:
        return json.dumps({name: f"{dice.getrandbits(48):x}" for name in words(12)})

    def log() -> str:
        return "\n".join(f"12:{dice.randrange(60):02} WARN /srv/{n}.py timed out" for n in words(8))

    def russian() -> str:
        return " ".join(words(40)).translate(_CYRILLIC).capitalize() + "."

    def chinese() -> str:
        return "".join(chr(0x4E00 + dice.randrange(2_000)) for _ in words(80)) + "。"

    kinds = dice.choices([prose, code, data, log, russian, chinese], [5, 1, 1, 1, 1, 1], k=count)
    return [
        {"role": ("user", "assistant")[n % 2], "content": kind()} for n, kind in enumerate(kinds)
    ]
