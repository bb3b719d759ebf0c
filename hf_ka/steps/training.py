"""Train one model from the best student, resumably, and leave it at its best on dev."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from accelerate.state import AcceleratorState
from torch import Tensor
from transformers import PreTrainedModel, PrinterCallback, ProgressCallback, set_seed
from transformers.trainer_utils import IntervalStrategy, SaveStrategy

from hf_ka import ranks
from hf_ka.corpus.corpus import Corpus, PairOrigin
from hf_ka.errors import SEED_LIMIT
from hf_ka.evaluation.scoring import Evaluation
from hf_ka.history.records import LogEntry, StageSettings
from hf_ka.history.verdict import some_of
from hf_ka.models.states import output_head
from hf_ka.pairs.taught import TaughtCorpus, Transfer
from hf_ka.run.folder import RunFolder
from hf_ka.run.footprint import REPLAYED_AT_ONCE, Fit, Gpu, Workload, fit_on, is_precision_given
from hf_ka.run.plan import Effort, PlannedWork, Speeds, effort_of
from hf_ka.run.run import Run
from hf_ka.run.texts import rows_in, text_digest
from hf_ka.steps.rehearsal import Rehearsal
from hf_ka.steps.rehearsal_loss import RehearsalLoss
from hf_ka.teachers.teacher import Teacher
from hf_ka.terminal import get_logger, printable
from hf_ka.trainers.adapters import with_adapters
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.bookkeeping import Diverged
from hf_ka.trainers.checkpoints import read_seal
from hf_ka.trainers.defaults import unmarked
from hf_ka.trainers.early_stopping import EarlyStopping, Merit
from hf_ka.trainers.evaluating import as_log_entry
from hf_ka.trainers.fitting import Batch, in_parts
from hf_ka.trainers.new_rows import FasterNewRows, NewRows, new_rows_of
from hf_ka.trainers.supervision import Resources
from hf_ka.trainers.trainer import KATrainer

logger = get_logger(__name__)

_CHECKPOINT_SIZE = 3  # times the weights: AdamW keeps two more numbers for each
_CHECKPOINTS_AT_ONCE = 3  # the best, the latest, and the one being written
SCRATCH_SIZE = _CHECKPOINTS_AT_ONCE * _CHECKPOINT_SIZE


@dataclass(frozen=True)
class Training:
    """One training within a stage."""

    args: KATrainingArguments  # with a teacher, they must name the transfer
    corpus: Corpus  # every pair that it learns, of whatever origin
    merit: Merit
    workspace: Path
    title: str  # of the progress bar
    teacher: Teacher | None = None
    resources: Resources = field(default_factory=Resources)
    rehearsal: Rehearsal | None = None
    part: str = ""  # names a further training beside the stage's own, such as its control
    evaluate: Callable[[PreTrainedModel], Evaluation] | None = None  # by default on the round's dev sets
    is_trial: bool = False  # its model is thrown away, so nothing is decoded, saved or logged
    start: Callable[[], PreTrainedModel] | None = None  # gives the model to train; by default the best student


@dataclass
class TrainingRecord:
    steps: int
    log: list[LogEntry]
    facts: StageSettings
    problem: str = ""  # why it ended early


@dataclass(frozen=True)
class TrainedModel:
    model: PreTrainedModel
    dev: Evaluation | None  # None if the loss diverged before the first evaluation
    record: TrainingRecord
    rehearsal: Rehearsal | None
    dev_holds: bool  # whether the model, as it would be shipped, translates dev just so
    new_rows: Mapping[str, NewRows]


def without_teacher(args: KATrainingArguments) -> KATrainingArguments:
    """Plain fine-tuning. The store would hold back a student that has yet to meet the data."""
    return changed(args, method="finetune", store_weight=None)


def training_cost(
    run: Run,
    name: str,
    speeds: Speeds,
    effort: Effort,
    other_seconds: float = 0.0,
    store_bytes: float = 0.0,
    note: str = "",
) -> PlannedWork:
    scratch = SCRATCH_SIZE * speeds.weight_bytes + store_bytes
    rehearsal = Rehearsal.of(run)
    if rehearsal is not None:
        other_seconds += rehearsal.seconds(speeds, effort)
    return PlannedWork(name, speeds.training(effort) + other_seconds, effort.updates, 1, scratch, note)


def workspace_for(run: Run, teacher: Teacher | None = None, recipe: Sequence[object] = ()) -> Path:
    """The next stage's scratch folder, emptied if what it holds was trained from something else."""
    unlabelled = run.inputs.unlabelled if teacher else None
    text = text_digest(unlabelled, run.texts.taught_pairs[0]) if unlabelled else None
    pairs = run.training_corpus.labels.digest()
    return run.folder.workspace(
        [run.history.best.weights, teacher and teacher.key(), ranks.world(), text, pairs, *recipe]
    )


def train(run: Run, training: Training) -> TrainedModel:
    name = f"stage-{run.folder.next_index()}-{training.part}".rstrip("-")
    args = _trainer_arguments(run.folder, training, name)
    evaluate = training.evaluate or partial(run.greedy_scorer.evaluate, sets=run.ranking_sets)

    if training.is_trial:
        args = changed(args, save_strategy=SaveStrategy.NO, report_to=[])
    else:
        ranks.on_first(lambda: _remember_sentences(run, training.corpus))

    is_precision_ours = not is_precision_given(args)
    fit = _fit_to_gpu(run, training, args)
    model = (training.start or run.take_best)()
    new_rows = _untrained_rows(run, training, model)
    rehearse = _rehearsal_loss(run, training, model, args)
    if training.rehearsal is not None and training.rehearsal.taught and args.max_dropout is None:
        args.max_dropout = 0.0  # the replay regularises enough, and with dropout the model learns less and loses more
    set_seed(args.seed)
    if run.lora:
        model = with_adapters(model, run.lora)

    stopping = EarlyStopping(Path(args.output_dir), training.merit, args.patience, training.title)
    with _logged_apart(run.folder, name, args):
        trainer = _StageTrainer(model, args, training, evaluate, stopping, rehearse, new_rows)
        trainer.tokens_at_once = fit.tokens_at_once if fit and fit.is_split else None
        trainer.may_leave_half_precision = is_precision_ours and args.mixed_precision != "no"
        if not training.is_trial:
            logger.info("%s: the learning rate is %g.", printable(training.title), trainer.args.learning_rate)
        record = trainer.train_or_resume()
    if any(part.replay_share and part.origin != PairOrigin.GLOSSARY for part in training.corpus.parts):
        record.facts["replay_share"] = args.replay_share
    if rehearse is not None and training.rehearsal is not None:
        rehearse.close()
        record.facts["rehearsed"] = training.rehearsal.pairs
    if fit is not None:
        record.facts["on_gpu"] = str(fit)
    dev = trainer.go_back_to_best(record.log)
    model = trainer.release_model()

    if run.lora:
        model = model.merge_and_unload()
    # Merging adapters rounds the weights, so after that, as with beams, the checkpoint's translations no longer hold.
    dev_holds = not run.lora and run.scorer.num_beams == 1
    return TrainedModel(model.eval(), dev, record, training.rehearsal, dev_holds, new_rows)


def _untrained_rows(run: Run, training: Training, model: PreTrainedModel) -> dict[str, NewRows]:
    """Those of the pieces or characters that the student has just been given."""
    if training.is_trial or training.start is not None or run.lora:
        return {}
    sides = run.history.best.settings.get("new_pieces", ["", ""])
    characters = run.added_characters if run.is_respelled else ""
    pieces = [{*side.split(" "), *characters} - {""} for side in sides]
    return new_rows_of(model, training.corpus, pieces) if any(pieces) else {}


def _fit_to_gpu(run: Run, training: Training, args: KATrainingArguments) -> Fit | None:
    """Set the precision and the checkpointing in `args`, where the user has not."""
    gpu = Gpu.of(args.device)
    if gpu is None:
        return None
    fit = ranks.on_first(lambda: fit_on(gpu, Workload.of(training.corpus, args, run.lora), args))
    logger.info("%s runs in %s, and needs about %.1f GiB.", printable(training.title), fit, fit.peak_bytes / 2**30)

    args.activation_checkpointing = fit.checkpointing
    args.fp16, args.bf16 = fit.precision == torch.float16, fit.precision == torch.bfloat16
    args.mixed_precision = "fp16" if args.fp16 else "bf16" if args.bf16 else "no"
    AcceleratorState._reset_state()  # it would hold on to the precision of an earlier training
    return fit


def _remember_sentences(run: Run, corpus: Corpus) -> None:
    run.trained.add_corpus(corpus)
    if run.texts.coded:  # a scored set would have those sentences without their inline codes
        for pair, text in run.texts.pairs_to_learn().items():
            run.trained.add(rows_in(text, pair), pair)
    run.trained.save(run.folder.path)


def _rehearsal_loss(
    run: Run, training: Training, student: PreTrainedModel, args: KATrainingArguments
) -> RehearsalLoss | None:
    if training.rehearsal is None:
        return None
    effort = effort_of(args, training.corpus)
    tokens = effort.epochs * effort.pairs * training.corpus.labels.lengths.mean()
    made_up = training.rehearsal.corpus_for(tokens)
    if made_up is None:
        return None

    pairs = printable(some_of(training.rehearsal.pairs))
    logger.info("To keep what the model knows of %s, %s made-up sources are replayed.", pairs, f"{len(made_up):,}")
    return RehearsalLoss(training.rehearsal, made_up, training.corpus, student, args, training.workspace / "rehearsal")


class _StageTrainer(KATrainer):
    """Evaluates as the run does, rehearses, and leaves the progress bar to early stopping."""

    def __init__(
        self,
        model: PreTrainedModel,
        args: KATrainingArguments,
        training: Training,
        evaluate: Callable[[PreTrainedModel], Evaluation],
        stopping: EarlyStopping,
        rehearse: RehearsalLoss | None,
        new_rows: Mapping[str, NewRows],
    ) -> None:
        tokenizer = training.corpus.parts[0].codec.tokenizer
        super().__init__(model, args, None, training.corpus, None, tokenizer, teacher=training.teacher)
        self.resources = training.resources
        self._on_dev = evaluate
        self._stopping = stopping
        self._rehearse = rehearse
        self._new_rows = new_rows
        self.frozen_rows = rehearse.rare_rows if rehearse else None

        for callback in list(self.callback_handler.callbacks):
            if isinstance(callback, PrinterCallback | ProgressCallback) or "Notebook" in type(callback).__name__:
                self.remove_callback(callback)
        if not training.is_trial:
            self.add_callback(stopping)
        if new_rows:
            self.add_callback(FasterNewRows(new_rows, lambda: self.bare(self.model_wrapped)))

    def get_decay_parameter_names(self, model: torch.nn.Module) -> list[str]:
        """A weight decay would be stretched with the new rows' steps, and wipe them out."""
        return [name for name in super().get_decay_parameter_names(model) if name not in self._new_rows]

    def batches_with(self, batch: Batch, place: int) -> list[Batch]:
        if self._rehearse is None:
            return [batch]
        made_up = self._rehearse.batch(self.state.global_step * self.args.gradient_accumulation_steps + place)
        is_short_of_memory = self.args.activation_checkpointing and not self.is_sharded
        return [batch, *in_parts(made_up, REPLAYED_AT_ONCE if is_short_of_memory else None)]

    def compute_loss(
        self,
        model: PreTrainedModel,
        inputs: Mapping[str, Tensor],
        return_outputs: bool = False,
        num_items_in_batch: Tensor | None = None,
    ) -> Tensor:
        if "share" not in inputs:
            loss = super().compute_loss(model, inputs, num_items_in_batch=num_items_in_batch)
            assert isinstance(loss, Tensor)
            return loss

        assert self._rehearse is not None and self._supervision is not None
        with self.accelerator.autocast():
            rehearsed = self._rehearse(model, self.bare(model), inputs)
        self.freeze_rows_of(output_head(self.bare(model)).weight)
        # A teacher's weight strengthens the pull of the new text, and the replay must keep up with it.
        return max(self._supervision.weights.teacher, 1.0) * rehearsed / self.args.gradient_accumulation_steps

    def _with_teacher_pairs(self, corpus: Corpus, teacher: Teacher) -> TaughtCorpus:
        """The stage has made them already."""
        return TaughtCorpus(corpus, Transfer(self.args.transfer), {})

    def evaluate(self, *_: object, **__: object) -> LogEntry:
        evaluation = self._on_dev(self.model)
        self._stopping.latest = evaluation
        return self.report_evaluation(as_log_entry(evaluation.scores, each_set=True), "eval")

    def train_or_resume(self) -> TrainingRecord:
        point = ranks.on_first(self._stopping.resume_point)
        if point is not None and point.finished:
            seal = read_seal(point.checkpoint)
            assert seal is not None
            facts: StageSettings = {**seal["facts"], "discarded_updates": seal["discarded"]}
            return TrainingRecord(point.state["global_step"], point.state["log_history"], facts)

        problem = ""
        try:
            self.train(resume_from_checkpoint=point.checkpoint if point else None)
        except Diverged as error:
            problem = str(error)
        finally:
            self._stopping.close()

        # The closing entry holds timings, which a resumed stage would not have.
        log = [entry for entry in self.state.log_history if "train_runtime" not in entry]
        return TrainingRecord(self.state.global_step, log, self.stage_facts, problem)

    def go_back_to_best(self, log: list[LogEntry]) -> Evaluation | None:
        """Load the best checkpoint, and return its evaluation."""
        evaluation = None
        best = self._stopping.best(log)
        if best is not None:
            checkpoint, evaluation = best
            self._load_from_checkpoint(str(checkpoint))
        ranks.everyone(None)  # all have read the checkpoint before it can be removed
        return evaluation

    def release_model(self) -> PreTrainedModel:
        model = self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False, keep_torch_compile=False)
        if self.optimizer is not None:  # twice the weights, which a cycle would keep alive through the judging
            self.optimizer.state.clear()
        self.accelerator.free_memory()
        return model


def _trainer_arguments(run: RunFolder, training: Training, name: str) -> KATrainingArguments:
    """The stage loop evaluates, saves and pushes by itself."""
    args = training.args
    index = run.next_index()
    return changed(
        args,
        output_dir=str(training.workspace / training.part / ("sharded" if args.fsdp else "")),
        run_name=f"{args.run_name or run.path.absolute().name}-{name}",
        learning_rate=unmarked(args.learning_rate),
        seed=(args.seed + index) % SEED_LIMIT,
        data_seed=None if args.data_seed is None else (args.data_seed + index) % SEED_LIMIT,
        accepted_teachers=(args.accepted_teachers or 0) + run.history.accepted_teachers(),
        eval_strategy=IntervalStrategy.NO,
        eval_on_start=False,
        metric_for_best_model="score" if args.metric_for_best_model else None,
        greater_is_better=True,
        save_strategy=SaveStrategy.STEPS,
        save_total_limit=None,
        save_only_model=False,
        load_best_model_at_end=False,
        ignore_data_skip=False,
        push_to_hub=False,
        control=False,
        lora_rank=None,
    )


@contextmanager
def _logged_apart(run: RunFolder, name: str, args: KATrainingArguments) -> Iterator[None]:
    """Each training is a run of its own to a logger, and its events outlive the stage's scratch folder."""
    variable = "TENSORBOARD_LOGGING_DIR"
    users_folder = os.environ.get(variable)
    os.environ[variable] = str(Path(users_folder or run.path / "logs") / name)
    try:
        yield
    finally:
        del os.environ[variable]
        if users_folder:
            os.environ[variable] = users_folder
        if "wandb" in args.report_to and "wandb" in sys.modules:
            sys.modules["wandb"].finish()
