"""The step before any teacher: plain fine-tuning on the user's pairs, and on any back-translated ones."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hf_ka import ranks
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.run.plan import PlannedWork, Speeds, effort_of
from hf_ka.run.recording import FinishedStage
from hf_ka.run.run import Run
from hf_ka.steps.back_translation import back_translation_cost, check_reverse_model, with_back_translations
from hf_ka.steps.judging import best_of, checkpoint_merit, judge, judging_seconds, settle
from hf_ka.steps.rate import find_rate, rate_cost
from hf_ka.steps.rehearsal import Rehearsal
from hf_ka.steps.training import Training, train, training_cost, without_teacher, workspace_for
from hf_ka.teachers.teacher import Teacher


@dataclass(frozen=True)
class Adapt:
    reverse_model: Teacher | None = None
    teachers: Sequence[Teacher] = ()  # one of them may serve as the reverse model

    def is_done(self, run: Run) -> bool:
        # An extension has learned its pairs in a step of its own, and adapts only to back-translated ones.
        has_new_text = run.texts.has_new_pairs or (run.memory.has_new_glossary and bool(run.texts.train))
        has_text = run.texts.targets is not None or (has_new_text and not run.new_pairs)
        has_adapted = any(stage.kind == StageKind.ADAPT for stage in run.history.stages_of_round)
        return has_adapted or run.history.round.is_finished or not has_text or not run.args.adapt

    def prepare(self, run: Run) -> None:
        if self.reverse_model is not None:
            check_reverse_model(run, self.reverse_model)

    def cost(self, run: Run, speeds: Speeds) -> list[PlannedWork]:
        work: list[PlannedWork] = []
        effort = effort_of(run.args, run.inputs.corpus, replay_share=run.replay_share)
        if run.inputs.targets is not None:
            work, effort = back_translation_cost(run, speeds, has_reverse_model=self.reverse_model is not None)
        adaptation = training_cost(run, "adaptation", speeds, effort, judging_seconds(run, speeds))
        return [*rate_cost(run, speeds), *work, adaptation]

    def perform(self, run: Run) -> Iterator[FinishedStage]:
        started = time.monotonic()
        stage = Stage(run.folder.next_index(), StageKind.ADAPT, Status.KEPT, settings={"method": "finetune"})
        find_rate(run)
        args = without_teacher(run.args)
        corpus = run.training_corpus

        if run.inputs.targets is None:
            workspace = workspace_for(run)
        else:
            corpus, args, facts = with_back_translations(run, corpus, args, self.reverse_model, self.teachers)
            stage.settings.update(facts)
            # Another reverse model gives other sources, and the training then starts again.
            workspace = run.folder.workspace([corpus.sources.digest(), ranks.world()])

        pairs = run.texts.taught_pairs
        title = f"Stage {stage.index}: {stage.label}"
        training = Training(args, corpus, checkpoint_merit(run, pairs), workspace, title, rehearsal=Rehearsal.of(run))
        candidates = judge(run, train(run, training), pairs)
        best = best_of(candidates)

        settle(run, stage, best, candidates)
        stage.seconds = round(time.monotonic() - started, 1)
        yield FinishedStage(stage, best.scored(run))
