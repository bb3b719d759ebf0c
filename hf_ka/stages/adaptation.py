"""The stage before any teacher: plain fine-tuning on the user's pairs, and on any back-translated ones."""

import time

from hf_ka import ranks
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.stages.back_translation import BackTranslation, with_back_translations
from hf_ka.stages.candidates.protocol import StagePlan
from hf_ka.stages.checks.protocol import GuardSettings
from hf_ka.stages.context import RunContext
from hf_ka.stages.judging import best_of, checkpoint_merit, guard_for, judge_candidates, settle
from hf_ka.stages.recording import Recorder
from hf_ka.stages.training import Training, workspace_for
from hf_ka.trainers.arguments import KATrainingArguments, changed


def without_teacher(args: KATrainingArguments) -> KATrainingArguments:
    """Plain fine-tuning. The store would hold back a student that has yet to meet the data."""
    return changed(args, method="finetune", store_weight=None)


def adapt(
    context: RunContext,
    recorder: Recorder,
    args: KATrainingArguments,
    guarding: GuardSettings,
    back_translation: BackTranslation | None = None,
) -> None:
    started = time.monotonic()
    stage = Stage(context.run.next_index(), StageKind.ADAPT, Status.KEPT, settings={"method": "finetune"})
    guard = guard_for(context, context.inputs.corpus.pairs, guarding)
    args = without_teacher(args)

    if back_translation is None:
        workspace = workspace_for(context.run)
    else:
        context, args, facts = with_back_translations(context, args, back_translation)
        stage.settings.update(facts)
        # Another reverse model gives other sources, and the training then starts again.
        workspace = context.run.workspace([context.inputs.training_corpus.sources.digest(), ranks.world()])

    training = Training(args, checkpoint_merit(context, guard), workspace, f"Stage {stage.index}: {stage.label}")
    judgements = judge_candidates(StagePlan(context, training, guard))
    best = best_of(judgements)

    settle(stage, best, judgements, guard)
    stage.seconds = round(time.monotonic() - started, 1)
    recorder.record(stage, best.candidate)
