"""A classifier's predictions for a call's rows: from the session file, or else by fitting it and embedding the rows.

The file gets each row's probabilities under a digest, and neither its text nor its vector.
"""

import functools
import math
import time
import weakref
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from lemon_widgets.calls.call import Call
from lemon_widgets.calls.lookup import Recorded, look_up
from lemon_widgets.calls.progress import Meter
from lemon_widgets.calls.state import State
from lemon_widgets.errors import Unreachable
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.labels.combining import Prediction
from lemon_widgets.loop import in_thread
from lemon_widgets.media.embedding_model import EmbeddingModel
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import same_model, short_name
from lemon_widgets.provenance import ModelIdentity
from lemon_widgets.replay.selection import ReplayMode
from lemon_widgets.storage.records import PredictedRow, PredictionsRecord, new_id

if TYPE_CHECKING:
    from lemon_widgets.context.nearest import Matrix
    from lemon_widgets.labels.classifier import Classifier

BY_WORDS = "The classifier goes by words alone. With an embedding_model it also goes by meaning, and is right more often."

_ROWS_A_RECORD = 512
_LABELS_KEPT = 8

# Each session's last classifier, so that a loop of calls fits it once.
_fitted: "weakref.WeakKeyDictionary[State, tuple[object, Classifier]]" = weakref.WeakKeyDictionary()


class TrainingSet(NamedTuple):
    """What a classifier learns from: texts, the place of each one's label, and the names of all labels."""

    texts: Sequence[str]
    labels: Sequence[int]
    names: Sequence[str]


class Predictor:
    """Finds or makes the predictions of one preset. All of them are by the same embedding model."""

    def __init__(self, call: Call, preset: Preset, examples: TrainingSet) -> None:
        self._call, self._state, self._examples = call, call.state, examples
        self._nearest = (preset.nearest or 0) if preset.ask_share else 0
        # Fitted weights suit only the classifier that they were fitted for, so such a preset names its own model.
        self._model = preset.embedding_model or (None if preset.label_weights else call.state.embedding_model)
        self._may_pick = not (self._model or preset.label_weights)
        # A salt for the rows' digests. The file does not hold it, so nobody can test a guess at a row's text.
        self._secret = fingerprint(examples)
        self._key = fingerprint([self._secret, self._nearest])
        self._new: set[str] = set()

    async def predictions(
        self,
        texts: Sequence[str],
        hidden: Sequence[Collection[int]],
        mode: ReplayMode,
        *,
        partly: bool = False,
    ) -> list[Prediction | None]:
        """One for each text, by a fit without its `hidden` examples. With `partly`, just those that are recorded."""
        digests = [
            fingerprint([self._secret, text, *sorted(own)])[:12]
            for text, own in zip(texts, hidden, strict=True)
        ]
        rows = {digest: (text, own) for digest, text, own in zip(digests, texts, hidden, strict=True)}
        known = self._recorded(rows) if mode else []
        if partly:
            records = next(_by_source(known), [])
        else:
            whole = (
                Recorded(alike, alike[0].model, alike[0].provenance, alike[0].server)
                for alike in _by_source(known)
                if not _missing(rows, alike)
            )
            ask = functools.partial(self._complete, rows, known)
            records = await look_up(self._state, mode, whole, ask, lacking=_lacking) if rows else []
        self._call.note_used(records, is_new=bool(self._new))
        holders = {digest: record for record in reversed(records) for digest in record.rows}
        return [
            self._prediction(holders[digest], digest) if digest in holders else None for digest in digests
        ]

    def _prediction(self, record: PredictionsRecord, digest: str) -> Prediction:
        rank, likeliest, nearest = record.rows[digest]
        return Prediction(
            rank, dict(likeliest), nearest, record.seconds, record.model, record.id not in self._new
        )

    def _recorded(self, rows: Collection[str]) -> list[PredictionsRecord]:
        """The latest first."""
        return [
            record
            for record in reversed(self._call.tree.predictions.get(self._key, ()))
            if (record.picked if self._may_pick else same_model(record.model, self._model))
            and any(digest in rows for digest in record.rows)
        ]

    async def _complete(
        self, rows: dict[str, tuple[str, Collection[int]]], known: list[PredictionsRecord]
    ) -> list[PredictionsRecord]:
        """The records that suit the server's embedding model, and new ones for the other rows."""
        name = await self._picked() if self._may_pick else self._model
        model = await EmbeddingModel.found(self._state, name) if name else None
        if not name and self._may_pick:
            self._state.status.notice(BY_WORDS, once=True)
        records = [
            record
            for record in known
            if same_model(record.model, model and model.name)
            and (not model or model.suits(record.server, record.provenance or ModelIdentity()))
        ]
        missing, meter = _missing(rows, records), Meter("Classifying", "rows")
        if not missing:
            return records
        with meter.shown(self._state.status, len(rows), len(missing)):
            classifier = await self._classifier(model)
            meter.begin()
            for start in range(0, len(missing), _ROWS_A_RECORD):
                some = missing[start : start + _ROWS_A_RECORD]
                records.append(
                    await self._predict(classifier, model, {each: rows[each] for each in some}, meter)
                )
        if model:
            await model.tell_of_unloading()
        return records

    async def _picked(self) -> str | None:
        try:
            return (await self._state.runtime.server.connect()).default_embedding_model
        except Unreachable:  # the library's own engine, which alone has a default, is always reached
            return None

    async def _classifier(self, model: EmbeddingModel | None) -> "Classifier":
        basis, (texts, labels, names) = (self._secret, model and (model.name, model.identity)), self._examples
        if self._state not in _fitted or _fitted[self._state][0] != basis:
            vectors = await _vectors(model, texts, None)

            def fit() -> "Classifier":
                from lemon_widgets.labels.classifier import Classifier  # a replay does without scikit-learn

                return Classifier(texts, labels, len(names), vectors)

            _fitted[self._state] = basis, await in_thread(fit)
        return _fitted[self._state][1]

    async def _predict(
        self,
        classifier: "Classifier",
        model: EmbeddingModel | None,
        rows: dict[str, tuple[str, Collection[int]]],
        meter: Meter,
    ) -> PredictionsRecord:
        began, texts, hidden = time.perf_counter(), *zip(*rows.values(), strict=True)
        vectors = await _vectors(model, texts, meter)
        found = await in_thread(lambda: list(self._rows(classifier, texts, vectors, hidden)))
        record = PredictionsRecord(
            id=new_id(),
            key=self._key,
            model=short_name(model.name) if model else None,
            picked=self._may_pick,
            provenance=model.identity if model else None,
            server=model.address if model else None,
            seconds=float(f"{(time.perf_counter() - began) / len(rows):.2g}"),
            rows=dict(zip(rows, found, strict=True)),
        )
        self._new.add(record.id)
        self._state.journal.write(record)
        self._state.journal.check()
        meter.count(0 if model else len(rows))
        return record

    def _rows(
        self,
        classifier: "Classifier",
        texts: Sequence[str],
        vectors: "Matrix",
        hidden: Sequence[Collection[int]],
    ) -> Iterator[PredictedRow]:
        from lemon_widgets.context.nearest import Nearest, best, cosines
        from lemon_widgets.labels.classifier import Features

        found, nearest = (
            classifier.probabilities(Features.of(texts, vectors), hidden),
            [tuple[int, ...]()] * len(texts),
        )
        if self._nearest:
            near = (
                cosines(vectors, classifier.vectors)
                if vectors.size
                else Nearest(self._examples.texts).by_words(texts)
            )
            nearest = [best(row, self._nearest, own) for row, own in zip(near, hidden, strict=True)]
        likeliest = (-found).argsort(axis=1, kind="stable")[:, :_LABELS_KEPT].tolist()
        for rank, row, labels, own in zip(
            classifier.ranks(texts, found), found.round(4).tolist(), likeliest, nearest, strict=True
        ):
            yield (
                math.floor(rank * 1e4) / 1e4,
                tuple((label, row[label]) for label in labels if row[label] >= 1e-3),
                own,
            )


async def _vectors(model: EmbeddingModel | None, texts: Sequence[str], meter: Meter | None) -> "Matrix":
    from lemon_widgets.context.nearest import unit_rows

    return unit_rows(await model.of_beginnings(texts, meter) if model else [[] for _ in texts])


def _by_source(records: list[PredictionsRecord]) -> Iterator[list[PredictionsRecord]]:
    """The records in sets that are by the same weights, in the order of their first."""
    for first in {(each.model, each.server, each.provenance): each for each in records}.values():
        made = first.provenance or ModelIdentity()
        yield [
            each
            for each in records
            if each.model == first.model
            and (
                (each.server, each.provenance) == (first.server, first.provenance)
                or made.has_weights_of(each.provenance or ModelIdentity())
            )
        ]


def _missing(rows: Collection[str], records: list[PredictionsRecord]) -> list[str]:
    held = {digest for record in records for digest in record.rows}
    return [digest for digest in rows if digest not in held]


def _lacking() -> str:
    return "the classifier's answers are not recorded for all of these rows. Run this once with a server."
