"""A benchmark's table as a bar chart."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


def bars(table: Sequence[Sequence[Any]], path: Path, unit: str = "BLEU") -> None:
    """A group of bars for each row, and a bar for each column. A cell is empty, or `mean ± spread (p)` or its start."""
    header, *rows = table
    columns = range(1, len(header))
    figure = Figure(figsize=(7, 1.1 + len(rows) * (0.16 + 0.1 * len(columns))), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(columns)
    for number, place in enumerate(columns):
        cells = [[*map(float, str(row[place] or 0).partition(" (")[0].split(" ± ")), 0.0] for row in rows]
        middles = [i - 0.4 + (number + 0.5) * height for i in range(len(rows))]
        spreads = [cell[1] or float("nan") for cell in cells]
        axes.barh(middles, [cell[0] for cell in cells], height, xerr=spreads, label=header[place], zorder=2)
    axes.set_yticks(range(len(rows)), [row[0] for row in rows])
    axes.invert_yaxis()
    axes.axvline(0, color="black", linewidth=0.8, zorder=3)
    axes.grid(axis="x", alpha=0.3)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_xlabel(unit if len(columns) > 1 else f"{header[columns[0]]}, {unit}")
    if len(columns) > 1:
        figure.legend(loc="outside upper center", ncols=min(len(columns), 4), frameon=False)
    figure.savefig(path, dpi=100)
