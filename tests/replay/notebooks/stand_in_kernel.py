"""A kernel inside the test's own process, for tests that need hundreds of restarts."""

import contextlib
import io
import types
import uuid
from datetime import UTC, datetime

import IPython
import IPython.display
import pytest

import lemon_widgets as lw
from lemon_widgets.replay import kernel, site
from tests.kernel import Ran


class StandInKernel:
    """It has the methods of `tests.kernel.Kernel`, and gives the library what ipykernel would."""

    def __init__(self, cwd, env):
        self.user_ns, self.kernel, self._hooks = {}, self, []
        self.events = types.SimpleNamespace(
            callbacks={"post_run_cell": self._hooks}, register=lambda _, hook: self._hooks.append(hook)
        )
        self._sent_at = None
        self._patch = patch = pytest.MonkeyPatch()
        patch.chdir(cwd)
        for name in (
            "LEMON_BASE_URL",
            "JPY_SESSION_NAME",
            *(name for name in env if name.startswith("URL_")),
        ):
            patch.setenv(name, env.get(name, ""))
        patch.setattr(IPython, "get_ipython", lambda: self)
        patch.setattr(IPython.display, "display", self._display)
        patch.setattr(kernel, "_shared", {})
        patch.setattr(site, "_KERNEL", site._Kernel())

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for value in list(self.user_ns.values()):
            if isinstance(value, lw.Session):
                value.close()
        self._patch.undo()

    def queue_cells(self):
        """From now on, cells arrive as if they had all been sent at this moment, as Run All sends them."""
        self._sent_at = datetime.now(UTC)

    def get_parent(self):
        return self._request

    def _display(self, bundle, **options):
        displays, index = self._ran.displays, len(self._ran.displays)
        displays.append(bundle)
        return types.SimpleNamespace(update=lambda bundle, **_: displays.__setitem__(index, bundle))

    def execute(self, code, cell=None, kind="execute_request"):
        header = {"msg_id": uuid.uuid4().hex, "msg_type": kind, "date": self._sent_at or datetime.now(UTC)}
        self._request = {"header": header, "metadata": {"cellId": cell}, "content": {"code": code}}
        self._ran = ran = Ran()
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                exec(code, self.user_ns)
            except lw.LemonError as error:
                ran.error = f"{type(error).__name__}: {error}"
            for hook in self._hooks if kind == "execute_request" else ():
                hook(types.SimpleNamespace(success=not ran.error))
        ran.printed = printed.getvalue()
        return ran

    def run(self, code, cell=None):
        ran = self.execute(code, cell)
        assert ran.error is None, ran.error
        return ran

    def click(self, code):
        ran = self.execute(code, kind="comm_msg")
        assert ran.error is None, ran.error
        return ran

    def value(self, expression):
        return eval(self.run(f"print(repr({expression}))", "peek").printed)
