"""The stage before any teacher: plain fine-tuning on the user's pairs."""

import time

from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.stages.candidates.protocol import StagePlan
from hf_ka.stages.checks.protocol import GuardSettings
from hf_ka.stages.context import RunContext
from hf_ka.stages.judging import best_of, guard_for, judge_candidates, settle
from hf_ka.stages.recording import Recorder
from hf_ka.stages.training import Training, workspace_for
from hf_ka.trainers.arguments import KATrainingArguments, changed


def without_teacher(args: KATrainingArguments) -> KATrainingArguments:
    """Plain fine-tuning. The store would hold back a student that has yet to meet the data."""
    return changed(args, method="finetune", store_weight=None)


def adapt(context: RunContext, recorder: Recorder, args: KATrainingArguments, guarding: GuardSettings) -> None:
    started = time.monotonic()
    stage = Stage(context.run.next_index(), StageKind.ADAPT, Status.KEPT, settings={"method": "finetune"})
    guard = guard_for(context, context.inputs.corpus.pairs, guarding)

    title = f"Stage {stage.index}: {stage.label}"
    training = Training(without_teacher(args), guard.merit, workspace_for(context.run), title)
    judgements = judge_candidates(StagePlan(context, training, guard))
    best = best_of(judgements)

    settle(stage, best, judgements, guard)
    stage.seconds = round(time.monotonic() - started, 1)
    recorder.record(stage, best.candidate)
