"""The HTTP side of a stand-in for llama-server. A subclass supplies the model."""

import contextlib
import json
import threading
from collections.abc import Callable, Iterable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

MODEL = "stand-in"

Json = dict[str, Any]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def window(self) -> int:
        raise NotImplementedError

    def count(self, text: str) -> int:
        raise NotImplementedError

    def chat(self, request: Json) -> None:
        raise NotImplementedError

    def models(self) -> list[str]:
        return [MODEL]

    def do_GET(self) -> None:
        if self.path.endswith("/v1/models"):
            about = {"owned_by": "llamacpp", "meta": {"n_ctx": self.window()}}
            self.answer({"data": [{"id": name} | about for name in self.models()]})
        elif "/props" in self.path:
            self.answer({"chat_template_caps": {"supports_tools": True}})
        else:
            self.answer({"error": {"message": "File Not Found"}}, 404)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/tokenize"):
            self.answer({"tokens": [1000] * self.count(request["content"])})
        else:
            self.chat(request)

    def answer(self, body: Json, status: int = 200) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def refuse(self, prompt_tokens: int) -> None:
        error = {
            "code": 400,
            "message": "the request exceeds the available context size, try increasing it",
            "type": "exceed_context_size_error",
            "n_prompt_tokens": prompt_tokens,
            "n_ctx": self.window(),
        }
        self.answer({"error": error}, 400)

    def stream(self, deltas: Iterable[Json], prompt_tokens: int, tokens: int, reason: str = "stop") -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self._delta({"role": "assistant", "content": None})
        for delta in deltas:
            self._delta(delta)
        self._delta({}, reason)
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": tokens}
        self._chunk(choices=[], usage=usage | {"total_tokens": prompt_tokens + tokens})
        self._event("[DONE]", b"0\r\n\r\n")

    def _delta(self, delta: Json, reason: str | None = None) -> None:
        self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": reason}])

    def _chunk(self, **fields: Any) -> None:
        common = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
        self._event(json.dumps(common | fields, separators=(",", ":")))

    def _event(self, data: str, ending: bytes = b"") -> None:
        event = f"data: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n%s" % (len(event), event, ending))

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # some clients hang up at [DONE]
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextlib.contextmanager
def serving(handler: Callable[..., Handler]) -> Iterator[str]:
    """Serve on a free loopback port, from a thread. Gives the address."""
    with _Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
