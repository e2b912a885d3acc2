"""A session in a real Jupyter kernel, and the bytes that the kernel sends towards the browser."""

import contextlib
import json
import subprocess
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from benchmarks.conversations import Message
from benchmarks.loopback import MODEL, Json
from benchmarks.speed_server import address, reply

RATE = 200
_PATIENCE_MS, _QUIET_MS = 120_000, 1000


class _Kernel:
    def __init__(self, client: Any) -> None:
        self._client = client
        self.messages: list[Json] = []
        self.bytes = 0

    def send(self, kind: str, content: Json) -> str:
        message = self._client.session.msg(kind, content, metadata={"cellId": str(uuid.uuid4())})
        self._client.shell_channel.send(message)
        return str(message["header"]["msg_id"])

    def run(self, code: str) -> None:
        key = self.send("execute_request", {"code": code, "silent": False, "allow_stdin": False})
        self.read_until(
            lambda m: (
                m["parent_header"].get("msg_id") == key and m["content"].get("execution_state") == "idle"
            )
        )

    def read_until(self, last: Callable[[Json], bool]) -> None:
        """Count the frames of every iopub message up to `last`, and of those that trail it."""
        socket, session, ended = self._client.iopub_channel.socket, self._client.session, False
        while socket.poll(_QUIET_MS if ended else _PATIENCE_MS):
            frames = socket.recv_multipart()
            self.bytes += sum(map(len, frames))
            self.messages.append(message := session.deserialize(session.feed_identities(frames)[1]))
            if message["msg_type"] == "error":
                raise RuntimeError("\n".join(message["content"]["traceback"]))
            ended = ended or last(message)
        if not ended:
            raise TimeoutError("The kernel fell silent.")


@contextlib.contextmanager
def _session(url: str, folder: Path, name: str) -> Iterator[_Kernel]:
    # With no folders to search, the kernel is this interpreter's.
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.start_kernel(cwd=str(folder), stderr=subprocess.DEVNULL)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(60)
        kernel = _Kernel(client)
        kernel.run(
            f"import lemon_widgets as lw\nsession = lw.Session({name!r}, base_url={url!r}, model={MODEL!r})"
        )
        kernel.bytes = 0
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def traffic(server: str, folder: Path, where: str, tokens: int) -> tuple[int, int]:
    """The bytes to open the "panel" (none for a "cell"), and the bytes for one reply in it."""
    with _session(address(server, tokens=tokens, rate=RATE), folder, f"{where}{tokens}") as kernel:
        if where == "cell":
            opening = 0
            kernel.run('session.chat("Hello")')
        else:
            kernel.run("lw.ChatPanel(session)")
            opening = kernel.bytes
            view = next(m["content"]["comm_id"] for m in kernel.messages if "scope" in _state(m))
            action = {
                "method": "custom",
                "content": {"id": "1", "action": "send", "details": {"text": "Hello"}},
            }
            kernel.send("comm_msg", {"comm_id": view, "data": action})
            kernel.read_until(lambda m: m["content"].get("data", {}).get("content", {}).get("type") == "done")
        text = "".join(reply(tokens)).strip()
        assert any(text in str(message["content"]) for message in kernel.messages)
        return opening, kernel.bytes - opening


def _state(message: Json) -> Json:
    state: Json = message["content"].get("data", {}).get("state", {})
    return state


def asked_session(server: str, folder: Path, messages: list[Message]) -> Path:
    """A session file of asked turns: one is asked in a cell, and its records are the pattern for the rest."""
    name = f"asked{len(messages)}"
    with _session(address(server), folder, name) as kernel:
        kernel.run(f"session.chat({messages[0]['content']!r})")
    path = folder / f"{name}.lemon.jsonl"
    latest = {record["type"]: record for record in map(json.loads, path.read_bytes().splitlines())}
    turn, step = latest["turn"], latest["step"]
    with path.open("a", encoding="utf-8") as file:
        for n in range(2, len(messages), 2):
            turn |= {"id": f"{n:012x}", "parent": turn["id"], "messages": messages[n : n + 2]}
            step |= {"id": f"{n + 1:012x}", "after": step["id"], "head": turn["id"], "call": f"chat:{n:010x}"}
            step["cell"] = str(uuid.UUID(int=n))
            print(json.dumps(turn), json.dumps(step), sep="\n", file=file)
    return path
