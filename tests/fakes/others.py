"""A stateful Ollama and LM Studio, and a plain OpenAI-compatible server."""

import json

from tests.fakes.base import Fake, Raw, overflow, words


class FakeOllama(Fake):
    def __init__(self):
        super().__init__()
        self.models = {"smol:latest": ["completion"], "smolt:latest": ["completion", "tools"]}
        self.loaded = {}
        self.starts = 0
        self._shift = {}
        # What each model was created with. It knows no file's chat template.
        self.created = {}

    def route(self, path, body):
        if path == "/api/version":
            return {"version": "0.24.0"}
        if path == "/api/tags":
            return {"models": [{"name": name, "size": 271082910} for name in self.models]}
        if path == "/api/ps":
            return {"models": [{"name": n, "context_length": size} for n, size in list(self.loaded.items())]}
        if path == "/api/create":
            name = f"{body['model']}:latest"
            self.models[name], self.created[name] = ["completion"], self.created.get(name, {}) | body
            return {"status": "success"}
        if path not in ("/api/show", "/api/chat", "/api/delete"):
            return Raw("404 page not found", 404, "text/plain")
        if (name := body["model"].removesuffix(":latest") + ":latest") not in self.models:
            return Raw({"error": f"model '{body['model']}' not found"}, 404)
        if path == "/api/delete":
            del self.models[name], self.created[name]
            return {}
        if path == "/api/show":
            kept = {
                key: text
                for key, text in self.created.get(name, {}).items()
                if key in ("template", "license")
            }
            made = {"template": "{{ .Prompt }}"} | kept if kept else {}
            info = {"general.architecture": "llama", "llama.context_length": 8192}
            return {"model_info": info, "capabilities": self.models[name]} | made
        return self._chat(name, body)

    def _chat(self, name, body):
        if body.get("keep_alive") == 0:
            self.loaded.pop(name, None)
            return {"done": True, "done_reason": "unload"}
        if body.get("tools") and "tools" not in self.models[name]:
            return Raw({"error": f"registry.ollama.ai/library/{name} does not support tools"}, 400)
        window = min(body.get("options", {}).get("num_ctx", 4096), 8192)
        shift = body.get("shift", True)  # since 0.30.9 it is a load option too
        self.starts += (self.loaded.get(name), self._shift.get(name, shift)) != (window, shift)
        self.loaded[name], self._shift[name] = window, shift
        if not body["messages"]:
            return {"done": True, "done_reason": "load"}
        if (size := self.size(body)) > window:
            self.overflows.append(body)
            if body.get("truncate") is False:
                return Raw({"error": "the input length exceeds the context length"}, 400)
            self.faults.append("a prompt was cut silently")
        say = self.next_reply(body)
        return (
            say if isinstance(say, Raw) else Raw(self._lines(say, size), content_type="application/x-ndjson")
        )

    def _lines(self, say, size):
        def line(done=False, **message):
            more = {"done_reason": say.finish, "eval_count": len(messages)} if done else {}
            more |= {"prompt_eval_count": size} if done and self.reports_usage else {}
            whole = {"message": {"role": "assistant", "content": ""} | message, "done": done} | more
            return json.dumps(whole, ensure_ascii=False) + "\n"

        messages = [{"thinking": word} for word in words(say.reasoning)] + [
            {"content": w} for w in words(say.text)
        ]
        for made in say.calls:
            function = made["function"] | {"arguments": json.loads(made["function"]["arguments"])}
            messages.append({"tool_calls": [{"id": made["id"], "function": function}]})
        yield from self.paced(say, (line(**message) for message in messages), "\n")
        if say.finish:
            yield line(done=True)


class FakeLMStudio(Fake):
    """It follows LM Studio's documentation. `loaded` maps an instance's id to its model and configuration."""

    def __init__(self):
        super().__init__()
        self.models = {"vectors": "embedding", "big": "llm", "small": "llm"}
        self.loaded = {}
        # What each look at a download finds, in turn.
        self.download_states = ["downloading", "completed"]

    def route(self, path, body):
        if path == "/api/v1/models":
            return {"models": [self._entry(key, kind) for key, kind in self.models.items()]}
        if path == "/api/v1/models/load":
            key, config = body["model"], {k: v for k, v in body.items() if k != "model"}
            if config.get("eval_batch_size", 1) < 1:
                return Raw({"error": {"type": "model_load_failed", "message": "Bad batch size"}}, 500)
            instance = f"{key}:2" if key in self.loaded else key
            self.loaded[instance] = key, {"context_length": 4096} | config
            return {"instance_id": instance, "status": "loaded"}
        if path == "/api/v1/models/unload":
            del self.loaded[body["instance_id"]]
            return body
        if path == "/api/v1/models/download":
            if body["model"] in self.models:
                return {"status": "already_downloaded"}
            return {"job_id": "job_1", "status": "downloading", "total_size_bytes": 4_000_000}
        if path == "/api/v1/models/download/status/job_1":
            if (status := self.download_states.pop(0)) == "completed":
                self.models[self.posted("/download")[-1]["model"]] = "llm"
            sizes = {"total_size_bytes": 4_000_000, "downloaded_bytes": 1_000_000}
            return {"job_id": "job_1", "status": status, **sizes}
        if path == "/v1/chat/completions":
            if (size := self.size(body)) > self.loaded[body["model"]][1]["context_length"]:
                self.faults.append("a prompt was cut silently")
            return self.openai_stream(body, size)
        return {"error": f"Unexpected endpoint or method. (GET {path})"}

    def _entry(self, key, kind):
        instances = [{"id": id, "config": config} for id, (of, config) in self.loaded.items() if of == key]
        able = (
            {"capabilities": {"vision": key == "big", "trained_for_tool_use": True}} if kind == "llm" else {}
        )
        return {"type": kind, "key": key, "loaded_instances": instances, "max_context_length": 32768, **able}


class FakeOpenAI(Fake):
    """It has a window, and does not tell it."""

    def __init__(self, window=100_000):
        super().__init__()
        self.window = window

    def route(self, path, body):
        if path == "/v1/models":
            return {"data": [{"id": "plain", "object": "model"}]}
        if path != "/v1/chat/completions":
            return Raw({"detail": "Not Found"}, 404)
        if (size := self.size(body)) > self.window:
            self.overflows.append(body)
            return Raw({"error": overflow(size, self.window)}, 400)
        return self.openai_stream(body, size)
