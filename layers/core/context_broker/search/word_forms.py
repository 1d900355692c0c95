"""The forms that a word takes where a language writes its articles or particles onto it.

A query is widened to them, so the index needs to know nothing of them.
"""

import re

# The first syllable of each Korean particle. A longer noun is found by its own pairs of syllables.
_PARTICLES = "이가은는을를의에도로으와과만랑"
_KOREAN = re.compile(rf"([가-힣])[{_PARTICLES}]?")
# The article, alone and after "and", "with", "for" and the like, and then those alone.
_ARABIC = ("ال", "وال", "بال", "فال", "كال", "لل", "و", "ب", "ل")
_HEBREW = ("ה", "וה", "שה", "מה", "ו", "ב", "ל")
_PREFIXED = {
    re.compile(rf"(?:{'|'.join(prefixes[:articles])})?([{letters}]{{3,}})"): prefixes
    for prefixes, articles, letters in (
        (_ARABIC, 6, "\u0621-\u064a"),
        (_HEBREW, 4, "\u05d0-\u05ea"),
    )
}


def other_forms(term: str) -> list[str]:
    forms = []
    if found := _KOREAN.fullmatch(term):
        forms = [found[1], *(found[1] + particle for particle in _PARTICLES)]
    for pattern, prefixes in _PREFIXED.items():
        if found := pattern.fullmatch(term):
            forms = [found[1], *(prefix + word for word in {found[1], term} for prefix in prefixes)]
    return [form for form in dict.fromkeys(forms) if form != term]
