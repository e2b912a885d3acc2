"""Reading and writing files, also by two kernels at once."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from lemon_widgets.jsontext import fingerprint

_LOCK_SECONDS = 30


def cache_folder() -> Path:
    import platformdirs  # like filelock, it is not needed to open a session

    return Path(os.environ.get("LEMON_CACHE_DIR") or platformdirs.user_cache_path("lemon-widgets"))


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock for `path`. It lives in the cache, to keep the user's folder clean.

    Raises `OSError`, also when the wait is too long.
    """
    import filelock

    with contextlib.ExitStack() as stack:
        lock = cache_folder() / "locks" / fingerprint(str(path.resolve()))
        try:
            lock.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(lock, timeout=_LOCK_SECONDS))
        except filelock.Timeout:
            raise
        except OSError:  # there is no home folder, or the cache is another user's
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(
                filelock.FileLock(path.with_name(f".{path.name}.lock"), timeout=_LOCK_SECONDS)
            )
        yield


def filled(data: bytes) -> bytes:
    """Refuse an empty file by name, where a JSON parser would only expect a value on line 1."""
    if not data.strip():
        raise ValueError("it is empty")
    return data


def write_whole(path: Path, data: bytes) -> None:
    """Replace a file in one step, so that a reader or a crash never finds half of it. It keeps its mode."""
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            with contextlib.suppress(OSError):  # the file is new, or this file system has no modes
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
