"""Run a program until this process's standard input closes, then end it and its children.

The kernel holds the other end of that pipe. The system closes it however the kernel ends, so the
engine never outlives it. This file runs as a script, with the standard library alone.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading


def main() -> None:
    child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, start_new_session=True)

    def end_all(*_signal: object) -> None:
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(child.pid)], check=False)
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        end_all()

    signal.signal(signal.SIGTERM, end_all)
    threading.Thread(target=watch, daemon=True).start()
    child.wait()
    end_all()  # a model runner survives a server that was killed


if __name__ == "__main__":
    main()
