"""What `Comparison.summary` returns: plain rows, which a DataFrame takes as they are."""

from typing import Any

from lemon_widgets.batch.markup import text


class SummaryRow(dict[str, Any]):
    """A dict whose keys can also be read as attributes, like the fields of a `Row`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"A summary's row has {', '.join(self)}, and no {name!r}.")
        return self[name]


class Summary(list[SummaryRow]):
    def _repr_html_(self) -> str:
        head = "".join(f"<th>{key}</th>" for key in (self[0] if self else ()))
        rows = ("".join(f"<td>{_shown(value)}</td>" for value in row.values()) for row in self)
        return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(f'<tr>{row}</tr>' for row in rows)}</tbody></table>"


def _shown(value: Any) -> str:
    return "" if value is None else f"{value:,.4g}" if isinstance(value, float) else text(str(value))
