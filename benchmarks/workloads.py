"""The timed work. Each runs in a process of its own, and prints its CPU seconds as JSON."""

import functools
import gc
import json
import logging
import shutil
import statistics
import sys
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.conversations import Message, planted
from benchmarks.peers import CLIENTS, Client, Lemon
from benchmarks.speed_server import address, reply

Figures = dict[str, float]

STORED = 10_000
PACED_RATE = 500
_SEED = 1000
_STEADY_TURNS = 60


def stored(count: int) -> list[Message]:
    """Generated chatter. Each message is numbered, because the recall index keeps repeats only once."""
    messages, _ = planted(_SEED, count // 2)
    return [message | {"content": f"{n}. {message['content']}"} for n, message in enumerate(messages)]


def streaming(name: str, server: str, folder: str) -> Figures:
    """The cost of one more chunk: a long reply less a reply of one chunk."""

    def turn(tokens: int, rate: int = 0) -> float:
        client = CLIENTS[name](address(server, tokens=tokens, rate=rate), Path(folder))
        if isinstance(client, Lemon):  # it connects on first use
            client.session.list_models()
        seconds, text = _timed(lambda: client.say("Hello"))
        assert text.split() == "".join(reply(tokens)).split()
        return seconds

    turn(100)
    short = statistics.median(turn(1) for _ in range(3))
    return {
        "burst": (turn(3001) - short) / 3000,
        "paced": (turn(501, PACED_RATE) - short) / 500,
    }


def history(name: str, server: str, folder: str) -> Figures:
    """Restoring a long conversation, and a turn that sends all of it."""
    CLIENTS[name](url := address(server), Path(folder)).say("Hello")
    client = CLIENTS[name](url, Path(folder))
    client.set_history(stored(STORED))
    restore = _restoring(client, client.save(Path(folder, f"{name}.json")))
    turns = [_timed(lambda: client.say("And then?"))[0] for _ in range(6)]
    assert _last_request(url)["messages"] > STORED
    return {"restore": restore, "turn": statistics.median(turns[1:])}


def asked(path: str, server: str, folder: str) -> Figures:
    """Restoring a session file, beside `json.loads` of its lines."""
    file = Path(path)
    lines = min(
        _timed(lambda: [json.loads(line) for line in file.read_bytes().splitlines()])[0] for _ in range(7)
    )
    return {"restore": _restoring(Lemon(address(server), Path(folder)), file), "lines": lines}


def scale(path: str, server: str, folder: str) -> Figures:
    """A stored session on a 4k window: restore it, open the workbench, and go on with no pause."""
    logging.getLogger("lemon_widgets").setLevel(logging.ERROR)
    client = Lemon(url := address(server, window=4096), Path(folder))
    client.say("Hello")
    _open_workbench(client.session)
    file = Path(shutil.copy(path, Path(folder, f"copy{client.session.path.name}")))
    figures: Figures = {}
    figures["restore"], session = _timed(lambda: client.restore(file))
    figures["workbench"] = min(_open_workbench(session) for _ in range(3))
    session.work_ahead = False
    messages, questions = planted(_SEED, 200)
    figures["first"], _ = _timed(lambda: session.chat("Hello again."))
    figures["question"], _ = _timed(lambda: session.chat(questions[-1].text))
    assert _last_request(url)["text"] != questions[-1].text, "nothing was recalled"
    # Half ask for a fact, and half are chatter, whose words are all over the history.
    texts = [text for q, m in zip(questions, messages[::2], strict=False) for text in (q.text, m["content"])]
    turns = [
        _timed(functools.partial(session.chat, text), collect=False)[0] for text in texts[:_STEADY_TURNS]
    ]
    figures["workbench_later"] = min(_open_workbench(session) for _ in range(3))
    return figures | {"turn": statistics.mean(turns), "peak": _peak()}


def _timed(work: Callable[[], Any], *, collect: bool = True) -> tuple[float, Any]:
    if collect:
        gc.collect()
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def _restoring(client: Client, path: Path) -> float:
    return min(_timed(lambda: client.restore(path))[0] for _ in range(7))


def _open_workbench(session: Any) -> float:
    import lemon_widgets as lw

    def show() -> Any:
        workbench = lw.Workbench(session)
        time.sleep(0.15)  # it reads the server and redraws in the background
        return workbench

    seconds, workbench = _timed(show)
    workbench.close()
    return seconds


def _last_request(url: str) -> Any:
    with urllib.request.urlopen(f"{url}/last") as response:
        return json.load(response)


def _peak() -> int:
    """This process's peak resident bytes."""
    if sys.platform == "linux":  # where getrusage would count the parent's too
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    elif sys.platform == "win32":  # noqa: RET505 (type checkers follow the platform only through else)
        import psutil

        return psutil.Process().memory_info().peak_wset
    else:
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    workload = {each.__name__: each for each in (streaming, history, asked, scale)}[sys.argv[1]]
    print(json.dumps(workload(*sys.argv[2:])))
