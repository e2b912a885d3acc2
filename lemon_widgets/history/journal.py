"""A session's tree in memory, kept in step with its file."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from lemon_widgets.errors import SessionFileError
from lemon_widgets.events import Events
from lemon_widgets.files import locked
from lemon_widgets.history import records
from lemon_widgets.history.logfile import LogFile
from lemon_widgets.history.reading import read_into, read_session
from lemon_widgets.history.records import Damage, Record
from lemon_widgets.history.tree import Branch, Node, Tree, settings_record
from lemon_widgets.presets.settings import Settings


class Journal:
    """A record always reaches the tree. It reaches the file with the first write that succeeds."""

    def __init__(self, path: Path, events: Events, cell: str | None) -> None:
        self.path = path
        self.tree, self._file = read_session(path)
        self.branch = Branch(self.tree.head)
        self.problem: SessionFileError | None = None
        self.has_written = False
        self.on_replaced: Callable[[], None] = lambda: None
        self._events, self._cell = events, cell
        self._unsaved: list[Record] = []
        self._note_torn()

    @property
    def head(self) -> Node:
        return self.branch.head

    def add(self, *added: Record) -> None:
        """Add records to the tree. They are saved when the next `writing` block ends."""
        self._unsaved += [record for record in added if self.tree.apply(record)]

    def settings_id(self, settings: Settings) -> str:
        if settings.id not in self.tree.by_id:
            self.add(settings_record(settings))
        self.tree.settings[settings.id] = settings  # whole, with whatever the file leaves out
        self.tree.withheld[settings.id] = []
        return settings.id

    def merge(self, added: Iterable[Record]) -> None:
        """Add another tree's records, but for its state."""
        self.add(*(record for record in added if record["type"] != "state"))

    def own(self, node: Node, tree: Tree) -> Node:
        """A node of `tree` in the present tree, which is another one if the file has been replaced."""
        if node.id not in self.tree.nodes:
            self.merge(tree.records_of(Branch(node).path[1:]))
        return self.tree.nodes[node.id]

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Catch up with the file, let the block add records, and save them, all under the lock.

        A failure is kept in `problem`, for `check` to raise when the work in hand is done.
        """
        self.problem = None
        with contextlib.ExitStack() as stack:
            with self._keeping_failure():
                stack.enter_context(locked(self.path))
                self._catch_up()
            yield
            self.has_written |= bool(self._unsaved)
            if self._unsaved and not self.problem:
                with self._keeping_failure():
                    first = [] if self._file.has_header else [records.header(self._cell)]
                    self._file.append(b"".join(map(records.to_line, first + self._unsaved)))
                    self._unsaved = []

    def write(self, *added: Record) -> None:
        with self.writing():
            self.add(*added)

    def check(self) -> None:
        if self.problem:
            raise self.problem

    def refresh(self) -> None:
        """Take in what others have done to the file, and try again to save what could not be saved."""
        if self.problem:
            self.write()
            return
        try:
            if self._file.changed():
                with locked(self.path):
                    self._catch_up()
        except OSError as error:
            raise SessionFileError(f"{self.path.name} cannot be read: {error.strerror or error}.") from None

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
        ahead = any(record["type"] == "turn" or "head" in record for record in self._unsaved)
        following, count = self.head is self.tree.head and not ahead, len(self.tree.nodes)
        if not self.path.exists():
            self._events.notice(f"{self.path.name} is gone. It is written again at the next change.")
            self._file, self._unsaved = LogFile(self.path), list(self.tree.records)
            return
        if self._file.only_grew():
            try:
                read_into(self.tree, self._file)
            except SessionFileError:
                self._file = LogFile(self.path)  # so that it is read from the top once it is mended
                raise
        elif not self._read_again():
            return
        if following:
            self.branch.move(self.tree.head)
        if len(self.tree.nodes) > count:
            self._events.notice(f"{self.path.name} has new turns from another kernel or from git.", once=True)
        self._note_torn()
        self._events.changed()

    def _read_again(self) -> bool:
        """Read the file from the top. Returns whether it still begins with all that was saved."""
        tree, self._file = read_session(self.path)
        unsaved = set(map(id, self._unsaved))
        saved = [record for record in self.tree.records if id(record) not in unsaved]
        if tree.records[: len(saved)] == saved:
            with contextlib.suppress(Damage):
                for record in tree.records[len(saved) :]:
                    self.tree.apply(record)
                return True
        old, pending = self.tree, self._unsaved
        self.tree, self._unsaved = tree, []
        for record in pending:
            if record["type"] in ("turn", "history"):
                self.own(old.nodes[record["id"]], old)
        self.branch = Branch(tree.head)
        self._events.notice(
            f"{self.path.name} was changed from outside, perhaps by git. It has been read again."
        )
        self._note_torn()
        self.on_replaced()
        return False

    def _note_torn(self) -> None:
        if self._file.torn:
            self._events.notice(
                f"The last line of {self.path.name} is torn: a process died while writing it. "
                f"It is set aside, and moves to {self.path.name}.torn at the next change.",
                once=True,
            )
