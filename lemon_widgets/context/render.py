"""Turning stored turns into messages that every chat template accepts, and shortening their tool results."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from lemon_widgets.context import table_tool
from lemon_widgets.context.tokens.counter import Count, clip, fair_share
from lemon_widgets.messages import Media, Message, Reasoning, Text, ToolCall, ToolResult

# These follow a tool's result.
_GO_ON = "\n\nThe user has not seen this. If it answers their question, reply to them in words. If not, make the next call."
REPEATED = "\nYou have just made this call, so it was not run again. Now answer in words, from this result."
_NO_ANSWER = "(no answer)"
MESSAGE_HEADING = "The new message:"
# An old result with more characters than the first is cut to the second.
_LONG_RESULT, _STUB = 400, 120
# The tokens that a clipped result should keep, and the fewest that it may keep.
_USEFUL, _LEAST = 40, 12

# A message, with each of its tool calls and that call's result.
Round = tuple[Message, list[tuple[ToolCall, str]]]


def rounds(messages: Sequence[Message]) -> Iterator[Round]:
    """Each user or assistant message with its calls and their results.

    Ids repeat within a conversation, so a result is looked for only in its own round.
    """
    for index, message in enumerate(messages):
        if message.role == "tool":
            continue
        if not index and len(messages) > 2 and message.role == "user":
            message = _with_tool_media(message, messages)  # noqa: PLW2901
        calls = message.calls
        answers = takewhile(lambda later: later.role == "tool", messages[index + 1 :] if calls else ())
        results = [result for answer in answers for result in answer.only(ToolResult)]
        yield message, [(call, _take_result(results, call)) for call in calls]


def _with_tool_media(question: Message, turn: Sequence[Message]) -> Message:
    """The question with the images and audio that the turn's tools returned.

    Servers take media only from the user, and strict templates refuse a user's message after a result.
    """
    returned = [part for message in turn if message.role == "tool" for part in message.media]
    return question._replace(parts=(*question.parts, *returned)) if returned else question


def _take_result(results: list[ToolResult], call: ToolCall) -> str:
    for index, result in enumerate(results):
        if result.call_id in (None, call.id):
            return results.pop(index).text
    return "(no result)"


def arguments_of(call: ToolCall) -> str:
    """The call's arguments, or `{}` if they are not valid JSON, which would fail the whole request."""
    return call.arguments if call.arguments.strip() and call.parsed() is not None else "{}"


def signature(call: ToolCall) -> tuple[str, str]:
    """A key that is equal for calls of the same tool with the same arguments."""
    return call.name, json.dumps(call.parsed() or {}, sort_keys=True)


def sendable(turn: list[Round], *, finished: bool = True) -> list[Message]:
    """The turn's messages. Roles alternate from the user's, and a finished turn ends with the assistant's."""
    sent: list[Message] = []
    for message, pairs in turn:
        role, content = message.role, _content_of(message)
        if not sent and role != "user":
            sent.append(Message.of("user", "(start of the conversation)"))
        if sent and sent[-1].role == role:
            content = _joined(sent.pop(), content)
        if role == "user" and sent and sent[-1].role == "tool":
            sent.append(Message.of("assistant", _NO_ANSWER))
        if pairs and not finished and message.reasoning:  # a model resumes its reasoning after a result
            content = Message(role, (*message.only(Reasoning), *content.parts))
        sent += _with_calls(content, pairs) if pairs else [content]
    if finished and sent:
        last = sent.pop() if sent[-1].role == "assistant" else Message.of("assistant", "")
        sent.append(last if last.text or last.media else last.with_text(_NO_ANSWER))
    return sent


def prefaced(question: Message, prefaces: list[str]) -> Message:
    """The user's message with these paragraphs before it, and a heading that separates it from them."""
    if not prefaces:
        return question
    return question.with_text("\n\n".join([*prefaces, f"{MESSAGE_HEADING}\n{question.text}"]))


def _content_of(message: Message) -> Message:
    """The message without its reasoning and its calls."""
    parts = [part for part in message.parts if isinstance(part, (Text, Media))]
    return message if len(parts) == len(message.parts) else Message(message.role, tuple(parts))


def _joined(first: Message, second: Message) -> Message:
    if first.media or second.media:
        return Message(first.role, first.parts + second.parts)
    return first.with_text("\n\n".join(filter(None, [first.text, second.text])))


def _with_calls(message: Message, pairs: list[tuple[ToolCall, str]]) -> list[Message]:
    """The message with its calls, each under an id of its own, and then their results.

    Some chat templates leave the calls out, and a model that never sees itself call a tool begins to invent the
    results. So each result names its call, and a call that came as text, as under such a template, goes back as text too.
    """
    calls: dict[str, ToolCall] = {}
    results = []
    for index, (call, result) in enumerate(pairs):
        call_id = call.id if call.id and call.id not in calls else f"call{index:05}"
        calls[call_id] = ToolCall(call_id, call.name, arguments_of(call))
        results.append(Message("tool", (ToolResult(call_id, _with_name(calls[call_id], result)),)))
    if written := [_as_text(call) for call in calls.values() if call.was_written]:
        [last] = results[-1].only(ToolResult)
        if pairs[-1][0].name != table_tool.NAME and not last.text.endswith(REPEATED):  # those say what to do
            results[-1] = Message("tool", (replace(last, text=last.text + _GO_ON),))
        message = Message(message.role, (*message.only(Reasoning), Text("\n".join(written))))
    return [Message(message.role, (*message.parts, *calls.values())), *results]


def _as_text(call: ToolCall) -> str:
    return f'{{"name": {json.dumps(call.name)}, "arguments": {call.arguments}}}'


def _with_name(call: ToolCall, result: str) -> str:
    """A result with the call that it answers. It leads where the call came as text, since that template is known to hide calls."""
    arguments = call.arguments if len(call.arguments) <= _LONG_RESULT else f"{call.arguments[:_STUB]}…"
    name = f"Result of {call.name}({arguments})"
    return f"{name}:\n{result}" if call.was_written else f"{result}\n[{name}]"


def trimmed(turn: list[Round], later: set[tuple[str, str]], *, stubs: bool) -> list[Round]:
    """The turn without the calls whose signatures are in `later`, to which it adds its own.

    With `stubs`, long results are cut to their start.
    """
    kept: list[Round] = []
    for message, pairs in reversed(turn):
        current = [(call, result) for call, result in pairs if signature(call) not in later]
        later.update(signature(call) for call, _ in pairs)
        kept.append((message, [(call, _stub(result) if stubs else result) for call, result in current]))
    return kept[::-1]


def _stub(result: str) -> str:
    if len(result) <= _LONG_RESULT:
        return result
    return f"{result[:_STUB]}… [{len(result) - _STUB:,} more characters of this old result are left out]"


def clipped(turn: list[Round], budget: int, count: Count, cost: Callable[[list[Round]], int]) -> list[Round]:
    """The turn in progress within `budget` tokens. Its results are clipped, and then its rounds dropped."""
    if len(turn) == 1 or cost(turn) <= budget:
        return turn
    for shorter, wanted in _shorter(turn):
        sizes = [count(result) for _, pairs in shorter for _, result in pairs]
        left = budget - cost([(message, [(call, "") for call, _ in pairs]) for message, pairs in shorter])
        cap = fair_share(sizes, left)
        if left >= 0 and cap >= min(wanted, max(sizes, default=0)):
            break
    return [
        (message, [(call, _clip(result, cap, count)) for call, result in pairs]) for message, pairs in shorter
    ]


def _shorter(turn: list[Round]) -> Iterator[tuple[list[Round], int]]:
    """Ever shorter forms of a turn, each with the tokens that it must leave for each result."""
    yield turn, _USEFUL
    question, *rest = [(_content_of(message), pairs) for message, pairs in turn]
    for start in range(len(rest) - 1):
        yield [question, *rest[start:]], _USEFUL
    yield [question, rest[-1]], _LEAST
    pairs = [
        (call._replace(arguments="{}") if len(call.arguments) > _STUB else call, result)
        for call, result in rest[-1][1]
    ]
    yield [question, (Message.of("assistant", ""), pairs)], _LEAST
    kept = len(pairs)
    while kept := kept * 3 // 4:
        note = f"({len(pairs) - kept} more calls ran; their results do not fit.)"
        yield [question, (Message.of("assistant", note), pairs[:kept])], _LEAST


def _clip(result: str, tokens: int, count: Count) -> str:
    if tokens < _USEFUL:
        return clip(result, tokens, count)
    return clip(result, tokens, count, f"\n[… clipped to fit; the whole has {len(result):,} characters …]\n")


def said(messages: Sequence[Message]) -> Iterator[tuple[str, str]]:
    """The (speaker, text) pairs of a turn, with attachments and tool results, for summaries and recall."""
    for message, pairs in rounds(messages):
        if text := message.text:
            yield message.role, text
        yield from ((f"attached {part.name}", part.sent or part.about) for part in message.attachments)
        for call, result in pairs:
            label = f"tool {call.name}"
            arguments = arguments_of(call)
            if len(arguments) <= _STUB:
                yield f"{label}({arguments})", result
            else:
                yield f"{label} was given", arguments
                yield f"{label} returned", result
