"""What a model's reply arrives as: a stream of typed events."""

from typing import NamedTuple

from lemon_widgets.logprobs import Token
from lemon_widgets.messages import Usage


class TextPiece(NamedTuple):
    text: str


class ReasoningPiece(NamedTuple):
    text: str


class CallPiece(NamedTuple):
    """Part of the tool call at `position`. Servers repeat positions, and leave out positions and ids."""

    position: int | None
    id: str
    name: str
    arguments: str


class LogprobsPiece(NamedTuple):
    """The probabilities of the tokens that have just arrived."""

    tokens: tuple[Token, ...]


class Finish(NamedTuple):
    reason: str


class UsageReport(NamedTuple):
    usage: Usage


class CacheReport(NamedTuple):
    """How many tokens of the prompt the server took from its cache."""

    tokens: int


class SpeedReport(NamedTuple):
    tokens_per_second: float


Event = (
    TextPiece | ReasoningPiece | CallPiece | LogprobsPiece | Finish | UsageReport | CacheReport | SpeedReport
)
