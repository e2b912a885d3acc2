"""What a model's reply arrives as: a stream of typed events."""

from typing import NamedTuple

from lemon_widgets.logprobs import Token
from lemon_widgets.messages import Usage


class TextPiece(NamedTuple):
    text: str


class ReasoningPiece(NamedTuple):
    text: str


class CallPiece(NamedTuple):
    """Part of a tool call. Servers repeat positions, and leave out positions and ids."""

    position: int | None
    id: str
    name: str
    arguments: str


class Weighed(NamedTuple):
    """The probabilities of the tokens that have just arrived."""

    tokens: tuple[Token, ...]


class Ended(NamedTuple):
    reason: str


class Counted(NamedTuple):
    usage: Usage


class Cached(NamedTuple):
    """How many tokens of the prompt the server took from its cache."""

    tokens: int


class Timed(NamedTuple):
    tokens_per_second: float


Event = TextPiece | ReasoningPiece | CallPiece | Weighed | Ended | Counted | Cached | Timed
