"""Finding a PIN, or a password that is told in another language than English.

Only the words for "password" and "is" are known. The rest is decided by the value's own form.
"""

import re
from functools import cache

_PASSWORD = (
    *("password", "passwort", "kennwort", "wachtwoord", "lösenord", "passord", "adgangskode"),
    *("kodeord", "salasana", "contraseña", "contrasena", "mi clave", "clave de acceso", "senha"),
    *("contrasenya", "palavra-passe", "mot de passe", "parola d'ordine", "parola mea", "hasło"),
    *("haslo", "heslo", "jelszó", "jelszav", "lozinka", "şifre", "parolam", "parolası"),
    *("kata sandi", "kata laluan", "mật khẩu", "nenosiri", "пароль", "парола"),
    *("κωδικός πρόσβασης", "κωδικός μου"),
    *("كلمة المرور", "كلمة مرور", "كلمة السر", "رمز عبور", "گذرواژه", "پاس ورڈ", "סיסמ"),
    *("पासवर्ड", "পাসওয়ার্ড", "கடவுச்சொல்", "รหัสผ่าน", "密码", "密碼", "口令"),
    *("パスワード", "비밀번호", "비번", "암호"),
)
_PIN = ("pin", "пин", "पिन", "geheimzahl", "code secret", "code confidentiel", "暗証番号")
_IS = (
    "is|was|ist|lautet|war|är|er|on|es|era|és|é|è|est|c['’]est|était|este|e|to|jest|je|"
    "adalah|ialah|là|ni|это|был|це|е|είναι|هي|هو|היא|है|[—–-]"
)
# Scripts whose words may touch the value, and their punctuation.
_UNSPACED = r"\u0e00-\u0e7f\u3000-\u9fff\uac00-\ud7af\uff00-\uff0f\uff1a-\uff20"
_WORD = r"(?: [^\s,;!?:]{1,40}+(?<!\.))"
_VERB = rf"(?:,? (?:{_IS}):?(?= )| ?:)"
# What may stand between a label and its value, from the surest to the least sure.
_LINKS = (
    ("colon", r"""["'*]{0,2}\s?[:=：]\*{0,2}"""),
    ("verb", _VERB),
    (
        "verb",
        r" ?[\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af]{0,10}?(?:[是为為成はが는은]|คือ)[:：、]?",
    ),
    *(("clause", rf"{_WORD}{{{words}}}{_VERB}") for words in range(1, 6)),
    ("adverb", rf"{_WORD}{{0,5}}? (?:{_IS}) [^\W\d]{{1,12}}(?= )"),
    ("nothing", ""),
)
_ENDING = rf"(?:[ -]?(?:code?|kod|код|number|nummer)|[^\W\d_{_UNSPACED}]{{0,4}}+)"
_VALUE = (
    r""" {0,2}(?:["'`„“«「『] ?(?P<quoted>[^\n"'`“”»」』]{1,128}?) ?["'`“”»」』]"""
    rf"""|(?P<bare>[^\s"'`\\{_UNSPACED}]{{1,256}}+)(?![年년]))"""
)
# An address, a date, a length, code, or a blank to fill in.
_OTHER_THING = re.compile(
    r"\w+://|[\w.+-]{2,}@[\w.-]+\.[a-z]{2,}$|%(?:\(|\d\$)|"
    r"\d+([./-])\d+\1\d+$|\d\d?[-~:](?:\d\d?|[^\W\d]+)$|"
    r"[\w.]+[(\[]|[\[<{(]|\$[{(A-Z]|[*x•.]*$"
)
_UNLIKE_A_WORD = re.compile(r"\d|[_!@#$%^&*+=?]|[a-z]{2}[A-Z]|[a-z]-[a-z]+-[a-z]")
_YEAR = re.compile(r"(?:19|20)\d\d")
_LAST_LATIN = "\u024f"
_CLOSING = ".,;:!?)]}»”।،؟"


@cache
def _labels() -> re.Pattern[str]:
    """The shortest count only as whole words, since other words have them inside."""
    words = "|".join(sorted(_PASSWORD + _PIN, key=len, reverse=True))
    inside = "(?<=[a-zа-я])(?:pin|пин|senha)|(?:pin|пин)(?!code|kod|код|num)[a-zа-я]"
    inside += "|密[码碼][学學]|암호화"
    return re.compile(f"(?!{inside})(?:{words})")


@cache
def _links() -> list[tuple[str, re.Pattern[str]]]:
    return [(name, re.compile(_ENDING + link + _VALUE, re.I)) for name, link in _LINKS]


def without_passwords(text: str, mark: str) -> str:
    lowered = text.replace("İ", "i").lower()  # Its lower case alone has another length.
    if not any(map(lowered.__contains__, _PASSWORD + _PIN)):
        return text
    kept, done = [], 0
    for label in _labels().finditer(lowered):
        if label.start() >= done and (span := _value_after(label, text)):
            kept += [text[done : span[0]], mark]
            done = span[1]
    return "".join(kept) + text[done:]


def _value_after(label: re.Match[str], text: str) -> tuple[int, int] | None:
    for link, pattern in _links():
        if hit := pattern.match(text, label.end()):
            value = hit["quoted"] or hit["bare"].rstrip(_CLOSING)
            place = hit.start("quoted" if hit["quoted"] else "bare")
            lead = text[label.start() : place]
            if label[0] in _PIN:
                is_secret = _is_a_pin(value, link, lead)
            else:
                is_secret = _is_a_password(value, link, lead, hit)
            if is_secret:
                return place, place + len(value)
    return None


def _is_a_pin(value: str, link: str, lead: str) -> bool:
    """In lower case it is an English word too, and so needs more of a sign."""
    is_a_word = lead.startswith(("pin ", "Pin "))
    if not (value.isdecimal() and 4 <= len(value) <= 8) or (is_a_word and link == "nothing"):
        return False
    is_sure = link in ("colon", "verb") or (link == "clause" and not is_a_word)
    return is_sure or not _YEAR.fullmatch(value)


def _is_a_password(value: str, link: str, lead: str, hit: re.Match[str]) -> bool:
    after = hit.string[hit.end() : hit.end() + 4]
    # Many languages borrow the English word. English itself has its own rules.
    is_english = lead.lower().startswith("password") and lead.isascii()
    if is_english and not (re.search(" (?:ist|es|adalah) ", lead) or after == " hai"):
        return False
    if len(value) < 4 or _OTHER_THING.match(value):
        return False
    if link in ("adverb", "nothing"):
        return bool(re.search(r"\d", value)) and not _YEAR.fullmatch(value)
    if hit["quoted"] or _UNLIKE_A_WORD.search(value):
        return True
    # A plain word is one if it stands alone after a colon, or is in another script than its label.
    goes_on = value == hit["bare"] and after[:1] == " " and after[1:2].isalpha()
    is_foreign = link != "clause" and value.isascii() and lead[0] > _LAST_LATIN
    return is_foreign or (link == "colon" and not goes_on)
