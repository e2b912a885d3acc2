"""Model servers on loopback, for tests. test_fakes.py checks them against recordings of real ones."""

from tests.fakes.base import Raw, Say, Silence, call, recording
from tests.fakes.lemonade import FakeLemonade
from tests.fakes.others import FakeLMStudio, FakeOllama, FakeOpenAI

__all__ = [
    "FakeLMStudio",
    "FakeLemonade",
    "FakeOllama",
    "FakeOpenAI",
    "Raw",
    "Say",
    "Silence",
    "call",
    "recording",
]
