"""Session files under real processes that die, race and run out of disk."""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import lemon_widgets as lw
from tests.conftest import noticed, texts, turns

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and resource limits")

# Each child is forked from a process that has done the imports, so 200 of them take seconds.
FORKER = """
import itertools, os, sys
import lemon_widgets as lw, lemon_widgets.backends.discovery, filelock
with lw.Session("warm", base_url=sys.argv[1]) as warm:
    warm.chat("Warm up")
for line in sys.stdin:
    if pid := os.fork():
        os.waitpid(pid, 0)
        print("dead", flush=True)
        continue
    session = lw.Session(line.split()[0], base_url=sys.argv[1], replay=False)
    print("pid", os.getpid(), flush=True)
    for n in itertools.count():
        session.chat(text := f"{line.split()[1]}-{n}")
        os.write(1, f"done {text}\\n".encode())
"""


def python(script, *arguments, **options):
    return subprocess.Popen(
        [sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE, text=True, **options
    )


@posix
def test_kill_9_at_200_moments_loses_no_finished_turn(open_session, openai):
    openai.responder = lambda body: "x" * 9000  # several pages, so that a write can be cut
    openai.count = lambda text: 1
    chance, finished = random.Random(9), {}
    with python(FORKER, openai.url, stdin=subprocess.PIPE) as forker:
        for number in range(200):
            print(name := f"file{number // 10}", number, file=forker.stdin, flush=True)
            pid = int(forker.stdout.readline().split()[1])
            # The first child of each file is killed while it starts the file, the others among turns.
            lines = [forker.stdout.readline()] if number % 10 else []
            time.sleep(chance.uniform(0, 0.04 if lines else 0.2))
            os.kill(pid, signal.SIGKILL)
            done = [line.split()[1] for line in [*lines, *iter(forker.stdout.readline, "dead\n")]]
            finished.setdefault(name, []).extend(done)
    assert sum(map(len, finished.values())) > 100
    for name, done in finished.items():
        assert [text for text in texts(open_session(name).get_history()) if text in done] == done


@pytest.mark.parametrize("cut", [1, 20, -8])
def test_a_torn_last_line_is_set_aside(session, open_session, tmp_path, cut):
    session.chat("Whole")
    torn = '{"type": "turn", "id": "x", "messages": [{"content": "世界世界'.encode()[:cut]
    data = session.path.read_bytes() + torn
    session.path.write_bytes(data)
    reopened = open_session()
    assert (noticed(reopened, "torn"), reopened.chat("Whole").replayed, session.path.read_bytes()) == (
        True,
        True,
        data,
    )
    reopened.chat("Next")
    assert texts(open_session().get_history())[::2] == ["Whole", "Next"]
    assert (tmp_path / "test.lemon.jsonl.torn").read_bytes() == torn + b"\n"


def test_a_torn_header(open_session, tmp_path):
    (tmp_path / "test.lemon.jsonl").write_bytes(b'{"type": "lem')
    open_session().chat("First")
    assert len(open_session().get_history()) == 2


def test_two_kernels_on_one_file(open_session, lemonade):
    script = "import lemon_widgets as lw, sys\ns = lw.Session('test', base_url=sys.argv[1])\nfor n in range(40): s.chat(f'{sys.argv[2]}{n}')"
    with python(script, lemonade.url, "a") as first, python(script, lemonade.url, "b") as second:
        assert (first.wait(), second.wait()) == (0, 0)
    asked = texts(open_session().get_history())[::2]
    for kernel in "ab":
        assert [text for text in asked if text[0] == kernel] == [f"{kernel}{n}" for n in range(40)]


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def test_a_checkout_underneath_is_noticed(session, open_session, lemonade):
    session.chat("Shared")
    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "One turn")
    git("checkout", "-b", "side")
    session.chat("On the side")
    git("commit", "-am", "Two turns")
    git("checkout", "main")
    session.chat("On main")
    assert texts(lemonade.chats[-1]["messages"])[::2] == ["Shared", "On main"]
    assert noticed(session, "changed from outside")
    git("checkout", "-f", "side")
    assert texts(session.get_history())[::2] == ["Shared", "On the side"]


def test_a_file_replaced_during_a_reply_keeps_that_turn_and_its_past(session, open_session, lemonade):
    session.chat("One")
    old = session.path.read_bytes()
    session.chat("Two")
    lemonade.responder = lambda body: session.path.write_bytes(old) and "Late"
    session.chat("Three")
    assert texts(open_session().get_history())[::2] == ["One", "Two", "Three"]


def test_a_deleted_file_is_written_again(session, open_session):
    session.chat("One")
    session.path.unlink()
    session.chat("Two")
    assert (len(open_session().get_history()), noticed(session, "is gone")) == (4, True)


BLOCKED = """
import os, resource, signal, sys
import lemon_widgets as lw
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
session = lw.Session("test", base_url=sys.argv[1])
session.chat("One")
before = session.path.read_bytes()
{block}
try:
    session.chat("Two")
except lw.LemonError as error:
    print(error)
print(len(session.get_history()), session.path.read_bytes() == before)
{unblock}
session.chat("Three")
"""


@posix
@pytest.mark.parametrize(
    ("block", "unblock", "cause"),
    [
        (
            "resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 50, -1))",
            "resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))",
            "File too large",
        ),
        (
            # Root ignores permissions, so root becomes nobody meanwhile.
            "os.chmod(session.path, 0o444); root = os.getuid() == 0; root and os.seteuid(65534)",
            "root and os.seteuid(0); os.chmod(session.path, 0o644)",
            "Permission denied",
        ),
    ],
    ids=["full disk", "read-only"],
)
def test_what_cannot_be_saved_is_kept_and_saved_later(lemonade, block, unblock, cause):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        with python(BLOCKED.format(block=block, unblock=unblock), lemonade.url, cwd=folder) as process:
            error, state = process.stdout.read().splitlines()
        assert f"could not be saved: {cause}. The conversation is kept in memory" in error
        assert state == "4 True"
        assert texts(lw.Session("test", directory=folder).get_history())[::2] == ["One", "Two", "Three"]


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs Linux's I/O counters")
def test_saving_a_turn_neither_reads_nor_rewrites_the_file(session):
    def moved():
        with Path("/proc/self/io").open() as counters:
            return sum(int(line.split()[1]) for line in counters if "char" in line)

    session.set_history(turns(5_000))
    session.chat("Compact it")
    session.chat("Warm up")
    before = moved()
    session.chat("Measured")
    assert moved() - before < session.path.stat().st_size / 20


def test_a_turn_that_finishes_during_anothers_reply_stays_in_the_conversation(open_session, lemonade):
    slow, quick = open_session(preset="Code"), open_session()
    lemonade.responder = lambda body: "Quick" if len(lemonade.chats) > 1 else quick.chat("b").text
    slow.chat("a")
    assert texts(open_session().get_history())[::2] == ["b", "a"]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-2] + b",}\n", lambda data: data.replace(b"\n", b"\r")]
)
def test_a_mistake_in_the_last_line_is_not_taken_for_a_crash(session, open_session, damage):
    session.chat("One")
    session.path.write_bytes(damage(session.path.read_bytes()))
    with pytest.raises(lw.LemonError, match="not a JSON record"):
        open_session()


def test_saving_needs_no_cache_folder(open_session, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LEMON_CACHE_DIR", str(tmp_path / "file"))
    open_session().chat("One")
    assert len(open_session().get_history()) == 2
