import contextlib
import os
import socket
import time

import pytest

import lemon_widgets as lw
from lemon_widgets.replay.site import clicking
from tests.fakes import FakeLemonade, FakeOllama, FakeOpenAI

STARTER = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip is a failure, but for the suites that need someone's own Lemonade or a large model."""
    report = yield
    if report.skipped and os.environ.get("CI") and not _is_optional(item):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr[-1]}"
    return report


def _is_optional(item):
    return "contract" in item.nodeid or item.get_closest_marker("opt_in")


@pytest.fixture(scope="session")
def nowhere():
    """An address on loopback that this process holds, and that refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(scope="session", autouse=True)
def _own_environment(nowhere):
    """No test reaches the default ports, or takes the developer's own server."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("LEMON_BASE_URL", "LEMON_API_KEY", "LEMON_MODEL", "JPY_SESSION_NAME"):
            patch.delenv(name, raising=False)
        patch.setenv("LEMONADE_HOST", "127.0.0.1")
        patch.setenv("LEMONADE_PORT", nowhere.rpartition(":")[2])
        patch.setenv("OLLAMA_HOST", nowhere)
        patch.setenv("LMSTUDIO_HOST", nowhere)
        yield


@pytest.fixture(autouse=True)
def _scratch_folder(request, tmp_path, tmp_path_factory, monkeypatch):
    """Only the tests of a real engine keep their cache, for the downloads."""
    if not any(map(request.node.get_closest_marker, ["engine", "opt_in"])):
        monkeypatch.setenv("LEMON_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def lemonade():
    with FakeLemonade() as fake:
        yield fake


@pytest.fixture
def ollama():
    with FakeOllama() as fake:
        yield fake


@pytest.fixture
def openai():
    with FakeOpenAI() as fake:
        yield fake


@pytest.fixture
def open_session(lemonade, tmp_path):
    """Makes sessions on the fake Lemonade. A second one with the same name is a restarted kernel.

    They do no work ahead unless a test asks, so that the last request is that of the last call.
    """
    with contextlib.ExitStack() as stack:

        def make(name="test", **options):
            options = {"base_url": lemonade.url, "directory": tmp_path, "work_ahead": False} | options
            return stack.enter_context(lw.Session(name, **options))

        yield make


@pytest.fixture
def session(open_session):
    return open_session()


@pytest.fixture
def show():
    """Opens a panel on a session, and gives it as its browser sees it."""
    from tests.panels import Browser

    with contextlib.ExitStack() as stack:
        yield lambda session, kind=None: Browser(
            stack.enter_context(contextlib.closing((kind or lw.Workbench)(session)))
        )


@pytest.fixture(scope="session")
def tokenizer():
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    return Tokenizer.from_file(hf_hub_download(STARTER, "tokenizer.json")).compile()


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def texts(messages):
    return [message["content"] for message in messages]


def turns(count, words=1, start=0):
    """A made-up history, in which each message has a number of its own."""
    filler = " and so on" * (words // 3)
    pairs = ((f"question {n}{filler}", f"answer {n}{filler}") for n in range(start, start + count))
    return [
        {"role": r, "content": t} for pair in pairs for r, t in zip(("user", "assistant"), pair, strict=True)
    ]


def noticed(session, words):
    return any(words in notice for notice in session.notices)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def in_the_panel():
    """What is done in this block is a click, as when a widget does it."""
    token = clicking.set(True)
    try:
        yield
    finally:
        clicking.reset(token)
