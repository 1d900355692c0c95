"""Finding the numbers of payment cards, by their layout, their issuer and their check digit."""

import re

# Not a part of something longer, such as an IBAN, a UUID, a path or a decimal.
_NUMBER = re.compile(
    r"""
    \d (?<![\dA-Za-z_/+].) (?<![\dA-Za-z][.-].) \d{3}
    (?: \d{10,15}
      | (?P<gap> [ \u00a0\u202f–-] ) (?<![\dA-Z]{2}\d\d[ ]\d{4}.)
        (?: \d{6} (?P=gap) \d{4,5}
          | \d{4} (?P=gap) \d{4} (?P=gap) \d{4} (?P<tail> (?P=gap) \d{3} (?!\d) )? )
        (?! (?P=gap) \d{4} )
    )
    (?! [\dA-Za-z_] | [.-][\dA-Za-z] )
    """,
    re.VERBOSE,
)
_ISSUED = re.compile(
    r"""
      (?=\d{16}$) (?: 4 | 5 | 2[2-7] | 35 | 6 | 8[12] | 9792 )  # Visa, Mastercard, JCB, and others
    | (?=\d{15}$) 3[47]                                         # American Express
    | (?=\d{14}$) 3(?:0[0-5]|[689])                             # Diners Club
    | (?=\d{19}$) 62                                            # UnionPay
    """,
    re.VERBOSE,
)
# One number in ten passes the check by chance, so one that is called something else is believed.
_OTHER_NAME = re.compile(
    r"(?:(?i:order|invoice|tracking|serial|(?<![a-z])(?:id|ref|reference))|[a-z]I[dD])"
    r"(?i:[ _]?(?:number|no))?(?: is)?\W{0,5}$|(?i:(?<!card)(?<!card )#$)"
)
_NAME_CHARS = 30


def without_cards(text: str, mark: str) -> str:
    def replacement(hit: re.Match[str]) -> str:
        if _OTHER_NAME.search(text, max(0, hit.start() - _NAME_CHARS), hit.start()):
            return hit[0]
        if _is_a_card(hit[0]):
            return mark
        # Three more digits may be the security code.
        return mark if hit["tail"] and _is_a_card(hit[0][:-3]) else hit[0]

    return _NUMBER.sub(replacement, text)


def _is_a_card(written: str) -> bool:
    digits = [int(each) for each in written if each.isdecimal()]
    luhn = sum(digits[::-2]) + sum(sum(divmod(2 * each, 10)) for each in digits[-2::-2])
    return luhn % 10 == 0 and bool(_ISSUED.match("".join(map(str, digits))))
