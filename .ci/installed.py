"""The main job, from an installed package, in an empty folder."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx

import lemon_widgets as lw

package = Path(lw.__file__).parent
assert package.is_relative_to(sys.prefix)
assert (package / "py.typed").exists()

model = "HuggingFaceTB/SmolLM2-135M-Instruct"
subprocess.run(["lemon-widgets", "check", "--base-url", "embedded", "--model", model], check=True)
with lw.Session(base_url="embedded", model=model) as session:
    lw.Workbench(session).close()

with socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    port = probe.getsockname()[1]
Path("tools.ipynb").write_text("mine")
options = [
    "--no-browser",
    "--allow-root",
    f"--port={port}",
    "--IdentityProvider.token=t",
    "--log-level=ERROR",
]
with subprocess.Popen(["lemon-widgets", "lab", *options]) as lab:
    try:
        for _ in range(120):
            time.sleep(0.5)
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
        page = httpx.get(
            f"http://127.0.0.1:{port}/lab/tree/quickstart.ipynb?token=t", trust_env=False, timeout=60
        )
    finally:
        lab.terminate()
assert "anywidget" in page.raise_for_status().text
assert (Path("tools.ipynb").read_text(), Path("quickstart.ipynb").exists()) == ("mine", True)
