"""A stage for each teacher: examine it, choose how to learn from it, train, judge, and train a control."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import torch
from transformers import PretrainedConfig, PreTrainedModel

from hf_ka import ranks
from hf_ka.errors import TeacherError
from hf_ka.history.history import History
from hf_ka.history.records import StageSettings
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.pairs.cache import TranslationCache
from hf_ka.pairs.taught import PairRequest, choose_transfer, with_teacher_pairs
from hf_ka.run.plan import PlannedWork, Speeds, effort_of
from hf_ka.run.recording import FinishedStage, ScoredModel
from hf_ka.run.run import Run
from hf_ka.steps.auto import Choice, choose_recipe
from hf_ka.steps.judging import Candidate, best_of, checkpoint_merit, judge, settle
from hf_ka.steps.rate import find_rate
from hf_ka.steps.rehearsal import Rehearsal
from hf_ka.steps.screening import Findings, Screener, examine
from hf_ka.steps.teacher_costs import made_up_sources, request_note, teacher_cost
from hf_ka.steps.training import Training, train, without_teacher, workspace_for
from hf_ka.teachers.backends.protocol import Abilities
from hf_ka.teachers.teacher import Teacher, blamed_on
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.methods import AUTO
from hf_ka.trainers.objective import objective_of
from hf_ka.trainers.supervision import Resources

logger = get_logger(__name__)


@dataclass
class Learn:
    teachers: Sequence[Teacher]  # all that the round was given
    _checked: list["_Checked"] = field(default_factory=list)  # those that have yet to have their stage

    def is_done(self, run: Run) -> bool:
        if self.teachers and not self._pending(run.history):
            logger.info("Every teacher has had its stage. To learn from one again, name it twice.")
        return not self._pending(run.history)

    def prepare(self, run: Run) -> None:
        """Load each teacher once, so that a mistake shows now and not in an hour."""
        with ranks.together():
            self._checked = [_check(run, teacher) for teacher in self._pending(run.history)]

    def cost(self, run: Run, speeds: Speeds) -> list[PlannedWork]:
        pending = zip(self._pending(run.history), self._checked, strict=True)
        return [
            replace(teacher_cost(run, speeds, teacher, one.abilities), teacher=one.config) for teacher, one in pending
        ]

    def perform(self, run: Run) -> Iterator[FinishedStage]:
        for teacher in self._in_order(run):
            stage = Stage(run.folder.next_index(), StageKind.TEACHER, Status.KEPT)
            try:
                stage.teacher = teacher.describe()
                yield self._stage_of(run, teacher, stage)
            except TeacherError as error:
                yield FinishedStage(Stage(stage.index, StageKind.TEACHER, Status.FAILED, str(error), stage.teacher))

    def _pending(self, history: History) -> list[Teacher]:
        """Those without a finished stage. One that is named twice teaches twice; one that failed is tried again."""
        finished = [one.teacher for one in history.stages_of_round if one.teacher and one.status != Status.FAILED]
        pending = []
        for teacher in self.teachers:
            own_records = [record for record in finished if teacher.is_recorded_as(record)]
            if own_records:
                finished.remove(own_records[0])
            else:
                pending.append(teacher)
        return pending

    def _in_order(self, run: Run) -> list[Teacher]:
        history = run.history
        pending = self._pending(history)
        if run.args.order_teachers and len(pending) > 1:
            # Screened against the student as it was before any of them, so that resuming keeps the order.
            adapted = history.holder_of(history.adapted)
            is_gone = history.adapted is history.current or not run.folder.has_student(adapted)
            student = run.view_best() if is_gone else run.stored_student(adapted).model
            screenings = ranks.on_first(lambda: Screener(student, run.inputs, run.args).screen_all(pending))
            places = sorted(range(len(pending)), key=lambda place: screenings[place].promise, reverse=True)
            pending = [pending[place] for place in places]

        # A retry comes last, so that it cannot displace a stage that was interrupted.
        failures = [stage.teacher for stage in history.failed if stage.teacher and stage.round == history.round.number]
        return sorted(pending, key=lambda teacher: any(map(teacher.is_recorded_as, failures)))

    def _stage_of(self, run: Run, teacher: Teacher, stage: Stage) -> FinishedStage:
        note = request_note(run, teacher)
        if note:
            logger.info("%s", note)
        findings = examine(run, teacher)
        screening = findings.screening
        stage.screening = screening.to_dict()
        if not screening.pairs or (run.args.guard and not screening.usable):
            return _skipped(stage, findings, f"{screening.verdict.capitalize()}. {screening.reason}")

        started = time.monotonic()
        find_rate(run)
        if len(screening.pairs) < len(run.inputs.corpus.pairs):
            teacher = teacher.limited_to(screening.pairs)
        choice = self._choose(run, teacher, findings)
        if run.inputs.corpus.stands_in and not choice.request.trusted_pairs:
            reason = "It trails the student on dev, and without training pairs nothing can pick its good work."
            return _skipped(stage, findings, reason)

        stage.settings = {**_method_settings(choice.args), **choice.facts}
        training = _training_with(run, teacher, choice, stage)
        candidates = judge(run, train(run, training), screening.pairs)
        best = best_of(candidates)
        settle(run, stage, best, candidates)
        stage.seconds = round(time.monotonic() - started, 1)

        control = _control(run, training, best, screening.pairs)
        return FinishedStage(stage, best.scored(run), control, findings.views)

    def _choose(self, run: Run, teacher: Teacher, findings: Findings) -> Choice:
        """What to train on, and with which arguments."""
        args = run.args
        must_lead = args.guard or not findings.abilities.translates_any_text
        trusted_pairs = findings.leads if must_lead else findings.screening.pairs
        request = PairRequest(
            unlabelled=run.inputs.unlabelled, trusted_pairs=trusted_pairs, held_out=run.texts.held_out
        )

        resources = Resources()
        if objective_of(args, has_teacher=True).reads_earlier_models:
            resources = Resources(self._earlier_teachers(run.history), _earlier_students(run))
        choice = Choice(args, request, resources, StageSettings())
        if args.method != AUTO:
            return choice

        others = {other.key(): other for other in self._earlier_teachers(run.history) if other.key() != teacher.key()}
        return choose_recipe(run, teacher, findings, choice, list(others.values()))

    def _earlier_teachers(self, history: History) -> list[Teacher]:
        """They count if they were trained with, and are still among those given."""
        earlier = []
        for stage in history.stages_of_round:
            if stage.teacher is None or stage.status not in (Status.KEPT, Status.REFUSED):
                continue
            matches = [teacher for teacher in self.teachers if teacher.is_recorded_as(stage.teacher)]
            if matches:
                earlier.append(matches[0].as_recorded(stage.teacher))
        return earlier


class _Checked(NamedTuple):
    abilities: Abilities
    config: PretrainedConfig | None  # of a stock encoder-decoder that gives distributions


def _check(run: Run, teacher: Teacher) -> _Checked:
    with blamed_on(teacher), teacher.loaded(run.args.device) as loaded:
        loaded.prepare(run.taught_corpus)
        if not loaded.gives_distributions:
            choose_transfer(run.args.transfer, teacher.name, coverage=None)

        refusal = loaded.refusal_of_all(run.taught_corpus)
        if refusal:
            logger.warning("The teacher %s will be skipped. %s", teacher.name, refusal)
        model = loaded.distributions.model if loaded.distributions else None
        return _Checked(loaded.abilities, model.config if isinstance(model, PreTrainedModel) else None)


def _skipped(stage: Stage, findings: Findings, reason: str) -> FinishedStage:
    return FinishedStage(replace(stage, status=Status.SKIPPED, reason=reason), views=findings.views)


def _earlier_students(run: Run) -> list[Teacher]:
    markers = asdict(run.args.corpus_settings().markers)
    earlier = [stage for stage in run.history.kept[:-1] if run.folder.has_student(stage)]
    if len(earlier) < len(run.history.kept) - 1:
        logger.warning("Some earlier students have been deleted, so this stage goes without them.")
    return [
        Teacher(run.folder.student(one), trust_remote_code=run.args.trust_remote_code, **markers) for one in earlier
    ]


def _training_with(run: Run, teacher: Teacher, choice: Choice, stage: Stage) -> Training:
    """Say what the stage will cost, and then have the teacher make its pairs."""
    args = choice.args
    title = f"Stage {stage.index}: {stage.label}"
    _announce(run, title, choice)
    workspace = workspace_for(run, teacher, choice.key())

    request = replace(choice.request, transfer=args.transfer, splices=args.splices, max_length=args.max_train_length)
    cache = TranslationCache(Path(args.store_dir).expanduser() if args.store_dir else workspace / "translations")
    corpus = run.training_corpus
    with torch.autocast(args.device.type, torch.bfloat16, enabled=args.bf16):
        corpus, transfer, counts = with_teacher_pairs(corpus, run.view_best(), teacher, request, cache)
    if counts:
        stage.settings["translations"] = counts

    assert stage.screening is not None
    merit = checkpoint_merit(run, stage.screening["pairs"])
    args = changed(args, transfer=transfer.value)
    return Training(args, corpus, merit, workspace, title, teacher, choice.resources, Rehearsal.of(run))


def _announce(run: Run, title: str, choice: Choice) -> None:
    corpus, trusted = run.inputs.corpus, choice.request.trusted_pairs
    made_up = made_up_sources(run, choice.args, corpus.share_of(trusted)) if trusted else 0
    updates = effort_of(choice.args, corpus, made_up, run.replay_share).updates

    way = (
        f"The recipe is {choice.facts['recipe']}" if "recipe" in choice.facts else f"The method is {choice.args.method}"
    )
    for member in choice.facts.get("mixture", []):
        way += f", {member['weight']:.0%} of it {member['teacher']}"
    logger.info(
        "%s. %s. It has about %s new sources to translate, and %s updates.", title, way, f"{made_up:,}", f"{updates:,}"
    )


def _control(run: Run, training: Training, candidate: Candidate, pairs: Sequence[str]) -> ScoredModel | None:
    """The same number of steps, of the same size, and the same choice among blends, without the teacher."""
    learns_from_teacher = objective_of(training.args, has_teacher=True).method.teacher
    if not run.args.control or candidate.case is None or not learns_from_teacher:
        return None

    steps, budget = candidate.record.steps, candidate.record.facts["max_tokens"]
    args = changed(without_teacher(run.args), max_tokens=budget, max_steps=steps, patience=steps)
    title = f"{training.title}, control"
    control = replace(training, args=args, corpus=run.training_corpus, title=title, part="control")
    control = replace(control, teacher=None, resources=Resources())
    return best_of(judge(run, train(run, control), pairs)).scored(run)


def _method_settings(args: KATrainingArguments) -> StageSettings:
    detector = objective_of(args, has_teacher=True).method.detector
    settings = StageSettings(method=args.method, detector=detector)
    if detector != "trivial":
        settings.update(StageSettings(alpha=args.alpha, k_a=args.k_a, k_b=args.k_b, min_ratio=args.min_ratio))
    return settings
