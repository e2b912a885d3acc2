"""The engine's process, which the sessions of one kernel share."""

import asyncio
import atexit
import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

from lemon_widgets.backends.embedded import watchdog
from lemon_widgets.backends.embedded.install import install_program, installed_program
from lemon_widgets.backends.http import Http
from lemon_widgets.backends.ollama import numbers_of
from lemon_widgets.errors import LemonError, Unreachable
from lemon_widgets.files import cache_folder
from lemon_widgets.status import Report, Status

_START_POLLS = 1200
# An earlier Ollama cuts long prompts, or has no logprobs.
_OLDEST = (0, 12, 11)
# What a program, its GPU and its downloads need. Settings such as OLLAMA_ORIGINS are meant for the user's own server.
_INHERITED = re.compile(
    r"PATH(EXT)?|SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PROGRAM(FILES|DATA)|TE?MP|TMPDIR|LANG|LC_\w+|TZ|(DY)?LD_LIBRARY_PATH"
    r"|(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)"
    r"|OLLAMA_(VULKAN|IGPU_ENABLE|LLM_LIBRARY|SCHED_SPREAD|GPU_OVERHEAD)|GPU_DEVICE_ORDINAL|(CUDA|HIP|ROCM)_PATH"
    r"|(CUDA|HIP|ROCR|GGML_VK)_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|HSA_OVERRIDE_GFX_VERSION(_\d+)?"
    r"|VK_(ICD_FILENAMES|(ADD_)?DRIVER_FILES)|GGML_CUDA_ENABLE_UNIFIED_MEMORY",
    re.IGNORECASE,
)


def models_folder() -> Path:
    return cache_folder() / "models"


class Engine:
    def __init__(self) -> None:
        self.users: set[object] = set()
        self._process: subprocess.Popen[bytes] | None = None
        self._http: Http | None = None
        self._lock = asyncio.Lock()
        atexit.register(self._end_process)

    async def is_running(self) -> bool:
        if self._http is None or self._process is None or self._process.poll() is not None:
            return False
        # The process is the watchdog, which outlives a killed engine by a moment. The port does not.
        address = urlsplit(self._http.root)
        try:
            _, connection = await asyncio.open_connection(address.hostname, address.port)
        except ConnectionError:
            return False
        connection.close()
        return True

    async def server(self, status: Status) -> Http:
        """The running engine. It is installed and started if need be, also after it has died."""
        async with self._lock:
            if self._http is None or not await self.is_running():
                await self.stop()
                with status.working("Starting the embedded engine") as report:
                    self._http = await self._start_recent(report)
            return self._http

    async def _start_recent(self, report: Report) -> Http:
        if program := shutil.which("ollama"):
            self._http = http = await self._start(program)
            version = str((await http.probe("/api/version")).get("version"))
            if numbers_of(version) >= _OLDEST:
                return http
            await self.stop()
        return await self._start(installed_program() or await install_program(report))

    async def stop(self) -> None:
        self._end_process()
        http, self._http = self._http, None
        if http:
            await http.close()

    def _end_process(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()
            if sys.platform != "win32":
                process.terminate()  # a forked child of the kernel may hold the pipe open
            process.wait()

    async def _start(self, program: str) -> Http:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        http = Http(f"http://{address}")
        with tempfile.TemporaryFile("a+b") as log:
            try:
                self._process = process = _spawn(program, address, log)
                for _ in range(_START_POLLS):
                    if process.poll() is not None:
                        break
                    with contextlib.suppress(Unreachable):
                        await http.probe("/api/version")
                        return http
                    await asyncio.sleep(0.05)
                log.seek(0)
                tail = log.read()[-600:].decode(errors="replace")
                raise LemonError(f"The embedded engine ({program}) did not start. Its log ends:\n{tail}")
            except BaseException:
                self._end_process()
                await http.close()
                raise


def _spawn(program: str, address: str, log: IO[bytes]) -> "subprocess.Popen[bytes]":
    settings = {
        "OLLAMA_HOST": address,
        "OLLAMA_MODELS": str(models_folder()),
        "OLLAMA_KEEP_ALIVE": "-1",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",  # another kernel's engine may be downloading into the same folder
        # It writes a key and logs there.
        **dict.fromkeys(["HOME", "USERPROFILE", "LOCALAPPDATA"], str(cache_folder())),
    }
    try:
        models_folder().mkdir(parents=True, exist_ok=True)
        return subprocess.Popen(
            [sys.executable, "-I", watchdog.__file__, program, "serve"],
            env={name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)} | settings,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Jupyter interrupts the kernel's whole process group
        )
    except OSError as error:
        raise LemonError(f"The embedded engine could not be started: {error}") from None


ENGINE = Engine()
