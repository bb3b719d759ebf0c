"""The stage loop: score the student, adapt it, then let each teacher try to improve it."""

import logging
from collections.abc import Sequence
from typing import Any

import torch

from hf_ka import ranks
from hf_ka.data import load_monolingual
from hf_ka.errors import HfKaError
from hf_ka.history.history import History
from hf_ka.history.origin import origin_of
from hf_ka.history.stage import Stage
from hf_ka.languages import split_pair
from hf_ka.models.loading import weights_digest
from hf_ka.models.locating import is_hub_id
from hf_ka.trainers.arguments import KATrainingArguments, own_copy
from hf_ka.trainers.inputs import Inputs, load_student, read_splits, teacher_list
from hf_ka.trainers.loop import Result, release_memory
from hf_ka.trainers.run_folder import RunFolder
from hf_ka.trainers.screening import screen_all
from hf_ka.trainers.stages import Stages
from hf_ka.trainers.teacher import Teacher, blamed_on
from hf_ka.trainers.teaching import choose_transfer
from hf_ka.trainers.translators import Seq2SeqTranslator

logger = logging.getLogger(__name__)


def accumulate(
    student: Any,
    teachers: Any,
    *,
    args: KATrainingArguments,
    train_dataset: Any,
    eval_dataset: Any = None,
    test_dataset: Any = None,
    monolingual: Any = None,
    tokenizer: Any = None,
) -> Result:
    """Improve `student` with each teacher in turn. A stage is kept only if the dev score rises.

    The run lives in `args.output_dir`. Calling again resumes it, and trains only teachers that it has not met.

    Args:
        student: A Hub id, a folder or a model, which is left unchanged.
        teachers: Each a Hub id, a folder, a model or a `Teacher`.
        train_dataset: Anything that `load_parallel` reads, or a mapping of such by pair: `{"en-de": ..., ...}`.
        eval_dataset: Likewise. Without it, a seeded part of the training data is held out.
        test_dataset: Likewise. It is scored after each decision, and never read for one.
        monolingual: Unlabelled source text, for teachers that beat the student on dev to translate.
        tokenizer: The student's, if it cannot be found from the model.
    """
    args = own_copy(args)
    teachers = teacher_list(teachers, args)
    lora = args.lora_rank or getattr(student, "active_peft_config", None)
    with RunFolder(args.output_dir, "accumulation") as run:
        with ranks.together():
            splits = read_splits(args, train_dataset, eval_dataset, test_dataset)
            # A run keeps its own copy, so a Hub student that has moved or gone does not stop it.
            resumed = run.history.stages and is_hub_id(student) and student == run.history.student["name"]
            model, tokenizer = load_student(run.student(run.history.best) if resumed else student, tokenizer, args)
            inputs = Inputs.of(splits, model.config, tokenizer, args)
            unlabelled = _read_monolingual(monolingual, inputs)
            pending = _pending(teachers, run.history)
            for teacher in pending:
                _check(teacher, inputs, args)
        run.begin(_frame(model, inputs, run.history, args))
        if teachers and not pending:
            logger.info("Every teacher has had its stage. To train them again otherwise, name a new output directory.")
        stages = Stages(run, inputs, args, teachers, unlabelled, lora)
        if not run.history.stages:
            stages.record(Stage(0, "initial", "kept"), model, stages.score(model.to(args.device), inputs.dev))
        del model
        if args.adapt and not any(stage.kind == "adapt" for stage in run.history.stages):
            stages.adapt()
        # Retries come last, so that one cannot displace a stage that was interrupted.
        failed = [stage.teacher for stage in run.history.failed if stage.teacher]
        for teacher in sorted(_ordered(pending, stages), key=lambda one: any(map(one.is_recorded_as, failed))):
            release_memory()
            stages.learn_from(teacher)
        return stages.result()


def _frame(model: Any, inputs: Inputs, earlier: History, args: KATrainingArguments) -> History:
    frame, weights = inputs.history("accumulation", model, args), weights_digest(model)
    # Any student that this run has kept means "go on with it".
    is_ours = weights in [stage.weights for stage in earlier.stages]
    frame.setup["student"] = earlier.setup["student"] if is_ours else weights
    if not earlier.stages:
        frame.student, inherited = origin_of(model)
        frame.lineage = inherited.as_lineage()
    return frame


def _read_monolingual(source: Any, inputs: Inputs) -> Any:
    if source is None:
        return None
    languages = {split_pair(pair)[0] for pair in inputs.corpus.pairs}
    if len(languages) > 1:
        raise HfKaError(f"Monolingual text needs one source language, and the run has {', '.join(sorted(languages))}.")
    held_out = {text for one in inputs.dev.values() for text in one.sources}
    texts = load_monolingual(source, languages.pop())
    rows = [row for row, text in enumerate(texts["text"]) if text not in held_out]
    if len(rows) < len(texts):
        logger.warning("Left out %d monolingual sentences that are also in dev.", len(texts) - len(rows))
    # Only counted: leaving them out would make the training depend on the test set.
    tested = {text for one in inputs.test.values() for text in one.sources}
    if seen := len(tested.intersection(texts["text"])):
        logger.warning("%d test sources are in the monolingual text, which may flatter the test scores.", seen)
    return texts.select(rows, keep_in_memory=True)


def _pending(teachers: Sequence[Teacher], history: History) -> list[Teacher]:
    """Teachers without a finished stage. One that is named twice teaches twice; one that failed is tried again."""
    met, pending = [stage.teacher for stage in history.stages if stage.teacher and stage.status != "failed"], []
    for teacher in teachers:
        if record := next((record for record in met if teacher.is_recorded_as(record)), None):
            met.remove(record)
        else:
            pending.append(teacher)
    return pending


def _check(teacher: Teacher, inputs: Inputs, args: KATrainingArguments) -> None:
    """Load a teacher once before anything is trained, so that a mistake shows now and not in an hour."""
    with blamed_on(teacher), teacher.loaded(torch.device("cpu")) as translator:
        translator.prepare(inputs.corpus)
        choose_transfer(args.transfer, translator, 1.0 if isinstance(translator, Seq2SeqTranslator) else None)
        denials = [translator.denial(part.codec.direction) for part in inputs.corpus.parts]
        if all(denials):
            logger.warning("The teacher %s will be skipped. %s", teacher.name, denials[0])


def _ordered(teachers: list[Teacher], stages: Stages) -> list[Teacher]:
    """By promise, against the student as it was before any of them, so that resuming keeps the order."""
    if not stages.args.order_teachers or len(teachers) < 2:
        return teachers
    student = stages.student_after(stages.run.history.adapted)
    found = ranks.on_first(lambda: screen_all(student, stages.inputs, teachers, stages.args))
    return [teachers[i] for i in sorted(range(len(teachers)), key=lambda i: found[i].promise, reverse=True)]
