import pytest


@pytest.fixture
def seeing(open_session, lemonade):
    lemonade.add("eyes", ["chat", "vision", "tool-calling", "chat-transcription"])
    return open_session(model="eyes")
