"""What formats 3 and 4 have in common. In both, a reply outside the conversation was one `run` record.

`ask` and `map` had the keys that they have now. `compare` had others, which cannot be worked out
from the file, since a failed run holds no prompt. So a request is also looked for under those.
"""

import functools
import linecache
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from lemon_widgets.jsontext import fingerprint
from lemon_widgets.messages import Message
from lemon_widgets.presets.preset import TASK_FIELDS, Preset, with_changes
from lemon_widgets.presets.settings import preset_digest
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


class EarlierKeys(NamedTuple):
    """The key under which these formats filed a request, and that of an equal request which may stand in for it."""

    own: str = ""
    stand_in: str = ""


class EarlierRequests:
    """How these formats knew the requests under one preset and schema.

    They had no examples, bias or confidence, asked for JSON where a bare label is asked for now, and left the
    temperature to the server.
    """

    def __init__(self, preset: Preset, schema: str | None, *, is_reworded: bool, confidence: bool) -> None:
        """`is_reworded` tells that today's request differs from theirs in one of the last two."""
        self._preset, self._schema, self.is_reworded = preset, schema, is_reworded
        self.could_be_made = not (preset.examples or preset.label_bias or confidence)

    @functools.cached_property
    def _digests(self) -> tuple[str, str]:
        """That of the preset, with its MCP servers and without."""
        plain = with_changes(self._preset, **dict.fromkeys(TASK_FIELDS))
        return preset_digest(plain), preset_digest(with_changes(plain, mcp_server_ids=None))

    def of_row(self, identity: Any) -> EarlierKeys:
        """The keys for `ask` and `map`. One answer stood for every sample, and an unchanged request has its key still."""
        key = fingerprint(["ask", self._digests[1], self._schema, identity])
        return EarlierKeys(key if self.is_reworded else "", key)

    def of_comparison(
        self, message: Message, repeat: int, copy: int, history: Sequence[Any], address: str
    ) -> EarlierKeys:
        """`copy` tells equal rows apart, and `address` is from `AddressLines`."""
        digests = [*filter(None, [self._schema]), *(part.digest for part in message.attachments)]
        parts = [message.text, self._digests[0], repeat, *(history or [False]), *digests]
        return EarlierKeys(
            fingerprint([*parts, copy] if copy else parts) + address, fingerprint(parts) + address
        )


def is_file_of(script: str, path: Path) -> bool:
    """All scripts of a folder once had the same file. One that alone has written to it keeps it."""
    try:
        data = path.read_bytes()
    except OSError:
        return False
    return set(re.findall(rb'"line": "([^"]*):\d+"', data)) == {script.encode(errors="replace")}


class AddressLines:
    """A comparison knew its server by the line of code that chose it. `digest` is empty for the session's first."""

    def __init__(self) -> None:
        self.digest = ""
        self._addresses: dict[str, list[str | None]] = defaultdict(list)

    def note(self, url: str | None, file: str, number: int) -> None:
        line = linecache.getline(file, number).strip()
        if url not in (addresses := self._addresses[line]):
            addresses.append(url)
        self.digest = fingerprint([line, addresses.index(url)])[:6]
