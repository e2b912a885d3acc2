"""A copy of the question that is being answered, so that a kernel that dies does not lose it.

It is a file of its own, since the log has only finished turns. The file is locked for as long as the reply
takes, so an unlocked one was left by a process that has died.
"""

import contextlib
import glob
from collections.abc import Iterator
from pathlib import Path

from lemon_widgets.storage.lines import from_line, to_line
from lemon_widgets.storage.records import Damage, Step, TurnRecord


@contextlib.contextmanager
def keeping(session_file: Path, question: TurnRecord, step: Step) -> Iterator[None]:
    """Keep a copy of the question beside the session file until the block ends."""
    import filelock

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # the question is asked even if it cannot be copied
            note = session_file.with_name(f".{session_file.name}.{question.id}.asking")
            stack.callback(_remove, note)
            stack.enter_context(filelock.FileLock(_lock_of(note), blocking=False))
            note.write_bytes(to_line(question) + to_line(step))
            stack.callback(note.unlink, missing_ok=True)  # while the lock is still held
        yield


def take_orphans(session_file: Path) -> Iterator[tuple[TurnRecord, Step]]:
    """The questions to which no reply came, because their process died."""
    for note in sorted(session_file.parent.glob(f".{glob.escape(session_file.name)}.*.asking")):
        import filelock

        with contextlib.suppress(OSError):  # which is also what a lock that is held raises
            with filelock.FileLock(_lock_of(note), blocking=False):
                lines = note.read_bytes().splitlines()
            _remove(note)
            with contextlib.suppress(Damage, ValueError):
                match list(map(from_line, lines)):
                    case [TurnRecord() as question, Step() as step]:
                        yield question, step


def _lock_of(note: Path) -> Path:
    return note.with_suffix(".held")


def _remove(note: Path) -> None:
    for file in (note, _lock_of(note)):
        with contextlib.suppress(OSError):
            file.unlink()
