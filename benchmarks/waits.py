"""The plot of what each turn of a conversation waits for."""

from pathlib import Path

from matplotlib.figure import Figure

_COLOURS = ("#1a6fb5", "#c2571a", "#777777")


def plot(waits: dict[str, list[int]], path: Path) -> None:
    figure = Figure(figsize=(9, 2.8), dpi=110, layout="constrained")
    panels = figure.subplots(1, len(waits), sharey=True, squeeze=False)[0]
    for axes, (name, tokens), colour in zip(panels, waits.items(), _COLOURS, strict=True):
        axes.bar(range(1, len(tokens) + 1), tokens, width=1, color=colour)
        axes.set_title(name, fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Tokens read before\nthe first token")
    figure.supxlabel("Turns after the conversation has outgrown a window of 4,096 tokens", fontsize=10)
    figure.savefig(path, metadata={"Software": None})
