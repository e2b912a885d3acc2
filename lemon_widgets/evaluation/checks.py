"""What `verify` returns, and its display."""

from dataclasses import dataclass

from lemon_widgets.evaluation.markup import CELL, RULE, clipped, paragraph, paragraphs, region, text
from lemon_widgets.media.results import Picture
from lemon_widgets.presets.diff import Runs, changed_words
from lemon_widgets.widget_loader import display_widget, widget

_MOST_SHOWN = 10
_MARKS = (("del", "rgba(230,60,60,0.25)"), ("ins", "rgba(40,170,80,0.25)"))
_LONGEST = 4000


@dataclass(frozen=True, kw_only=True)
class Check:
    """One recorded request, asked again. `same` is None if that failed.

    `random` says that its sampling was random, so that chance can explain a change. `differences` are those of the
    provenance, and `notes` say how the request differed from the recorded one.
    """

    source: str
    prompt: str
    model: str
    preset_name: str
    recorded: str
    text: str
    same: bool | None
    random: bool
    differences: tuple[str, ...]
    notes: tuple[str, ...]
    error: str | None
    # The recorded picture and the new one.
    pictures: tuple[Picture | None, Picture | None] | None = None

    def runs(self) -> tuple[Runs, Runs]:
        """The recorded and the new text as runs, each flagged if its words are on that side only."""
        return changed_words(clipped(self.recorded, _LONGEST), clipped(self.text, _LONGEST))


class Verification:
    """It is true if something was asked again, and all of it came back the same."""

    def __init__(self, rows: list[Check], unasked: int, session: object) -> None:
        self.rows, self._unasked, self._session = rows, unasked, session

    def __bool__(self) -> bool:
        return bool(self.rows) and all(row.same for row in self.rows)

    def _sentences(self) -> list[str]:
        rows, changed = self.rows, [row for row in self.rows if row.same is False]
        failed, by_chance = sum(row.same is None for row in rows), sum(row.random for row in changed)
        differences = dict.fromkeys(difference for row in rows for difference in row.differences)
        counts = f"Asked again: {len(rows):,}. Same: {len(rows) - len(changed) - failed:,}. Changed: {len(changed):,}."
        sentences = [
            counts + (f" Failed: {failed:,}." if failed else "") if rows else "There is nothing to verify.",
            f"The provenance differs: {'; '.join(differences)}." if differences else "",
            f"Sampling was random for {by_chance:,} of the changed, so chance alone can explain those. "
            "To rule that out, record with temperature=0 or a seed."
            if by_chance
            else "",
            f"Speech, transcripts and pictures without a recorded prompt cannot be asked for again: {self._unasked:,}."
            if self._unasked
            else "",
        ]
        return [sentence for sentence in sentences if sentence]

    def __repr__(self) -> str:
        lines = [
            f"{row.prompt!r:.60}: {row.error or ('another picture' if row.pictures else f'{row.recorded!r:.80} → {row.text!r:.80}')}"
            for row in self.rows
            if not row.same
        ]
        return "\n".join([*self._sentences(), *lines[:_MOST_SHOWN]])

    def _repr_html_(self) -> str:
        shown = sorted((row for row in self.rows if not row.same), key=lambda row: row.random)
        heads = "".join(
            f'<th scope="col" style="{CELL}">{name}</th>' for name in ("Prompt", "Recorded", "Now")
        )
        body = "".join(map(_line, shown[:_MOST_SHOWN]))
        table = f'<table style="width:100%;table-layout:fixed"><thead><tr>{heads}</tr></thead><tbody>{body}</tbody></table>'
        rest = paragraph(f"{len(shown) - _MOST_SHOWN:,} more are in .rows.") * (len(shown) > _MOST_SHOWN)
        return region("Verification", paragraphs(self._sentences()) + table * bool(shown) + rest)

    def _ipython_display_(self) -> None:
        display_widget(self._repr_html_(), repr(self), widget("results.Results", self._session, self))


def _line(row: Check) -> str:
    before, now = (_marked(runs, *mark) for runs, mark in zip(row.runs(), _MARKS, strict=True))
    now = f"⚠ {text(row.error)}" if row.error else "Another picture" if row.pictures else now
    cells = [text(row.prompt, 300), text(row.recorded, _LONGEST) if row.error else before, now]
    return "<tr>" + "".join(f'<td style="{CELL};{RULE}">{cell}</td>' for cell in cells) + "</tr>"


def _marked(runs: Runs, tag: str, colour: str) -> str:
    return "".join(
        f'<{tag} style="background-color:{colour}">{text(words)}</{tag}>' if differs else text(words)
        for words, differs in runs
    )
