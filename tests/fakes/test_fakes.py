"""The fakes answer recorded requests as the real servers did."""

import json

import httpx
import pytest

from tests.fakes import Say, call, recording

GLOBAL = {"ctx_size": 768, "llamacpp_args": "--no-warmup --top-k 7"}

# Each list is run in order on one server, with the settings that the real one had.
SEQUENCES = [
    ({}, "load-flat-options load-again-same-options-noop load-again-different-options-restarts"),
    ({}, "load-flat-options load-again-no-options-resets load-ctx-minus-one unload unload-not-loaded"),
    ({}, "load-nested-options-ignored load-short-option-names-ignored load-ctx-string load-ctx-zero"),
    ({}, "load-ctx-above-trained load-parallel-2 load-ngl-and-device-none-accepted"),
    ({}, "load-flat-options load-evicts-previous load-blocked-by-pinned unload-no-name-unloads-all"),
    ({}, "load-flat-options load-bad-arg load-bad-backend load-bad-device load-ctx-minus-five"),
    ({}, "load-flat-options load-reserved-arg load-flat-options load-failure-evicts-everything"),
    ({}, "load-unknown-model load-key-model-instead-of-model-name model-options-bad-key"),
    ({}, "tokenize-nothing-loaded slots-nothing-loaded health-without-prefix props-absent"),
    ({}, "load-flat-options unload-null-name-unloads-all"),
    (GLOBAL, "load-global-defaults"),
]


def send(fake, recorded, **changes):
    request = recorded["request"]
    body = request["body"] and request["body"] | changes
    return httpx.request(request["method"], fake.url + request["path"], json=body, trust_env=False)


def error_shape(body):
    error = body.get("error")
    return error.get("code") if isinstance(error, dict) else type(error)


def events(text):
    return [line[6:] if "[DONE]" in line else json.loads(line[6:]) for line in text.splitlines() if line]


@pytest.mark.parametrize(("settings", "names"), SEQUENCES)
def test_lemonade_ends_in_the_recorded_state(lemonade, settings, names):
    lemonade.global_options = settings
    for name in names.split():
        recorded = recording(f"lemonade/{name}")
        response = send(lemonade, recorded)
        assert response.status_code == recorded["status"], name
        assert error_shape(response.json()) == error_shape(recorded["body"]), name
        if "loaded_after" in recorded:
            real = {e["model_name"]: (e["pinned"], e["recipe_options"]) for e in recorded["loaded_after"]}
            assert {n: (e["pinned"], e["recipe_options"]) for n, e in lemonade.loaded.items()} == real, name


@pytest.mark.parametrize(
    ("load", "slots"),
    [
        ("load-ctx-above-trained", "slots-ctx-above-trained"),
        ("load-parallel-2", "slots-parallel-2-splits-ctx"),
    ],
)
def test_lemonade_has_the_recorded_window(lemonade, load, slots):
    send(lemonade, recording(f"lemonade/{load}"))
    recorded = recording(f"lemonade/{slots}")
    assert send(lemonade, recorded).json()[0]["n_ctx"] == recorded["body"][0]["n_ctx"]


@pytest.mark.parametrize(("name", "key"), [("health-loaded", "all_models_loaded"), ("models", "data")])
def test_lemonade_invents_no_field(lemonade, name, key):
    send(lemonade, recording("lemonade/load-flat-options"))
    recorded = recording(f"lemonade/{name}")
    body = send(lemonade, recorded).json()
    assert set(body) <= set(recorded["body"])
    assert set(body[key][0]) <= set(recorded["body"][key][0])


def test_lemonade_streams_in_the_recorded_order(lemonade):
    def shape(event):
        if event == "[DONE]":
            return event
        return [(sorted(c["delta"]), c["finish_reason"]) for c in event["choices"]], "usage" in event

    recorded = recording("lemonade/chat-stream-with-usage")
    lemonade.say(Say("one two three", finish="length"))
    assert list(map(shape, events(send(lemonade, recorded).text))) == list(
        map(shape, events(recorded["body"]))
    )


def test_lemonade_overflows_inside_a_200(lemonade):
    send(lemonade, recording("lemonade/load-flat-options"))
    recorded = recording("lemonade/overflow-stream")
    response = send(lemonade, recorded, messages=[{"role": "user", "content": "word " * 703}])
    assert (response.status_code, events(response.text)) == (200, events(recorded["body"]))


def test_ollama_answers_as_recorded(ollama):
    for name in ["version", "load", "tools-unsupported", "unknown-model", "unload"]:
        recorded = recording(f"ollama/{name}")
        response = send(ollama, recorded)
        assert response.status_code == recorded["status"]
        assert response.json().items() <= recorded["body"].items()
    recorded = recording("ollama/overflow-truncate-false-stream")
    response = send(ollama, recorded, messages=[{"role": "user", "content": "word " * 900}])
    assert (response.status_code, response.json()) == (recorded["status"], recorded["body"])


def test_ollama_sends_a_tool_call_whole(ollama):
    recorded = recording("ollama/chat-stream-tool-call")
    ollama.say(Say(calls=[call("get_weather", {"city": "Paris"})]))
    fake, real = (
        json.loads(text.splitlines()[0]) for text in (send(ollama, recorded).text, recorded["body"])
    )
    assert (
        fake["message"]["tool_calls"][0]["function"].items()
        <= real["message"]["tool_calls"][0]["function"].items()
    )
