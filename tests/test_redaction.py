"""What is committed holds what was sent, and no key, login or home path."""

import subprocess
import sys
from pathlib import Path

import pytest

import lemon_widgets as lw
from tests.conftest import texts
from tests.fakes import FakeOpenAI, Raw


def committed():
    return b"".join(file.read_bytes() for file in Path().rglob("*") if file.is_file()).decode(
        errors="replace"
    )


@pytest.mark.parametrize(
    "axis",
    [
        {"llamacpp_args": [f"-np 1 --lora /home/ann/{name}.gguf --api-key sesame" for name in "ab"]},
        {"sampling": [{"extra": {"api_key": f"sesame-{name}"}} for name in "ab"]},
    ],
)
def test_a_sweep_keeps_private_values_out_of_its_names(session, axis):
    grid = lw.Preset(name="Base").sweep(**axis)
    compared, diff = session.compare("Hi", grid), session.change_preset(grid[0])
    shown = f"{compared._repr_html_()} {compared.to_csv()} {diff} {diff._repr_markdown_()} {grid}"
    assert len({preset.id for preset in grid}) == 2
    assert [word for word in ("sesame", "/home/ann") if word in committed() + shown] == []


@pytest.mark.parametrize(
    "address",
    ["http://ann:sesame@127.0.0.1:1x", "ann:ses/ame sesame@127.0.0.1:1", "ftp://ann:sesame@127.0.0.1"],
)
def test_an_error_shows_no_login(address):
    with pytest.raises(lw.LemonError, match="not a server address") as raised:
        lw.Session(base_url=address)
    assert "sesame" not in str(raised.value)


def test_an_error_of_the_server_shows_no_home_path(session, lemonade):
    lemonade.say(Raw({"error": "cannot open /home/ann/x.gguf from https://ann:sesame@hub"}, 400))
    with pytest.raises(lw.ServerError, match=r"cannot open ~/x\.gguf from https://hub"):
        session.chat("Hi")


@pytest.mark.parametrize("verb", ["chat", "ask"])
def test_rows_that_were_not_sent_stay_in_the_users_cache(open_session, nowhere, monkeypatch, verb):
    table = [{"mail": f"p{number}@example.org"} for number in range(5000)]
    getattr(session := open_session(), verb)("What is this?", table)
    session.save_copy("copy")
    assert ("p1@" in committed(), "p4321@" in committed()) == (True, False)
    assert session.verify().rows[0].error is None
    monkeypatch.setenv("LEMON_CACHE_DIR", str(Path("..", f"colleague-{verb}").absolute()))
    assert getattr(open_session("copy", base_url=nowhere), verb)("What is this?", table).replayed
    assert "p4321@" not in committed()


def test_each_script_has_a_conversation_of_its_own(lemonade, monkeypatch):
    def run(name, text, session=""):
        Path(name).write_text(f"import lemon_widgets as lw\nlw.Session({session}).chat({text!r})")
        subprocess.run([sys.executable, name], check=True)
        return texts(lemonade.chats[-1]["messages"])

    monkeypatch.setenv("LEMON_BASE_URL", lemonade.url)
    run("old.py", "Stored", "'session'")
    assert [run("pay.py", "Salary"), run("poem.py", "Haiku")] == [["Salary"], ["Haiku"]]
    run("old.py", "Stored")
    assert len(lemonade.chats) == 3
    assert sorted(file.name.partition(".")[0] for file in Path().glob("*.jsonl")) == [
        "pay",
        "poem",
        "session",
    ]


def test_discovery_gives_the_key_only_to_a_known_server_that_asks(open_session, lemonade, monkeypatch):
    monkeypatch.setenv("LEMONADE_PORT", lemonade.url.rpartition(":")[2])
    open_session(base_url=None, api_key="sesame").chat("Hi")
    assert "Authorization" not in lemonade.headers
    lemonade.api_key = "sesame"
    assert open_session("asks", base_url=None, api_key="sesame").chat("Hi").text
    with FakeOpenAI() as stranger:
        stranger.overrides["/v1/models"] = Raw({"error": "Log in"}, 401)
        monkeypatch.setenv("LEMONADE_PORT", stranger.url.rpartition(":")[2])
        with pytest.raises(lw.ServerError, match="asks for a key, and does not say what it is"):
            open_session("strange", base_url=None, api_key="sesame").chat("Hi")
        assert "Authorization" not in stranger.headers
