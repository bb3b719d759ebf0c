"""Train one candidate from the best student, resumably, and leave it at its best on dev."""

import copy
import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import PrinterCallback, ProgressCallback, set_seed
from transformers.trainer_utils import IntervalStrategy, SaveStrategy

from hf_ka import ranks
from hf_ka.errors import HfKaError
from hf_ka.trainers.arguments import KATrainingArguments, changed
from hf_ka.trainers.bookkeeping import Diverged
from hf_ka.trainers.checkpoints import read_seal
from hf_ka.trainers.early_stopping import EarlyStopping
from hf_ka.trainers.inputs import Inputs
from hf_ka.trainers.run_folder import RunFolder
from hf_ka.trainers.scoring import Evaluation
from hf_ka.trainers.teacher import Teacher
from hf_ka.trainers.teaching import Extras
from hf_ka.trainers.trainer import KATrainer


@dataclass
class Candidate:
    model: Any
    dev: Evaluation | None  # None if the loss diverged before the first evaluation
    facts: dict[str, Any]
    steps: int
    log: list[dict[str, Any]]
    problem: str = ""


class _StageTrainer(KATrainer):
    inputs: Inputs
    stopping: EarlyStopping
    max_length: int

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        values = self._scores(self.inputs.dev, self.max_length, each_pair=True)
        self.stopping.latest = self.last_evaluation
        return self._report(values, "eval")


def _stage_arguments(args: KATrainingArguments, folder: Path, run: RunFolder, index: int) -> KATrainingArguments:
    """The loop evaluates, saves and pushes by itself."""
    off = ("load_best_model_at_end", "eval_on_start", "save_only_model", "push_to_hub", "ignore_data_skip", "control")
    return changed(
        args,
        **dict.fromkeys(off, False),
        output_dir=str(folder),
        seed=args.seed + index,
        data_seed=None if args.data_seed is None else args.data_seed + index,
        eval_strategy=IntervalStrategy.NO,
        save_strategy=SaveStrategy.STEPS,
        save_total_limit=None,
        metric_for_best_model="score" if args.metric_for_best_model else None,
        greater_is_better=True,
        lora_rank=None,
        accepted_teachers=(args.accepted_teachers or 0) + run.history.accepted_teachers(),
    )


@contextmanager
def _logged_apart(run: RunFolder, stage: str, args: KATrainingArguments) -> Iterator[None]:
    """Each stage is a run of its own to a logger, and its events outlive the stage's scratch folder."""
    name = "TENSORBOARD_LOGGING_DIR"
    before = os.environ.get(name)
    os.environ[name] = str(Path(before or run.path / "logs") / stage)
    try:
        yield
    finally:
        del os.environ[name]
        os.environ.update({name: before} if before else {})
        if "wandb" in args.report_to and "wandb" in sys.modules:
            sys.modules["wandb"].finish()


def _with_adapters(model: Any, lora: Any) -> Any:
    try:
        from peft import LoraConfig, get_peft_model
    except ImportError as error:
        raise HfKaError("LoRA needs peft. Run: pip install peft") from error
    if isinstance(lora, int):
        lora = LoraConfig(task_type="SEQ_2_SEQ_LM", r=lora, lora_alpha=2 * lora, target_modules="all-linear")
    lora = copy.deepcopy(lora)
    lora.inference_mode, lora.base_model_name_or_path = False, None
    return get_peft_model(model, lora)


def workspace(run: RunFolder, teacher: Teacher | None = None, extras: Extras | None = None) -> Path:
    """The next stage's scratch folder, emptied if what it holds was trained from something else."""
    more = None
    if extras is not None and (extras.unlabelled or extras.teachers):
        text = hashlib.sha256()
        for block in extras.unlabelled.iter(10_000) if extras.unlabelled else ():
            text.update("\n".join(block["text"]).encode())
        more = [text.hexdigest(), [earlier.name for earlier in extras.teachers]]
    return run.workspace(run.next_index(), [run.history.best.weights, teacher and teacher.key(), ranks.world(), more])


def train_candidate(
    model: Any,
    run: RunFolder,
    inputs: Inputs,
    args: KATrainingArguments,
    merit: Callable[[dict[str, float]], Any],
    folder: Path,
    *,
    title: str,
    teacher: Teacher | None = None,
    extras: Extras | None = None,
    part: str = "",
    lora: Any = None,
) -> Candidate:
    """Trains `model` in place. `lora` is a rank or a peft config; the adapters are merged afterwards.

    `part` names a further training within the stage, such as its control.
    """
    index, folder = run.next_index(), folder / part
    name = f"stage-{index}-{part}".rstrip("-")
    own = _stage_arguments(args, folder, run, index)
    own.run_name = f"{args.run_name or run.path.absolute().name}-{name}"
    set_seed(own.seed)
    model = _with_adapters(model, lora) if lora else model
    stopping = EarlyStopping(folder, merit, args.patience, title)
    with _logged_apart(run, name, args):
        trainer = _StageTrainer(model, own, None, inputs.corpus, None, inputs.tokenizer, teacher=teacher)
        trainer.inputs, trainer.stopping, trainer.max_length = inputs, stopping, run.history.decoding["max_length"]
        trainer.extras = extras or Extras()
        for callback in list(trainer.callback_handler.callbacks):
            if isinstance(callback, PrinterCallback | ProgressCallback) or "Notebook" in type(callback).__name__:
                trainer.remove_callback(callback)
        trainer.add_callback(stopping)
        problem, point = "", ranks.on_first(stopping.resume_point)
        try:
            if point and point[2]:
                record = read_seal(point[0]) or {}
                log, steps = point[1]["log_history"], point[1]["global_step"]
                facts = {**record["facts"], "discarded_updates": record["discarded"]}
            else:
                try:
                    trainer.train(resume_from_checkpoint=point and str(point[0]))
                except Diverged as error:
                    problem = str(error)
                log, steps, facts = trainer.state.log_history, trainer.state.global_step, trainer.stage_facts
        finally:
            stopping.close()
    dev = None
    if best := stopping.best(log):
        trainer._load_from_checkpoint(str(best[0]))
        dev = best[1]
    ranks.everyone(None)  # all have read the checkpoint before it can be removed
    model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False, keep_torch_compile=False)
    trainer.accelerator.free_memory()
    log = [entry for entry in log if "train_runtime" not in entry]
    return Candidate((model.merge_and_unload() if lora else model).eval(), dev, facts, steps, log, problem)
