"""What the fakes share: HTTP, scripted replies, and the rules of a strict chat template."""

import email
import json
import re
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

WIRE = Path(__file__).parent.parent / "data" / "wire"


@dataclass
class Say:
    """A scripted reply. With `hold`, it stalls after its text until that event is set."""

    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    finish: str | None = "stop"
    delay: float = 0
    hold: threading.Event | None = None


@dataclass
class Raw:
    """A response as it is. `body` is JSON, text, bytes, or an iterator of pieces."""

    body: object
    status: int = 200
    content_type: str = "application/json"
    headers: dict = field(default_factory=dict)

    @classmethod
    def events(cls, *chunks):
        lines = (f"data: {c if isinstance(c, str) else json.dumps(c)}\n\n" for c in chunks)
        return cls("".join(lines), content_type="text/event-stream")

    @classmethod
    def recorded(cls, name):
        found = recording(name)
        return cls(found["body"], found["status"], found["content_type"])


class Silence(threading.Event):
    """The body of a server that hangs. Nothing of it is sent until it is set."""

    def __iter__(self):
        self.wait(60)
        yield ""


def recording(name):
    return json.loads((WIRE / f"{name}.json").read_bytes())


def call(name, arguments=None, id="call_1"):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}}


def said(message):
    content = message["content"]
    return "\n".join(p["text"] for p in content if "text" in p) if isinstance(content, list) else str(content)


def media_in(body):
    lists = (message["content"] for message in body["messages"] if isinstance(message["content"], list))
    return [part for parts in lists for part in parts if "text" not in part]


def words(text):
    return re.findall(r"\s*\S+|\s+", text)


def template_fault(messages):
    """Why Qwen's or Mistral's template would refuse these messages, if it would."""
    body = messages[1:] if messages[0]["role"] == "system" else messages
    previous, waiting = "assistant", []
    for message in body:
        role = message["role"]
        if role == "tool":
            if not waiting or message.get("tool_call_id", waiting[0]) != waiting.pop(0):
                return "a result without its call"
        elif waiting:
            return "a call without its result"
        elif role == "system" or (role == "user") != (previous == "assistant"):
            return f"{role} after {previous}"
        for made in message.get("tool_calls", ()):
            arguments = made["function"]["arguments"]
            if not isinstance(json.loads(arguments) if isinstance(arguments, str) else arguments, dict):
                return "arguments that are no object"
            waiting.append(made.get("id"))
        previous = role
    return "the last message asks nothing" if waiting or previous == "assistant" else None


def _form(kind, data):
    """A multipart body's fields. A file is its name, its media type and its bytes."""
    parts = email.message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + data).get_payload()
    return {
        part.get_param("name", header="Content-Disposition"): (
            name,
            part.get_content_type(),
            part.get_payload(decode=True),
        )
        if (name := part.get_filename())
        else part.get_payload()
        for part in parts
    }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        fake, size = self.server.fake, int(self.headers.get("Content-Length", 0))
        data = self.rfile.read(size)
        if len(data) < size:
            return
        kind = self.headers.get("Content-Type", "")
        body = _form(kind, data) if kind.startswith("multipart/") else json.loads(data) if data else None
        fake.requests.append((self.command, self.path, body))
        fake.headers = self.headers
        reply = fake.answer(self.path, body, self.headers.get("Authorization"))
        reply = reply if isinstance(reply, Raw) else Raw(reply)
        content = json.dumps(reply.body) if isinstance(reply.body, dict | list) else reply.body
        try:
            self.send_response(reply.status)
            for key, value in {"Content-Type": reply.content_type, **reply.headers}.items():
                self.send_header(key, value)
            self.end_headers()
            for piece in [content] if isinstance(content, str | bytes) else content:
                self.wfile.write(piece.encode() if isinstance(piece, str) else piece)
        except OSError:
            fake.hung_up.set()

    do_GET = do_DELETE = do_POST

    def do_HEAD(self):
        """It has every blob already."""
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):
            self.fake.faults.append(repr(sys.exception()))


class Fake:
    """`script` holds the next replies. After it, `responder` answers each request."""

    def __init__(self):
        self.requests, self.faults, self.overflows = [], [], []
        self.script = deque()
        self.responder = lambda body: f"reply {len(self.chats)}"
        self.count = lambda text: len(re.findall(r"\w{1,6}|[^\w\s]", text))
        self.reports_usage = True
        self.api_key = None
        self.overrides = {}
        self.hung_up = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()
        assert not self.faults

    def say(self, *replies):
        self.script.extend(replies)

    def posted(self, ending):
        return [body for method, path, body in self.requests if method == "POST" and path.endswith(ending)]

    @property
    def chats(self):
        return [body for _, _, body in self.requests if body and body.get("messages")]

    def answer(self, path, body, authorization):
        if self.api_key and authorization != f"Bearer {self.api_key}" and path != "/live":
            return Raw({"error": "Invalid or missing API key"}, 401)
        return self.overrides.get(path) or self.route(path, body)

    def size(self, body):
        """The prompt's tokens under a ChatML-like template."""
        texts = [json.dumps(tool, ensure_ascii=False) for tool in body.get("tools", ())]
        for message in body["messages"]:
            texts += [
                said(message),
                *(json.dumps(c["function"]) for c in message.get("tool_calls", ())),
            ]
        return sum(self.count(text) + 4 for text in texts) + 3 + 256 * len(media_in(body))

    def next_reply(self, body):
        if fault := template_fault(body["messages"]):
            self.faults.append((fault, body["messages"]))
        reply = self.script.popleft() if self.script else self.responder(body)
        return Say(reply) if isinstance(reply, str) else reply

    def paced(self, say, pieces, filler):
        for piece in pieces:
            yield piece
            if say.delay:
                time.sleep(say.delay)
        for _ in range(3000):
            if not say.hold or say.hold.wait(0.02):
                return
            yield filler  # a write is how a server learns that the client has gone

    def openai_stream(self, body, size):
        say = self.next_reply(body)
        if isinstance(say, Raw):
            return say
        if body.get("stream"):
            return Raw(self._events(say, size), content_type="text/event-stream")
        message = {"role": "assistant", "content": say.text, "reasoning_content": say.reasoning}
        usage = {"prompt_tokens": size, "completion_tokens": len(words(say.text))}
        whole = {"choices": [{"finish_reason": say.finish, "index": 0, "message": message}], "usage": usage}
        return Raw(self.paced(say, [json.dumps(whole)], " "))

    def _events(self, say, size):
        def event(delta, finish=None):
            return f"data: {json.dumps({'choices': [{'finish_reason': finish, 'index': 0, 'delta': delta}]})}\n\n"

        deltas = [{"reasoning_content": word} for word in words(say.reasoning)]
        deltas += [{"content": word} for word in words(say.text)]
        for index, made in enumerate(say.calls):
            arguments = made["function"]["arguments"]
            first = made | {"index": index, "function": made["function"] | {"arguments": arguments[:2]}}
            deltas += [
                {"tool_calls": [d]}
                for d in (first, {"index": index, "function": {"arguments": arguments[2:]}})
            ]
        yield event({"role": "assistant", "content": None})
        yield from self.paced(say, map(event, deltas), ": ping\n\n")
        if say.finish:
            yield event({}, "tool_calls" if say.calls and say.finish == "stop" else say.finish)
            usage = {
                "prompt_tokens": size,
                "completion_tokens": len(deltas),
                "total_tokens": size + len(deltas),
            }
            last = {"choices": [], "usage": usage if self.reports_usage else None}
            yield f"data: {json.dumps(last | {'timings': {'predicted_per_second': 50.0}})}\n\n"
            yield "data: [DONE]\n\n"


def overflow(size, window):
    message = (
        f"request ({size} tokens) exceeds the available context size ({window} tokens), try increasing it"
    )
    return {
        "code": 400,
        "message": message,
        "n_ctx": window,
        "n_prompt_tokens": size,
        "type": "exceed_context_size_error",
    }
