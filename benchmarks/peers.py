"""The clients that are compared, each holding a conversation in its own ordinary way.

Each imports its library only when it is used, so that the import can be timed.
"""

import json
import os
from pathlib import Path
from typing import Any

Message = dict[str, Any]

_MODEL, _KEY = "stand-in", "unused"


class Client:
    def __init__(self, url: str, folder: Path) -> None:
        self.history: list[Any] = []

    def say(self, text: str) -> str:
        """Stream the reply to a message, and add both to the conversation."""
        raise NotImplementedError

    def set_history(self, messages: list[Message]) -> None:
        self.history = list(messages)

    def save(self, path: Path) -> Path:
        """Store the conversation in the client's own format, and say where."""
        path.write_text(json.dumps(self.history), encoding="utf-8")
        return path

    def restore(self, path: Path) -> object:
        return json.loads(path.read_bytes())


class Floor(Client):
    def __init__(self, url: str, folder: Path) -> None:
        import httpx

        self.history, self._http = [], httpx.Client(base_url=url, timeout=120)

    def say(self, text: str) -> str:
        self.history.append({"role": "user", "content": text})
        body, pieces = {"model": _MODEL, "messages": self.history, "stream": True}, []
        with self._http.stream("POST", "/chat/completions", json=body) as response:
            for line in response.iter_lines():
                if line.startswith("data: {") and (choices := json.loads(line[6:])["choices"]):
                    pieces.append(choices[0]["delta"].get("content") or "")
        self.history.append({"role": "assistant", "content": (reply := "".join(pieces))})
        return reply


class Lemon(Client):
    def __init__(self, url: str, folder: Path) -> None:
        import lemon_widgets as lw

        self._url = url
        self.session = lw.Session(os.urandom(6).hex(), directory=folder, base_url=url, model=_MODEL)

    def say(self, text: str) -> str:
        return self.session.chat(text).text

    def set_history(self, messages: list[Message]) -> None:
        self.session.set_history(messages)

    def save(self, path: Path) -> Path:
        return self.session.path

    def restore(self, path: Path) -> Any:
        import lemon_widgets as lw

        return lw.Session(path.name.partition(".")[0], directory=path.parent, base_url=self._url)


class OpenAI(Client):
    def __init__(self, url: str, folder: Path) -> None:
        import openai

        self.history, self._client = [], openai.OpenAI(base_url=url, api_key=_KEY)

    def say(self, text: str) -> str:
        self.history.append({"role": "user", "content": text})
        chunks = self._client.chat.completions.create(model=_MODEL, messages=self.history, stream=True)
        reply = "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
        self.history.append({"role": "assistant", "content": reply})
        return reply


class Chatlas(Client):
    def __init__(self, url: str, folder: Path) -> None:
        import chatlas

        self._chat = chatlas.ChatOpenAICompletions(base_url=url, model=_MODEL, api_key=_KEY)

    def say(self, text: str) -> str:
        return "".join(self._chat.stream(text))

    def set_history(self, messages: list[Message]) -> None:
        from chatlas import AssistantTurn, UserTurn

        self._chat.set_turns(
            [(UserTurn if m["role"] == "user" else AssistantTurn)(m["content"]) for m in messages]
        )

    def save(self, path: Path) -> Path:
        self.history = [turn.model_dump(mode="json") for turn in self._chat.get_turns()]
        return super().save(path)

    def restore(self, path: Path) -> object:
        from chatlas import Turn

        return [Turn.model_validate(turn) for turn in json.loads(path.read_bytes())]


class PydanticAI(Client):
    def __init__(self, url: str, folder: Path) -> None:
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        model = OpenAIChatModel(_MODEL, provider=OpenAIProvider(base_url=url, api_key=_KEY))
        self.history, self._agent = [], Agent(model)

    def say(self, text: str) -> str:
        result = self._agent.run_stream_sync(text, message_history=self.history)
        reply = "".join(result.stream_text(delta=True))
        self.history = result.all_messages()
        return reply

    def set_history(self, messages: list[Message]) -> None:
        from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart

        self.history = [
            ModelRequest([UserPromptPart(m["content"])])
            if m["role"] == "user"
            else ModelResponse([TextPart(m["content"])])
            for m in messages
        ]

    def save(self, path: Path) -> Path:
        from pydantic_ai.messages import ModelMessagesTypeAdapter

        path.write_bytes(ModelMessagesTypeAdapter.dump_json(self.history))
        return path

    def restore(self, path: Path) -> object:
        from pydantic_ai.messages import ModelMessagesTypeAdapter

        return ModelMessagesTypeAdapter.validate_json(path.read_bytes())


class Llm(Client):
    def __init__(self, url: str, folder: Path) -> None:
        from llm.default_plugins.openai_models import Chat

        # What an entry in llm's extra-openai-models.yaml makes.
        self._conversation = Chat(_MODEL, key=_KEY, api_base=url).conversation()  # type: ignore[no-untyped-call]

    def say(self, text: str) -> str:
        return "".join(self._conversation.prompt(text))

    def set_history(self, messages: list[Message]) -> None:
        import llm

        self.history = [(llm.user if m["role"] == "user" else llm.assistant)(m["content"]) for m in messages]
        self._conversation.loaded_messages = self.history

    def save(self, path: Path) -> Path:
        path.write_text(json.dumps([message.to_dict() for message in self.history]), encoding="utf-8")
        return path

    def restore(self, path: Path) -> object:
        import llm

        return [llm.Message.from_dict(message) for message in json.loads(path.read_bytes())]


FLOOR, OURS = "floor", "lemon_widgets"
PEERS = {"openai": OpenAI, "chatlas": Chatlas, "pydantic-ai": PydanticAI, "llm": Llm}
CLIENTS: dict[str, type[Client]] = {FLOOR: Floor, OURS: Lemon, **PEERS}
