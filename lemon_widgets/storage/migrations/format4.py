"""What formats 3 and 4 have in common. In both, a reply outside the conversation was one `run` record.

`ask` and `map` had the keys that they have now. `compare` had others, which cannot be worked out
from the file, since a failed run holds no prompt. So a request is also looked for under those.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from lemon_widgets.jsontext import fingerprint
from lemon_widgets.provenance import ModelIdentity
from lemon_widgets.storage.answers import Answer
from lemon_widgets.storage.lines import checked, fields_of, named, validated
from lemon_widgets.storage.records import BatchRecord, Logprobs


@dataclass(frozen=True, kw_only=True)
class _Run:
    id: str
    key: str
    after: str | None
    settings: str
    server: str | None = None
    prompt: str
    text: str
    reasoning: str
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int
    seconds: float
    first_token_seconds: float | None
    tokens_per_second: float | None
    load_seconds: float
    time: datetime | None = None
    schema: str | None = None
    provenance: ModelIdentity | None = None
    logprobs: Logprobs | None = None
    attachments: tuple[dict[str, Any], ...] = ()


def answer_of(value: dict[str, Any]) -> Answer:
    fields = dict(vars(run := validated(_Run, value)))
    shared = {name: fields.pop(name) for name in ("settings", "after", "schema", "provenance")}
    fields |= {"key": run.key + (fields.pop("server") or ""), "time": run.time and int(run.time.timestamp())}
    answer = Answer.of(named(BatchRecord(id="", **shared)), **fields)
    if answer.input:
        checked(fields_of(answer.input))
    return answer


def with_tool_facts(turn: dict[str, Any]) -> dict[str, Any]:
    """Format 3 does not say which tools were enabled before a turn. Both have one digest for all tools' code."""
    match turn:
        case {"reply": {"tools": list(after)} as reply, "messages": list(messages)} if "server" not in reply:
            before = reply["enabled"] if isinstance(reply.get("enabled"), list) else after
            has_calls = any(isinstance(message, dict) and message.get("tool_calls") for message in messages)
            code = {"called": before + after, "called_code": reply.get("tool_code")} if has_calls else {}
            return turn | {"reply": code | reply | {"enabled": before}}
    return turn


def is_migrated(answer: Answer) -> bool:
    """Such an answer stood for every sample of its request, and so may again where no model can be asked."""
    return answer.batch.server is None


def comparison_keys(request: list[Any], repeat: int, copy: int, server: str) -> tuple[str, str]:
    """The keys of a row and of the first of its equals. `request` is the prompt, the effect and the rest."""
    parts = [*request[:2], repeat, *request[2:]]
    return fingerprint([*parts, copy] if copy else parts) + server, fingerprint(parts) + server


def is_file_of(script: str, path: Path) -> bool:
    """All scripts of a folder once had the same file. One that alone has written to it keeps it."""
    try:
        data = path.read_bytes()
    except OSError:
        return False
    return set(re.findall(rb'"line": "([^"]*):\d+"', data)) == {script.encode(errors="replace")}


class ServerMarks:
    """A comparison knew its server by the line of code that chose it. The session's first one had no mark."""

    def __init__(self) -> None:
        self.mark = ""
        self._addresses: dict[str, list[str | None]] = defaultdict(list)

    def note(self, line: str, url: str | None) -> None:
        if url not in (addresses := self._addresses[line]):
            addresses.append(url)
        self.mark = fingerprint([line, addresses.index(url)])[:6]
