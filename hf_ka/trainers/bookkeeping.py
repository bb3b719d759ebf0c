"""What `KATrainer` does between steps: discard updates, sum the loss terms, and seal checkpoints."""

from collections.abc import Callable
from pathlib import Path

import torch
from accelerate import Accelerator
from torch.optim import Optimizer
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from hf_ka import ranks
from hf_ka.corpus.batching import Batches
from hf_ka.errors import HfKaError
from hf_ka.history.records import LogEntry
from hf_ka.losses.chunked import TERMS
from hf_ka.losses.weights import Weights
from hf_ka.terminal import get_logger
from hf_ka.trainers.checkpoints import Seal, write_seal

logger = get_logger(__name__)
_MOST_OVERFLOWS_IN_A_ROW = 10


class Diverged(HfKaError):
    """The loss stopped being finite. The update was not applied."""


class Bookkeeping(TrainerCallback):
    """`seal` goes into each checkpoint. Its counts are those of the checkpoint that the training resumes from."""

    def __init__(self, accelerator: Accelerator, min_ratio: float, seal: Seal, output_dir: Path) -> None:
        self.discarded = seal.get("discarded", 0)
        self.batches: Batches | None = None
        self.on_first_overflow: Callable[[], None] | None = None

        self._accelerator = accelerator
        self._min_ratio = min_ratio
        self._seal = seal
        self._output_dir = output_dir
        self._overflows_in_a_row = 0
        self._this_update = torch.zeros(len(TERMS), device=accelerator.device)
        self._unlogged = dict.fromkeys(TERMS, 0.0) | seal.get("unlogged", {})

    def count(self, terms: torch.Tensor) -> None:
        self._this_update += terms.sum(1)

    def forget_update(self) -> None:
        self._this_update.zero_()

    def take_logs(self, weights: Weights) -> LogEntry:
        """Means over the tokens since the last log. Unlike the Trainer's own `loss`, they survive a resume."""
        sums = self._unlogged
        self._unlogged = dict.fromkeys(TERMS, 0.0)

        logs = {f"loss_{name}": sums[name] / max(sums["tokens"], 1) for name in ("ce", "ckd", "store")}
        logs["loss"] = logs["loss_ce"] + weights.teacher * logs["loss_ckd"] + weights.store * logs["loss_store"]
        if sums["covered"]:
            logs["beneficial_share"] = sums["beneficial"] / sums["covered"]
            logs["against_share"] = sums["against"] / sums["covered"]
            logs["coverage"] = sums["covered"] / sums["tokens"]
            logs["discarded_updates"] = self.discarded
        return logs

    def on_epoch_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        if self.batches is not None:
            self.batches.epoch = int(state.epoch or 0)

    def on_pre_optimizer_step(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, optimizer: Optimizer, **_: object
    ) -> None:
        # Summed over accumulation and processes, so that all reach the same verdict.
        total = self._accelerator.reduce(self._this_update, "sum")
        sums = dict(zip(TERMS, total.tolist(), strict=True))
        self._this_update.zero_()
        if not total.isfinite().all():
            self._pass_over_overflow(optimizer, state.global_step + 1)
            return

        self._overflows_in_a_row = 0
        self._unlogged = {name: self._unlogged[name] + sums[name] for name in TERMS}
        if sums["beneficial"] < self._min_ratio * sums["behind"]:
            self.discarded += 1
            # Optimisers pass over parameters without a gradient; a zero would still apply momentum and decay.
            optimizer.zero_grad(set_to_none=True)

    def _pass_over_overflow(self, optimizer: Optimizer, step: int) -> None:
        """In fp16 one batch can overflow while the weights are sound. In any other precision they have diverged."""
        optimizer.zero_grad(set_to_none=True)
        if self.on_first_overflow is not None:
            self.on_first_overflow()
            self.on_first_overflow = None
            return
        if self._accelerator.scaler is None:
            raise Diverged(f"The loss is not finite at step {step}. Lower the learning rate.")

        self._overflows_in_a_row += 1
        if self._overflows_in_a_row > _MOST_OVERFLOWS_IN_A_ROW:
            raise Diverged(f"The loss keeps overflowing in fp16, at step {step}. Use bf16, or lower the learning rate.")
        logger.warning("The loss overflowed in fp16 at step %d, so that update is skipped.", step)

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        ranks.everyone(None)  # wait, because each process writes its own random state
        folder = self._output_dir / f"checkpoint-{state.global_step}"
        seal: Seal = {**self._seal, "unlogged": self._unlogged, "discarded": self.discarded}
        ranks.on_first(lambda: write_seal(folder, seal))
