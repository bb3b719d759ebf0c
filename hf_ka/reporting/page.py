"""`report.html`: one file that has no script and needs no network, and the same as a fragment for notebooks."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from hf_ka.files import write_text
from hf_ka.history.examples import StageExamples
from hf_ka.history.facts import (
    comparison_lines,
    language_rows,
    origin_rows,
    signatures,
    stage_rows,
    surgery_sentence,
    unchanged_sentence,
)
from hf_ka.history.history import History
from hf_ka.history.rounds import domain_rows, round_rows
from hf_ka.history.run import RunKind
from hf_ka.history.shrinking import size_rows
from hf_ka.history.stage import Stage
from hf_ka.history.verdict import headline, term_rows, verdict_on
from hf_ka.metrics import metric_title
from hf_ka.reporting.bars import Scale
from hf_ka.reporting.contributions import contributions
from hf_ka.reporting.domains import general_notes, new_and_old
from hf_ka.reporting.right_to_left import direction, split_at_markup, split_at_phrases
from hf_ka.reporting.sentences import changed_sentences
from hf_ka.reporting.stage_plots import round_plots, score_plots, training_plots
from hf_ka.reporting.token_view import TokenView
from hf_ka.reporting.vocabulary_plots import vocabulary_plots
from hf_ka.version import __version__

Examples = Mapping[int, StageExamples]  # by stage

_TITLES = {
    RunKind.ACCUMULATION: "Knowledge accumulation",
    RunKind.EXTENSION: "Vocabulary substitution",
    RunKind.SHRINKING: "Shrinking",
}


def write_report(path: Path, history: History, examples: Examples) -> None:
    """Write the report as a whole HTML page."""
    body = render_fragment(history, examples)
    page = _templates().get_template("page.html").render(title=_title(history), body=body)
    write_text(path, page)


def render_fragment(history: History, examples: Examples) -> str:
    """The report as a piece of HTML, which a notebook can show without changing its own style."""
    metric = metric_title(history.metric)
    values: dict[str, object] = {
        "title": _title(history),
        "history": history,
        "metric": metric,
        "best": history.current if history.kept else None,
        "summary": history.summary(),
        "stage_rows": stage_rows(history),
        "comparisons": comparison_lines(history),
        "round_rows": round_rows(history) if len(history.rounds) > 1 else [],
        "domain_rows": domain_rows(history),
        "round_plots": round_plots(history, metric),
        "score_plots": score_plots(history, metric),
        "training_plots": training_plots(history),
        "signatures": signatures(history),
        "vocabulary": history.vocabulary,
        "token_views": _token_views(history.stages, examples),
        "sentences": changed_sentences(history, examples),
        "dropped_rows": _dropped_rows(history, examples),
        "version": __version__,
    }
    values |= _verdict_and_teachers(history)
    if history.vocabulary:
        values["surgery"] = surgery_sentence(history.vocabulary)
        values["language_rows"] = language_rows(history.vocabulary)
        values["origin_rows"] = origin_rows(history.vocabulary)
        values["unchanged"] = unchanged_sentence(history.vocabulary)
        values["vocabulary_plots"] = vocabulary_plots(history.vocabulary)

    return _templates().get_template("report.html").render(values)


def _verdict_and_teachers(history: History) -> dict[str, object]:
    """The template's values for the parts that compare scores. All their bars share one scale."""
    verdict = verdict_on(history)
    parts = contributions(history, verdict)
    values: dict[str, object] = {"verdict": verdict, "contributions": parts}
    changes = [change for part in parts for change in part.changes]

    if verdict:
        new, old = new_and_old(verdict)
        values |= {"headline": headline(verdict), "new": new, "old": old, "term_rows": term_rows(verdict)}
        values["size_rows"] = size_rows(history)
        values["has_agreement"] = bool(history.current.settings.get("agreement"))
        values["verdict_notes"] = general_notes(history, verdict)
        changes += [*new.changes, *old.changes]

    values["scale"] = Scale.to_fit(changes)
    return values


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("hf_ka.reporting"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "direction": direction,
        "split_at_markup": split_at_markup,
        "split_at_phrases": split_at_phrases,
    }
    return environment


def _title(history: History) -> str:
    return _TITLES[history.kind]


def _dropped_rows(history: History, examples: Examples) -> list[list[str]]:
    stages = [examples[stage.index] for stage in history.stages_of_round if stage.index in examples]
    pairs = [pair for stage in stages for pair in stage.get("dropped", [])]
    rows = [[pair["reason"], pair["line"], pair["source"], pair["target"]] for pair in pairs]
    return [["Reason", "Line", "Source", "Target"], *rows]


def _token_views(stages: list[Stage], examples: Examples) -> list[tuple[Stage, list[str]]]:
    """Each stage that has token views, with their HTML."""
    found = []
    for stage in stages:
        if stage.index not in examples:
            continue
        records = examples[stage.index].get("token_views")
        if records:
            views = [TokenView.from_dict(record)._repr_html_() for record in records]
            found.append((stage, views))
    return found
