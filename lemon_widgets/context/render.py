"""Stored turns as messages that the strictest chat template accepts, and the ways to shorten them."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from lemon_widgets.context.tokens import clip, fair_share
from lemon_widgets.messages import Message, calls_of, parse_arguments, text_of

_NO_ANSWER = "(no answer)"
_BULKY = 400  # characters
_STUB = 120

Count = Callable[[str], int]
Round = tuple[Message, list[tuple[dict[str, Any], str]]]


def rounds(messages: list[Message]) -> Iterator[Round]:
    """Each user or assistant message with its calls and their results.

    Ids repeat within a conversation, so a result is looked for only in its own round.
    """
    for index, message in enumerate(messages):
        if message["role"] == "tool":
            continue
        results = []
        for later in messages[index + 1 :] if calls_of(message) else ():
            if later["role"] != "tool":
                break
            results.append(later)
        pairs = []
        for call in calls_of(message) if message["role"] == "assistant" else ():
            result = next(
                (r for r in results if r.get("tool_call_id", call.get("id")) == call.get("id")), None
            )
            if result:
                results.remove(result)
            pairs.append((call, text_of(result) if result else "(no result)"))
        yield message, pairs


def arguments_of(call: dict[str, Any]) -> str:
    """Valid JSON, since broken arguments in a history fail the whole request."""
    arguments = call["function"].get("arguments")
    if (parsed := parse_arguments(arguments)) is None:
        return "{}"
    return arguments if isinstance(arguments, str) and arguments.strip() else json.dumps(parsed)


def signature(call: dict[str, Any]) -> tuple[str, str]:
    return call["function"]["name"], json.dumps(json.loads(arguments_of(call)), sort_keys=True)


def sendable(turn: list[Round], *, finished: bool = True) -> list[Message]:
    """A turn that starts with one user message and, if it is finished, ends with an assistant's."""
    sent: list[Message] = []
    for message, pairs in turn:
        role, content = message["role"], message.get("content") or ""
        if not sent and role != "user":
            sent.append({"role": "user", "content": "(start of the conversation)"})
        if sent and sent[-1]["role"] == role:
            content = _joined(sent.pop()["content"], content)
        if role == "user" and sent and sent[-1]["role"] == "tool":
            sent.append({"role": "assistant", "content": _NO_ANSWER})
        sent.append({"role": role, "content": content})
        sent += _with_calls(sent[-1], pairs)
    if finished and sent:
        if sent[-1]["role"] != "assistant":
            sent.append({"role": "assistant", "content": ""})
        sent[-1]["content"] = sent[-1]["content"] or _NO_ANSWER
    return sent


def _joined(first: Any, second: Any) -> Any:
    if isinstance(first, str) and isinstance(second, str):
        return "\n\n".join(filter(None, [first, second]))
    lists = [[{"type": "text", "text": side}] if isinstance(side, str) else side for side in (first, second)]
    return lists[0] + lists[1]


def _with_calls(message: Message, pairs: list[tuple[dict[str, Any], str]]) -> list[Message]:
    """Put the calls into `message`, and return their results."""
    results: dict[str, Message] = {}
    for index, (call, result) in enumerate(pairs):
        call_id = call.get("id")
        if not isinstance(call_id, str) or not call_id or call_id in results:
            call_id = f"call{index:05}"
        function = {"name": call["function"]["name"], "arguments": arguments_of(call)}
        message.setdefault("tool_calls", []).append({"id": call_id, "type": "function", "function": function})
        results[call_id] = {"role": "tool", "tool_call_id": call_id, "content": result}
    return list(results.values())


def trimmed(turn: list[Round], later: set[tuple[str, str]], *, stubs: bool) -> list[Round]:
    """The turn without the calls that were made again later. Adds its own calls to `later`."""
    kept: list[Round] = []
    for message, pairs in reversed(turn):
        current = [(call, result) for call, result in pairs if signature(call) not in later]
        later.update(signature(call) for call, _ in pairs)
        kept.append((message, [(call, _stub(result) if stubs else result) for call, result in current]))
    return kept[::-1]


def _stub(result: str) -> str:
    if len(result) <= _BULKY:
        return result
    return f"{result[:_STUB]}… [{len(result) - _STUB:,} more characters of this old result are left out]"


def clipped(turn: list[Round], room: int, count: Count, cost: Callable[[list[Round]], int]) -> list[Round]:
    """The turn in progress within `room`: results are clipped, and then its earliest rounds go."""
    while cost(turn) > room and len(turn) > 1:
        bare = [(message, [(call, "") for call, _ in pairs]) for message, pairs in turn]
        cap = fair_share([count(result) for _, pairs in turn for _, result in pairs], room - cost(bare))
        if cap < 40 and len(turn) > 2:
            turn = [turn[0], *turn[2:]]
            continue
        if cost(bare) > room:  # the last round's own text and arguments are too long
            (_, pairs), empty = turn[-1], {"arguments": "{}"}
            calls = [(call | {"function": call["function"] | empty}, result) for call, result in pairs]
            shorter = [turn[0], ({"role": "assistant", "content": ""}, calls)]
            if shorter != turn:
                turn = shorter
                continue
        return [
            (message, [(call, _clip(result, cap, count)) for call, result in pairs])
            for message, pairs in turn
        ]
    return turn


def _clip(result: str, tokens: int, count: Count) -> str:
    return clip(result, tokens, count, f"\n[… clipped to fit; the whole has {len(result):,} characters …]\n")


def said(messages: list[Message]) -> Iterator[tuple[str, str]]:
    """Who said what in a turn, tools included, for summaries and recall."""
    for message, pairs in rounds(messages):
        if text := text_of(message):
            yield message["role"], text
        for call, result in pairs:
            label = f"tool {call['function']['name']}"
            arguments = arguments_of(call)
            if len(arguments) <= _STUB:
                yield f"{label}({arguments})", result
            else:
                yield f"{label} was given", arguments
                yield f"{label} returned", result
