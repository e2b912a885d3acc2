"""A real kernel, driven as JupyterLab drives it."""

import queue
import uuid
from dataclasses import dataclass, field

from jupyter_client import KernelManager


@dataclass
class Ran:
    printed: str = ""
    error: str | None = None
    traceback: list = field(default_factory=list)
    displays: list = field(default_factory=list)  # as the saved notebook would hold them
    prompts: list = field(default_factory=list)
    drafts: list = field(default_factory=list)  # what the displays held before they were updated

    @property
    def markdown(self):
        return "\n".join(data.get("text/markdown", "") for data in self.displays)


class Kernel:
    def __init__(self, cwd, env=None):
        self.manager = KernelManager(kernel_name="python3")
        self.manager.start_kernel(cwd=str(cwd), **({"env": env} if env else {}))
        self._client = self.manager.client()
        self._client.start_channels()
        self._client.wait_for_ready(60)
        self._takes_clicks = False

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def start(self, code, cell=None, stdin=False):
        content = {
            "code": code,
            "silent": False,
            "store_history": True,
            "allow_stdin": stdin,
            "stop_on_error": False,
        }
        request = self._client.session.msg(
            "execute_request", content, metadata={"cellId": cell} if cell else {}
        )
        self._client.shell_channel.send(request)
        return request["header"]["msg_id"]

    def next_display(self):
        """The next output that a running cell draws or redraws."""
        while "display_data" not in (message := self._client.get_iopub_msg(timeout=60))["msg_type"]:
            pass
        return message["content"]["data"]

    def finish(self, request, typed=()):
        ran, typed, places = Ran(), list(typed), {}
        while True:
            if self._client.stdin_channel.msg_ready():
                ran.prompts.append(self._client.get_stdin_msg()["content"]["prompt"])
                self._client.input(typed.pop(0))
            try:
                message = self._client.get_iopub_msg(timeout=0.05)
            except queue.Empty:
                continue
            if message["parent_header"].get("msg_id") != request:
                continue
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                ran.printed += content["text"]
            elif kind == "error":
                ran.error = f"{content['ename']}: {content['evalue']}"
                ran.traceback = content["traceback"]
            elif kind in ("display_data", "execute_result"):
                places[content.get("transient", {}).get("display_id")] = len(ran.displays)
                ran.displays.append(content["data"])
            elif kind == "update_display_data" and content["transient"]["display_id"] in places:
                ran.drafts.append(ran.displays[place := places[content["transient"]["display_id"]]])
                ran.displays[place] = content["data"]
            elif kind == "status" and content["execution_state"] == "idle":
                return ran

    def run(self, code, cell=None, typed=()):
        ran = self.finish(self.start(code, cell, stdin=bool(typed)), typed)
        assert ran.error is None, ran.error
        return ran

    def click(self, code):
        """Run code as a widget's callback does: in a comm message, outside any cell."""
        if not self._takes_clicks:
            handler = "lambda comm, message: exec(message['content']['data']['code'], globals())"
            self.run(f"__import__('comm').get_comm_manager().register_target('click', {handler})", "clicks")
            self._takes_clicks = True
        content = {"comm_id": uuid.uuid4().hex, "target_name": "click", "data": {"code": code}}
        request = self._client.session.msg("comm_open", content)
        self._client.shell_channel.send(request)
        return self.finish(request["header"]["msg_id"])

    def value(self, expression):
        return eval(self.run(f"print(repr({expression}))", "peek").printed)
