"""How far a message reaches back into the conversation, judged by its wording alone."""

import re
from typing import NamedTuple

from lemon_widgets.context.terms import has_filler, is_filler, keywords

_EDGE = 1000
_SENTENCE_END = re.compile(r"(?<=[.!?؟])\s+|(?<=[。！？\n])")
_QUESTION = re.compile(
    r"[?？؟]\W*$|^\W*(?:wh(?:at|ich|o|en|ere|y)s?|how|(?:did|do|can|could) (?:i|we|you))\b[^!]*$", re.I
)
# An order begins with a common verb, or with any word that has an object: "Chase up the bug".
_ORDER = re.compile(
    r"\W*(?:(?:please|now|and|so|ok|then),? )*"
    r"(?:(?:compare|describe|explain|find|give|list|quote|repeat|show|summari[sz]e|tell|translate|use|write)"
    r"|(?P<verb>\w+) (?:an?|the|me|us|my|our|some|up|all|what))\b",
    re.I,
)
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


def reach_of(message: str) -> Reach:
    """A question or an order reaches back by its share of the message, and wholly if it speaks of the past."""
    # What is asked about a pasted document stands before or after it.
    if len(message) > 2 * _EDGE:
        message = f"{message[:_EDGE]}\n{message[-_EDGE:]}"
    # Where no word tells how a message is meant, as in another language, it is taken to ask.
    asking = [sentence for sentence in sentences(message) if _asks(sentence) or not has_filler(message)]
    asked = keywords(" ".join(asking))
    others = [word for word in keywords(message) if word not in asked]
    if any(_RECOLLECTION.search(each) or _OF_OWN_PAST.search(each) for each in asking):
        return Reach(asked, others, 1)
    return Reach(asked, others, (len(asked) / (len(asked + others) or 1)) ** 2)


def sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(text)


def _asks(sentence: str) -> bool:
    is_order = (order := _ORDER.match(sentence)) and not is_filler(order["verb"] or "")
    return bool(is_order or _QUESTION.search(sentence) or _RECOLLECTION.search(sentence))
