"""A teacher's stage: examine the teacher, plan how to learn from it, judge the candidates, and train a control."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from datasets import Dataset

from hf_ka import ranks
from hf_ka.distillation.methods import AUTO
from hf_ka.distillation.transfer import Resources
from hf_ka.errors import TeacherError
from hf_ka.history.records import StageSettings
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.stages.adaptation import without_teacher
from hf_ka.stages.auto import Choice, choose_recipe
from hf_ka.stages.candidates.protocol import Candidate, StagePlan
from hf_ka.stages.checks.protocol import GuardSettings
from hf_ka.stages.context import RunContext
from hf_ka.stages.effort import announce
from hf_ka.stages.examination import ExaminationSettings, Findings, examine
from hf_ka.stages.judging import best_of, checkpoint_merit, guard_for, judge_candidates, settle
from hf_ka.stages.recording import Recorder
from hf_ka.stages.training import Training, workspace_for
from hf_ka.teachers.teacher import Teacher
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.settings import corpus_settings, objective_of

logger = get_logger(__name__)


@dataclass(frozen=True)
class TeacherStages:
    """Runs the stage of each teacher that it is given."""

    context: RunContext
    recorder: Recorder
    args: KATrainingArguments  # what each training's own arguments start from
    guarding: GuardSettings
    examining: ExaminationSettings
    teachers: Sequence[Teacher]  # all that the run was given
    unlabelled: Dataset | None

    def learn_from(self, teacher: Teacher) -> None:
        stage = Stage(self.context.run.next_index(), StageKind.TEACHER, Status.KEPT)
        try:
            stage.teacher = teacher.describe()
            findings = self._examine(teacher)
            screening = findings.screening
            stage.screening = screening.to_dict()

            if screening.pairs and (screening.usable or not self.guarding.enabled):
                self._teach(stage, teacher, findings)
            else:
                stage.status = Status.SKIPPED
                stage.reason = f"{screening.verdict.capitalize()}. {screening.reason}"
                self.recorder.record(stage, views=findings.views)
        except TeacherError as error:
            self.recorder.record(Stage(stage.index, StageKind.TEACHER, Status.FAILED, str(error), stage.teacher))

    def _examine(self, teacher: Teacher) -> Findings:
        context = self.context
        findings = ranks.on_first(lambda: examine(context, teacher, context.students.view_best(), self.examining))
        if not findings.abilities.translates_any_text and (self.unlabelled or self.args.splices):
            logger.warning("%s is a file, and cannot translate unlabelled text.", teacher.name)
        return findings

    def _teach(self, stage: Stage, teacher: Teacher, findings: Findings) -> None:
        started = time.monotonic()
        if len(findings.screening.pairs) < len(self.context.inputs.corpus.pairs):
            teacher = teacher.limited_to(findings.screening.pairs)
        choice = self._choose(teacher, findings)
        if self.context.inputs.corpus.stands_in and not choice.resources.trusted_pairs:
            stage.status = Status.SKIPPED
            stage.reason = "It trails the student on dev, and without training pairs nothing can pick its good work."
            self.recorder.record(stage, views=findings.views)
            return

        plan = self._plan(stage, teacher, findings, choice)
        announce(plan.training, self.context.inputs, choice.facts)
        judgements = judge_candidates(plan)
        best = best_of(judgements)
        stage.settings = {**_method_settings(plan.training.args), **choice.facts}
        settle(stage, best, judgements, plan.guard)
        stage.seconds = round(time.monotonic() - started, 1)

        control = self._control(plan, best.candidate)
        self.recorder.record(stage, best.candidate, findings.views, control)

    def _choose(self, teacher: Teacher, findings: Findings) -> Choice:
        """What to train on, and with which arguments."""
        must_lead = self.guarding.enabled or not findings.abilities.translates_any_text
        trusted_pairs = findings.leads if must_lead else findings.screening.pairs
        resources = Resources(self.unlabelled, trusted_pairs, self.context.inputs.held_out)
        if objective_of(self.args, has_teacher=True).reads_earlier_models:
            resources = replace(
                resources, earlier_teachers=self._earlier_teachers(), earlier_students=self._earlier_students()
            )

        if self.args.method != AUTO:
            return Choice(self.args, resources, StageSettings())
        others = {other.key(): other for other in self._earlier_teachers() if other.key() != teacher.key()}
        return choose_recipe(self.context, self.args, teacher, findings, resources, list(others.values()))

    def _plan(self, stage: Stage, teacher: Teacher, findings: Findings, choice: Choice) -> StagePlan:
        guard = guard_for(self.context, findings.screening.pairs, self.guarding)
        workspace = workspace_for(self.context.run, teacher, choice.resources, choice.key())
        title = f"Stage {stage.index}: {stage.label}"
        training = Training(
            choice.args, checkpoint_merit(self.context, guard), workspace, title, teacher, choice.resources
        )
        return StagePlan(self.context, training, guard)

    def _earlier_teachers(self) -> list[Teacher]:
        """They count if they were trained with, and are still among those given."""
        earlier = []
        for stage in self.context.run.history.stages:
            if stage.teacher is None or stage.status not in (Status.KEPT, Status.REFUSED):
                continue
            matches = [teacher for teacher in self.teachers if teacher.is_recorded_as(stage.teacher)]
            if matches:
                earlier.append(matches[0].as_recorded(stage.teacher))
        return earlier

    def _earlier_students(self) -> list[Teacher]:
        run = self.context.run
        markers = asdict(corpus_settings(self.args).markers)
        trust = self.context.students.trust_remote_code
        earlier = [stage for stage in run.history.kept[:-1] if run.has_student(stage)]
        if len(earlier) < len(run.history.kept) - 1:
            logger.warning("Some earlier students have been deleted, so this stage goes without them.")
        return [Teacher(run.student(stage), trust_remote_code=trust, **markers) for stage in earlier]

    def _control(self, plan: StagePlan, candidate: Candidate) -> Candidate | None:
        """The same number of steps, of the same size, and the same choice among blends, without the teacher."""
        learns_from_teacher = objective_of(plan.training.args, has_teacher=True).method.teacher
        if not self.args.control or candidate.dev is None or not learns_from_teacher:
            return None

        steps = candidate.record.steps
        budget = candidate.record.facts["max_tokens"]
        args = changed(without_teacher(self.args), max_tokens=budget, max_steps=steps, patience=steps)
        training = replace(plan.training.beside("control", args), teacher=None, resources=Resources())
        return best_of(judge_candidates(replace(plan, training=training))).candidate


def _method_settings(args: KATrainingArguments) -> StageSettings:
    detector = objective_of(args, has_teacher=True).method.detector
    settings = StageSettings(method=args.method, detector=detector)
    if detector != "trivial":
        settings.update(StageSettings(alpha=args.alpha, k_a=args.k_a, k_b=args.k_b, min_ratio=args.min_ratio))
    return settings
