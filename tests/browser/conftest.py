"""Real JupyterLab in Chromium. Set LEMON_TEST_SCREENSHOTS to a folder to keep pictures of each state."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import httpx
import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import eventually, free_port

AXE = Path(__file__).parents[2] / "js" / "node_modules" / "axe-core" / "axe.min.js"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}
# The short words and numbers that are split over two lines.
BROKEN = """(root) => {
    const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), range = new Range(), found = [];
    while (texts.nextNode())
        for (const word of texts.currentNode.data.matchAll(/(?<!\\S)[A-Za-z0-9.,]{2,12}(?!\\S)/g)) {
            range.setStart(texts.currentNode, word.index);
            range.setEnd(texts.currentNode, word.index + word[0].length);
            const tops = [...range.getClientRects()].filter((box) => box.width).map((box) => box.top);
            if (Math.max(...tops) - Math.min(...tops) > 5) found.push(word[0]);
        }
    return found;
}"""

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def browser():
    names = [os.environ.get("LEMON_TEST_BROWSER", "chromium"), "chromium-browser", "google-chrome"]
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("No Chromium on PATH: install it, or name a browser in LEMON_TEST_BROWSER")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="package")
def jupyter(browser, tmp_path_factory):
    root, home, port = tmp_path_factory.mktemp("root"), tmp_path_factory.mktemp("jupyter"), free_port()
    for name, values in SETTINGS.items():
        (file := home / "settings" / f"{name}.jupyterlab-settings").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    folders = {
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "spaces",
        "JUPYTER_CONFIG_DIR": "config",
    }
    options = f"--no-browser --allow-root --ip=127.0.0.1 --port={port} --IdentityProvider.token=t --expose-app-in-browser"
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        *options.split(),
        "--LabApp.extension_manager=readonly",
        "--JupyterNotebookApp.expose_app_in_browser=True",
    ]
    env = os.environ | {name: str(home / folder) for name, folder in folders.items()}
    with (
        (home / "log").open("w") as log,
        subprocess.Popen(command, cwd=root, env=env, stdout=log, stderr=log) as server,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", params={"token": "t"}, trust_env=False, timeout=60
        ) as api,
    ):
        try:
            eventually(lambda: "is running at" in (home / "log").read_text(), 90)
            yield api, root
        finally:
            server.terminate()


class Lab:
    def __init__(self, page, api, root):
        self.page, self._api, self.folder = page, api, root / uuid.uuid4().hex[:8]
        self.folder.mkdir()
        self.panel = page.locator(".lw-workbench")
        self.bytes_received = 0
        page.on("websocket", lambda socket: socket.on("framereceived", self._count))
        self.status = self.panel.get_by_role("status")
        self.log = page.get_by_role("region", name="Conversation")

    def open(self, *cells, app="lab"):
        spec = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=spec)
        nbformat.write(notebook, self.folder / "demo.ipynb")
        self.visit("demo.ipynb", app)
        self.command("notebook:run-all-cells")

    def visit(self, name, app="lab"):
        route = f"lab/workspaces/{self.folder.name}/tree" if app == "lab" else "notebooks"
        self.page.goto(f"{self._api.base_url}/{route}/{self.folder.name}/{name}?token=t")
        self.wait_for_kernel()
        if app == "lab":
            self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def wait_for_kernel(self):
        self.page.wait_for_function(
            f"{KERNEL}?.status === 'idle' && {KERNEL}.connectionStatus === 'connected'"
        )

    def start(self, code):
        """Run code in the kernel, as a cell that is out of sight would."""
        self.page.evaluate(f"(code) => void (window.running = {KERNEL}.requestExecute({{code}}).done)", code)

    def finish(self):
        reply = self.page.evaluate("async () => (await window.running).content")
        assert reply["status"] == "ok", reply

    def run(self, code):
        self.start(code)
        self.finish()

    @contextlib.contextmanager
    def busy(self):
        """A cell blocks the kernel for as long as the block lasts."""
        flag = self.folder / "busy"
        self.start(
            "import os, time\nopen('busy', 'w').close()\nwhile os.path.exists('busy'): time.sleep(0.02)"
        )
        eventually(flag.exists)
        yield
        flag.unlink()
        self.finish()

    def _count(self, frame):
        self.bytes_received += len(frame if isinstance(frame, bytes) else frame.encode())

    def restart(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")

    def restart_and_run_all(self):
        self.restart()
        self.run_all()

    def run_all(self):
        self.command("notebook:clear-all-cell-outputs")
        self.wait_for_kernel()
        self.command("notebook:run-all-cells")

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => void jupyterapp.commands.execute(name, args)", [name, arguments]
        )

    def dark(self):
        self.command("apputils:change-theme", theme="JupyterLab Dark")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def button(self, name):
        return self.page.locator(".lw-view").get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.panel.get_by_label(label, exact=True)

    def tab(self, name):
        self.panel.get_by_role("tab", name=name).click()

    def menu(self, item):
        self.button("More preset actions").click()
        self.button(item).click()

    def pick_model(self, name):
        self.field("Model").click()
        self.panel.get_by_role("option", name=name, exact=True).click()

    def set_tool(self, name, state):
        self.field(name).get_by_role("button", name=state, exact=True).click()

    def reload(self):
        self.save()
        self.page.reload()
        self.wait_for_kernel()

    def save(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return self.saved()

    def saved(self):
        text = (self.folder / "demo.ipynb").read_text("utf-8")
        nbformat.validate(json.loads(text))
        return text

    def picked(self, label="Preset"):
        return self.field(label).locator("option:checked")

    def send(self, text):
        expect(self.button("Send")).to_be_visible()
        self.field("Message").fill(text)
        self.field("Message").press("Enter")

    def inspect(self, state, selector=".lw-workbench"):
        """Nothing is cut off, no word is broken, and axe-core finds nothing. It comes with `npm ci` in js/."""
        if folder := os.environ.get("LEMON_TEST_SCREENSHOTS"):
            self.page.wait_for_timeout(300)
            self.page.locator(selector).last.screenshot(path=Path(folder) / f"{state}.png")
        assert self.page.locator(selector).last.evaluate("box => box.scrollWidth <= box.clientWidth + 1")
        assert self.page.locator(selector).last.evaluate(BROKEN) == []
        if AXE.exists():
            if not self.page.evaluate("'axe' in window"):
                self.page.evaluate(AXE.read_text("utf-8"))
            found = self.page.evaluate("async (selector) => (await axe.run(selector)).violations", selector)
            assert [
                (v["id"], node["html"], node["failureSummary"]) for v in found for node in v["nodes"]
            ] == []


@pytest.fixture
def lab(browser, jupyter):
    api, root = jupyter
    page = browser.new_page(
        viewport={"width": 1280, "height": 800}, permissions=["clipboard-read", "clipboard-write"]
    )
    page.set_default_timeout(60_000)
    errors = []
    page.on("pageerror", lambda error: errors.append(error.stack) if "blob:" in (error.stack or "") else None)
    yield (lab := Lab(page, api, root))
    page.close()
    for session in api.get("/api/sessions").json():
        api.delete(f"/api/sessions/{session['id']}")
    for theme in root.parent.glob("jupyter*/settings/*/apputils-extension/themes*"):
        theme.unlink()
    assert errors == []
    for notebook in lab.folder.glob("*.ipynb"):
        nbformat.validate(json.loads(notebook.read_bytes()))


def connect(url, more=""):
    return f"import lemon_widgets as lw\nsession = lw.Session(base_url='{url}'{more})"


def expect_beside(message, control):
    """The message is wholly on the screen, and within a line of the control."""
    expect(message).to_be_in_viewport(ratio=1)

    def is_near():
        one, other = message.bounding_box(), control.bounding_box()
        gaps = [
            max(one[start] - other[start] - other[size], other[start] - one[start] - one[size])
            for start, size in (("x", "width"), ("y", "height"))
        ]
        return max(gaps) < 30

    eventually(is_near)
