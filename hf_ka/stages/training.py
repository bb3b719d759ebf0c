"""Train one model from the best student, resumably, and leave it at its best on dev."""

import copy
import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from transformers import PreTrainedModel, PrinterCallback, ProgressCallback, set_seed
from transformers.trainer_utils import IntervalStrategy, SaveStrategy

from hf_ka import ranks
from hf_ka.distillation.transfer import Resources
from hf_ka.errors import SEED_LIMIT, HfKaError, first_line
from hf_ka.evaluation.scoring import Evaluation
from hf_ka.history.records import LogEntry, StageSettings
from hf_ka.runs.folder import RunFolder
from hf_ka.stages.context import RunContext
from hf_ka.teachers.teacher import Teacher
from hf_ka.terminal import get_logger, printable
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.bookkeeping import Diverged
from hf_ka.trainers.checkpoints import read_seal
from hf_ka.trainers.early_stopping import EarlyStopping, Merit
from hf_ka.trainers.evaluating import as_log_entry
from hf_ka.trainers.trainer import KATrainer

if TYPE_CHECKING:
    from peft import PeftConfig

logger = get_logger(__name__)


@dataclass(frozen=True)
class Training:
    """One training within a stage."""

    args: KATrainingArguments
    merit: Merit
    workspace: Path
    title: str  # of the progress bar
    teacher: Teacher | None = None
    resources: Resources = field(default_factory=Resources)
    part: str = ""  # names a further training beside the stage's own, such as its control

    def beside(self, part: str, args: KATrainingArguments) -> "Training":
        """A further training in the same stage, with a folder of its own."""
        return replace(self, args=args, title=f"{self.title}, {part}", part=part)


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


def workspace_for(
    run: RunFolder,
    teacher: Teacher | None = None,
    resources: Resources | None = None,
    recipe: Sequence[object] = (),
) -> Path:
    """The next stage's scratch folder, emptied if what it holds was trained from something else."""
    further_inputs = None
    if resources is not None and (resources.unlabelled or resources.earlier_teachers):
        text = hashlib.sha256()
        for block in resources.unlabelled.iter(10_000) if resources.unlabelled else []:
            text.update("\n".join(block["text"]).encode())
        further_inputs = [text.hexdigest(), [earlier.name for earlier in resources.earlier_teachers]]

    teacher_key = teacher.key() if teacher else None
    return run.workspace([run.history.best.weights, teacher_key, ranks.world(), further_inputs, *recipe])


def train(context: RunContext, training: Training) -> TrainedModel:
    name = f"stage-{context.run.next_index()}-{training.part}".rstrip("-")
    args = _trainer_arguments(context.run, training, name)

    model = context.students.take_best()
    set_seed(args.seed)
    if context.lora:
        model = _with_adapters(model, context.lora)

    stopping = EarlyStopping(Path(args.output_dir), training.merit, args.patience, training.title)
    with _logged_apart(context.run, name, args):
        trainer = _StageTrainer(model, args, context, training, stopping)
        logger.info("%s: the learning rate is %g.", printable(training.title), trainer.args.learning_rate)
        record = trainer.train_or_resume()
    if context.inputs.training_corpus.replay_shares():
        record.facts["replay_share"] = args.replay_share
    dev = trainer.go_back_to_best(record.log)
    model = trainer.release_model()

    if context.lora:
        model = model.merge_and_unload()
    if dev and (context.lora or context.scorer.num_beams > 1):  # merging adapters rounds the weights
        dev = context.scorer.evaluate(model, context.inputs.dev)
    return TrainedModel(model.eval(), dev, record)


class _StageTrainer(KATrainer):
    """Evaluates as the run does, and leaves the progress bar to early stopping."""

    def __init__(
        self,
        model: PreTrainedModel,
        args: KATrainingArguments,
        context: RunContext,
        training: Training,
        stopping: EarlyStopping,
    ) -> None:
        inputs = context.inputs
        super().__init__(model, args, None, inputs.training_corpus, None, inputs.tokenizer, teacher=training.teacher)
        self.resources = training.resources
        self._context = context
        self._stopping = stopping

        for callback in list(self.callback_handler.callbacks):
            if isinstance(callback, PrinterCallback | ProgressCallback) or "Notebook" in type(callback).__name__:
                self.remove_callback(callback)
        self.add_callback(stopping)

    def evaluate(self, *_: object, **__: object) -> LogEntry:
        evaluation = self._context.greedy_scorer.evaluate(self.model, self._context.inputs.dev)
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
        self.accelerator.free_memory()
        return model


def _trainer_arguments(run: RunFolder, training: Training, name: str) -> KATrainingArguments:
    """The stage loop evaluates, saves and pushes by itself."""
    args = training.args
    index = run.next_index()
    return changed(
        args,
        output_dir=str(training.workspace / training.part),
        run_name=f"{args.run_name or run.path.absolute().name}-{name}",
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


def _with_adapters(model: PreTrainedModel, lora: "int | PeftConfig") -> PreTrainedModel:
    try:
        from peft import LoraConfig, get_peft_model
    except ImportError as error:
        raise HfKaError("LoRA needs peft. Run: pip install peft") from error

    if isinstance(lora, int):
        config = LoraConfig(task_type="SEQ_2_SEQ_LM", r=lora, lora_alpha=2 * lora, target_modules="all-linear")
    else:
        config = copy.deepcopy(lora)
    config.inference_mode = False
    config.base_model_name_or_path = None
    try:
        return get_peft_model(model, config)
    except ImportError as error:  # peft refuses old versions of packages that it can work with, such as Colab's torchao
        raise HfKaError(f"LoRA cannot start. Upgrade or uninstall what peft names: {first_line(error)}") from error
