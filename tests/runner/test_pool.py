"""Requests at once: neighbours in one cache, and a model that another client changes meanwhile."""

import threading
from pathlib import Path

import pytest

import lemon_widgets as lw
from tests.conftest import noticed
from tests.fakes import Raw
from tests.fakes.base import said

FULL = Raw({"error": {"message": "Context size has been exceeded."}}, 500)
SMALL_CACHE = lw.Preset(name="Small cache", recipe_options={"llamacpp_args": "--cache-type-k q4_0"})


class SharedCache:
    """Four slots in 4,096 tokens. The first four requests are in flight together, and later ones wait for a neighbour."""

    def __init__(self, server):
        self._server, self._changed = server, threading.Condition()
        self._used, self._arrived, self.refused = 0, 0, 0
        server.slots_route = lambda _: [{"id": n, "n_ctx": 4096} for n in range(4)]
        server.responder = self._answer

    def _answer(self, body):
        size = self._server.size(body)
        with self._changed:
            self._arrived += 1
            self._changed.notify_all()
            if self._used + size > 4096:
                self.refused += 1
                return FULL
            self._used += size
            self._changed.wait_for(lambda: self._arrived >= 4, 20)
            self._used -= size
        return str(said(body["messages"][-1]).count("word"))


@pytest.mark.parametrize("attached", [False, True])
def test_a_row_that_fits_alone_is_never_cut_or_failed_for_its_neighbours(session, lemonade, attached):
    cache, rows = SharedCache(lemonade), [f"{number} " + "word " * 1500 for number in range(8)]
    if attached:
        rows = [
            Path(f"{number}.txt")
            for number, text in enumerate(rows)
            if Path(f"{number}.txt").write_text(text)
        ]
    assert [(row["reply"], row["error"]) for row in session.map(rows, "{text}")] == [("1500", None)] * 8
    assert (cache.refused > 0, noticed(session, "does not fit")) == (True, False)


def test_a_message_waits_for_another_clients_requests_and_goes_again_whole(session, lemonade):
    session.chat("First")
    lemonade.say(FULL)
    session.chat("Second")
    assert lemonade.chats[-1] == lemonade.chats[-2]


@pytest.mark.parametrize("verb", ["map", "compare"])
def test_answers_under_other_load_options_are_asked_again(open_session, lemonade, verb):
    def answer(_body):
        if len(lemonade.chats) == 3:  # another client unloads it, and this request loads it with the defaults
            lemonade.load_route({"model_name": "smol-a"})
        return lemonade.options().get("llamacpp_args", "defaults")

    lemonade.responder, session = answer, open_session()
    if verb == "map":
        texts = [row["reply"] for row in session.map(list("abcdef"), "{text}", preset=SMALL_CACHE)]
    else:
        texts = [row.text for row in session.compare(list("abcdef"), SMALL_CACHE).rows]
    assert (texts, '"defaults", "' in session.path.read_text().replace('"type": "defaults"', "")) == (
        ["--cache-type-k q4_0"] * 6,
        False,
    )


def test_a_turn_under_another_clients_options_says_so_and_is_not_replayed(open_session, lemonade):
    session = open_session(preset=SMALL_CACHE)
    session.chat("First")
    lemonade.load_route({"model_name": "smol-a"})
    assert session.chat("Second").preset_name == "Small cache (with another client's options)"
    again = open_session(preset=SMALL_CACHE)
    assert [again.chat(text).replayed for text in ("First", "Second")] == [True, False]


def test_a_llama_server_that_is_restarted_with_another_model_is_noticed(open_session, openai):
    def serve(name):
        openai.overrides["/v1/models"] = {"data": [{"id": name, "owned_by": "llamacpp"}]}

    def answer(_body):
        serve("tiny.gguf")
        return "by tiny"

    serve("big.gguf")
    openai.responder, session = answer, open_session(base_url=openai.url, model="big.gguf")
    for call in (lambda: session.map(["a", "b"], "{text}"), lambda: session.chat("Hi")):
        with pytest.raises(lw.NotFound, match=r"no model 'big\.gguf'"):
            call()
    assert not session.path.exists() or "by tiny" not in session.path.read_text()
