"""A session file's records in memory: the tree of turns, and an index of each other kind of record."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lemon_widgets.errors import PresetError
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.presets.preset import Preset, as_data
from lemon_widgets.presets.settings import Settings, same_model, shareable, short_name
from lemon_widgets.storage import records
from lemon_widgets.storage.answers import Answer
from lemon_widgets.storage.examples import has_private_examples
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import Damage, Record, Step


class Tree:
    def __init__(self) -> None:
        self.root = Node(None, None)
        self.records: list[Record] = []
        self.by_id: dict[str, records.Identified] = {}
        self.nodes: dict[str | None, Node] = {None: self.root}
        self.settings: dict[str, Settings] = {}
        self.summaries: dict[str, records.SummaryRecord] = {}
        # By their key, oldest first.
        self.summaries_for: dict[str | None, list[records.SummaryRecord]] = defaultdict(list)
        self.compactions: list[records.CompactionRecord] = []
        self.corrected: dict[str, records.CompactionRecord] = {}  # those with a summary that the user wrote
        self.undos: list[records.Undo] = []
        # For each edit of the summary, the turns that were asked right after it.
        self.edited: dict[str, list[Node]] = defaultdict(list)
        # By their key, oldest first, without those that a renewal has replaced.
        self.answers: dict[str, list[Answer]] = defaultdict(list)
        self.has_migrated_answers = False
        self.renewals: list[records.Renewal] = []
        self.uses: dict[str, set[str]] = {}
        self.questions: dict[str, records.QuestionRecord] = {}
        self.corrections: list[records.Correction] = []
        self.exports: set[str] = set()
        self.titles: dict[str | None, str] = {}  # by where their conversation begins
        self._batches: dict[str, records.BatchRecord] = {}
        self._inputs: dict[str, records.InputRecord] = {}
        self.vectors: list[records.VectorsRecord] = []
        self.vector_places: dict[str, list[int]] = {}  # by the digest of a text
        self.predictions: dict[str, list[records.PredictionsRecord]] = defaultdict(list)  # by their key
        self.speeds: list[records.SpeedRecord] = []
        self.tunings: list[records.TuningRecord] = []
        self.media: list[records.MediaRecord] = []
        # In the order in which they were last recorded. The last one gives the session's saved state.
        self.steps: dict[str, Step] = {}
        self.clicks: list[Step] = []
        self.withdrawn: set[str] = set()
        self.cells: dict[str, Step] = {}  # the last step of each cell that has made a call
        self.clicked: dict[str, records.ClickedRecord] = {}  # by place
        self.off: dict[str, records.OffRecord] = {}  # by tool
        self.defaults: Settings | None = None
        self.headers: list[records.HeaderRecord] = []
        self._handlers: dict[str, Callable[[Any], object]] = {
            "turn": self._on_turn,
            "history": self._on_node,
            "step": self._on_step,
            "settings": self._on_settings,
            "summary": self._on_summary,
            "compaction": self._on_compaction,
            "undo": self.undos.append,
            "batch": self._on_batch,
            "input": lambda record: self._inputs.setdefault(record.id, record),
            "answer": self._on_answer,
            "renewal": self._on_renewal,
            "uses": self._on_uses,
            "export": lambda record: self.exports.add(record.id),
            "title": lambda record: self.titles.update({record.start: record.text}),
            "question": lambda record: self.questions.setdefault(record.id, record),
            "correction": self._on_correction,
            "schema": lambda _record: None,  # it is looked up in `by_id`
            "vectors": self._on_vectors,
            "predictions": lambda record: self.predictions[record.key].append(record),
            "speed": self.speeds.append,
            "tuning": self.tunings.append,
            "media": self.media.append,
            "defaults": self._on_defaults,
            "withdrawal": lambda record: self.withdrawn.add(record.call),
            "clicked": self._on_clicked,
            "off": self._on_off,
            "lemon-session": self.headers.append,
        }

    @property
    def last_step(self) -> Step | None:
        return next(reversed(self.steps.values()), None)

    def model_of(self, answer: Answer) -> str:
        return self.settings[answer.batch.settings].model or ""

    def schema_id(self, recorded: str | None) -> str | None:
        """The digest of a recorded schema, with the order of its fields. None if the file does not hold it."""
        record = self.by_id.get(recorded or "")
        return fingerprint(record.schema, ordered=True) if isinstance(record, records.SchemaRecord) else None

    def run_to(self, step: Step | None) -> list[Step]:
        """The steps that led to `step`, and itself."""
        steps = []
        while step:
            steps.append(step)
            step = self.steps[step.after] if step.after else None
        return steps[::-1]

    def apply(self, record: Record) -> bool:
        """Add a checked record, unless it is here already. Raises `Damage` if it refers to nothing."""
        key = None if type(record) is Step else getattr(record, "id", None)
        if key in self.by_id:
            # A shared copy begins at its last `history` record, which then has no parent.
            if self.by_id[key] != record and record.type not in ("settings", "history"):
                raise Damage(f"another record has the id {key!r:.40}")
            return False
        try:
            self._handlers[record.type](record)
        except KeyError as missing:
            raise Damage(f"it refers to {missing!s:.40}, which no earlier line defines") from None
        if key is not None:
            self.by_id[key] = record  # type: ignore[assignment]
        self.records.append(record)
        return True

    def _on_node(self, record: records.TurnRecord | records.HistoryRecord) -> Node:
        parent = self.nodes[record.parent]
        node = self.nodes[record.id] = Node(record, parent)
        parent.children.append(node)
        return node

    def _on_turn(self, record: records.TurnRecord) -> None:
        if reply := record.reply:
            _ = [
                self.settings[key or reply.settings]
                for key in (None, reply.answered_under, reply.next_settings)
            ]
        node = self._on_node(record)
        for edit in reply.edits if reply else ():
            self.edited[edit].append(node)

    def _on_step(self, step: Step) -> None:
        _ = self.nodes[step.head], step.after and self.steps[step.after]
        _ = step.settings and self.settings[step.settings]
        # A step that is made again is recorded again. Its first record is kept, so steps cannot form a cycle.
        self.steps[step.id] = self.steps.pop(step.id, step)
        if step.click:
            self.clicks.append(step)
        elif step.cell:
            self.cells[step.cell] = step

    def _on_clicked(self, record: records.ClickedRecord) -> None:
        _ = [self.settings[each.settings] for each in (record.code, record.under) if each.settings]
        self.clicked[record.place] = record

    def _on_off(self, record: records.OffRecord) -> None:
        self.off[record.tool] = record
        if not record.off:
            del self.off[record.tool]

    def _on_settings(self, record: records.SettingsRecord) -> None:
        try:
            preset, withheld = shareable(Preset(**record.preset))
        except PresetError as error:
            raise Damage(str(error)) from None
        self.settings[record.id] = Settings(
            record.model, preset, (*withheld, *record.withheld), record.effect
        )

    def _on_defaults(self, record: records.Defaults) -> None:
        self.defaults = self.settings[record.settings]

    def _on_summary(self, record: records.SummaryRecord) -> None:
        if self.nodes[record.first].depth > self.nodes[record.last].depth:
            raise Damage("its last turn comes before its first")
        self.summaries[record.id] = record
        self.summaries_for[record.key].append(record)

    def _on_compaction(self, record: records.CompactionRecord) -> None:
        _ = [self.nodes[key] for key in (record.at, record.through, record.stubs_through)]
        if [self.summaries[key].by for key in record.summaries] == ["user"]:
            self.corrected[record.id] = record
        self.compactions.append(record)

    def _on_correction(self, record: records.Correction) -> None:
        _ = record.question and self.questions[record.question]
        self.corrections.append(record)

    def _on_uses(self, record: records.UsesRecord) -> None:
        if not record.more:
            self.uses[record.place] = set()
        self.uses.setdefault(record.place, set()).update(record.ids)

    def _on_vectors(self, record: records.VectorsRecord) -> None:
        for digest in record.texts:
            self.vector_places.setdefault(digest, []).append(len(self.vectors))
        self.vectors.append(record)

    def _on_batch(self, record: records.BatchRecord) -> None:
        _ = self.settings[record.settings]
        self._batches[record.id] = record
        self.has_migrated_answers |= record.server is None

    def _on_answer(self, record: records.AnswerRecord) -> None:
        given = self._inputs[record.input] if record.input else None
        self.answers[record.key].append(Answer(record, self._batches[record.batch], given))

    def _on_renewal(self, renewal: records.Renewal) -> None:
        def is_replaced(answer: Answer) -> bool:
            is_there = answer.batch.server in (renewal.server, None) and answer.batch.after == renewal.after
            return is_there and any(same_model(model, self.model_of(answer)) for model in renewal.models)

        self.renewals.append(renewal)
        for key in self.answers.keys() & renewal.keys:
            self.answers[key] = [answer for answer in self.answers[key] if not is_replaced(answer)]

    def records_of(self, nodes: Iterable[Node]) -> Iterator[records.Identified]:
        """The records of some nodes, each after the settings that it needs."""
        for node in nodes:
            if reply := node.reply:
                yield from (
                    self.by_id[key]
                    for key in (reply.settings, reply.answered_under, reply.next_settings)
                    if key
                )
                yield from [self.by_id[reply.schema]] if reply.schema in self.by_id else ()
            if node.record:
                yield node.record


def settings_record(settings: Settings) -> records.SettingsRecord:
    """The settings as a session file stores them, without keys, paths, addresses and private examples."""
    preset, withheld = shareable(settings.preset)
    if has_private_examples(preset):
        preset, withheld = preset.replace(examples=None), [*withheld, "examples"]
    left_out = (*withheld, *settings.withheld)
    return records.SettingsRecord(
        id=settings.id,
        model=settings.model and short_name(settings.model),
        preset=as_data(preset),
        withheld=left_out,
        effect=settings.digest if left_out else None,
    )
