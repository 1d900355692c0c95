"""From text in any script to the terms that keyword search matches."""

import math
import re
import threading
from functools import cache, lru_cache
from itertools import chain, compress
from operator import add
from typing import TYPE_CHECKING, NamedTuple

import Stemmer

from context_broker.core import tokens
from context_broker.core.text import without_accents

if TYPE_CHECKING:
    import regex

# Longer than any word. A longer run is an identifier or a blob, which its start identifies.
TERM_CHARS = 64
# Fewer words than this in capitals may be abbreviations, as in "US GDP".
SHOUTED_WORDS = 4
# Words with their punctuation whose terms are kept: about 5 MB of them.
PIECE_CHARS, PIECES_KEPT = 24, 30_000
# Tokens before the first of these ranks are mostly some language's function words.
COMMON_RANK, RARE_RANK, LEAST_UNCOMMONNESS = 10_000, 100_000, 0.01

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+"
_WORD = rf"[{_UNSPACED}]+|{_LETTERS}(?:[_'.@-]{_LETTERS})*"
_ASCII_WORD = re.compile(r"[A-Za-z0-9]++(?:[_'.@-][A-Za-z0-9]++)*+")
_OPENING = re.compile(r"(?:^|[.!?\n])\W*\w")
_HIRAGANA = re.compile("[\u3041-\u309f]+")
_CLITIC = re.compile(r"'(?:s|m|re|ve|ll|d)$", re.I)
_JOINT = re.compile(r"[_'.@-]|(?<=[a-z])(?=[A-Z])")
_WILL_AS_A_VERB = re.compile(
    r"(?<![\w,] )\bWill(?= (?:I|you|he|she|it|we|they|there|this|that|the|my|your|our|do|be)\b)"
)

STOP_WORDS = frozenset(
    re.findall(
        r"\S+",
        """a about after again all also am an and any are as at be been before being both but by
        can could did do does doing for from had has have having he her here hers him his how i if
        in into is it its just me more most my of on once only or other our ours own same she
        should so some such than that the their theirs them then there these they this those
        through to too until up us very was we were what when where which while who whom why will
        with would you your yours""",
    )
)

_stemmer = Stemmer.Stemmer("english")
_stemming = threading.Lock()


@cache
def _beyond_ascii(pattern: str) -> "regex.Pattern[str]":
    """The library that knows scripts is slow to import, and ASCII text has no need of it."""
    import regex

    return regex.compile(pattern, regex.V1)


def _is_unspaced(word: str) -> bool:
    return not word.isascii() and bool(_beyond_ascii(f"[{_UNSPACED}]").match(word))


def stem(word: str) -> str:
    with _stemming:
        return str(_stemmer.stemWord(word.casefold()[:TERM_CHARS]))


def words(text: str) -> list[str]:
    text = without_accents(text)
    return (_ASCII_WORD if text.isascii() else _beyond_ascii(_WORD)).findall(text)


def is_stop_word(word: str) -> bool:
    """Judged as it is written, since "US", "IT" and "Will" are names, and "Doe" is not "does"."""
    is_a_name = word == "Will" or (len(word) > 1 and word.isupper())
    return not is_a_name and word.lower() in STOP_WORDS


def without_false_names(text: str) -> str:
    """Lowers the capitals that mark no name: those of "Will you", and of a shouted sentence."""
    if text.isupper() and text.count(" ") >= SHOUTED_WORDS - 1:
        return text.lower()
    return _WILL_AS_A_VERB.sub("will", text) if "Will " in text else text


def is_english(text: str, least: float = 0.35) -> bool:
    """Whether that share of its words are English stop words. Other languages have a few too."""
    found = words(text)
    stops = sum(_CLITIC.sub("", word).lower() in STOP_WORDS for word in found)
    return stops > 0 and stops >= least * len(found)


def uncommonness(text: str) -> dict[str, float]:
    """From 0 to 1, by term. A tokenizer's vocabulary is in order of frequency, in any language."""
    found, text = {}, _OPENING.sub(lambda start: start[0].lower(), text)
    said = _beyond_ascii(f"[{_UNSPACED}]+|{_LETTERS}").findall(text)
    # In most languages a question opens with its question word.
    opener = said[0] if len(said) > 3 and text.rstrip().endswith("?") else None
    for word in said:
        for term in terms(word):
            ranks = tokens.ranks(term if _is_unspaced(word) else f" {word}")
            rarity = sum(max(math.log((rank + 1) / COMMON_RANK), 0) for rank in ranks)
            if word == opener or _HIRAGANA.fullmatch(term):  # That script is mostly for endings.
                rarity = 0
            elif len(ranks) > 1 and not _is_unspaced(word):
                rarity = math.inf
            found[term] = min(
                max((rarity / math.log(RARE_RANK / COMMON_RANK)) ** 2, LEAST_UNCOMMONNESS), 1
            )
    return found


class _Terms(NamedTuple):
    every: tuple[str, ...]
    telling: tuple[str, ...]


@lru_cache(maxsize=50_000)
def _terms_of(word: str) -> _Terms:
    """An identifier such as `user_id` or `getUser` matches whole, and by each of its pieces."""
    if _is_unspaced(word):
        pairs = map(add, word, word[1:])
        # One Han character is often a whole word.
        found = (*pairs, *_beyond_ascii(r"\p{Han}").findall(word)) or (word,)
        return _Terms(found, found)
    word = _CLITIC.sub("", word)
    pieces = [word] if word.lower().endswith("n't") else _JOINT.split(word)
    forms = pieces if len(pieces) == 1 else [word, *pieces]
    found = tuple(map(stem, forms))
    return _Terms(found, tuple(compress(found, (not is_stop_word(form) for form in forms))))


def _terms_by_word(text: str) -> list[_Terms]:
    """An unspaced run is a whole clause: it seldom recurs, and its terms take kilobytes to keep."""
    found = words(text)
    if text.isascii() and max(map(len, found), default=0) <= TERM_CHARS:
        return list(map(_terms_of, found))
    return [
        _terms_of(word)
        if len(word) <= TERM_CHARS and not _is_unspaced(word)
        else _terms_of.__wrapped__(word)
        for word in found
    ]


class _TellingTerms(dict[str, tuple[str, ...]]):
    """Of what stands between spaces in ASCII text. Most of it recurs, and is then one look-up."""

    def __missing__(self, piece: str) -> tuple[str, ...]:
        found = tuple(term for word in _terms_by_word(piece) for term in word.telling)
        if len(piece) <= PIECE_CHARS:
            if len(self) >= PIECES_KEPT:
                self.clear()
            self[piece] = found
        return found


_telling_terms = _TellingTerms()


def terms(text: str) -> list[str]:
    """The text's terms in order. Stop words are left out, unless there is nothing else."""
    text = without_false_names(text)
    if text.isascii():
        telling = list(chain.from_iterable(map(_telling_terms.__getitem__, text.split())))
    else:
        telling = [term for word in _terms_by_word(text) for term in word.telling]
    return telling or [term for word in _terms_by_word(text) for term in word.every]


CHATTER = frozenset(
    terms(
        """hey hi hello thanks thank wow great awesome cool amazing glad sure yeah yes ok okay oh
        really totally please sorry sounds good nice happy love like well lot much get know let
        help certainly need anything else"""
    )
)


def names_a_topic(text: str) -> bool:
    """Whether it has any word besides stop words and small talk."""
    found = _terms_by_word(without_false_names(text))
    return any(term not in CHATTER for word in found for term in word.telling)
