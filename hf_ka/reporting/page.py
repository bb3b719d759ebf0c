"""`report.html`: one file with no script that needs no network, and the same as a fragment for notebooks."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from hf_ka.files import write_text
from hf_ka.history.facts import (
    comparison_lines,
    language_rows,
    metric_title,
    signatures,
    stage_rows,
    surgery_sentence,
)
from hf_ka.history.history import History
from hf_ka.history.stage import Stage
from hf_ka.reporting.plots import score_plots, training_plots, vocabulary_plots
from hf_ka.reporting.token_view import TokenView
from hf_ka.version import __version__

Examples = Mapping[int, Mapping[str, Any]]


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("hf_ka.reporting"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def write_report(path: Path, history: History, examples: Examples) -> None:
    page = _templates().get_template("page.html")
    write_text(path, page.render(title=_title(history), body=render_fragment(history, examples)))


def render_fragment(history: History, examples: Examples) -> str:
    metric, vocabulary = metric_title(history.metric), history.vocabulary
    views = [(stage, examples.get(stage.index, {}).get("token_views")) for stage in history.stages]
    facts = {
        "title": _title(history),
        "history": history,
        "metric": metric,
        "best": history.best if any(stage.kept for stage in history.stages) else None,
        "summary": history.summary(),
        "stage_rows": stage_rows(history),
        "comparisons": comparison_lines(history),
        "score_plots": score_plots(history, metric),
        "training_plots": training_plots(history),
        "signatures": signatures(history),
        "vocabulary": vocabulary,
        "surgery": vocabulary and surgery_sentence(vocabulary),
        "language_rows": vocabulary and language_rows(vocabulary),
        "vocabulary_plots": vocabulary and vocabulary_plots(vocabulary),
        "token_views": [(s, [TokenView.from_dict(view)._repr_html_() for view in own]) for s, own in views if own],
        "translations": _before_and_after(history.stages, examples),
        "version": __version__,
    }
    return _templates().get_template("report.html").render(facts)


def _title(history: History) -> str:
    return "Knowledge accumulation" if history.kind == "accumulation" else "Vocabulary substitution"


def _before_and_after(stages: list[Stage], examples: Examples) -> list[dict[str, Any]]:
    """Each sentence as the first model that could translate it did, and as the best one does."""
    rows: dict[tuple[str, str, str], dict[str, Any]] = {}
    for stage in stages:
        if stage.status in ("kept", "reference"):
            for one in examples.get(stage.index, {}).get("translations", []):
                key = one["pair"], one["source"], one["reference"]
                row = rows.setdefault(key, {**one, "before": one["output"], "first": stage.index})
                row.update(after=one["output"], last=stage.index)
    return list(rows.values())
