"""Recall with an embedding model."""

import pytest

import lemon_widgets as lw
from tests.conftest import noticed, turns
from tests.context.test_context import is_summary, window
from tests.session.test_prefetch import asked, pause

FACT, QUESTION = "We drive a grey Skoda.", "Which brand is my vehicle?"


def embedded(fake):
    return [text for body in fake.posted("/api/embed") for text in body["input"]]


@pytest.fixture
def open_long(open_session, ollama):
    ollama.models["vectors:latest"], route = ["embedding"], ollama.route
    ollama.responder = lambda body: "Note." if is_summary(body) else "Fine."

    def answer(path, body):
        if path != "/api/embed":
            return route(path, body)
        return {
            "embeddings": [[int(text in (FACT, QUESTION)), 0.1, text.count("Peru")] for text in body["input"]]
        }

    def make(name="test", **options):
        session = open_session(name, base_url=ollama.url, model="smol", preset=window(2048), **options)
        session.set_history([{"role": "user", "content": FACT}, *turns(40, 40)[1:]])
        return session

    ollama.route = answer
    return make


@pytest.mark.parametrize("model", ["vectors", None])
def test_a_question_in_other_words_finds_its_fact_by_meaning(open_long, ollama, model):
    open_long(embedding_model=model).chat(QUESTION)
    assert (FACT in ollama.chats[-1]["messages"][-1]["content"]) == bool(embedded(ollama)) == bool(model)


def test_a_question_about_something_new_recalls_nothing_by_meaning(open_long, ollama):
    session = open_long(embedding_model="vectors")
    session.chat("What is the capital of Peru?")
    assert ollama.chats[-1]["messages"][-1]["content"] == "What is the capital of Peru?"


def test_a_chat_model_that_gave_way_is_loaded_again_with_its_options(open_session, lemonade):
    def embeddings(body):
        lemonade.load_route({"model_name": body["model"]})
        return {"data": [{"embedding": [1.0, len(text)]} for text in body["input"]]}

    lemonade.add("vectors", ["embeddings"])
    lemonade.embeddings_route = embeddings
    session = open_session(model="smol-a", preset=window(2048), embedding_model="vectors")
    session.set_history(turns(40, 40))
    session.chat("What was question 3?")
    assert (noticed(session, "unloaded smol-a"), lemonade.options()["ctx_size"]) == (True, 2048)


def test_the_past_is_embedded_between_turns_and_once(open_long, ollama):
    session = open_long(embedding_model="vectors", work_ahead=True)
    session.chat("Thanks!")
    pause(session)
    past = embedded(ollama)
    assert (FACT in past, "Thanks!" in past) == (True, False)
    open_long(embedding_model="vectors").chat(QUESTION)
    assert embedded(ollama) == [*past, QUESTION]
    assert FACT in asked(ollama)[-1]["messages"][-1]["content"]


def test_without_its_model_recall_says_so_and_goes_by_words(open_long, ollama):
    session = open_long(embedding_model="vectorz")
    session.chat("Which Skoda do we drive?")
    assert FACT in ollama.chats[-1]["messages"][-1]["content"]
    assert noticed(session, "embedding_model failed. Ollama 0.24.0 has no model 'vectorz'")


def test_a_name_that_is_no_text(open_session):
    with pytest.raises(lw.LemonError, match="embedding_model is text"):
        open_session(embedding_model=True)
