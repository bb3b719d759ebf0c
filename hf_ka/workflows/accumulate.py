"""The stage loop: score the student, adapt it, then let each teacher try to improve it."""

from collections.abc import Iterable
from dataclasses import replace

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka import ranks
from hf_ka.corpus.given import TextData
from hf_ka.data import CorpusSource
from hf_ka.history.history import History
from hf_ka.history.origin import origin_of
from hf_ka.history.run import RunKind
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.models.directions import Direction, check_own_direction, record_direction
from hf_ka.models.loading import ModelSource, TokenizerSource, weights_digest
from hf_ka.models.locating import is_hub_id
from hf_ka.runs.folder import RunFolder
from hf_ka.stages.adaptation import adapt
from hf_ka.stages.dev_size import check_keep_sets, warn_if_too_small
from hf_ka.stages.inputs import Inputs
from hf_ka.stages.recording import Recorder
from hf_ka.stages.reverse_model import check_reverse_model
from hf_ka.teachers.teacher import Teacher, TeacherSource, teacher_list
from hf_ka.terminal import get_logger
from hf_ka.tokenization.characters import Respelled, add_characters
from hf_ka.trainers.arguments import KATrainingArguments, own_copy
from hf_ka.trainers.settings import corpus_settings
from hf_ka.workflows.costs import PendingStage
from hf_ka.workflows.delivery import Delivery
from hf_ka.workflows.dry_run import plan_run
from hf_ka.workflows.protection import check_old_directions, plan_protection, replaying
from hf_ka.workflows.request_costs import request_notes
from hf_ka.workflows.result import Result
from hf_ka.workflows.settings import (
    guard_settings,
    hub_settings,
    protection_settings,
    with_method,
)
from hf_ka.workflows.splits import GivenText, Splits, read_splits
from hf_ka.workflows.starting import load_student, new_history, run_context
from hf_ka.workflows.teaching import learn_from_teachers, plan_lessons
from hf_ka.workflows.unlabelled import check_run_without_pairs

logger = get_logger(__name__)


def accumulate(
    student: ModelSource,
    teachers: TeacherSource | Iterable[TeacherSource] | None,
    *,
    args: KATrainingArguments,
    train_dataset: TextData | None = None,
    eval_dataset: TextData | None = None,
    test_dataset: TextData | None = None,
    monolingual: CorpusSource | None = None,
    tokenizer: TokenizerSource | None = None,
    keep: TextData | None = None,
    replay: TextData | None = None,
    target_monolingual: CorpusSource | None = None,
    reverse_model: TeacherSource | None = None,
    dry_run: bool = False,
) -> Result:
    """Improve `student` with each teacher in turn. A stage is kept only if dev rises and nothing is forgotten.

    The run lives in `args.output_dir`. Calling again resumes it, and trains only teachers that it has not met.

    Args:
        student: A Hub id, a folder or a model, which is left unchanged.
        teachers: Each a Hub id, a folder, a model or a `Teacher`.
        args: The run folder and the settings.
        train_dataset: Anything that `load_parallel` reads, or a mapping of such by pair: `{"en-de": ..., ...}`.
            Several sets of one pair have names: `{"en-de/news": ..., "en-de/legal": ...}`. Without it, the run needs
            `monolingual`, `eval_dataset` and a teacher.
        eval_dataset: Likewise. Without it, a seeded part of the training data is held out.
        test_dataset: Likewise. It is scored after each decision, and never read for one.
        monolingual: Unlabelled source text, for the teachers to translate.
        tokenizer: The student's, if it cannot be found from the model.
        keep: Text like `eval_dataset`, on which the model may lose at most `args.tolerance`. It is never trained on.
        replay: Text of the model's old domains or pairs, mixed into every training. Source text alone will do.
        target_monolingual: Text in the target language. It is back-translated, and the adaptation learns those pairs.
        reverse_model: What back-translates it, given like a teacher. By default the student or a teacher that knows
            that direction, or else a model that is trained for it.
        dry_run: Read and check everything, and return the plan and its cost in `result.plan`. Nothing is written.

    Returns:
        The best student with its tokenizer, the verdict on it, and the history of the run.

    Example:
        >>> args = KATrainingArguments("run", source_lang="en", target_lang="de")
        >>> result = accumulate("Helsinki-NLP/opus-mt-en-de", ["google-t5/t5-base"], args=args, train_dataset="train")
        >>> result.verdict
        'better'
    """
    args = own_copy(args)
    all_teachers = teacher_list(teachers, args.trust_remote_code)
    reverse = None if reverse_model is None else Teacher.of(reverse_model, args.trust_remote_code)
    lora = args.lora_rank or getattr(student, "active_peft_config", None)
    given = GivenText(train_dataset, eval_dataset, test_dataset, keep, replay)
    if train_dataset is None:
        check_run_without_pairs(eval_dataset is not None, monolingual is not None, all_teachers, args)

    with RunFolder(args.output_dir, RunKind.ACCUMULATION, dry_run) as run:
        args = with_method(args, run.history)
        first_rules = run.history.has_first_rules

        # Read and check everything.
        with ranks.together():
            splits = read_splits(given, corpus_settings(args).pair, args.seed, first_rules)
            model, tokenizer = load_student(_student_to_load(student, run), tokenizer, args.trust_remote_code)
            splits.check_languages(trusted=args.allow_new_direction)
            student_model, student_tokenizer = model, tokenizer
            if run.history.stages:
                student_model, student_tokenizer = load_student(run.model, None, args.trust_remote_code)
            respelled = _respelled(student_model, student_tokenizer, splits, args)
            if respelled:
                student_model, student_tokenizer, _ = respelled
            inputs = _checked_inputs(splits, student_model, student_tokenizer, args, run.history)
            lessons = plan_lessons(all_teachers, monolingual, target_monolingual, reverse, inputs, args, run.history)
            protecting = protection_settings(args, first_rules)
            protection = plan_protection(
                model.config, tokenizer, splits, inputs, protecting, lessons.most_made_up_pairs(), lessons.unlabelled
            )

        history = new_history(RunKind.ACCUMULATION, model, splits, inputs, args)
        history.unwatched = protection.unwatched
        history.setup["text to back-translate"] = lessons.digest_of_targets(inputs.corpus.pairs[0])
        _describe_student(history, model, stored=run.history)
        run.begin(history)

        context = run_context(run, inputs, args, lora)
        adapts = args.adapt and bool(splits.train)
        adapts = adapts and not any(stage.kind == StageKind.ADAPT for stage in run.history.stages)
        if adapts and reverse:
            check_reverse_model(reverse, context)
        to_do = [PendingStage("adaptation", back_translation=lessons.back_translation)] if adapts else []
        to_do += lessons.stages()
        judges_noise = bool(to_do) and args.guard and not first_rules

        requests = request_notes(lessons.pending, inputs, lessons.unlabelled, args)
        if dry_run:
            plan = plan_run(context, model, args, protection, to_do, len(lessons.unlabelled or ()))
            plan.notes.extend(requests)
            if judges_noise:
                warn_if_too_small(context, inputs.corpus.pairs, model)
            return Result(model, tokenizer, run.history, run.path, plan=plan)

        for note in requests:
            logger.info("%s", note)

        # Score the student as it came.
        delivery = Delivery(context, hub_settings(args))
        recorder = Recorder(context, args.tolerance, delivery.after_stage)
        if not run.history.stages:
            as_it_came = replace(context, inputs=inputs.as_read_by(model.config, tokenizer))
            stage = Stage(0, StageKind.INITIAL, Status.KEPT)
            Recorder(as_it_came, args.tolerance, delivery.after_stage).record_untrained(stage, model)
        if respelled and to_do:
            context.students.respell_best(*respelled)
        del model, student_model, respelled
        recorder.ensure_verdict()
        if judges_noise:
            warn_if_too_small(context, inputs.corpus.pairs)

        # Improve it.
        if to_do:
            context = replaying(context, protection, lambda: context.students.as_stored(run.history.stages[0])[0])
        if adapts:
            adapt(context, recorder, args, guard_settings(args), lessons.back_translation)
        learn_from_teachers(context, recorder, args, lessons)
        return delivery.result()


def _checked_inputs(
    splits: Splits,
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    args: KATrainingArguments,
    stored: History,
) -> Inputs:
    reading = corpus_settings(args)
    if stored.has_first_rules:
        _keep_stored_codes(model, stored)
    inputs = splits.tokenised(model.config, tokenizer, reading)

    if not stored.stages and not args.allow_new_direction:
        for part in inputs.corpus.parts:
            check_own_direction(model.config, tokenizer, part.direction)
        check_old_directions(model.config, tokenizer, splits, reading.markers)
    check_keep_sets(inputs, args.tolerance, args.quality())
    return inputs


def _respelled(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, splits: Splits, args: KATrainingArguments
) -> Respelled | None:
    return add_characters(model, tokenizer, splits.pairs_to_learn(), corpus_settings(args).markers, args.seed)


def _student_to_load(student: ModelSource, run: RunFolder) -> ModelSource:
    """A run keeps its own copy, so a Hub student that has moved or gone does not stop it."""
    if run.history.stages and is_hub_id(student) and student == run.history.student["name"]:
        return run.student(run.history.best)
    return student


def _keep_stored_codes(model: PreTrainedModel, stored: History) -> None:
    """The first release chose other codes for some languages, and its runs go on with them."""
    for record in stored.directions.values():
        record_direction(model.config, Direction(**record))


def _describe_student(history: History, model: PreTrainedModel, stored: History) -> None:
    weights = weights_digest(model)
    # Any student that this run has kept means "go on with it".
    is_ours = any(stage.weights == weights for stage in stored.stages)
    history.setup["student"] = stored.setup["student"] if is_ours else weights

    if not stored.stages:
        origin = origin_of(model)
        history.student = origin.record
        history.lineage = origin.history.as_lineage()
