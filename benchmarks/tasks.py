"""Everyday tasks on a real model: `python -m benchmarks.tasks URL MODEL`.

Each task is done by lemon_widgets and, where they can do it, by plain `openai` calls. A proxy counts the
requests and the tokens of both.
"""

import argparse
import contextlib
import functools
import inspect
import json
import logging
import re
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, Literal

import httpx
import pandas as pd
import pydantic

import lemon_widgets as lw
from benchmarks.loopback import Handler, Json, serving
from benchmarks.report import progress, require, table
from benchmarks.task_cases import TOOLS, TUNING, UNSEEN, Cases, Question

_WINDOW, _SMALL_WINDOW = 4096, 1024
_MOST_ROUNDS = 5
_BRIEF = "Answer in one short sentence."
_NOTED = "Thank you for telling me. I have made a note of that, and will keep it in mind."
_EXTRACT = "Extract the details: {text}"
# Plain calls have no summary, and send the latest turns that fit the small window.
_TURNS_THAT_FIT = 18


class Proxy(Handler):
    """Passes each request on to `url`, and adds the token counts of each chat reply to `spent`."""

    def __init__(self, url: str, spent: list[Json], shows: bool, *args: Any) -> None:
        self._url, self._spent, self._shows = url, spent, shows
        super().__init__(*args)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        kind = {"Content-Type": "application/json"}
        reply = httpx.request(self.command, self._url + self.path, content=body, headers=kind, timeout=None)
        if self.path.endswith("/chat/completions"):
            counts = re.findall(r'"(prompt_tokens|completion_tokens)": ?(\d+)', reply.text)
            self._spent.append({key: int(count) for key, count in counts})
            if self._shows:
                pieces = re.findall(r'"(?:\w*content|name|arguments)": ?("(?:\\.|[^"\\])*")', reply.text)
                asked = json.loads(body)["messages"][-1]["content"]
                progress(f"> {asked!r}\n< {''.join(map(json.loads, pieces))!r} {self._spent[-1]}")
        self.send_response(reply.status_code)
        self.send_header("Content-Type", reply.headers.get("Content-Type", "text/plain"))
        self.send_header("Content-Length", str(len(reply.content)))
        self.end_headers()
        self.wfile.write(reply.content)

    do_GET = do_POST


def holds(text: str, question: Question) -> bool:
    def has(word: str) -> bool:
        return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\d)", text.replace(",", ""), re.IGNORECASE))

    return has(question.answer) and not (question.outdated and has(question.outdated))


def _history(cases: Cases) -> list[Json]:
    pairs = ((("user", fact.text), ("assistant", _NOTED)) for fact in cases.facts)
    return [{"role": role, "content": text} for pair in pairs for role, text in pair]


def _limits(thinking: bool | None) -> Json:
    """At temperature 0, a model that has begun to repeat itself would not end."""
    return {"temperature": 0, "max_tokens": 120 if thinking is False else 1000}


def _label_type(cases: Cases) -> Any:
    return Literal[tuple(dict.fromkeys(cases.labels.values()))]


class Ours:
    """Each task gives, for each of its cases, whether lemon_widgets got it right."""

    def __init__(self, url: str, model: str, cases: Cases, thinking: bool | None) -> None:
        self._url, self._model, self._cases = url, model, cases
        self._sampling = _limits(thinking) | ({} if thinking is None else {"thinking": thinking})

    @contextlib.contextmanager
    def _session(self, window: int = _WINDOW, system: str = "") -> Iterator[lw.Session]:
        options = {"ctx_size": window}
        preset = lw.Preset(name="Task", system_prompt=system, sampling=self._sampling, recipe_options=options)
        with (
            tempfile.TemporaryDirectory() as folder,
            lw.Session(
                "task",
                directory=folder,
                base_url=self._url,
                model=self._model,
                preset=preset,
                context_window=window,
                work_ahead=False,
                max_tool_rounds=_MOST_ROUNDS,
            ) as session,
        ):
            yield session

    def labels(self) -> list[bool]:
        cases = self._cases
        with self._session() as session:
            rows = [{"text": text} for text in cases.labels]
            mapped = session.map(rows, cases.label_prompt, schema=_label_type(cases))
        return [row["reply"] == cases.labels[row["text"]] for row in mapped]

    def extraction(self) -> list[bool]:
        cases = self._cases
        with self._session() as session:
            mapped = session.map([{"text": text} for text in cases.records], _EXTRACT, schema=cases.record)
        found = ([str(row[field]) for field in cases.record.model_fields] for row in mapped)
        return [_is_record(cases, text, values) for text, values in zip(cases.records, found, strict=True)]

    def sql(self) -> list[bool]:
        rows, (first, *later) = self._cases.table()
        with self._session(system=_BRIEF) as session:
            replies = [session.chat(first.text, pd.DataFrame(rows)), *(session.chat(q.text) for q in later)]
        return [holds(reply.text, question) for reply, question in zip(replies, [first, *later], strict=True)]

    def tools(self) -> list[bool]:
        right = []
        for question in self._cases.tool_questions:
            with self._session(system=_BRIEF) as session:
                for tool in TOOLS:
                    session.add_tool(tool)
                right.append(holds(session.chat(question.text).text, question))
        return right

    def judge(self) -> list[bool]:
        with self._session() as session:
            judge = session.judge(self._cases.criterion, preset=session.preset)
            verdicts = judge.verdicts([(prompt, reply, None) for prompt, reply in self._cases.verdicts])
        return [got == wanted for got, wanted in zip(verdicts, self._cases.verdicts.values(), strict=True)]

    def compaction(self) -> list[bool]:
        with self._session(_SMALL_WINDOW, _BRIEF) as session:
            session.set_history(_history(self._cases))
            session.compact()
            context = session.snapshot(message="").context
            sent = "\n".join(message.text for message in context.prompt.messages)
            kept = sum(holds(sent, fact) for fact in self._cases.facts)
            progress(f"{kept} of {len(self._cases.facts)} facts are sent after the compaction")
            return [holds(session.chat(each.text).text, each) for each in self._cases.fact_questions]


def _is_record(cases: Cases, text: str, values: list[str]) -> bool:
    try:
        record = cases.record(**dict(zip(cases.record.model_fields, values, strict=True)))
    except pydantic.ValidationError:
        return False
    return tuple(record.model_dump().values()) == cases.records[text]


class _Verdict(pydantic.BaseModel):
    reason: str
    passes: bool


class Plain:
    """The same tasks with the `openai` package, as its documentation shows them. It has no SQL."""

    def __init__(self, url: str, model: str, cases: Cases, thinking: bool | None) -> None:
        import openai

        self._cases, self._chat = cases, openai.OpenAI(base_url=f"{url}/v1", api_key="none").chat.completions
        switch = {} if thinking is None else {"chat_template_kwargs": {"enable_thinking": thinking}}
        self._options: Json = {"model": model, "extra_body": switch} | _limits(thinking)

    def _parsed(self, text: str, kind: Any) -> Any:
        messages: Any = [{"role": "user", "content": text}]
        with contextlib.suppress(pydantic.ValidationError):
            reply = self._chat.parse(messages=messages, response_format=kind, **self._options)
            return reply.choices[0].message.parsed
        return None

    def _reply(self, messages: list[Any], **options: Any) -> Any:
        system: Any = {"role": "system", "content": _BRIEF}
        return self._chat.create(messages=[system, *messages], **self._options, **options).choices[0].message

    def labels(self) -> list[bool]:
        cases = self._cases
        kind = pydantic.create_model("Label", label=(_label_type(cases), ...))
        return [
            self._parsed(cases.label_prompt.format(text=text), kind) == kind(label=label)
            for text, label in cases.labels.items()
        ]

    def extraction(self) -> list[bool]:
        cases = self._cases
        found = {text: self._parsed(_EXTRACT.format(text=text), cases.record) for text in cases.records}
        return [
            bool(record) and tuple(record.model_dump().values()) == cases.records[text]
            for text, record in found.items()
        ]

    def tools(self) -> list[bool]:
        return [holds(self._with_tools(each.text), each) for each in self._cases.tool_questions]

    def _with_tools(self, text: str) -> str:
        messages: list[Any] = [{"role": "user", "content": text}]
        functions = {tool.__name__: tool for tool in TOOLS}
        for _ in range(_MOST_ROUNDS):
            messages.append(reply := self._reply(messages, tools=list(map(_schema, TOOLS))))
            if not reply.tool_calls:
                break
            for call in reply.tool_calls:
                try:
                    result = functions[call.function.name](**json.loads(call.function.arguments))
                except (KeyError, TypeError, ValueError) as error:
                    result = f"Error: {error!r}"
                messages.append({"role": "tool", "tool_call_id": call.id, "content": str(result)})
        return reply.content or ""

    def judge(self) -> list[bool]:
        question = f"Judge by this criterion: {self._cases.criterion}\n\nPrompt: {{}}\nReply: {{}}"
        return [
            bool(verdict := self._parsed(question.format(*case), _Verdict)) and verdict.passes == wanted
            for case, wanted in self._cases.verdicts.items()
        ]

    def compaction(self) -> list[bool]:
        latest = _history(self._cases)[-2 * _TURNS_THAT_FIT :]
        return [
            holds(self._reply([*latest, {"role": "user", "content": each.text}]).content or "", each)
            for each in self._cases.fact_questions
        ]


def _schema(tool: Callable[..., Any]) -> Json:
    names = list(inspect.signature(tool).parameters)
    fields = {name: {"type": "string"} for name in names}
    parameters = {"type": "object", "properties": fields, "required": names}
    about = {"name": tool.__name__, "description": tool.__doc__, "parameters": parameters}
    return {"type": "function", "function": about}


def main() -> None:
    tasks = ["labels", "extraction", "sql", "tools", "judge", "compaction"]
    clients = {"lemon_widgets": Ours, "openai": Plain}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="a Lemonade or a llama-server, such as http://127.0.0.1:13305")
    parser.add_argument("model")
    parser.add_argument("--cases", choices=["unseen", "tuning"], default="unseen")
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--clients", nargs="+", choices=list(clients), default=list(clients))
    parser.add_argument("--no-thinking", action="store_true", help="else each client has its default")
    parser.add_argument("--show", action="store_true", help="print each request's last message and its reply")
    options = parser.parse_args()
    print(require("openai"))
    logging.getLogger("lemon_widgets").setLevel(logging.ERROR)
    cases, rows, spent = {"unseen": UNSEEN, "tuning": TUNING}[options.cases], [], list[Json]()
    with serving(functools.partial(Proxy, options.url.rstrip("/"), spent, options.show)) as url:
        for task in options.tasks:
            for name in (name for name in options.clients if hasattr(clients[name], task)):
                spent.clear()
                client = clients[name](url, options.model, cases, False if options.no_thinking else None)
                right = getattr(client, task)()
                tokens = (
                    sum(each.get(key, 0) for each in spent) for key in ("prompt_tokens", "completion_tokens")
                )
                rows.append([task, name, f"{sum(right)} of {len(right)}", len(spent), *tokens])
                progress(str(rows[-1]))
    print(table(["Task", "Client", "Right", "Requests", "Tokens sent", "Tokens written"], rows))


if __name__ == "__main__":
    main()
