"""Finding the passwords and tokens that a command line or an HTTP header passes."""

import re
from functools import cache

_GAP = r"(?:[ \t]|\\\n)++"
_REST = r"(?:[^\n|;&]|(?<=\\)\n){0,300}?"
_VALUE = r"""(?P<value>\\"[^"\n]*?\\"|(?:"[^"\n]*+"|'[^'\n]*+'|\\[^\s"n]|[^\s"'`\\;|&])++)"""
# A short flag means a password only to some programs: `-p` is also a port, or "parents".
_SHORT_FLAGS = {
    r"mysql\w*|mariadb[\w-]*|7za?|(?:un)?rar": "-p",
    r"(?<=\w )login|mongo\w*": rf"-p(?:{_GAP}|=)?",
    "redis-cli|valkey-cli": f"-a{_GAP}",
    "sqlcmd|bcp|(?:un)?zip|mosquitto_[ps]ub": f"-P(?:{_GAP})?",
    r"ldap\w+": f"-w{_GAP}",
}
_USER = r"""[^\s:"'/]{0,128}[:%,](?!//)"""
_QUOTED_REST = r"""(?P<value>(?(quote)[^\n"']++|[^\s"'`;|&]++))"""
# Each with what a text must have for it to be worth compiling.
_PATTERNS = (
    (
        r"(?i)-(?:\w*pass|pw|token|secret|\w*key)",
        r"(?<![\w-])--?(?i:(?:[a-z]++-){0,3}(?:(?:store|key)?pass(?:word|wd|phrase|in|out)?|pwd?"
        rf"|token|secret|(?:api|access|secret|auth)-?key))(?<!no-password)(?:{_GAP}|=)(?!-){_VALUE}",
    ),
    *(
        (" -[pPaw]", rf"\b(?:{programs})(?=\s){_REST}(?<=\s){flag}(?!-){_VALUE}")
        for programs, flag in _SHORT_FLAGS.items()
    ),
    ("sshpass", rf"sshpass{_GAP}-p(?:{_GAP})?{_VALUE}"),
    (
        " -[a-zA-Z]*[uUa]| --(?:proxy-)?user| --auth",
        rf"\b(?:curl|https?|xh|lftp|smbclient)(?=\s){_REST}(?<=\s)"
        rf"""(?:-[a-zA-Z]*[uU]|-a|--(?:proxy-)?user|--auth)(?:{_GAP}|=)?(?P<quote>\\?["'])?"""
        rf"{_USER}{_QUOTED_REST}",
    ),
    (
        "(?i)authorization",
        r"""(?i:authorization)\\?["']?[:=] ?\\?["']?(?i:basic|bearer|token|bot|apikey|negotiate) """
        r"(?![a-z]{1,14} [a-z])(?P<value>[\w.~+/=:-]++)",
    ),
    (
        "-stdin|-with-token|sudo -S",
        rf"\b(?:echo|printf){_GAP}(?:-n |['\"]?%s['\"]? )?{_VALUE} *\|{_REST}"
        r"(?:--password-stdin|--with-token|sudo -S)",
    ),
)
# A variable, a blank to fill in, a mask, or a container's ports.
_NO_SECRET = re.compile(r"""\\?["']?(?:\$[{(A-Za-z_]|[<{]|\[redacted|[\d.:]+:\d+$)""")


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def without_command_secrets(text: str, mark: str) -> str:
    def replacement(hit: re.Match[str]) -> str:
        if _NO_SECRET.match(hit["value"]) and not hit["value"].startswith("'$"):
            return hit[0]
        return text[hit.start() : hit.start("value")] + mark + text[hit.end("value") : hit.end()]

    if "-" in text or "uthorization" in text.lower():
        for sign, pattern in _PATTERNS:
            if _compiled(sign).search(text):
                text = _compiled(pattern).sub(replacement, text)
    return text
