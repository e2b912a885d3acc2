"""Each preset's score and its interval, against its speed. It is made of boxes, as an untrusted notebook drops SVG."""

from html import escape

from lemon_widgets.evaluation.markup import QUIET, text
from lemon_widgets.evaluation.verdict import Standing

# Each has enough contrast on white and on black.
_COLOURS = ("#1f7ad1", "#d2620a", "#1b9160", "#b54fb0", "#8a7d12", "#d6455d", "#0f8fa0", "#7f6fe0")
_WIDTH, _HEIGHT, _LEFT, _TOP = 340, 150, 56, 22
_AXIS = "1px solid #888"


def plot(ranked: list[Standing]) -> str:
    """Empty if nothing was scored."""
    points = [(s, s.median("seconds"), _COLOURS[index % len(_COLOURS)]) for index, s in enumerate(ranked)]
    values = [value for s in ranked for value in (s.mean, s.low, s.high) if value is not None]
    if not values:
        return ""
    first, slowest = ranked[0], 1.15 * max(seconds or 0 for _, seconds, _ in points) or 1
    bottom, top = (0.0, 1.0) if first.is_share else (min(0, *values), max(0, *values))

    def y(value: float) -> float:
        return _TOP + _HEIGHT * (1 - (value - bottom) / (top - bottom or 1))

    boxes = [_box(_LEFT, _TOP, _WIDTH, _HEIGHT, f"border-left:{_AXIS};border-bottom:{_AXIS}")]
    boxes.append(_box(0, 0, _WIDTH, 16, QUIET, text(f"{first.scorer}, with its 95% interval", 60)))
    for share in (0, 0.5, 1):
        value, x = bottom + share * (top - bottom), _LEFT + share * _WIDTH
        boxes.append(_box(0, y(value) - 8, _LEFT - 6, 16, f"{QUIET};text-align:right", first.shown(value)))
        boxes.append(
            _box(x - 30, _TOP + _HEIGHT + 3, 60, 16, f"{QUIET};text-align:center", f"{share * slowest:.2g}")
        )
    boxes.append(
        _box(
            _LEFT, _TOP + _HEIGHT + 19, _WIDTH, 16, f"{QUIET};text-align:center", "median seconds for a reply"
        )
    )
    for number, (standing, seconds, colour) in enumerate(points, 1):
        if standing.mean is not None and seconds is not None:
            x = _LEFT + _WIDTH * seconds / slowest
            if standing.low is not None and standing.high is not None:
                length = y(standing.low) - y(standing.high)
                boxes.append(_box(x - 1, y(standing.high), 2, length, f"background-color:{colour}"))
            boxes.append(
                _box(x - 5, y(standing.mean) - 5, 10, 10, f"background-color:{colour};border-radius:5px")
            )
            boxes.append(_box(x + 8, y(standing.mean) - 8, 20, 16, QUIET, str(number)))
    size = f"width:{_LEFT + _WIDTH + 40}px;height:{_TOP + _HEIGHT + 42}px"
    legend = "".join(_entry(number, *point) for number, point in enumerate(points, 1))
    return (
        f'<div style="margin:.6em 0"><div role="img" aria-label="{escape(str(first.scorer))} against speed" '
        f'style="position:relative;display:inline-block;vertical-align:top;{size}">{"".join(boxes)}</div>'
        f'<div style="display:inline-block;vertical-align:top">{legend}</div></div>'
    )


def _box(left: float, top: float, width: float, height: float, style: str, html: str = "") -> str:
    place = f"left:{left:.0f}px;top:{top:.0f}px;width:{width:.0f}px;height:{height:.0f}px;line-height:16px"
    return f'<div style="position:absolute;{place};{style}">{html}</div>'


def _entry(number: int, standing: Standing, seconds: float | None, colour: str) -> str:
    shown, p = standing.shown, standing.p_value
    facts = [
        shown(standing.mean)
        + (f" ({shown(standing.low)} to {shown(standing.high)})" if standing.low is not None else ""),
        "" if seconds is None else f"{seconds:,.2f} s",
        "" if p is None else "p &lt; 0.001" if p < 0.001 else f"p = {p:.2g}",
        f"{standing.errors:,} failed" if standing.errors else "",
    ]
    dot = f'<span style="display:inline-block;width:10px;height:10px;border-radius:5px;background-color:{colour}"></span>'
    return (
        f'<div style="margin:0 0 .5em">{dot} {number}. {text(standing.name, 120)}'
        f'<div style="{QUIET}">{" · ".join(filter(None, facts))}</div></div>'
    )
