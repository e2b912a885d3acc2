"""A stateful Lemonade 11.7, with its traps."""

import itertools
import json
import re
import shlex
from urllib.parse import unquote

from tests.fakes.base import Fake, Raw, overflow, recording
from tests.fakes.media import drawn, wav

_OPTIONS = {"ctx_size", "llamacpp_backend", "llamacpp_device", "llamacpp_args", "merge_args"}
_IMAGE_OPTIONS = {"steps", "cfg_scale", "width", "height"}


def _model(name, labels=("custom", "chat"), recipe="llamacpp", **more):
    base = {"id": name, "labels": list(labels), "recipe": recipe, "downloaded": True, "size": 0.252}
    return base | {"max_context_window": 8192} | more


def _error(status, code, message):
    return Raw({"error": {"code": code, "message": message, "type": code}}, status)


class FakeLemonade(Fake):
    def __init__(self):
        super().__init__()
        models = [
            _model("smol-a", ["chat", "tool-calling"]),
            _model("smol-b"),
            _model("smol-c"),
            _model("sd-turbo", ["image"], "sd-cpp"),
            _model(
                "Qwen3-0.6B-GGUF", ["chat", "reasoning"], downloaded=False, size=0.38, max_context_window=None
            ),
        ]
        self.models = {model["id"]: model for model in models}
        self.loaded = {}  # least recently used first
        self.max_llms = 1
        self.global_options = {}
        self.starts = 0
        self._clock = itertools.count(1)

    def add(self, name, labels, recipe="llamacpp", **more):
        self.models[name] = _model(name, labels, recipe, **more)

    @property
    def loads(self):
        return self.posted("/load")

    def options(self, name="smol-a"):
        return self.loaded[name]["recipe_options"]

    def route(self, path, body):
        route = re.sub(r"^(/api)?/v[01]/", "", path)
        if found := re.fullmatch(r"models/(.+)/options", route):
            return self._check_options(unquote(found[1]), body)
        if handler := getattr(
            self, route.partition("?")[0].replace("/", "_").replace("-", "_") + "_route", None
        ):
            return handler(body if body is not None else route)
        if path == "/api/version":
            return {"version": "0.16.1"}  # it answers Ollama's routes too
        return Raw({"error": {"message": "The requested endpoint does not exist", "type": "not_found"}}, 404)

    def health_route(self, _):
        entries = [
            entry
            | {
                "model_name": name,
                "max_context_window": 8192,
                "checkpoint": self.models[name].get("checkpoint", ""),
            }
            for name, entry in list(self.loaded.items())
        ]
        latest = entries[-1]["model_name"] if entries else None
        return {"all_models_loaded": entries, "model_loaded": latest, "status": "ok", "version": "11.7.0"}

    def models_route(self, route):
        return {"data": [m for m in self.models.values() if m["downloaded"] or "show_all=true" in route]}

    def system_info_route(self, _):
        return recording("lemonade/system-info")["body"]

    def _check_options(self, name, body):
        if body is None:
            return {"effective": {"ctx_size": -1, "llamacpp_backend": "cpu"} | self.global_options}
        known = _IMAGE_OPTIONS if self.models[name]["recipe"] == "sd-cpp" else _OPTIONS
        if unknown := set(body) - known - {"dry_run"}:
            return Raw({"error": f"Unknown option '{min(unknown)}' for recipe 'llamacpp'"}, 400)
        return Raw({"error": "Invalid ctx_size"}, 400) if body.get("ctx_size") == 0 else {"saved": {}}

    def load_route(self, body):
        if "model_name" not in body:
            return _error(400, "invalid_request", "Invalid request")
        if (name := body["model_name"]) not in self.models:
            return _error(404, "model_not_found", f"Model '{name}' was not found.")
        if components := self.models[name].get("components"):  # a collection itself is never loaded
            return [self.load_route({"model_name": component}) for component in components][-1]
        options, running = self._merged(body), self.loaded.get(name)
        pinned = body.get("pinned", bool(running and running["pinned"]))
        options |= {"pinned": True} if pinned else {}
        if not running or running["recipe_options"] != options:
            if refusal := self._make_room(name) or self._fail(name, options):
                return refusal
            self.starts += 1
            self.loaded[name] = {"recipe_options": options, "pinned": pinned, "pid": self.starts}
        self._touch(name)
        return {"model_name": name, "status": "success"}

    def _merged(self, body):
        given = {key: body[key] for key in _OPTIONS | _IMAGE_OPTIONS if body.get(key) not in (None, "", -1)}
        if self.models[body["model_name"]]["recipe"] in ("sd-cpp", "kokoro", "whispercpp"):
            return given
        if isinstance(given.get("ctx_size"), str):
            del given["ctx_size"]
        options = {"ctx_size": 4096, "llamacpp_backend": "cpu"} | self.global_options | given
        if "llamacpp_args" in self.global_options and given.get("merge_args", True):
            both = f"{self.global_options['llamacpp_args']} {given.get('llamacpp_args', '')}"
            flags = {flag.split()[0]: flag.strip() for flag in re.findall(r"--\S+(?: [^-\s]\S*)?", both)}
            options["llamacpp_args"] = " ".join(sorted(flags.values()))
        return options

    def _make_room(self, name):
        recipe = self.models[name]["recipe"]
        others = [other for other in self.loaded if other != name and self.models[other]["recipe"] == recipe]
        if len(others) >= self.max_llms:
            if not (unpinned := [other for other in others if not self.loaded[other]["pinned"]]):
                return _error(409, "slots_pinned_error", "All loaded models of type standard/llm are pinned.")
            del self.loaded[unpinned[0]]
        return None

    def _fail(self, name, options):
        flags = set(shlex.split(options.get("llamacpp_args", "")))
        if (
            flags & {"--no-such-flag", "-c", "--ctx-size"}
            or options.get("llamacpp_backend", "cpu") != "cpu"
            or options.get("llamacpp_device", "none") != "none"
            or options.get("ctx_size", 0) < 0
        ):
            self.loaded.clear()
            return _error(
                500, "model_load_error", f"Failed to load model '{name}': llama-server failed to start"
            )
        return None

    def _touch(self, name):
        self.loaded[name] = self.loaded.pop(name) | {"last_use": next(self._clock)}

    def unload_route(self, body):
        if not (name := body.get("model_name")):
            self.loaded.clear()
        elif not self.loaded.pop(name, None):
            return Raw({"error": f"Model not loaded: {name}"}, 404)
        return {"status": "success"}

    def window(self, name):
        options = self.options(name)
        size = min(
            -(-options["ctx_size"] // 256) * 256 or 8192, self.models[name]["max_context_window"] or 8192
        )
        return size // 2 if "-np 2" in options.get("llamacpp_args", "") else size

    def slots_route(self, _):
        if not self.loaded or "ctx_size" not in self.options(name := list(self.loaded)[-1]):
            return Raw({"error": "No model loaded"}, 400)
        return [{"id": 0, "n_ctx": self.window(name)}]

    def tokenize_route(self, body):
        if not self.loaded:
            return Raw({"error": "No model loaded for tokenization"}, 400)
        return {"tokens": [0] * self.count(body["content"])}

    def pull_route(self, body):
        self.models[body["model_name"]]["downloaded"] = True
        events = [
            ("progress", {"file": "a", "bytes_downloaded": n, "total_download_size": 380_000_000})
            for n in (1, 2)
        ]
        lines = [f"event: {name}\ndata: {json.dumps(data)}\n\n" for name, data in [*events, ("complete", {})]]
        return Raw(iter(lines), content_type="text/event-stream")

    def images_generations_route(self, body):
        return drawn(body)

    def audio_speech_route(self, body):
        return Raw(wav(len(body["input"])), content_type="audio/wav")

    def audio_transcriptions_route(self, body):
        return {"text": f" {len(body['file'][2])} bytes of speech\n"}

    def chat_completions_route(self, body):
        name = self.models.get(body["model"], {}).get("components", [body["model"]])[-1]
        if name not in self.loaded and isinstance(refusal := self.load_route({"model_name": name}), Raw):
            return refusal
        self._touch(name)
        if (size := self.size(body)) > self.window(name):
            self.overflows.append(body)
            return Raw.events({"error": overflow(size, self.window(name)) | {"status_code": 400}})
        return self.openai_stream(body, size)
