"""The report's plots, as SVG. Without pyplot there is no global state, so a long run keeps no figure alive."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from hf_ka.history.history import History
from hf_ka.history.stage import Stage
from hf_ka.terminal import printable

_BLUE, _GREEN, _ORANGE, _RED, _GREY = "#0b6aa8", "#13855c", "#d98200", "#c0392b", "#8a919a"
_COLOURS = (_BLUE, _GREEN, _ORANGE, "#a35c9e", "#3fa3d6", "#7a6a2f")
_STYLE: Any = {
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
    "axes.edgecolor": _GREY,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
_MOST_TICKS = 16


@dataclass(frozen=True)
class Plot:
    title: str
    svg: bytes

    @property
    def uri(self) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()


def _plot(title: str, draw: Callable[[Axes], None]) -> Plot:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(4.4, 2.9), facecolor="white")
        axes = figure.add_subplot()
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.grid(axis="y", color="#e6e8eb")
        axes.set_axisbelow(True)
        draw(axes)
        handles, labels = axes.get_legend_handles_labels()
        # Fixed margins: a layout engine would draw everything twice.
        top = 0.96 - 0.068 * math.ceil(len(labels) / 4)
        figure.subplots_adjust(left=0.14, right=0.98, bottom=0.16, top=max(top, 0.4))
        figure.legend(handles, labels, loc="upper center", ncols=4, frameon=False, borderaxespad=0, columnspacing=0.9)
        figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return Plot(title, buffer.getvalue())


def _stage_axis(axes: Axes, stages: Sequence[Stage]) -> None:
    every = math.ceil(len(stages) / _MOST_TICKS)
    axes.set_xticks(range(len(stages))[::every], [str(stage.index) for stage in stages][::every])
    axes.set(xlim=(-0.5, len(stages) - 0.5), xlabel="Stage")


def _score(stage: Stage, split: str, pair: str | None = None) -> float:
    scores = getattr(stage, split) or {}
    return (scores.get("pairs", {}).get(pair, {}) if pair else scores).get("score", math.nan)


def _student_line(axes: Axes, stages: Sequence[Stage], scores: list[float], **style: Any) -> None:
    """The student's score, which stays level over a stage that was not kept."""
    level, held = [], math.nan
    for stage, score in zip(stages, scores, strict=True):
        held = score if stage.status in ("kept", "reference") else held
        level.append(held)
    axes.plot(level, marker="o", markersize=4, markevery=[s.status in ("kept", "reference") for s in stages], **style)


def score_plots(history: History, metric: str) -> list[Plot]:
    stages = history.stages
    if not any(stage.dev for stage in stages):
        return []

    def mean(axes: Axes) -> None:
        _student_line(axes, stages, [_score(stage, "dev") for stage in stages], color=_BLUE, label="dev")
        if any(stage.test for stage in stages):
            _student_line(axes, stages, [_score(s, "test") for s in stages], color=_GREY, linestyle="--", label="test")
        if refused := [i for i, stage in enumerate(stages) if stage.status == "refused" and stage.dev]:
            scores = [_score(stages[i], "dev") for i in refused]
            axes.plot(refused, scores, "x", color=_RED, markersize=8, markeredgewidth=2, label="refused (dev)")
        for place, stage in enumerate(stages):
            if not stage.kept and not stage.dev:
                spot: Any = {"transform": axes.get_xaxis_transform(), "ha": "center", "va": "bottom"}
                axes.text(place, 0.03, stage.status, rotation=90, color=_RED, **spot)
        _stage_axis(axes, stages)

    def each(axes: Axes) -> None:
        for i, pair in enumerate(history.directions):
            style = {"color": _COLOURS[i % len(_COLOURS)], "linestyle": ("-", "--", ":")[i // len(_COLOURS) % 3]}
            _student_line(axes, stages, [_score(s, "dev", pair) for s in stages], label=printable(pair), **style)
        _stage_axis(axes, stages)

    # An extension's first stage lacks the new pairs, so its means cannot be compared.
    plots = [_plot(f"{metric} by stage", mean)] if history.kind == "accumulation" else []
    if len(history.directions) > 1 or not plots:
        plots.append(_plot(f"Dev {metric} by pair", each))
    return plots


def _log_plot(title: str, stages: Sequence[Stage], series: Mapping[str, str], percent: bool = False) -> list[Plot]:
    """The stages side by side, each from its first step to its last."""
    stages = [stage for stage in stages if any(entry.get(key) for entry in stage.log for key in series)]

    def draw(axes: Axes) -> None:
        for (key, label), colour in zip(series.items(), _COLOURS, strict=False):
            points: list[tuple[float, float]] = []
            for place, stage in enumerate(stages):
                if any(entry.get(key) for entry in stage.log):
                    last = max(entry["step"] for entry in stage.log) or 1
                    points += [(place - 0.45 + 0.9 * e["step"] / last, e[key]) for e in stage.log if key in e]
                    points.append((math.nan, math.nan))
            if points:
                axes.plot(*zip(*points, strict=True), color=colour, marker=".", markersize=2, label=label)
        for order, place in enumerate(place for place, stage in enumerate(stages) if not stage.kept):
            axes.axvspan(place - 0.48, place + 0.48, color=_RED, alpha=0.1, lw=0, label=None if order else "refused")
        axes.set_ylim(bottom=min(0, axes.dataLim.ymin), top=axes.dataLim.ymax * 1.08)
        if percent:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        _stage_axis(axes, stages)

    return [_plot(title, draw)] if stages else []


def training_plots(history: History) -> list[Plot]:
    terms = {"loss_ce": "cross-entropy", "loss_ckd": "teacher", "loss_store": "store"}
    shares = {"beneficial_share": "beneficial", "against_share": "learned against"}
    return [
        *_log_plot("Loss terms, per token", history.stages, terms),
        *_log_plot("Share of the tokens that the teacher covers", history.stages, shares, percent=True),
    ]


def vocabulary_plots(vocabulary: Mapping[str, Any]) -> list[Plot]:
    rows = vocabulary["languages"]

    def bars(title: str, measure: str) -> Plot:
        def draw(axes: Axes) -> None:
            for when, shift, colour in (("before", -0.2, _GREY), ("after", 0.2, _BLUE)):
                heights = [row[f"{measure}_{when}"] for row in rows]
                axes.bar([i + shift for i in range(len(rows))], heights, 0.38, color=colour, label=when)
            labels = [printable(row["language"]) + ("\nnew" if row["is_new"] else "") for row in rows]
            axes.set_xticks(range(len(rows)), labels, fontsize=9 if len(rows) < 9 else 6)
            axes.set_ylim(0, max(axes.dataLim.ymax * 1.05, 0.01))
            if measure == "unk":
                axes.yaxis.set_major_formatter(PercentFormatter(1))

        return _plot(title, draw)

    titles = {"unk": "Share of <unk>", "length": "Tokens a sentence", "entropy": "Entropy, in bits"}
    return [bars(title, measure) for measure, title in titles.items()] if rows else []
