"""Keeping pasted credentials out of everything derived from a message."""

import re
from collections.abc import Callable
from functools import cache

from context_broker.core.cards import without_cards
from context_broker.core.commands import without_command_secrets
from context_broker.core.passwords import without_passwords

# Gives a secret's value from its name, or None if it is not set.
Secrets = Callable[[str], str | None]
MARK = "[redacted]"

# Each pattern starts with a literal, or has bounded repeats, so that the cost stays linear.
_SECRET = r"""
      -----BEGIN\ [A-Z ]{0,30}PRIVATE\ KEY(?:\ BLOCK)?-----
        (?:[^-]|-(?!----))*+ (?:-----END\ [A-Z ]{0,50}-----)?
    | (?<![A-Za-z0-9_-]) (?:
          eyJ[\w-]{8,}+ \.[\w-]{8,}+ \.[\w-]*+
        | (?:sk|rk|xai|pplx)-(?=[\w-]{0,60}[0-9A-Z])[\w-]{16,}+
        | (?:sk|rk)_(?:live|test)_\w{12,}+
        | (?:gh[pousr]|github_pat|hf|gsk|npm|whsec|cb)_(?=[\w-]{0,60}[0-9A-Z])[\w-]{20,}+
        | (?:glpat|xox[abeprs])-[\w-]{12,}+
        | (?:AKIA|ASIA)[0-9A-Z]{16}
        | AIza[\w-]{30,}+
      )
    | (?P<url> ://[^\s:/@]{0,128}: ) [^\s/]{1,256} (?=@)
    | (?P<bearer> Bearer\ ) (?=[\w.~+/-]{0,60}\d) [\w.~+/=-]{16,}+
    | (?P<label>
        (?i: (?P<password> pass(?:word|wd|phrase|code) | (?<![a-z])pwd | (?<=_)pass )
           | secret | token | (?:api|access|account|secret|private)[_ -]?key )
        (?: \\?["'*]{0,2} (?P<assigned> \ ?(?::=|=>|[:=]) ) \*{0,2}\ {0,2}
          | (?(password) (?:\ (?:for|to|on)(?:\ [\w.@'-]{1,40}){1,3}?)? )
            \ (?:is|was)(?:\ now)?:?\  )
        (?P<quote> \\?["'`] )?
      )
      (?P<value> (?(quote) [^\n"'`\\]{1,256}+ (?=[\\"'`]) | (?!) ) | [^\s"'`\\]++ )
    """
# Where a value would be: a blank to fill in, or a mask. And without quotes, code.
_BLANK = re.compile(r"\$[A-Z_]+$|\$[{(]|\{|<[^>]*+>?$|%\(?\w*+\)?s?$|\[redacted|[*x•.]*+$")
_CODE = re.compile(
    r"=|~?/[a-z]|\$?(?:\w++\.)*+[A-Za-z_]++[(\[]|[a-z_]++(?:\.[A-Za-z_]++)++$|"
    r"(?i:none|null|true|false|str|string|required|(?:[a-z]++_)*+(?:password|pwd|token|key))$"
)
_PLAIN_WORD = re.compile(r"[^\W\d_][^\W\d_A-Z]*|[A-Z]+")
_COMPOUND = re.compile(r"[A-Za-z][a-z]*(?:-[a-z]+)?")
_NUMBER = re.compile(r"[\d.,_]+[kKM%]?")
_CLOSING = ".,;:!?)]}"
# Most text has none of these, and looking for them is many times faster than the pattern.
_SIGNS = (
    *("-----begin", "eyj", "k-", "xai-", "pplx-", "_", "glpat", "xox", "akia", "asia", "aiza"),
    *("://", "bearer", "passw", "passphrase", "passcode", "pwd", "secret", "token"),
    *(f"{kind}{gap}key" for kind in ("api", "access", "account", "private") for gap in ("", *" -")),
)


@cache
def _secrets() -> re.Pattern[str]:
    """Slow to compile, and most functions never meet a sign of one."""
    return re.compile(_SECRET, re.VERBOSE | re.ASCII)


def redact(text: str) -> str:
    """Replace API keys, JWTs, private keys, passwords, PINs and card numbers with a mark."""
    text = without_command_secrets(text, MARK)
    lowered = text.lower()
    if any(map(lowered.__contains__, _SIGNS)):
        text = _secrets().sub(_replacement, text)
    return without_passwords(without_cards(text, MARK), MARK)


def _replacement(hit: re.Match[str]) -> str:
    if not hit["label"]:
        return (hit["url"] or hit["bearer"] or "") + MARK
    value = hit["value"] if hit["quote"] else hit["value"].rstrip(_CLOSING)
    if not _is_a_secret(value, hit):
        # What follows a label may still hold a key, or another label.
        return hit["label"] + _secrets().sub(_unlabelled, hit["value"])
    return hit["label"] + MARK + hit["value"][len(value) :]


def _unlabelled(hit: re.Match[str]) -> str:
    return hit["label"] + MARK if hit["label"] else _replacement(hit)


def _is_a_secret(value: str, hit: re.Match[str]) -> bool:
    """Anything may be a password. A token or a key is long, and neither a word nor a number."""
    if _BLANK.match(value) or (not hit["quote"] and _CODE.match(value)):
        return False
    if not hit["password"]:
        is_prose = " " in value or _COMPOUND.fullmatch(value) or _PLAIN_WORD.fullmatch(value)
        is_marked = hit["assigned"] or re.search(r"\d", value)
        return len(value) >= 6 and bool(is_marked) and not (is_prose or _NUMBER.fullmatch(value))
    if hit["quote"] or "=" in (hit["assigned"] or ""):
        return True
    if hit["assigned"]:
        # "Password: choose a long one" goes on, where "Password: swordfish" stops.
        goes_on = re.match(r" [a-z]", hit.string[hit.end() : hit.end() + 2])
        return not (goes_on and value == hit["value"] and _PLAIN_WORD.fullmatch(value))
    return len(value) >= 4 and not (_PLAIN_WORD.fullmatch(value) or _COMPOUND.fullmatch(value))
