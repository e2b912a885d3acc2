"""Which sentences of a message ask for something, and how much recalled text that justifies."""

import math
import re

from lemon_widgets.context.recall.terms import keywords, sentences, split_questions

# A question about a pasted document is within this many characters of its start or its end.
_EDGE = 1000
# A first word with an object, as in "Write an advert". An order has no punctuation that identifies it.
_ORDER = re.compile(
    r"\W*(?:(?:also|and|now|ok|please|so|then),? )*(\w+)(?<!ed)(?<!ing) (?:an?|the|me|us|my|our|some|up)\b",
    re.IGNORECASE,
)
# With fewer keywords it is more often a remark, such as "Love the idea!".
_ORDER_KEYWORDS = 3
# A message with more keywords than this is seldom a request, unless its form says so.
_SHORT_KEYWORDS = 5
# The most of the recall budget for an order, for a question beside other sentences, and for a remark.
# Such a question is often about the last reply, which the prompt has already.
_ORDER_SHARE, _MIXED_SHARE, _REMARK_SHARE = 0.4, 0.33, 0.25


def ends_of(text: str) -> str:
    """`text`, or only its start and its end if it is long."""
    return f"{text[:_EDGE]}\n{text[-_EDGE:]}" if len(text) > 2 * _EDGE else text


def request_in(message: str) -> str:
    """The message's questions, or else its orders. It is empty if there are neither."""
    return split_questions(message)[1] or " ".join(filter(_is_order, sentences(message)))


def recall_share(message: str) -> float:
    """The largest share of the recall budget that a message can get, from 0 to 1, by its form alone."""
    remarks, questions = split_questions(message)
    words, asked = len(keywords(message)), len(keywords(questions))
    if questions:
        fraction = asked / max(words, 1)
        share = min(fraction * max(fraction, 0.4), _MIXED_SHARE if remarks.strip() else 1)
    else:
        share = _ORDER_SHARE if request_in(message) else 0
    if words < 2:  # a lone keyword is a full match wherever it occurs
        return share
    brevity = min(_SHORT_KEYWORDS / words, 1) ** 3
    if message.rstrip()[-1].isalnum():  # it may be a question without its question mark
        return max(share, brevity)
    return max(
        share, math.sqrt(brevity) * _REMARK_SHARE / sum(bool(each.strip()) for each in sentences(message))
    )


def _is_order(sentence: str) -> bool:
    start = _ORDER.match(sentence)
    return bool(start and keywords(start[1]) and len(keywords(sentence)) >= _ORDER_KEYWORDS)
