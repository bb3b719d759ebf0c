"""The plots that have a run's stages along the x axis: its scores, and its training logs."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from hf_ka.history.history import History
from hf_ka.history.rounds import domain_scores
from hf_ka.history.run import RunKind
from hf_ka.history.stage import Stage, Status
from hf_ka.reporting.plots import BLUE, GREY, LINE_COLOURS, RED, Plot, make_plot
from hf_ka.terminal import printable

_MAX_TICKS = 16
_LINE_STYLES = ("-", "--", ":")

# The legend's label for each key of the training log.
_LOSS_TERMS = {"loss_ce": "cross-entropy", "loss_ckd": "teacher", "loss_store": "store"}
_TOKEN_SHARES = {"beneficial_share": "beneficial", "against_share": "learned against"}


def is_student(stage: Stage) -> bool:
    """Whether the stage's model was the student at some time: a kept one, or the model before a surgery."""
    return stage.status in (Status.KEPT, Status.REFERENCE)


def score_plots(history: History, metric: str) -> list[Plot]:
    """The mean score by stage, and each pair's own where that says more. `metric` goes in the titles."""
    stages = history.stages_of_round
    if not any(stage.dev for stage in stages):
        return []

    # An extension's first stage lacks the new pairs, so its means cannot be compared.
    has_comparable_means = history.kind != RunKind.EXTENSION
    pairs = history.set_names(["dev"])

    plots = []
    if has_comparable_means:
        plots.append(make_plot(f"{metric} by stage", partial(_draw_mean_scores, stages=stages)))
    if len(pairs) > 1 or not has_comparable_means:
        plots.append(make_plot(f"Dev {metric} by pair", partial(_draw_pair_scores, stages=stages, pairs=pairs)))
    return plots


def _draw_mean_scores(axes: Axes, stages: Sequence[Stage]) -> None:
    dev = [_score(stage, "dev") for stage in stages]
    _draw_student_line(axes, stages, dev, label="dev", colour=BLUE, line_style="-")
    if any(stage.test for stage in stages):
        test = [_score(stage, "test") for stage in stages]
        _draw_student_line(axes, stages, test, label="test", colour=GREY, line_style="--")

    refused = [x for x, stage in enumerate(stages) if stage.status == Status.REFUSED and stage.dev]
    if refused:
        refused_scores = [dev[x] for x in refused]
        axes.plot(refused, refused_scores, "x", color=RED, markersize=8, markeredgewidth=2, label="refused (dev)")

    # A stage that has no score to mark gets its outcome in writing, just above the axis.
    above_axis = axes.get_xaxis_transform()
    for x, stage in enumerate(stages):
        if not stage.kept and not stage.dev:
            axes.text(x, 0.03, stage.status, rotation=90, color=RED, transform=above_axis, ha="center", va="bottom")

    _label_stages(axes, stages)


def _draw_pair_scores(axes: Axes, stages: Sequence[Stage], pairs: Sequence[str]) -> None:
    for number, pair in enumerate(pairs):
        # When the colours run out, they are used again with the next line style.
        cycle, position = divmod(number, len(LINE_COLOURS))
        line_style = _LINE_STYLES[cycle % len(_LINE_STYLES)]

        scores = [_score(stage, "dev", pair) for stage in stages]
        _draw_student_line(axes, stages, scores, printable(pair), LINE_COLOURS[position], line_style)

    _label_stages(axes, stages)


def _score(stage: Stage, split: str, pair: str | None = None) -> float:
    """Q on one pair, or the mean over all pairs. A missing score is NaN, which matplotlib leaves out."""
    scores = stage.scores_on(split)
    if not scores:
        return math.nan
    if not pair:
        return scores.score
    return scores.by_set().get(pair, math.nan)


def _draw_student_line(
    axes: Axes, stages: Sequence[Stage], scores: Sequence[float], label: str, colour: str, line_style: str
) -> None:
    """Draw the student's score, which stays level over a stage that was not kept."""
    heights = []
    student_score = math.nan
    for stage, score in zip(stages, scores, strict=True):
        if is_student(stage):
            student_score = score
        heights.append(student_score)

    marked = [is_student(stage) for stage in stages]
    axes.plot(heights, marker="o", markersize=4, markevery=marked, color=colour, linestyle=line_style, label=label)


def training_plots(history: History) -> list[Plot]:
    """The loss terms and the teacher's shares of the tokens, for the stages that logged them."""
    plots = []

    trained = [stage for stage in history.stages_of_round if _logged_any(stage, _LOSS_TERMS)]
    if trained:
        draw = partial(_draw_logs, stages=trained, labels=_LOSS_TERMS, as_percent=False)
        plots.append(make_plot("Loss terms, per token", draw))

    taught = [stage for stage in history.stages_of_round if _logged_any(stage, _TOKEN_SHARES)]
    if taught:
        draw = partial(_draw_logs, stages=taught, labels=_TOKEN_SHARES, as_percent=True)
        plots.append(make_plot("Share of the tokens that the teacher covers", draw))
    return plots


def _logged(stage: Stage, key: str) -> bool:
    """Whether the stage logged anything but zero under this key."""
    return any(entry.get(key) for entry in stage.log)


def _logged_any(stage: Stage, labels: Mapping[str, str]) -> bool:
    return any(_logged(stage, key) for key in labels)


def _draw_logs(axes: Axes, stages: Sequence[Stage], labels: Mapping[str, str], as_percent: bool) -> None:
    """Draw a line for each key of `labels`, with the stages side by side."""
    for (key, label), colour in zip(labels.items(), LINE_COLOURS, strict=False):
        points = _log_points(stages, key)
        if points:
            xs, ys = zip(*points, strict=True)
            axes.plot(xs, ys, color=colour, marker=".", markersize=2, label=label)

    refused = [x for x, stage in enumerate(stages) if not stage.kept]
    for x in refused:
        legend_label = "refused" if x == refused[0] else None
        axes.axvspan(x - 0.48, x + 0.48, color=RED, alpha=0.1, lw=0, label=legend_label)

    axes.set_ylim(bottom=min(0, axes.dataLim.ymin), top=axes.dataLim.ymax * 1.08)
    if as_percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    _label_stages(axes, stages)


def _log_points(stages: Sequence[Stage], key: str) -> list[tuple[float, float]]:
    """The values logged under `key`. Each stage's steps are spread around its own tick, from first to last."""
    points = []
    for x, stage in enumerate(stages):
        if not _logged(stage, key):
            continue

        last_step = max(entry["step"] for entry in stage.log) or 1
        for entry in stage.log:
            if key in entry:
                points.append((x - 0.45 + 0.9 * entry["step"] / last_step, entry[key]))
        points.append((math.nan, math.nan))  # breaks the line between two stages
    return points


def _label_stages(axes: Axes, stages: Sequence[Stage]) -> None:
    """Number the stages along the x axis, leaving some out if they are many."""
    stride = math.ceil(len(stages) / _MAX_TICKS)
    ticks = range(0, len(stages), stride)
    axes.set_xticks(ticks, [str(stages[x].index) for x in ticks])
    axes.set(xlim=(-0.5, len(stages) - 0.5), xlabel="Stage")


def round_plots(history: History, metric: str) -> list[Plot]:
    """Every domain, from round to round. Nothing for a run of one round."""
    if len(history.rounds) < 2:
        return []

    def draw(axes: Axes) -> None:
        for place, domain in enumerate(domain_scores(history)):
            scores = [math.nan if score is None else score for score in domain.scores]
            colour = LINE_COLOURS[place % len(LINE_COLOURS)]
            style = ("-", "--", ":")[place // len(LINE_COLOURS) % 3]
            axes.plot(scores, style, marker="o", markersize=3, color=colour, label=printable(domain.title))
        ticks = range(0, len(history.rounds) + 1, math.ceil(len(history.rounds) / _MAX_TICKS))
        axes.set_xticks(ticks, [str(tick or "Start") for tick in ticks])
        axes.set_xlabel("Round")

    return [make_plot(f"{metric} of each domain, by round", draw)]
