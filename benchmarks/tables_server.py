"""A server that labels every row alike, and counts its requests. The address says how long it takes."""

import json
import sys
import threading
import time
from collections import Counter
from typing import ClassVar

from benchmarks.loopback import MODEL, Handler, Json, serving

PIECES = ['{"', "label", '":', ' "', "positive", '",', ' "', "stars", '":', " 4", "}"]
QUERY = "SELECT count(*), count_if(paid), round(avg(price), 2) FROM data"


def address(server: str, *, reply_ms: int = 0, listing_ms: int = 0) -> str:
    return f"{server}/{reply_ms}/{listing_ms}/v1"


class _Labeller(Handler):
    counts: ClassVar[Counter[str]] = Counter()
    lock = threading.Lock()

    def window(self) -> int:
        return 8192

    def count(self, text: str) -> int:
        return len(text) // 4

    def do_GET(self) -> None:
        if self.path == "/counts":
            self.answer(self.counts)
            self.counts.clear()
            return
        self._note(requests=1)
        time.sleep(int(self.path.split("/")[2]) / 1000)
        super().do_GET()

    def do_POST(self) -> None:
        self._note(requests=1)
        super().do_POST()

    def _note(self, **changes: int) -> None:
        with self.lock:
            self.counts.update(changes)
            self.counts["most_in_flight"] = max(self.counts["most_in_flight"], self.counts["in_flight"])

    def chat(self, request: Json) -> None:
        self._note(in_flight=1)
        time.sleep(int(self.path.split("/")[1]) / 1000)
        self._note(in_flight=-1)
        if request.get("tools"):  # it queries the attached table, and then repeats the result
            last, asked = (
                request["messages"][-1],
                {"name": "query_table", "arguments": json.dumps({"sql": QUERY})},
            )
            calls = [{"index": 0, "id": "1", "type": "function", "function": asked}]
            self.stream(
                [{"content": last["content"]} if last["role"] == "tool" else {"tool_calls": calls}], 60, 1
            )
            return
        if request.get("stream"):
            self.stream(({"content": piece} for piece in PIECES), 60, len(PIECES))
            return
        message = {"role": "assistant", "content": "".join(PIECES)}
        self.answer(
            {
                "id": "chatcmpl-1",
                "object": "chat.completion",
                "created": 1,
                "model": MODEL,
                "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 60, "completion_tokens": 11, "total_tokens": 71},
            }
        )


if __name__ == "__main__":
    with serving(_Labeller) as url:
        print(url, flush=True)
        sys.stdin.read()
