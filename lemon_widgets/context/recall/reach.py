"""How far a message reaches back into the conversation, judged by its wording alone."""

import re
from typing import NamedTuple

from lemon_widgets.context.recall.terms import has_filler, is_filler, keywords

_EDGE = 1000
_SENTENCE_END = re.compile(r"(?<=[.!?؟])\s+|(?<=[。！？\n])")
_LEAD_IN = r"\W*(?:(?:also|and|btw|hey|now|ok|please|so|then|wait),? )*"
_QUESTION = re.compile(
    rf"[?？؟]\W*$|^{_LEAD_IN}(?:wh(?:at(?! an? )|ich|o|en|ere|y)s?|how|(?:did|do|can|could) (?:i|we|you))\b[^!]*$",
    re.I,
)
_ORDER = re.compile(
    rf"{_LEAD_IN}(?:compare|describe|explain|find|give|list|quote|repeat|show|summari[sz]e|tell|translate|use|write)\b",
    re.I,
)
# Any other order begins with a word that has an object: "Chase up the login bug".
_LIKE_AN_ORDER = re.compile(
    rf"{_LEAD_IN}(\w+)(?<!ed)(?<!ing) (?:an?|the|me|us|my|our|some|up|all|what)\b", re.I
)
# A sentence that only may be asking is taken to, if it has so many keywords.
_ENOUGH_TO_ASK = 3
_RECOLLECTION = re.compile(
    r"\b(?:remind|remember|recall|I (?:forg[eo]t|need)|earlier|(?:I|you|we) (?:said|told|mentioned))\b", re.I
)
_OF_OWN_PAST = re.compile(
    r"\b(?:my|our|again|(?:did|was|were|had|have) (?:I|we)|did you (?:say|tell))\b", re.I
)


class Reach(NamedTuple):
    """A message's keywords, by whether it asks with them, and the share of recall's room that it earns."""

    asked: list[str]
    others: list[str]
    share: float
    # It asks about the user's own past in so many words.
    is_pointed: bool


def reach_of(message: str) -> Reach:
    """A question or an order reaches back by its share of the message, and wholly if it speaks of the past."""
    # What is asked about a pasted document stands before or after it.
    if len(message) > 2 * _EDGE:
        message = f"{message[:_EDGE]}\n{message[-_EDGE:]}"
    is_foreign = not has_filler(message)
    asking = " ".join(sentence for sentence in sentences(message) if _asks(sentence, is_foreign=is_foreign))
    is_pointed = bool(_RECOLLECTION.search(asking) or _OF_OWN_PAST.search(asking))
    asked = keywords(asking, in_earnest=is_pointed)
    others = [word for word in keywords(message) if word not in asked]
    return Reach(
        asked, others, 1 if is_pointed else (len(asked) / (len(asked + others) or 1)) ** 2, is_pointed
    )


def sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(text)


def _asks(sentence: str, *, is_foreign: bool) -> bool:
    """In a message that `is_foreign`, no word that is known here tells how it is meant."""
    if _QUESTION.search(sentence) or _ORDER.match(sentence) or _RECOLLECTION.search(sentence):
        return True
    may_ask = is_foreign or ((order := _LIKE_AN_ORDER.match(sentence)) and not is_filler(order[1]))
    return bool(may_ask) and len(keywords(sentence)) >= _ENOUGH_TO_ASK
