"""The model card. Names and reasons come from strangers, so all of them are escaped."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from hf_ka.history.facts import (
    comparison_lines,
    language_rows,
    metric_title,
    signatures,
    stage_rows,
    surgery_sentence,
)
from hf_ka.history.history import History
from hf_ka.languages import english_name, language_of
from hf_ka.publishing.export import is_on_hub, repo_of
from hf_ka.publishing.licenses import license_id, license_warnings, licensed_base, runs
from hf_ka.publishing.usage import Usage
from hf_ka.terminal import printable
from hf_ka.version import __version__

_TEMPLATE = Path(__file__).parent / "templates" / "card.md"


def make_card(folder: Path, history: History, repo_id: str, revision: str | None = None) -> ModelCard:
    """`history` should have been through `public_history`."""
    usage, lineage = Usage(folder, history), runs(history)
    labels = [label for direction in usage.directions for label in (direction.source_lang, direction.target_lang)]
    # The Hub refuses a model that is its own base.
    bases = [run.student for run in lineage if run.student.get("name") not in (None, "", repo_id)]
    teachers = [(number, s) for number, run in enumerate(lineage, 1) for s in run.stages if s.teacher]
    surgeries = [run.vocabulary for run in lineage if run.vocabulary]
    results = list(_results(history))
    tags = ["translation", "hf-ka", *["knowledge-accumulation"] * any(stage.kept for _, stage in teachers)]
    data = ModelCardData(
        language=list(dict.fromkeys(filter(None, map(language_of, labels)))) or None,
        license=license_id(history),
        base_model=next((base["name"] for base in reversed(bases) if is_on_hub(base)), None),
        library_name="transformers",
        pipeline_tag="translation",
        tags=tags + ["vocabulary-substitution"] * bool(surgeries),
        model_name=repo_id.split("/")[-1],
        eval_results=results or None,
    )
    teacher_rows = [
        [str(number), str(s.index), _link(s.teacher), _revision(s.teacher), _license(s.teacher), _text(s.status)]
        for number, s in teachers
        if s.teacher
    ]
    marker_rows = [
        [_text(one.pair), ", ".join(map(_code, usage.markers(one))) or "nothing"] for one in usage.directions
    ]
    return ModelCard.from_template(
        data,
        template_path=str(_TEMPLATE),
        title=_text(repo_id.split("/")[-1]),
        pairs=[_text(f"{english_name(d.source_lang)} to {english_name(d.target_lang)}") for d in usage.directions],
        base=bases and _link(bases[-1]),
        base_license=_license(licensed_base(history)),
        warnings=[_text(warning) for warning in license_warnings(history)],
        snippet=usage.snippet(repo_id, revision),
        markers=marker_rows[1:] and _table([["Pair", "Set"], *marker_rows]),
        history=history,
        metric=_text(metric_title(history.metric)),
        stages=any(stage.dev for stage in history.stages) and _table(_escaped(stage_rows(history))),
        signatures=[_code(signature, in_table=False) for signature in signatures(history)],
        teachers=teachers and _table([["Run", "Stage", "Teacher", "Revision", "Licence", "Outcome"], *teacher_rows]),
        surgeries=[_surgery(report) for report in surgeries],
        comparisons=[_text(line) for line in comparison_lines(history)],
        untrained=bool(history.stages) and history.best.kind == "surgery",
        version=__version__,
    )


def _results(history: History) -> Iterator[EvalResult]:
    metrics = {"bleu": "bleu", "chrf": "chrf"}
    metrics.setdefault(history.metric, "score")
    for split, name in (("test", "test"), ("dev", "validation")) if history.stages else ():
        for pair, scores in (getattr(history.best, split) or {"pairs": {}})["pairs"].items():
            for metric, key in metrics.items():
                yield EvalResult(
                    task_type="translation",
                    task_name="Translation",
                    dataset_type="custom",
                    dataset_name=f"The author's {split} set, {pair}",
                    dataset_config=pair,
                    dataset_split=name,
                    metric_type=metric,
                    metric_name=metric_title(metric),
                    metric_value=round(scores[key], 4 if key == "score" else 2),
                )


def _surgery(report: dict[str, Any]) -> str:
    lead = f"Added {', '.join(report['new_pairs'])}. {surgery_sentence(report)}"
    return f"{_text(lead)}\n\n{_table(_escaped(language_rows(report)))}"


def _text(text: str) -> str:
    """Entities, where backslashes would not stop the Hub's maths or its links."""
    return re.sub(r"[\\`*_\[\]<>|$~&#@]|:(?=//)|(?<=www)\.", lambda match: f"&#{ord(match[0])};", printable(text))


def _code(text: str, in_table: bool = True) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    text = printable(text).replace("|", "\\|") if in_table else printable(text)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _link(model: dict[str, Any]) -> str:
    name, repo = model["name"], repo_of(model)
    link = f"[{_text(repo)}](https://huggingface.co/{repo})" if is_on_hub(model) and "/" in repo else _text(repo)
    return link if repo == name else f"{_text(name)}: {link}"


def _revision(teacher: dict[str, Any]) -> str:
    if teacher["revision"]:
        return _code(teacher["revision"][:12])
    return f"local, hash {_code(teacher['content'][:12])}" if teacher["content"] else "unknown"


def _license(model: dict[str, Any]) -> str:
    return _text(model.get("license") or "unknown")


def _escaped(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    return [[_text(cell) for cell in row] for row in rows]


def _table(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))
