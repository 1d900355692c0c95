"""Picking out what an agent concluded from all that it thought aloud."""

import re

from context_broker.search.passages import sentences

# Of a longer thought, only the start and the end are read.
MOST_SENTENCES = 40
# A shorter sentence says less.
FULL_CHARS = 30
PROSE_WORDS, PROSE_SHARE = 14, 0.75
_LABEL_OR_CODE = re.compile(r"\A[A-Z]{4,}: |```.*?(?:```|\Z)", re.S)
_WORD = re.compile(r"\(?[^\W\d_]+(?:['’-][^\W\d_]+)*\)?[.,;:!?]?")
_NAMED = re.compile(r"\w[_./]\w|[a-z][A-Z]")
# A reason, a verdict, and what is neither: a plan or a guess. In other languages, place decides.
_REASON = re.compile(
    r"\b(?:because|cause[ds]?|since|so|therefore|means|(?:problem|issue|bug) is|turns out)\b", re.I
)
_VERDICT = re.compile(
    r"\b(?:confirm\w+|found|fail(?:s|ed|ures?)|pass(?:es|ed)|work(?:s|ed)|broke\w*|cannot|not)\b"
    r"|n't\b",
    re.I,
)
_PLAN = re.compile(r"\b(?:I|we)(?:['’]ll| will| need| should| want| can )|\blet(?:['’]s| me)", re.I)
_GUESS = re.compile(r"\?$|^(?:but |and |so,? )?if\b|\b(?:maybe|perhaps|might)\b", re.I)


def is_prose(text: str) -> bool:
    words = text.split()
    plain = sum(bool(_WORD.fullmatch(word)) for word in words)
    return plain >= max(PROSE_WORDS, PROSE_SHARE * len(words))


def conclusion(text: str, chars: int) -> tuple[str, float]:
    """The most telling sentences in about `chars`, in order, and the worth of the best."""
    said = list(dict.fromkeys(sentences(_LABEL_OR_CODE.sub("\n", text))))
    del said[MOST_SENTENCES // 2 : -MOST_SENTENCES // 2]
    worth = [_worth(each, place, len(said)) for place, each in enumerate(said)]
    best, kept = max(worth, default=0), list[int]()
    for place in sorted(range(len(said)), key=lambda place: -worth[place]):
        if not kept or (len(said[place]) <= chars and worth[place] >= best / 3):
            kept.append(place)
            chars -= len(said[place])
    return " ".join(said[place] for place in sorted(kept)), best


def _worth(sentence: str, place: int, count: int) -> float:
    """A thought opens with what the last result showed, and closes with what follows from it."""
    worth = 0.6 + (0.8 if place < 2 else 0) + (0.3 if place >= count - 2 else 0)
    worth += 0.4 * min(len(_NAMED.findall(sentence)), 2)
    worth += (1.3 if _REASON.search(sentence) else 0) + (1 if _VERDICT.search(sentence) else 0)
    worth *= min(len(sentence) / FULL_CHARS, 1)
    if _GUESS.search(sentence) or sentence.endswith(":"):
        return worth / 4
    return worth / 2.5 if _PLAN.search(sentence) else worth
