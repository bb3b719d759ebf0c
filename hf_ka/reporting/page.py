"""`report.html`: one file that has no script and needs no network, and the same as a fragment for notebooks."""

from collections.abc import Mapping
from dataclasses import dataclass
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
from hf_ka.history.run import RunKind
from hf_ka.history.stage import Stage
from hf_ka.history.verdict import headline, verdict_notes, verdict_on, verdict_rows
from hf_ka.metrics import metric_title
from hf_ka.reporting.stage_plots import is_student, score_plots, training_plots
from hf_ka.reporting.token_view import TokenView
from hf_ka.reporting.vocabulary_plots import vocabulary_plots
from hf_ka.version import __version__

Examples = Mapping[int, StageExamples]  # by stage


@dataclass
class _BeforeAndAfter:
    """A dev sentence as translated by the first model that could, and by the best one."""

    pair: str
    source: str
    reference: str
    first: int  # the stage that wrote `before`
    before: str
    last: int  # the stage that wrote `after`
    after: str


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
        "best": history.best if history.kept else None,
        "summary": history.summary(),
        "stage_rows": stage_rows(history),
        "comparisons": comparison_lines(history),
        "score_plots": score_plots(history, metric),
        "training_plots": training_plots(history),
        "signatures": signatures(history),
        "vocabulary": history.vocabulary,
        "token_views": _token_views(history.stages, examples),
        "translations": _before_and_after(history.stages, examples),
        "version": __version__,
    }
    verdict = verdict_on(history)
    values["verdict"] = verdict
    if verdict:
        values["headline"] = headline(verdict)
        values["verdict_rows"] = verdict_rows(verdict, history.metric)
        values["verdict_notes"] = verdict_notes(verdict, history)
    if history.vocabulary:
        values["surgery"] = surgery_sentence(history.vocabulary)
        values["language_rows"] = language_rows(history.vocabulary)
        values["origin_rows"] = origin_rows(history.vocabulary)
        values["unchanged"] = unchanged_sentence(history.vocabulary)
        values["vocabulary_plots"] = vocabulary_plots(history.vocabulary)

    return _templates().get_template("report.html").render(values)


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


def _title(history: History) -> str:
    if history.kind == RunKind.ACCUMULATION:
        return "Knowledge accumulation"
    return "Vocabulary substitution"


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


def _before_and_after(stages: list[Stage], examples: Examples) -> list[_BeforeAndAfter]:
    """Follow each example sentence through the stages whose model became the student."""
    sentences: dict[tuple[str, str, str], _BeforeAndAfter] = {}
    for stage in stages:
        if not is_student(stage) or stage.index not in examples:
            continue

        for example in examples[stage.index].get("translations", []):
            key = (example["pair"], example["source"], example["reference"])
            output = example["output"]
            if key in sentences:
                sentences[key].last = stage.index
                sentences[key].after = output
            else:
                sentences[key] = _BeforeAndAfter(*key, first=stage.index, before=output, last=stage.index, after=output)
    return list(sentences.values())
