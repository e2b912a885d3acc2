"""`lemon-widgets map`: a preset's task over a table in a file."""

import sys
import time
from pathlib import Path

from lemon_widgets.attachments.files import WORKBOOKS, reading, suffix_of
from lemon_widgets.errors import LemonError
from lemon_widgets.presets.importers import parse_presets
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.template import Template
from lemon_widgets.session.facade import Session
from lemon_widgets.storage.preset_file import PresetStore
from lemon_widgets.tables.files import TableFile, read_table
from lemon_widgets.tables.writing import WRITTEN, check_writable, write_table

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
    names = Template(preset.prompt).names
    table = _read(source, names)
    for note in table.notes:
        _say(note)
    if not table.rows:
        raise LemonError(f"{source.name} has no rows.")
    # A column answers to a name in another letter case, if only one does.
    alike = {name: [each for each in table.names if each.casefold() == name.casefold()] for name in names}
    aliases = {name: found[0] for name, found in alike.items() if len(found) == 1}
    rows = [row | {name: row.get(column) for name, column in aliases.items()} for row in table.rows]
    with Session(target.name, directory=target.parent, base_url=base_url, model=model) as session:
        if not sys.stderr.isatty():  # a terminal has a line that updates itself
            _log_progress(session)
        if not model:
            _name_model(session)
        mapped = session.map(rows, preset=preset, into=into)
    given = {*table.names, *aliases}
    added = [{name: value for name, value in row.items() if name not in given} for row in mapped]
    errors = [error for *_, error in map(dict.values, added) if error is not None]
    if len(errors) == len(added) and target.exists():
        raise LemonError(
            f"No row has a result, so {target.name} is left as it was. The first error: {errors[0]}"
        )
    write_table(target, table, added)
    _say(f"Wrote {target}: {len(added) - len(errors):,} of {len(added):,} rows have a result.")
    return 1 if errors else 0


def _read(path: Path, wanted: list[str]) -> TableFile:
    if (suffix := suffix_of(path.name)) not in (*WRITTEN, *WORKBOOKS):
        raise LemonError(f"{path.name} is not a CSV, Excel, Parquet or JSON Lines file, by its name.")
    try:
        data = path.read_bytes()
    except OSError as error:
        raise LemonError(f"{path} cannot be read: {error.strerror}.") from None
    with reading(path.name, suffix):
        return read_table(path.name, data, suffix, wanted)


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


def _name_model(session: Session) -> None:
    """Say which model was picked, once it is known, and again if another takes its place."""
    named = None

    def name() -> None:
        nonlocal named
        if (picked := session.snapshot().model_name) and picked != named:
            _say(f"Model: {(named := picked)}. To choose another, pass --model.")

    session.watch(name)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
