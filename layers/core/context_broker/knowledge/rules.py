"""The few plain English forms that are certain, and so give a triple. All else is only quoted."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from context_broker.core import tokens
from context_broker.knowledge.statements import Triple, as_predicate, entity_key
from context_broker.search.dates import Precision, start_in
from context_broker.search.passages import sentences

_CAPITALISED = r"(?!I\b)(?:St\. |[a-z\d](?=[A-Z]))?[A-ZÀ-ÖØ-ÞĀ-ſΑ-ΩА-Я][\w&-]*(?:\.\w+)*"
_NAME = rf"(?:the )?{_CAPITALISED}(?: (?:(?:of|de|la|van|von|&) )?{_CAPITALISED}){{0,4}}"
# A few words, none of which points at something else or begins another thought.
_WORD = (
    r"(?!(?:it|its|this|that|these|those|you|your|them|him|her|us|me|how|what|when|to|so|but|or|"
    r"not|no|one|both|here|there|today|too|the(?! [A-Z])|I)\b)[\w'-]+"
)
_THING = rf"{_WORD}(?:,? {_WORD}){{0,7}}?"
_KIN = "wife|husband|partner|sister|brother|mother|father|son|daughter|boss|manager|dog|cat"
_NOBODY = r"(?:He|She|It|We|You|They|Who|This|That|My|Our|The|\w+(?:one|body|thing))"
_JUST = r"(?:(?:really|also|now|still|currently|just|recently) )?"
_NO_MORE = r"(?:no longer|don't|do not)"
# What is said, its predicate, and its wording. {s} is the subject, and {o} the object.
_FORMS = (
    (r"My name is <name>", "name", "{s}'s name is {o}."),
    (rf"I(?:'ve)? {_JUST}(?:live in|moved (?:back )?to) <place>", "lives_in", "{s} lives in {o}."),
    (rf"I {_NO_MORE} live in <place>", "not_lives_in", "{s} does not live in {o}."),
    (rf"I {_JUST}work (?:at|for) <name>", "works_at", "{s} works at {o}."),
    (rf"I {_NO_MORE} work (?:at|for) <name>", "not_works_at", "{s} does not work at {o}."),
    (r"I'm (?P<h>\w+ly |)allergic to <things>", "allergic_to", "{s} is {h}allergic to {o}."),
    (
        r"I'm (?:not|no longer) allergic to <things>",
        "not_allergic_to",
        "{s} is not allergic to {o}.",
    ),
    (r"I'm (?:a )?(?P<o>vegetarian|vegan)", "diet", "{s} is {o}."),
    (r"I'm (?:not|no longer) (?:a )?(?P<o>vegetarian|vegan)", "not_diet", "{s} is not {o}."),
    (rf"I {_JUST}(?P<v>like|love) <thing>", "likes", "{s} {v}s {o}."),
    (rf"I {_JUST}(?P<v>hate|dislike) <thing>", "dislikes", "{s} {v}s {o}."),
    (r"My favou?rite (?P<k>[a-z]+) is <thing>", "favorite_{k}", "{s}'s favorite {k} is {o}."),
    (
        rf"My (?P<k>{_KIN})(?:'s name is| is called| is named) <name>",
        "has_{k}",
        "{s}'s {k} is {o}.",
    ),
    (r"<someone> works (?:at|for) <name>", "works_at", "{s} works at {o}."),
    (r"<someone> (?:lives in|moved to) <place>", "lives_in", "{s} lives in {o}."),
    (r"<someone> is (?:based|headquartered) in <place>", "based_in", "{s} is based in {o}."),
    (r"<someone> has (?:its|an) office in <place>", "has_office_in", "{s} has an office in {o}."),
)
_SLOTS = {
    "<someone>": rf"(?:My (?P<k>{_KIN}),? )?(?!{_NOBODY} )(?P<s>{_NAME}),?",
    "<name>": rf"(?P<o>{_NAME})(?: in {_NAME})?",
    "<place>": rf"(?P<o>(?P<place>{_NAME}))(?:, {_NAME})?",
    "<things>": rf"(?P<o>(?P<list>{_THING}))",
    "<thing>": rf"(?P<o>{_THING})",
}
_LEAD_IN = re.compile(
    r"^(?:(?:hi|hello|hey|well|so|oh|ok|okay|yes|no(?=,)|also|and|but|actually|btw|by the way|"
    r"fyi|update|sorry|oops|wait|correction)\b(?:[,:!]| [-–—])? )+",
    re.I,
)
_CLAUSE = re.compile(r"(?:,? (?:and|but)|;) (?=I\b|[Mm]y )|,? and (?=(?:live|work) )")


class Found(NamedTuple):
    content: str
    triple: Triple
    valid_from: datetime | None = None
    valid_from_precision: Precision | None = None


def plainly(sentence: str) -> str:
    """In the one wording that the forms know."""
    sentence = re.sub(r"\b[Ii](?:'?m| am)\b", "I'm", re.sub(r"\bi\b", "I", sentence))
    return _LEAD_IN.sub("", re.sub(r"\bI have\b", "I've", sentence.replace("’", "'")))


def read(sentence: str, said_at: datetime, who: str, *, is_of_a_place: bool = False) -> list[Found]:
    """`who` is how a fact names the speaker. It reads up to the first clause that is not plain."""
    sentence = plainly(sentence).rstrip(" .!")
    if (dated := start_in(sentence, said_at)) and not dated.words.start:
        # The comma after an opening date does not end a clause.
        sentence = sentence[dated.words] + sentence[dated.words.stop :].removeprefix(",")
    found: list[Found] = []
    for clause in _CLAUSE.split(sentence):
        start, precision, words = start_in(clause, said_at) or (None, None, slice(0, 0))
        bare = " ".join((clause[: words.start] + clause[words.stop :]).strip(" ,").split())
        bare = re.sub(r"^(?=live |work )", "I ", re.sub(r"^(?:my|the user's) ", "My ", bare))
        if not (claims := [*_claims(bare, who, is_of_a_place)]):
            break
        # A liking for one day is no liking.
        found += [
            Found(*each, start, precision)
            for each in claims
            if not (start and "likes" in each[1].predicate)
        ]
    return found


def read_whole(text: str, said_at: datetime) -> Found | None:
    """A text's triple, if it says nothing else: the rest would be superseded along with it."""
    text = re.sub(r"^[Tt]he user ", "User ", text)
    is_one_claim = len([*sentences(text)]) == 1 and not _CLAUSE.search(text)
    found = read(text, said_at, "The user", is_of_a_place=True) if is_one_claim else []
    return found[0] if len(found) == 1 else None


def _claims(clause: str, who: str, is_of_a_place: bool) -> Iterator[tuple[str, Triple]]:
    for form, predicate, wording in _FORMS:
        if not (match := _pattern(form).fullmatch(clause)):
            continue
        parts = match.groupdict()
        if parts.get("place") and not (is_of_a_place or _is_a_place(parts["place"], clause)):
            return
        subject, parts["s"] = parts.get("s") or "user", parts.get("s") or who
        if subject != "user" and (kin := parts["k"]):
            yield f"{who}'s {kin} is {subject}.", Triple("user", f"has_{kin}", subject)
        # One triple for each, so that one of them can be denied by itself.
        for each in re.split(r",? and |, ", parts["o"]) if parts.get("list") else [parts["o"]]:
            parts["o"] = re.sub(r"\bmy\b", "their", each)
            triple = Triple(subject, as_predicate(predicate.format(**parts)), parts["o"])
            yield wording.format(**parts), triple


def _is_a_place(name: str, clause: str) -> bool:
    """People also "move to" programs, and "live in" them. No list has every village, though."""
    is_a_word = tokens.count(f" {name.lower()}") == 1
    is_a_brand = re.search(r"[a-z][A-Z]|\w\.[a-z]", name)
    is_plain = clause.endswith(f" in {name}") and not (is_a_word or is_a_brand)
    return is_plain or entity_key(name) in _places()


@cache
def _pattern(form: str) -> re.Pattern[str]:
    ending = r"(?: (?:now|too|these days|any ?more|after all))?"
    return re.compile(re.sub(r"<[a-z]{4,}>", lambda slot: _SLOTS[slot[0]], form) + ending)


@cache
def _places() -> frozenset[str]:
    """Countries, and the 19,000 towns and regions that have an airfield."""
    import airportsdata

    table = files("tzdata").joinpath("zoneinfo", "iso3166.tab").read_text("utf-8")
    countries = re.findall(r"^[A-Z]{2}\t([^(\n]+)", table, re.M)
    towns = (
        name
        for airport in airportsdata.load().values()
        for name in (*airport["city"].split("/"), airport["subd"])
    )
    return frozenset(map(entity_key, (*countries, *towns)))
