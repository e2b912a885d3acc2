"""Reading a saved notebook: its code cells in order, each with an id that survives a restart."""

import functools
import json
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from lemon_widgets.jsontext import fingerprint


class NotebookCell(NamedTuple):
    """A code cell. `source` is a digest of its code."""

    id: str
    source: str
    code: str

    @classmethod
    def of(cls, code: str, cell_id: str | None = None) -> "NotebookCell":
        """A cell with no id of its own is known by its code."""
        code = code.strip()
        source = fingerprint(code)[:8]
        return cls(cell_id or f"#{source}", source, code)

    def completes(self, top: "NotebookCell", source: str | None) -> bool:
        """Whether `top` and this cell are the halves of the code `source`. A split drops the blank lines at the cut."""
        return any(
            NotebookCell.of(top.code + "\n" * count + self.code).source == source for count in (1, 2, 3)
        )


class Notebook:
    """A saved .ipynb file. `stamp` tells one save from another, and `index` gives a cell's place."""

    def __init__(self, path: Path, modified: int, document: Any) -> None:
        self.path, self.stamp = path, fingerprint(modified)[:6]
        self.cells: list[NotebookCell] = []
        self.has_ids = False
        self.is_papermill_output = False
        try:
            self._read(document)
        except (LookupError, TypeError, AttributeError):
            self.cells = []
        self.index = {cell.id: index for index, cell in enumerate(self.cells)}

    def _read(self, document: Any) -> None:
        copies: Counter[str] = Counter()
        for saved in document["cells"]:
            if saved.get("cell_type", "code") == "code" and (code := "".join(saved["source"]).strip()):
                cell = NotebookCell.of(code, saved.get("id"))
                self.cells.append(cell._replace(id=cell.id + "'" * copies[cell.id]))
                self.has_ids |= "id" in saved
                copies[cell.id] += 1
        run = document.get("metadata", {}).get("papermill") or {}
        self.is_papermill_output = (
            Path(run.get("output_path") or "").name
            == self.path.name
            != Path(run.get("input_path") or "").name
        )

    @property
    def name(self) -> str:
        return self.path.stem

    def in_order(self, cells: list[str]) -> list[str]:
        """These ids, with those that the notebook has in its own order. The others keep their places."""
        saved = iter(sorted(filter(self.index.__contains__, cells), key=self.index.__getitem__))
        return [next(saved) if cell in self.index else cell for cell in cells]

    def with_source(self, source: str | None) -> list[NotebookCell]:
        return [cell for cell in self.cells if cell.source == source]


def read_notebook(path: Path) -> Notebook | None:
    """The notebook, or None if there is no such file. One that cannot be parsed has no cells."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return _read(path, status.st_mtime_ns, status.st_size)


def notebooks_in(folder: Path) -> list[Notebook]:
    return [notebook for path in sorted(folder.glob("*.ipynb")) if (notebook := read_notebook(path))]


@functools.lru_cache(maxsize=64)
def _read(path: Path, modified: int, _size: int) -> Notebook:
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        document = None
    return Notebook(path, modified, document)
