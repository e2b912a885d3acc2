"""A session's records in memory, kept in step with its file."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from lemon_widgets.errors import SessionFileError
from lemon_widgets.files import locked
from lemon_widgets.presets.settings import Settings
from lemon_widgets.storage.blobs import Blobs
from lemon_widgets.storage.examples import keep_examples
from lemon_widgets.storage.lines import check_readable, to_line
from lemon_widgets.storage.logfile import LogFile, read_into, read_session
from lemon_widgets.storage.migrations.format5 import missing_clicks
from lemon_widgets.storage.nodes import Branch, Node
from lemon_widgets.storage.records import (
    SCHEMA_VERSION,
    Damage,
    HeaderRecord,
    HistoryRecord,
    Record,
    TurnRecord,
)
from lemon_widgets.storage.tree import Tree, settings_record


class Journal:
    """Adds records to the tree at once, and to the file with the first write that succeeds.

    It also reads what git or another kernel has written to the file.
    """

    def __init__(self, path: Path, cell: str | None, *, saves: bool = True) -> None:
        """Without `saves` it neither reads nor writes, and `path` is only a name."""
        self.path, self.blobs, self.saves = path, Blobs(path, saves=saves), saves
        self.tree, self._file, self._unsaved = read_session(path) if saves else (Tree(), LogFile(path), [])
        self.problem: SessionFileError | None = None
        self._cell = cell
        self._news: list[str] = []
        self.add(*missing_clicks(self.tree))
        self._note_torn()

    @property
    def is_current_format(self) -> bool:
        return self._file.version == SCHEMA_VERSION

    @property
    def unsaved(self) -> list[Record]:
        return self._unsaved

    @property
    def is_deleted(self) -> bool:
        return bool(self._file.version) and not self.path.exists()

    def take_news(self) -> list[str]:
        """Notices about outside changes to the file. Each is returned once."""
        news, self._news = self._news, []
        return news

    def add(self, *added: Record) -> None:
        """Add records to the tree. They are saved when the next `writing` block ends.

        Raises `SessionFileError`, and adds none, if one of them could not be read back from the file.
        """
        try:
            for record in added:
                if getattr(record, "id", None) not in self.tree.by_id:
                    check_readable(record)
        except Damage as damage:
            raise SessionFileError(f"This cannot be saved in {self.path.name}: {damage}.") from None
        self._unsaved += [record for record in added if self.tree.apply(record)]

    def settings_id(self, settings: Settings) -> str:
        """The id of the settings' record, which is added if it is new."""
        if settings.id not in self.tree.by_id:
            self.add(settings_record(settings))
        if self.saves and self.tree.settings[settings.id].withheld:
            keep_examples(settings)
        self.tree.settings[settings.id] = settings  # with whatever the file leaves out
        return settings.id

    def own(self, node: Node, tree: Tree) -> Node:
        """The present tree's node for one of `tree`. After the file was replaced, its branch is copied."""
        if node.id not in self.tree.nodes:
            self.add(*tree.records_of(Branch(node).path))
        return self.tree.nodes[node.id]

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Catch up with the file, let the block add records, and save them, all under the lock.

        A failure is kept in `problem`, for `check` to raise when the work in hand is done.
        """
        if not self.saves:
            yield
            self._unsaved = []
            return
        self.problem = None
        with contextlib.ExitStack() as stack:
            with self._keeping_failure():
                stack.enter_context(locked(self.path))
                self._catch_up()
            yield
            if self._unsaved and not self.problem:
                with self._keeping_failure():
                    self._append()

    def write(self, *added: Record) -> None:
        with self.writing():
            self.add(*added)

    def write_to(self, tree: Tree, *added: Record) -> None:
        """`write`, for records that refer to `tree`. If the file was replaced since, they stay in memory."""
        with self.writing():
            for record in added:
                self.add(record) if tree is self.tree else tree.apply(record)

    def check(self) -> None:
        if self.problem:
            raise self.problem

    def refresh(self) -> None:
        """Take in what others have done to the file, and try again to save what could not be saved."""
        if self.problem:
            self.write()
            return
        try:
            if self.saves and self._file.changed():
                with locked(self.path):
                    self._catch_up()
        except OSError as error:
            raise SessionFileError(f"{self.path.name} cannot be read: {error.strerror or error}.") from None

    def _append(self) -> None:
        # A file of an older format gets a second header, before its first record of the present one.
        cell = None if self._file.version else self._cell
        headers = [] if self.is_current_format else [HeaderRecord(schema_version=SCHEMA_VERSION, cell=cell)]
        self.blobs.save()
        self._file.append(b"".join(map(to_line, [*headers, *self._unsaved])))
        self.tree.headers += headers
        self._unsaved = []

    @contextlib.contextmanager
    def _keeping_failure(self) -> Iterator[None]:
        kept = "The conversation is kept in memory, and is saved as soon as that is possible."
        try:
            yield
        except OSError as error:
            self.problem = SessionFileError(
                f"{self.path.name} could not be saved: {error.strerror or error}. {kept}"
            )
        except SessionFileError as error:
            self.problem = SessionFileError(f"{error} {kept}")

    def _catch_up(self) -> None:
        if not self._file.changed():
            return
        count = len(self.tree.nodes)
        if not self.path.exists():
            self._news.append(f"{self.path.name} is gone. It is written again at the next change.")
            self._file, self._unsaved = LogFile(self.path), _without_headers(self.tree.records)
            return
        if self._file.only_grew():
            try:
                read_into(self.tree, self._file)
            except SessionFileError:
                self._file = LogFile(self.path)  # so that it is read from the top once it is mended
                raise
        elif not self._read_again():
            return
        if len(self.tree.nodes) > count:
            self._news.append(f"{self.path.name} has new turns from another kernel or from git.")
        self._note_torn()

    def _read_again(self) -> bool:
        """Read the file from the top. Returns whether it still begins with all that was saved."""
        tree, self._file, added = read_session(self.path)
        unsaved, found = (
            set(map(id, self._unsaved)),
            _without_headers(tree.records[: len(tree.records) - len(added)]),
        )
        saved = [record for record in _without_headers(self.tree.records) if id(record) not in unsaved]
        if found[: len(saved)] == saved:
            with contextlib.suppress(Damage):
                for record in found[len(saved) :]:
                    self.tree.apply(record)
                return True
        old, pending = self.tree, self._unsaved
        self.tree, self._unsaved = tree, added
        self.add(*missing_clicks(tree))
        for record in pending:
            if isinstance(record, TurnRecord | HistoryRecord):
                self.own(old.nodes[record.id], old)
        self._news.append(
            f"{self.path.name} was changed from outside, perhaps by git. It has been read again."
        )
        self._note_torn()
        return False

    def _note_torn(self) -> None:
        if self._file.torn:
            self._news.append(
                f"The last line of {self.path.name} is torn: a process died while writing it. "
                f"It is set aside, and moves to {self.path.name}.torn at the next change."
            )


def _without_headers(records: Iterable[Record]) -> list[Record]:
    return [record for record in records if not isinstance(record, HeaderRecord)]
