"""Finding the passwords and tokens that a command line or an HTTP header passes."""

import re
from functools import cache

_GAP = r"(?:[ \t]|\\\n)++"
_REST = r"""(?>"[^"\n]{0,300}"|'[^'\n]{0,300}'|[^\n|;&]|(?<=\\)\n){0,300}?"""
_VALUE = r"""(?P<value>\\"[^"\n]*?\\"|(?:"[^"\n]*+"|'[^'\n]*+'|\\[^\s"n]|[^\s"'`\\;|&])++)"""
# A short flag means a password only to some programs: `-p` is also a port, or "parents".
_SHORT_FLAGS = {
    r"mysql\w*|mariadb[\w-]*|7za?|(?:un)?rar": "-p",
    r"(?<=\w )login|mongo\w*": rf"-p(?:{_GAP}|=)?",
    "redis-cli|valkey-cli": f"-a{_GAP}",
    "sqlcmd|bcp|(?:un)?zip|mosquitto_[ps]ub": f"-P(?:{_GAP})?",
    r"ldap\w+": f"-w{_GAP}",
}
_NAME = (
    r"[a-z]{0,20}?(?:pass(?:word|wd|phrase)|token|secret|(?:api|access|secret|auth)[-_]?key)"
    r"|pass(?:in|out)|bearer"
)
_SCHEME = "(?i:basic|bearer|token|bot|apikey|negotiate)"
_READS_ONE = "(?:--password-stdin|--with-token|sudo -S|chpasswd)"
_USER = r"""[^\s:"'/]{0,128}[:%,](?!//)"""
_QUOTED_REST = r"""(?P<value>(?(quote)[^\n"']++|[^\s"'`;|&]++))"""
# Each with what a text must have for it to be worth compiling.
_PATTERNS = (
    (
        r"(?i)-\w{0,40}(?:pass|pw|token|secret|key|bearer)",
        rf"(?<![\w-])--?(?i:(?:[a-z\d]++[-_]){{0,3}}(?:(?:store|key|require)?pass|pwd?|{_NAME}))"
        rf"""(?<!no-password)(?:{_GAP}|=|["'], ?(?=["']))(?!-){_VALUE}""",
    ),
    # A variable of the environment, and a setting that a command makes.
    (
        "[A-Z]=",
        rf"\b(?:[A-Z\d]++_){{0,5}}(?=[A-Z_]++=)(?i:{_NAME}|sshpass|(?<=_)auth)="
        rf"""(?!["']?(?:[\d.]++|(?i:true|false|none))\b|[\w.]++[(\[]|=){_VALUE}""",
    ),
    (
        " set ",
        rf"\bconfig\w*+ set (?:--\S++ )?\S{{0,100}}?(?i:{_NAME})(?:{_GAP}|=)(?!-){_VALUE}",
    ),
    # After a user's name, `-p` is a password to any program, unless it is a port.
    (" -[pP] ", rf"(?<=\s)(?:-[uU]|--user(?:name)?) \S++ -[pP] (?!-|\d++(?!\S)){_VALUE}"),
    (
        "(?i)identified |password '",
        r"(?:(?i:identified (?:with \w++ )?by|(?:user|role) \S++ (?:\w++ ){0,4}?password)) "
        r"'(?P<value>[^'\n]++)",
    ),
    (
        "-H|--header",
        rf"""(?:-H|--header)[ =]?\\?["'](?i:[\w-]{{0,40}}?(?:{_NAME}|cookie|authorization)): *+"""
        rf"""(?:{_SCHEME} ++)?+(?P<value>[^\n"'\\]++)""",
    ),
    # A token in the place of a URL's user.
    (r"://\w{20}", r"https?://(?=[a-zA-Z_]{0,100}\d)(?P<value>\w{20,}+)@"),
    ("<<<", rf"{_READS_ONE}{_REST}<<< *{_VALUE}"),
    *(
        (" -[pPaw]", rf"\b(?:{programs})(?:\.exe)?(?=\s){_REST}(?<=\s){flag}(?!-){_VALUE}")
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
        rf"""(?i:authorization)\\?["']?[:=] *+\\?["']?{_SCHEME} ++"""
        r"(?![a-z]{1,14} [a-z])(?P<value>[\w.~+/=:-]++)",
    ),
    (
        "-stdin|-with-token|sudo -S|chpasswd",
        rf"\b(?:echo|printf){_GAP}(?:-n |['\"]?%s['\"]? )?{_VALUE} *\|{_REST}{_READS_ONE}",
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

    for sign, pattern in _PATTERNS:
        if _compiled(sign).search(text):
            text = _compiled(pattern).sub(replacement, text)
    return text
