"""The three stages of an extension: the model as it came, the surgery, and the training after it."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from transformers import PreTrainedModel

from hf_ka.errors import HfKaError
from hf_ka.history.examples import StageExamples
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.stages.candidates.protocol import StagePlan
from hf_ka.stages.checks.guard import Guard
from hf_ka.stages.checks.protocol import GuardSettings
from hf_ka.stages.context import RunContext
from hf_ka.stages.judging import Judgement, best_of, guard_for, judge_candidates, settle
from hf_ka.stages.recording import Recorder, example_translations, sampled_translations
from hf_ka.stages.training import Training, workspace_for
from hf_ka.teachers.teacher import Teacher
from hf_ka.tokenization import EVSReport
from hf_ka.trainers.arguments import KATrainingArguments, changed

REFERENCE = 0
SURGERY = 1
TRAINING = 2


@dataclass(frozen=True)
class Holding:
    """`hold_old`: the model before surgery, as a teacher of the old pairs."""

    teacher: Teacher | None = None
    weight: float = 0.0


def score_base(context: RunContext, base: PreTrainedModel) -> tuple[Stage, StageExamples]:
    """`context` holds the sets of the old pairs, as the model before surgery reads them.

    Its weights are not kept: model/ must never change its vocabulary.
    """
    stage = Stage(REFERENCE, StageKind.INITIAL, Status.REFERENCE)
    base.to(context.students.device)
    evaluations = {split: context.scorer.evaluate(base, sets) for split, sets in context.inputs.sets.items() if sets}
    for split, evaluation in evaluations.items():
        setattr(stage, split, evaluation.scores)
    context.store_statistics(stage, context.statistics_of(base, evaluations))

    translations = example_translations(context.inputs.dev, evaluations["dev"]) if stage.dev else []
    samples = sampled_translations(context.inputs.sets, evaluations)
    return stage, StageExamples(translations=translations, token_views=[], samples=samples)


def record_surgery(context: RunContext, recorder: Recorder, operated: PreTrainedModel) -> None:
    report = EVSReport.from_dict(context.run.history.vocabulary or {})
    reason = f"{report.added:,} pieces added and {report.evicted:,} evicted."
    recorder.record_untrained(Stage(SURGERY, StageKind.SURGERY, Status.KEPT, reason), operated)


def train_new_pairs(
    context: RunContext,
    recorder: Recorder,
    args: KATrainingArguments,
    guarding: GuardSettings,
    new_pairs: Collection[str],
    holding: Holding,
) -> None:
    """This stage is always kept, since the model after surgery cannot translate the new pairs."""
    started = time.monotonic()
    if context.run.history.has_first_rules:
        guarding = replace(guarding, enabled=False)
    guard = guard_for(context, new_pairs, guarding)

    workspace = workspace_for(context.run, holding.teacher)
    title = "Training on old and new pairs"
    training = Training(_distilling(args, holding.weight), _mean_score, workspace, title, holding.teacher)
    judgements = judge_candidates(StagePlan(context, training, guard))

    chosen = best_of(judgements)
    if chosen.candidate.dev is None:
        raise HfKaError(f"{chosen.objection} The model after surgery is in {context.run.model}.")

    stage = Stage(TRAINING, StageKind.EXTEND, Status.KEPT)
    if chosen.objection and guarding.enabled:
        chosen = _loses_least(judgements, guard)
        stage.settings["passed"] = False
    settle(stage, chosen, judgements, guard)
    stage.status = Status.KEPT
    stage.seconds = round(time.monotonic() - started, 1)
    recorder.record(stage, chosen.candidate)


def _distilling(args: KATrainingArguments, weight: float) -> KATrainingArguments:
    """The vocabularies differ, so the store term is plain distillation from the old model as a foreign teacher."""
    return changed(
        args,
        method="kd",
        teacher_weight=weight,
        store_weight=0.0,
        transfer="token",
        detector=None,
        learn_from=None,
        divergence="kl",
        splices=0.0,
    )


def _mean_score(scores: Mapping[str, float]) -> tuple[float]:
    """Orders the checkpoints. The guard's order would take one that has yet to learn the new pairs, and harms none."""
    return (fmean(scores.values()),)


def _loses_least(judgements: Sequence[Judgement], guard: Guard) -> Judgement:
    """Among those with at least half of the best gain on the new pairs: less would undo the training."""
    best_gain = max(judgement.gain for judgement in judgements)
    trained = [judgement for judgement in judgements if judgement.gain >= best_gain / 2 > 0] or judgements[:1]
    return min(trained, key=lambda judgement: (max(judgement.loss, guard.settings.tolerance), -judgement.gain))
