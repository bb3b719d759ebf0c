"""Commit a stage whose outcome is settled, and set it beside its rivals.

The test sets are decoded only here, so nothing can depend on them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from transformers import PreTrainedModel

from hf_ka import ranks
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.evidence import (
    LIKELIHOOD,
    OWN_METRIC,
    SURE_LEAD,
    lead_between,
    losses_between,
    shows_in_each_measure,
)
from hf_ka.history.examples import ExampleTranslation, StageExamples
from hf_ka.history.records import Comparison, Credit, Outcome, SetChange
from hf_ka.history.scores import ControlScores, Scores
from hf_ka.history.stage import SPLITS, Stage, StageKind, Status
from hf_ka.languages import pair_of
from hf_ka.metrics import quality_name
from hf_ka.models.directions import record_direction
from hf_ka.models.loading import weights_digest
from hf_ka.models.shipping import save_as_scored
from hf_ka.reporting.token_view import TokenView
from hf_ka.run.dirt import examples_of
from hf_ka.run.inputs import SetKey
from hf_ka.run.run import Results, Run, SetResult
from hf_ka.run.statistics import write_statistics
from hf_ka.terminal import get_logger

logger = get_logger(__name__)
_STARTS = (StageKind.INITIAL, StageKind.SURGERY)
_EXAMPLES_A_SET = 8
_SAMPLES_A_SET = 100


@dataclass(frozen=True)
class ScoredModel:
    model: PreTrainedModel
    sets: Mapping[SetKey, EvalSet]  # all that it is to be scored on, as it reads them
    results: Results  # on those that it has been scored on so far
    steps: int = 0


@dataclass(frozen=True)
class FinishedStage:
    stage: Stage
    best: ScoredModel | None = None  # its best candidate, kept or not. None where nothing was trained
    control: ScoredModel | None = None
    views: Sequence[TokenView] = ()


def commit(run: Run, finished: FinishedStage) -> Stage:
    stage, best = finished.stage, finished.best
    examples = StageExamples(translations=[], token_views=[view.to_dict() for view in finished.views])
    if stage.kind == StageKind.INITIAL:
        examples["dropped"] = examples_of(run.dropped)
    save_student = None

    if best is not None:
        results = _on_every_set(run, best, SPLITS)
        stage.dev, stage.keep, stage.test = (_scores(results, split) for split in SPLITS)
        stage.scored_on = run.scored_on
        examples["translations"] = _examples(best.sets, results, "dev", _EXAMPLES_A_SET)
        _compare(run, stage, results, finished.control)

        if stage.kept or stage.status == Status.REFERENCE:
            stage.weights = weights_digest(best.model)
            # Test sentences are left out: reading them would let them steer the next run.
            samples = {split: _examples(best.sets, results, split, _SAMPLES_A_SET) for split in ("dev", "keep")}
            examples["samples"] = {split: sample for split, sample in samples.items() if sample}
            statistics = {key: result.evidence for key, result in results.items() if result.evidence}
            ranks.on_first(lambda: write_statistics(run.folder.statistics(stage), statistics))
        if stage.kept:
            save_student = partial(_save, run, best)
        if stage.kept and run.is_respelled:
            stage.settings["characters"] = run.added_characters

    run.folder.commit(stage, save_student, examples)
    if stage.kind != StageKind.INITIAL:
        logger.info("Stage %d (%s) %s. %s", stage.index, stage.label, stage.status, stage.reason)
    return stage


def _on_every_set(run: Run, scored: ScoredModel, splits: Sequence[str]) -> Results:
    wanted = {key: one for key, one in scored.sets.items() if key[0] in splits}
    found = scored.results | run.measure(
        scored.model, {key: wanted[key] for key in wanted if key not in scored.results}
    )
    return {key: found[key] for key in wanted}


def _scores(results: Results, split: str) -> Scores | None:
    by_set = {name: result.scores for (own_split, name), result in results.items() if own_split == split}
    return Scores.mean_of(by_set) if by_set else None


def _save(run: Run, scored: ScoredModel, folder: Path) -> None:
    codecs = [one.codec for (split, _), one in scored.sets.items() if split != "test"]
    for codec in codecs:
        record_direction(scored.model.config, codec.direction)
    save_as_scored(scored.model, codecs, run.scorer.num_beams, run.scorer.max_length, folder)


def _examples(sets: Mapping[SetKey, EvalSet], results: Results, split: str, most: int) -> list[ExampleTranslation]:
    """The same evenly spaced sentences at every stage, so that none is picked for looking good."""
    examples = []
    for (own_split, name), result in results.items():
        if own_split != split or result.hypotheses is None:
            continue
        eval_set, outputs = sets[split, name], result.hypotheses
        for row in range(0, len(outputs), math.ceil(len(outputs) / most)):
            source, reference = eval_set.sources[row], eval_set.references[row]
            examples.append(ExampleTranslation(pair=name, source=source, reference=reference, output=outputs[row]))
    return examples


def _compare(run: Run, stage: Stage, results: Results, control: ScoredModel | None) -> None:
    history = run.history
    rivals = {}
    if stage.kind in (StageKind.ADAPT, StageKind.TEACHER, StageKind.DISTIL):
        rivals["previous"] = run.results_after(history.current)
        if stage.kept and history.adapted is not history.current:
            rivals["adapted"] = run.results_after(history.adapted)
    if control is not None:
        rivals["control"] = _on_every_set(run, control, ("dev", "test"))
        dev = _scores(rivals["control"], "dev")
        assert dev is not None
        stage.control = ControlScores(dev, _scores(rivals["control"], "test"), control.steps)

    for title, rival in rivals.items():
        on_test = {key[1]: _comparison(run, rival.get(key), results[key]) for key in results if key[0] == "test"}
        if any(on_test.values()):
            stage.comparisons[title] = {name: found for name, found in on_test.items() if found}

    if stage.kept or (stage.status == Status.REFERENCE and history.kept and results):
        stage.changes = changes_in_round(run, stage, results)
    if stage.kept and stage.kind == StageKind.TEACHER:
        stage.credits = _credits(run, stage, results, rivals)


def _comparison(run: Run, before: SetResult | None, after: SetResult) -> Comparison | None:
    if before is None or before.evidence is None or after.evidence is None:
        return None
    found = run.scorer.difference(before.evidence, after.evidence)

    # The parts on which a user's function was called need not average to its score of the whole.
    difference = after.scores.score - before.scores.score
    scale = len(after.evidence[OWN_METRIC]) if _is_a_sum(before) and _is_a_sum(after) else 1
    metric = quality_name(run.scorer.quality)
    return Comparison(
        metric=metric,
        difference=difference,
        p=found["p"],
        low=difference + scale * (found["low"] - found["difference"]),
        high=difference + scale * (found["high"] - found["difference"]),
        signature={"bleu": after.scores.bleu_signature, "chrf": after.scores.chrf_signature}.get(metric, ""),
    )


def _is_a_sum(result: SetResult) -> bool:
    """Whether a user's metric is such as a count of the sentences that are right."""
    parts = (result.evidence or {}).get(OWN_METRIC)
    return parts is not None and math.isclose(result.scores.score, parts[:, 0].sum())


def changes_in_round(run: Run, stage: Stage, results: Results) -> list[SetChange]:
    """The verdict's rows: each set against the round's first stage that could read it. For a new pair, the surgery."""
    earlier = [one for one in run.history.stages_of_round if one.index < stage.index and one.kind in _STARTS]
    is_shrunk = stage.shrinks or any(one.kept and one.shrinks for one in run.history.stages_of_round)

    changes = []
    for key, after in results.items():
        split, name = key
        first = next((one for one in earlier if key in run.results_after(one)), stage)
        before = after if first is stage else run.results_after(first).get(key, after)
        found = _comparison(run, before, after)

        losses = losses_in_scores if is_shrunk else losses_of
        loss = max(losses(before, after).values()) if run.is_protected(key) else -_gain(before, after)
        is_past_tolerance = loss > run.args.tolerance
        # The guard holds a protected set to the tolerance, whether or not its fall is measurable.
        outcome = Outcome.WORSE if is_past_tolerance and run.is_protected(key) else _outcome(before, after, found)
        change = SetChange(
            split=split,
            name=name,
            before_stage=first.index,
            before=before.scores.score,
            after=after.scores.score,
            low=found["low"] if found else None,
            high=found["high"] if found else None,
            p=found["p"] if found else None,
            outcome=outcome.value,
            past_tolerance=is_past_tolerance,
            is_added=pair_of(name) in run.new_pairs,
            is_old=run.is_old(key),
            chrf_change=after.scores.chrf - before.scores.chrf,
        )
        if is_shrunk:
            change["is_shrunk"] = True
            change["is_elsewhere"] = split == "test" and ("dev", name) not in results
        if before.scores.terms and after.scores.terms and after.scores.terms["total"]:
            change["terms_before"], change["terms_after"] = before.scores.terms, after.scores.terms
        changes.append(change)
    return changes


def losses_of(before: SetResult, after: SetResult) -> dict[str, float]:
    """The points that were lost on a protected set, by each measure that can still be had."""
    if before.evidence is None or after.evidence is None or OWN_METRIC in after.evidence:
        return {OWN_METRIC: -_gain(before, after)}
    return losses_between(before.evidence, after.evidence)


def losses_in_scores(before: SetResult, after: SetResult) -> dict[str, float]:
    """For a smaller model. What a fall in likelihood costs in BLEU is known only for a model that forgets."""
    return {measure: points for measure, points in losses_of(before, after).items() if measure != LIKELIHOOD}


def _gain(before: SetResult, after: SetResult) -> float:
    return after.scores.score - before.scores.score


def _outcome(before: SetResult, after: SetResult, found: Comparison | None) -> Outcome:
    if found is None or before.evidence is None or after.evidence is None:
        return Outcome.UNCHANGED
    lead = lead_between([before.evidence], [after.evidence])
    if lead.pooled > SURE_LEAD and shows_in_each_measure(lead, found["difference"]):
        return Outcome.BETTER
    is_worse = found["high"] < 0 or (lead.pooled < -SURE_LEAD and found["difference"] < 0)
    return Outcome.WORSE if is_worse else Outcome.UNCHANGED


def _credits(run: Run, stage: Stage, results: Results, rivals: Mapping[str, Results]) -> list[Credit]:
    """What a teacher's stage added in the pairs that it taught: on test where they have such a set, and else on dev."""
    assert stage.screening is not None
    taught = [key for key in results if pair_of(key[1]) in stage.screening["pairs"] and not run.is_old(key)]
    tested = {pair_of(name) for split, name in taught if split == "test"}

    credits = []
    for key in taught:
        split, name = key
        previous = _comparison(run, rivals["previous"].get(key), results[key])
        if previous is not None and split == ("test" if pair_of(name) in tested else "dev"):
            control = _comparison(run, rivals.get("control", {}).get(key), results[key])
            credits.append(Credit(stage=stage.index, split=split, name=name, previous=previous, control=control))
    return credits
