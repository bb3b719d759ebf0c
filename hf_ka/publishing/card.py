"""The model card: its metadata, and the values that `templates/card.md` shows."""

from collections.abc import Sequence
from pathlib import Path

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from hf_ka.files import JsonObject
from hf_ka.history.facts import (
    comparison_lines,
    language_rows,
    signatures,
    stage_rows,
    surgery_sentence,
)
from hf_ka.history.history import History, runs_of
from hf_ka.history.records import TeacherRecord, surgery_record
from hf_ka.history.rounds import domain_rows, round_rows
from hf_ka.history.scores import SetScores
from hf_ka.history.shrinking import size_rows
from hf_ka.history.stage import StageKind
from hf_ka.history.verdict import headline, verdict_notes, verdict_on, verdict_rows
from hf_ka.languages import english_name, language_of
from hf_ka.metrics import metric_title
from hf_ka.models.directions import Direction
from hf_ka.publishing.licenses import base_models, kept_teachers, license_id, license_warnings, licensed_base
from hf_ka.publishing.markup import code, escape, license_text, link, table, text_table
from hf_ka.publishing.redaction import is_on_hub
from hf_ka.publishing.usage import Usage
from hf_ka.version import __version__

_TEMPLATE = Path(__file__).parent / "templates" / "card.md"
_HUB_SPLITS = {"test": "test", "dev": "validation"}
_HASH_DIGITS = 12


def make_card(folder: Path, history: History, repo_id: str, revision: str | None = None) -> ModelCard:
    """Write the card of the model in `folder`. `history` should have been through `public_history`."""
    usage = Usage(folder, history)
    runs = runs_of(history)
    name = repo_id.split("/")[-1]
    if name == "model":  # the card in a run folder
        name = repo_id.split("/")[0]
    # The Hub refuses a model that is its own base.
    bases = [base for base in base_models(history) if base["name"] != repo_id]

    metadata = ModelCardData(
        language=languages_in(usage.directions) or None,
        license=license_id(history),
        base_model=next((base["name"] for base in reversed(bases) if is_on_hub(base)), None),
        library_name="transformers",
        pipeline_tag="translation",
        tags=_tags(history),
        model_name=name,
        eval_results=_eval_results(history) or None,
    )
    return ModelCard.from_template(
        metadata,
        template_path=str(_TEMPLATE),
        title=escape(name),
        pairs=[pair_in_words(direction) for direction in usage.directions],
        base=link(bases[-1]) if bases else "",
        base_license=license_text(licensed_base(history)),
        warnings=[escape(warning) for warning in license_warnings(history)],
        snippet=usage.snippet(repo_id, revision),
        markers=_marker_table(usage),
        history=history,
        verdict=_verdict_section(history),
        metric=escape(metric_title(history.metric)),
        rounds=[text_table(rows(history)) for rows in (round_rows, domain_rows) if len(history.rounds) > 1],
        stages=_stage_table(history),
        signatures=[code(signature, in_table=False) for signature in signatures(history)],
        teachers=_teacher_table(runs),
        surgeries=[_surgery_section(run.vocabulary) for run in runs if run.vocabulary],
        comparisons=[escape(line) for line in comparison_lines(history)],
        specialist=any(stage.shrinks for run in runs for stage in run.kept),
        untrained=bool(history.stages) and history.best.kind == StageKind.SURGERY,
        version=__version__,
    )


def languages_in(directions: Sequence[Direction]) -> list[str]:
    """The code of each known language, once."""
    codes = []
    for direction in directions:
        for label in (direction.source_lang, direction.target_lang):
            language = language_of(label)
            if language and language not in codes:
                codes.append(language)
    return codes


def _tags(history: History) -> list[str]:
    tags = ["translation", "hf-ka"]
    if kept_teachers(history):
        tags.append("knowledge-accumulation")
    if any(run.vocabulary for run in runs_of(history)):
        tags.append("vocabulary-substitution")
    return tags


def _eval_results(history: History) -> list[EvalResult]:
    """The best student's scores, for the card's `model-index`."""
    if not history.stages:
        return []

    results = []
    for split in _HUB_SPLITS:
        scores = history.current.scores_on(split)
        if scores:
            for pair, set_scores in scores.pairs.items():
                results += _results_on_set(split, pair, set_scores, history.metric)
    return results


def _results_on_set(split: str, pair: str, scores: SetScores, deciding_metric: str) -> list[EvalResult]:
    values = {"bleu": round(scores.bleu, 2), "chrf": round(scores.chrf, 2)}
    if deciding_metric not in values:
        values[deciding_metric] = round(scores.score, 4)

    return [
        EvalResult(
            task_type="translation",
            task_name="Translation",
            dataset_type="custom",
            dataset_name=f"The author's {split} set, {pair}",
            dataset_config=pair,
            dataset_split=_HUB_SPLITS[split],
            metric_type=metric,
            metric_name=metric_title(metric),
            metric_value=value,
        )
        for metric, value in values.items()
    ]


def pair_in_words(direction: Direction) -> str:
    return escape(f"{english_name(direction.source_lang)} to {english_name(direction.target_lang)}")


def _marker_table(usage: Usage) -> str:
    """What selects each pair; empty if there is no choice."""
    if len(usage.directions) < 2:
        return ""

    rows = [["Pair", "Set"]]
    for direction in usage.directions:
        markers = ", ".join(code(marker) for marker in usage.markers(direction))
        rows.append([escape(direction.pair), markers or "nothing"])
    return table(rows)


def _verdict_section(history: History) -> str:
    verdict = verdict_on(history)
    if verdict is None:
        return ""
    notes = "\n".join(f"- {escape(note)}" for note in verdict_notes(verdict, history))
    tables = [text_table(rows) for rows in (verdict_rows(verdict, history.metric), size_rows(history)) if rows]
    return "\n\n".join([f"## {headline(verdict)}", *tables, notes]).strip()


def _stage_table(history: History) -> str:
    """The scores of each stage; empty if there are none."""
    if not any(stage.dev for stage in history.stages):
        return ""
    return text_table(stage_rows(history))


def _teacher_table(runs: Sequence[History]) -> str:
    """Every teacher that was tried; empty if there was none."""
    rows = []
    for number, run in enumerate(runs, start=1):
        for stage in run.stages:
            teacher = stage.taught_by
            if teacher:
                teacher_cells = [link(teacher), _revision(teacher), license_text(teacher)]
                rows.append([str(number), str(stage.index), *teacher_cells, escape(stage.status)])

    if not rows:
        return ""
    return table([["Run", "Stage", "Teacher", "Revision", "Licence", "Outcome"], *rows])


def _surgery_section(vocabulary: JsonObject) -> str:
    new_pairs = ", ".join(surgery_record(vocabulary)["new_pairs"]) or "characters"
    summary = escape(f"Added {new_pairs}. {surgery_sentence(vocabulary)}")
    return f"{summary}\n\n{text_table(language_rows(vocabulary))}"


def _revision(teacher: TeacherRecord) -> str:
    if teacher["revision"]:
        return code(teacher["revision"][:_HASH_DIGITS])
    if teacher["content"]:
        return f"local, hash {code(teacher['content'][:_HASH_DIGITS])}"
    return "unknown"
