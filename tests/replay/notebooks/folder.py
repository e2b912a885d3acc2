"""A folder with a notebook in it, and a server that answers with a digest of all that it was asked."""

import hashlib
import json
import os

from tests.fakes import FakeLemonade, Say, call


class DigestServer(FakeLemonade):
    def __init__(self, checkpoint=None, weights=""):
        super().__init__()
        self.asked, self.replies, self._weights = {}, [], weights
        for model in self.models.values() if checkpoint else ():
            model["checkpoint"] = f"org/{checkpoint}"
        self.global_options = {"ctx_size": 8192}  # so that the window never depends on what was loaded before
        self.responder = self._answer

    def _answer(self, body):
        if body["messages"][-1]["content"] == "Enable g":
            return Say(calls=[call("enable_tool", {"tools": ["g"]})])
        asked = {key: value for key, value in body.items() if not key.startswith("stream")}
        whole = json.dumps(asked, sort_keys=True) + self._weights
        self.asked[text := f"R{hashlib.sha1(whole.encode()).hexdigest()[:8]}"] = body
        self.replies.append(text)
        return text

    def context(self, reply):
        """The user's messages that a reply was made for."""
        return [m["content"] for m in self.asked[reply.strip()]["messages"] if m["role"] == "user"]


class Folder:
    def __init__(self, path, url, kind, env=None):
        self.path, self.url, self._kind, self._env = path, url, kind, env or {}
        self.notebook, self.file = path / "notes.ipynb", path / "notes.lemon.jsonl"
        path.mkdir(parents=True, exist_ok=True)

    def save(self, cells):
        """`cells` maps each id to its code."""
        listed = [
            {
                "cell_type": "code",
                "id": key,
                "source": code,
                "metadata": {},
                "outputs": [],
                "execution_count": None,
            }
            for key, code in cells.items()
        ]
        kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        document = {
            "cells": listed,
            "metadata": {"kernelspec": kernelspec},
            "nbformat": 4,
            "nbformat_minor": 5,
        }
        self.notebook.write_text(json.dumps(document))

    def kernel(self, url=None):
        return self._kind(
            self.path,
            os.environ
            | self._env
            | {"LEMON_BASE_URL": url or self.url, "JPY_SESSION_NAME": str(self.notebook)},
        )

    def run_all(self, cells, *, url=None, save=True):
        """Restart and Run All. Returns how each cell ran."""
        if save:
            self.save(cells)
        with self.kernel(url) as kernel:
            return {key: kernel.run(code, key) for key, code in cells.items()}
