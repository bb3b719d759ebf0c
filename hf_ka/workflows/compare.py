"""Two models side by side on the same sets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

import numpy as np
from transformers import PreTrainedModel

from hf_ka.evaluation.eval_set import EvalSet, length_limit
from hf_ka.evaluation.scoring import Evaluation, Scorer
from hf_ka.evaluation.significance import difference_between
from hf_ka.evaluation.statistics import score_of_sums, statistics_of
from hf_ka.history.records import Difference, Outcome
from hf_ka.metrics import TITLES, Quality, SentenceMetric, quality_name, sentence_chrf
from hf_ka.translation.glossary import Glossary
from hf_ka.translation.placeholders import count_kept
from hf_ka.workflows.translate import beams_for


class Contender(NamedTuple):
    model: PreTrainedModel
    sets: Mapping[str, EvalSet]  # as it reads them


class MetricRow(Difference):
    """The second model's score less the first's."""

    metric: str
    first: float
    second: float
    outcome: str


class DifferingTranslation(TypedDict):
    line: int  # among the set's usable pairs, from 1
    change: float
    source: str
    reference: str
    first: str
    second: str


class PlaceholdersKept(TypedDict):
    """How many the sources have, and how many each model's translations keep."""

    total: int
    first: int
    second: int


class SetComparison(TypedDict):
    sentences: int
    changed: int
    scores: list[MetricRow]
    placeholders: PlaceholdersKept
    signatures: list[str]
    ranked_by: str
    most_improved: list[DifferingTranslation]
    most_worsened: list[DifferingTranslation]


@dataclass(frozen=True)
class CompareSettings:
    num_beams: int | None  # None for each model's own
    max_length: int | None
    examples: int  # sentences each way
    outside_metric: SentenceMetric | None = None
    glossaries: Mapping[str, Glossary] = field(default_factory=dict)  # by pair


@dataclass(frozen=True)
class Compared:
    sets: dict[str, SetComparison]
    first_beams: int
    second_beams: int
    max_length: int


def compare(first: Contender, second: Contender, settings: CompareSettings) -> Compared:
    """Each model searches with its own beams unless the settings give some. Both have the same length limit."""
    limit = max(length_limit(one.model, one.sets.values(), settings.max_length) for one in (first, second))
    first_beams = beams_for(first.model, settings.num_beams)
    second_beams = beams_for(second.model, settings.num_beams)

    metric = settings.outside_metric or "bleu"
    before = Scorer(metric, first_beams, limit).evaluate(first.model, first.sets)
    after = Scorer(metric, second_beams, limit).evaluate(second.model, second.sets)

    sets = {name: _on_set(name, eval_set, before, after, settings) for name, eval_set in first.sets.items()}
    return Compared(sets, first_beams, second_beams, limit)


def _on_set(
    name: str, eval_set: EvalSet, before: Evaluation, after: Evaluation, settings: CompareSettings
) -> SetComparison:
    old, new = before.hypotheses[name], after.hypotheses[name]
    metrics: list[Quality] = [*TITLES, settings.outside_metric] if settings.outside_metric else [*TITLES]

    scores = []
    for metric in metrics:
        found = difference_between(
            statistics_of(eval_set, old, metric), statistics_of(eval_set, new, metric), score_of_sums(metric)
        )
        key = metric if isinstance(metric, str) else "score"
        score = MetricRow(
            metric=quality_name(metric),
            first=before.scores.pairs[name].of_metric(key),
            second=after.scores.pairs[name].of_metric(key),
            **found,
            outcome=Outcome.of_interval(found["low"], found["high"]).value,
        )
        scores.append(score)
    glossary = settings.glossaries.get(eval_set.direction.pair)
    if glossary and any(map(glossary.find, eval_set.sources)):
        scores.append(_term_row(glossary, eval_set.sources, old, new))

    changed = sorted(_changed_sentences(eval_set, old, new, settings.outside_metric), key=lambda one: one["change"])
    kept_before, kept_after = count_kept(eval_set.sources, old), count_kept(eval_set.sources, new)
    own = after.scores.pairs[name]
    return SetComparison(
        sentences=len(old),
        changed=len(changed),
        scores=scores,
        placeholders=PlaceholdersKept(total=kept_before.total, first=kept_before.kept, second=kept_after.kept),
        signatures=[f"BLEU: {own.bleu_signature}", f"chrF: {own.chrf_signature}"],
        ranked_by=quality_name(settings.outside_metric or "chrf"),
        most_improved=[one for one in reversed(changed) if one["change"] > 0][: settings.examples],
        most_worsened=[one for one in changed if one["change"] < 0][: settings.examples],
    )


def _term_row(glossary: Glossary, sources: list[str], old: list[str], new: list[str]) -> MetricRow:
    def statistics(outputs: list[str]) -> np.ndarray:
        counts = [glossary.count_used([source], [output]) for source, output in zip(sources, outputs, strict=True)]
        return np.array([[count["used"], count["total"]] for count in counts], float)

    def accuracy(sums: np.ndarray) -> np.ndarray:
        return 100 * sums[..., 0] / np.maximum(sums[..., 1], 1)

    before, after = statistics(old), statistics(new)
    found = difference_between(before, after, accuracy)
    return MetricRow(
        metric="term accuracy",
        first=float(accuracy(before.sum(0))),
        second=float(accuracy(after.sum(0))),
        **found,
        outcome=Outcome.of_interval(found["low"], found["high"]).value,
    )


def _changed_sentences(
    eval_set: EvalSet, old: list[str], new: list[str], metric: SentenceMetric | None
) -> list[DifferingTranslation]:
    def sentence_scores(outputs: list[str]) -> list[float]:
        if metric is None:  # BLEU is too coarse for one sentence
            return sentence_chrf(outputs, eval_set.references)
        return metric.sentence_scores(outputs, eval_set.references, eval_set.sources)

    old_scores, new_scores = sentence_scores(old), sentence_scores(new)
    return [
        DifferingTranslation(
            line=row + 1,
            change=new_scores[row] - old_scores[row],
            source=eval_set.sources[row],
            reference=eval_set.references[row],
            first=old[row],
            second=new[row],
        )
        for row in range(len(old))
        if old[row] != new[row]
    ]
