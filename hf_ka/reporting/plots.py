"""What all of the report's plots share: the style, the legend, and saving as SVG.

Without pyplot there is no global state, so a long run keeps no figure alive.
"""

import base64
import io
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

BLUE = "#0b6aa8"
GREEN = "#13855c"
ORANGE = "#d98200"
RED = "#c0392b"
GREY = "#8a919a"
LINE_COLOURS = (BLUE, GREEN, ORANGE, "#a35c9e", "#3fa3d6", "#7a6a2f")

_SIZE = (3.8, 2.7)  # inches; small, so that the text is still legible at a phone's width
_LEGEND_WIDTH = 57  # in characters
_HANDLE_WIDTH = 6
_STYLE = matplotlib.RcParams(
    {
        "svg.fonttype": "none",  # the browser draws the text, in any script
        "svg.hashsalt": "hf-ka",
        "text.parse_math": False,
        "text.usetex": False,
        "font.family": "sans-serif",
        "font.size": 9,
        "legend.handlelength": 1.6,
        "legend.handletextpad": 0.4,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "axes.formatter.useoffset": False,
        "axes.formatter.use_mathtext": False,
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,
    }
)


@dataclass(frozen=True)
class Plot:
    """A finished plot."""

    title: str
    svg: bytes

    @property
    def uri(self) -> str:
        """The plot as the `src` of an image, so that the page needs no other file."""
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()


def make_plot(title: str, draw: Callable[[Axes], None]) -> Plot:
    """Let `draw` fill fresh axes in the report's style, then add the legend and save the figure."""
    svg = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, so it does not matter which scripts matplotlib's own font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")

        figure = Figure(figsize=_SIZE, facecolor="white")
        axes = figure.add_subplot()
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.grid(axis="y", color="#e6e8eb")
        axes.set_axisbelow(True)

        draw(axes)
        _add_legend(figure, axes)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return Plot(title, svg.getvalue())


def _add_legend(figure: Figure, axes: Axes) -> None:
    """Put the legend above the axes, and make room for it."""
    handles, labels = axes.get_legend_handles_labels()
    column_width = _HANDLE_WIDTH + max(map(len, labels), default=0)
    columns = max(_LEGEND_WIDTH // column_width, 1)
    legend_rows = math.ceil(len(labels) / columns)

    # The margins are fixed, because a layout engine would draw everything twice.
    top = max(0.96 - 0.073 * legend_rows, 0.4)
    figure.subplots_adjust(left=0.16, right=0.98, bottom=0.17, top=top)
    figure.legend(handles, labels, loc="upper center", ncols=columns, frameon=False, borderaxespad=0, columnspacing=0.9)
