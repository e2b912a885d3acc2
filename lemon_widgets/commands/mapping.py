"""`lemon-widgets map`: a preset's task over a table in a file."""

import sys
import time
from pathlib import Path

from lemon_widgets.commands.table_files import check_writable, read_table, write_table
from lemon_widgets.errors import LemonError
from lemon_widgets.presets.importers import parse_presets
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.template import Template
from lemon_widgets.session.facade import Session
from lemon_widgets.storage.preset_file import PresetStore

_PROGRESS_SECONDS = 5


def map_file(
    wanted: str, source: Path, target: Path, base_url: str | None, model: str | None, into: str
) -> int:
    """Returns the exit status. The session file beside the output is what a second run resumes from."""
    preset = _preset(wanted)
    if not preset.prompt:
        raise LemonError(
            f'{preset.name} has no prompt for tables. Give it one, such as "Label: {{text}}", and save it.'
        )
    check_writable(target)
    if target.resolve() == source.resolve():
        raise LemonError("The output would replace the input. Give it another name.")
    table = read_table(source, set(Template(preset.prompt).names))
    if not table.rows:
        raise LemonError(f"{source.name} has no rows.")
    for notice in table.notices:
        _say(notice)
    with Session(target.name, directory=target.parent, base_url=base_url, model=model) as session:
        if not sys.stderr.isatty():  # a terminal has a line that updates itself
            _log_progress(session)
        mapped = session.map(table.rows, preset=preset, into=into)
    added = [{name: value for name, value in row.items() if name not in table.names} for row in mapped]
    write_table(target, table, added)
    error = list(added[0])[-1]
    failed = sum(row[error] is not None for row in added)
    _say(f"Wrote {target}: {len(added) - failed:,} of {len(added):,} rows have a result.")
    return 1 if failed else 0


def _preset(wanted: str) -> Preset:
    if not (path := Path(wanted).expanduser()).is_file():
        return PresetStore(Path.cwd()).find(wanted)
    found, left_out = parse_presets(path.read_bytes(), path.name)
    if len(found) != 1:
        raise LemonError(f"{path.name} holds {len(found):,} presets. Give a file with one, or a saved name.")
    for sentence in left_out:
        _say(f"{path.name}: {sentence}")
    return found[0]


def _log_progress(session: Session) -> None:
    due = 0.0

    def log() -> None:
        nonlocal due
        if time.monotonic() > due and (progress := session.snapshot().progress) and progress.total:
            due = time.monotonic() + _PROGRESS_SECONDS
            _say(str(progress))

    session.watch(log)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
