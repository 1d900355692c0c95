"""Telling what users say as themselves from what they paste, hand in, or say in a part."""

import re
from datetime import datetime, timedelta
from itertools import pairwise
from typing import TYPE_CHECKING

from context_broker.search.passages import sentences

if TYPE_CHECKING:
    from context_broker.search.speech import Judge

# Past this, a turn's "I" is probably not the user.
OWN_CHARS = 4_000
# A game that nobody ended is over after this much silence.
PRETENCE_LASTS = timedelta(hours=6)
# The score at which a sentence is taken to set a task on some text, or to begin or end a game.
SURE = 0.45

_LETTER = re.compile(
    r"""\A\s*(?:[Dd]ear\ [\w .]{1,40}[,:]|(?:From|Subject):
        |(?:Hi|Hello|Hey)\ (?!Claude|Chat|GPT|Gemini)(?:[A-Z]\w+|team|all|everyone),\ *\n)
    | (?:,\ *\n\s*|\n\s*[-–—~]+\ ?)(?!Thank|Please)[A-ZÀ-Þ]\w+(?:\ [A-ZÀ-Þ]\w*\.?)?\s*\Z""",
    re.X,
)
# Fenced, tagged or quoted. A tag runs to its last end, since its text may hold an earlier one.
_SET_OFF = re.compile(
    r"(```|'''|\"\"\").*?(?:\1|\Z)|<([\w-]+)[^<>\n]*>.*</\2>|\A.*</[\w-]+>|^[ \t]*>[^\n]*|"
    r"[\"“«„][^\"“”«»]*[\"”»“]|(?<!\w)['‘`](?=I\b|My )[^\n]*['`](?!\w)",
    re.S | re.M,
)
_COLON = re.compile(r":(?=\s|[A-Z]|$)")
# After these, a colon or a heading leads on to more of the user's own words.
_OWN_LEAD = re.compile(
    r"\b(?:update|fyi|btw|note|ps|news|reminder|remember|mind|know|correction|context|background|"
    r"about me|myself|question|thing|request|preference|way|important|also|up|"
    r"(?:^|my |one |ground |standing )(?:rule|instruction))s?$",
    re.I,
)
# A line that is no sentence, above a paragraph or a list.
_HEADING = re.compile(
    r"^(?![-*•\d]|.*\b(?:I|[Mm]y|me|please)\b)(.*\w)[ \t]*\n(?=[ \t]*(?:\n|[-*•] |\d+[.)] ))", re.M
)


def prose(text: str, most: int = OWN_CHARS) -> list[str]:
    """The sentences of a turn that its layout does not give to somebody else."""
    if len(text) > most or _LETTER.search(text := text.replace("’", "'")):
        return []
    text = _SET_OFF.sub(lambda hit: hit[0] if _is_one_phrase(hit[0]) else "\n", text)
    return [*sentences(_HEADING.sub(r"\1:\n", text))]


def lead_of(sentence: str) -> str:
    return next(iter(_COLON.split(sentence)))


def own_speech(judge: "Judge", text: str, most: int = OWN_CHARS) -> str:
    """The sentences of a user's turn in which "I" is the user, one a line.

    A task is about the text that follows it, or with none, about the text before.
    """
    own: list[str] = []
    for place, sentence in enumerate(said := prose(text, most), 1):
        lead = lead_of(sentence)
        if _is(judge, lead, "task") or _is(judge, lead, "play"):
            is_last = place == len(said) and lead == sentence and text.rstrip().endswith(lead[-9:])
            return "" if is_last else "\n".join(own)
        if lead != sentence and not _OWN_LEAD.search(lead):
            # A request is whole only with what follows its colon.
            return "\n".join([*own, sentence if _is(judge, lead, "request") else lead])
        own.append(sentence)
    return "\n".join(own)


def _is(judge: "Judge", sentence: str, kind: str) -> bool:
    scores = judge[sentence]
    return scores[kind] >= SURE and scores[kind] == max(scores.values())


def _is_one_phrase(quoted: str) -> bool:
    """A quoted word or title stays. Quoted speech and code go."""
    return quoted[0] in '"“' and not re.search(r"[.!?\n]|\b(?:I|[Mm]y)\b", quoted)


def announces_a_paste(judge: "Judge", role: str, text: str) -> bool:
    """Whether a turn sets a task and brings no text for it, which the user's next will bring."""
    said = [*sentences(text[-OWN_CHARS:])]
    if role == "user" and (len(said) > 1 or _SET_OFF.search(text) or re.search(r":\s*\S", text)):
        return text.rstrip().endswith(":")
    return bool(said) and _is(judge, said[-1], "task")


def sets_a_task(judge: "Judge", prompt: str) -> bool:
    """Whether a system prompt makes each user's turn a text to work on."""
    opening = [*sentences(prompt)][:2]
    return any(_is(judge, each.partition(":")[0], "task") for each in opening)


def pretending_after(
    judge: "Judge", since: datetime | None, text: str, said_at: datetime
) -> datetime | None:
    """The time of a user's turn if they are now playing a part, given that of their last."""
    said = prose(text[:OWN_CHARS])
    if since and any(_is(judge, each, "play over") for each in said):
        return None
    goes_on = since is not None and said_at - since < PRETENCE_LASTS
    # It often takes two sentences, one for each part.
    scores = [0, *(judge[each]["play"] for each in said)]
    begins = any(max(a, b) + max(min(a, b), 0) / 2 >= SURE for a, b in pairwise(scores))
    return said_at if goes_on or begins else None
