"""What `verify` returns, and its display."""

import difflib
import re
from dataclasses import dataclass

from lemon_widgets.evaluation.markup import QUIET, RULE, clipped, region, text

_MOST_SHOWN = 30
_LONGEST = 4000


@dataclass(frozen=True, kw_only=True)
class Check:
    """One recorded request, asked again. `same` is None if that failed.

    `random` says that its sampling was random, so that a change means nothing. `differences` are those of the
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


class Verification:
    """It displays as a count, and each changed reply with its changed words marked."""

    def __init__(self, rows: list[Check]) -> None:
        self.rows = rows

    def _sentences(self) -> list[str]:
        rows, changed = self.rows, [row for row in self.rows if row.same is False]
        if not rows:
            return ["Nothing is recorded yet, so there is nothing to verify."]
        failed, by_chance = sum(row.same is None for row in rows), sum(row.random for row in changed)
        differences = dict.fromkeys(difference for row in rows for difference in row.differences)
        sentences = [
            f"Asked again: {len(rows):,}. Same: {len(rows) - len(changed) - failed:,}. Changed: {len(changed):,}."
            + (f" Failed: {failed:,}." if failed else ""),
            f"Sampling was random for {by_chance:,} of the changed, so a change there means nothing. "
            "Record with temperature=0 or a seed."
            if by_chance
            else "",
            f"The provenance differs: {'; '.join(differences)}." if differences else "",
        ]
        return [sentence for sentence in sentences if sentence]

    def __repr__(self) -> str:
        lines = [
            f"{row.prompt!r:.60}: {row.error or f'{row.recorded!r:.80} → {row.text!r:.80}'}"
            for row in self.rows
            if not row.same
        ]
        return "\n".join([*self._sentences(), *lines[:_MOST_SHOWN]])

    def _repr_html_(self) -> str:
        first, *more = map(text, self._sentences())
        shown = sorted((row for row in self.rows if not row.same), key=lambda row: row.random)
        rest = (
            f"<p>{len(shown) - _MOST_SHOWN:,} more are in <code>.rows</code>.</p>"
            if len(shown) > _MOST_SHOWN
            else ""
        )
        opening = "".join(f"<p>{sentence}</p>" for sentence in [f"<b>{first}</b>", *more])
        return region("Verification", opening + "".join(map(_entry, shown[:_MOST_SHOWN])) + rest)


def _entry(row: Check) -> str:
    facts = [row.source, row.preset_name, row.model, *(["random sampling"] if row.random else []), *row.notes]
    body = f"<b>Error:</b> {text(row.error)}" if row.error else _marked(row.recorded, row.text)
    return (
        f'<div style="{RULE};padding:.5em 0"><div><b>{text(row.prompt, 300)}</b></div><div>{body}</div>'
        f'<div style="{QUIET}">{text(" · ".join(facts))}</div></div>'
    )


def _marked(recorded: str, now: str) -> str:
    old, new = (re.findall(r"\S+\s*|\s+", clipped(words, _LONGEST)) for words in (recorded, now))
    parts = []
    for change, *ends in difflib.SequenceMatcher(None, old, new).get_opcodes():
        gone, came = "".join(old[ends[0] : ends[1]]), "".join(new[ends[2] : ends[3]])
        if change == "equal":
            parts.append(text(gone))
        else:
            parts.append(
                f'<del style="background-color:rgba(230,60,60,0.25)">{text(gone)}</del>' if gone else ""
            )
            parts.append(
                f'<ins style="background-color:rgba(40,170,80,0.25)">{text(came)}</ins>' if came else ""
            )
    return "".join(parts)
