"""Which question a column of labels answers. A table cannot carry that, so the session remembers what `map` has made."""

import hashlib
import re
import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lemon_widgets.calls.state import State
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.presets.examples import as_json
from lemon_widgets.schemas.labels import name_of
from lemon_widgets.storage.lines import named
from lemon_widgets.storage.records import QuestionRecord
from lemon_widgets.tables.frames import Table, column

DEFAULT_COLUMN = "reply"

_COLUMNS_KEPT = 50
_ANSWERS_TO_ANYTHING = {"yes", "no", "true", "false", "null", "none", "maybe", "unknown", "unsure", "other"}
_SUFFIXES = ("confidence", "checked", "by")


class MappedColumn(NamedTuple):
    """A column as `map` has made it."""

    question: QuestionRecord
    # The columns that the prompt used, in the question's order.
    inputs: Sequence[Sequence[Any]]
    answers: Sequence[Any]
    # The right answer of each row that is among the preset's examples.
    examples: Mapping[int, Any]
    # The `id` of the table that it was returned in.
    table: int


_mapped: "weakref.WeakKeyDictionary[State, deque[MappedColumn]]" = weakref.WeakKeyDictionary()


def question_of(
    name: str, inputs: Sequence[str], labels: Sequence[Any] | None, prompt: str
) -> QuestionRecord:
    """The prompt is no part of a question, so that it can be reworded, where the column's name or the labels say what is asked."""
    words = (re.sub(r"[\W\d_]", "", name_of(label)).casefold() for label in labels or ())
    is_telling = name != DEFAULT_COLUMN or any(
        len(word) > 1 and word not in _ANSWERS_TO_ANYTHING for word in words
    )
    own = None if labels is None else tuple(labels)
    wording = None if is_telling else fingerprint(prompt)
    return named(QuestionRecord(id="", column=name, values=tuple(sorted(inputs)), labels=own, prompt=wording))


def remember(state: State, made: MappedColumn) -> None:
    _mapped.setdefault(state, deque(maxlen=_COLUMNS_KEPT)).appendleft(made)


class ColumnOrigin(NamedTuple):
    """Where a table's column comes from. Without a `map` that made it, all other columns count as the question's inputs."""

    question: QuestionRecord
    is_mapped: bool = False
    # By the digest of a row: the answer that `map` gave, and the right one if the row was an example.
    answers: Mapping[str, Any] = {}
    examples: Mapping[str, Any] = {}

    def takes(self, other: QuestionRecord, label: Any, given: Sequence[Any]) -> bool:
        """Whether a correction to the `other` question holds for this column, whose labels are `given`."""
        own = self.question
        if other.column != own.column:
            return False
        if other.labels is None and not other.prompt:  # nothing more is known of it
            return own.labels is None or label is None or label in own.labels
        if not self.is_mapped:
            return not other.prompt and all(
                each in (other.labels or ()) for each in given if each is not None
            )
        fewer, more = sorted([own.labels or (), other.labels or ()], key=len)
        # A label that the other question offered and this one does not is dropped. One that the user added stays.
        is_offered = (
            own.labels is None or label is None or label in own.labels or label not in (other.labels or ())
        )
        return (
            (own.values, own.prompt) == (other.values, other.prompt)
            and is_offered
            and all(each in more for each in fewer)
        )


def origin_of(state: State, data: Any, table: Table, name: str, given: Sequence[Any]) -> ColumnOrigin:
    """Of the columns of that name that `map` has made of such rows, the one with most of the `given` answers."""
    found = []
    for made in _mapped.get(state, ()):
        question = made.question
        if question.column == name and set(question.values) <= set(table.names):
            digests = row_digests(made.inputs)
            answers = dict(zip(digests, map(as_json, made.answers), strict=True))
            own = zip(row_digests([column(table, key) for key in question.values]), given, strict=True)
            if same := sum(digest in answers and answers[digest] == label for digest, label in own):
                examples = {digests[row]: answer for row, answer in made.examples.items()}
                found.append(
                    ((same, made.table == id(data)), ColumnOrigin(question, True, answers, examples))
                )
            if made.table == id(data) and same == len(table):
                break
    if found:
        return max(found, key=lambda each: each[0])[1]
    return ColumnOrigin(
        named(QuestionRecord(id="", column=name, values=tuple(sorted(own_columns(table, name)))))
    )


def own_columns(table: Table, name: str) -> list[str]:
    """The columns beside the labels, without those that a model or a review has made, as far as their names tell."""
    made = {
        name,
        *(key.rpartition("_")[0] for key in table.names if key.endswith(("_confidence", "_checked"))),
    }
    made |= {"error", f"{name}_error", *(f"{key}_{end}" for key in made for end in _SUFFIXES)}
    return [key for key in table.names if key not in made]


def row_digests(columns: Sequence[Sequence[Any]]) -> list[str]:
    """One digest for each row, so that no single value can be looked up in a session file."""
    return [fingerprint(list(map(_digest, row))) for row in zip(*columns, strict=True)]


def _digest(value: Any) -> str:
    """The same for a value in any library's table, and after git or a CSV file has changed its line ends."""
    try:
        text = value if isinstance(value, str) else name_of(as_json(value))
    except ValueError:
        text = hashlib.sha256(value.tobytes()).hexdigest() if hasattr(value, "tobytes") else str(value)
    return fingerprint(" ".join(text.split()))[:12]
