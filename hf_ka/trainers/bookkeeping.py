"""What `KATrainer` does between steps: discard updates, sum the loss terms, and seal checkpoints."""

from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

from hf_ka import ranks
from hf_ka.corpus.batching import Batches
from hf_ka.errors import HfKaError
from hf_ka.losses.chunked import TERMS
from hf_ka.losses.weights import Weights
from hf_ka.trainers.checkpoints import seal


class Diverged(HfKaError):
    """The loss stopped being finite. The update was not applied."""


class Bookkeeping(TrainerCallback):
    def __init__(self, accelerator: Any, min_ratio: float, record: dict[str, Any], resumed: dict[str, Any]) -> None:
        self._accelerator, self._min_ratio, self._record = accelerator, min_ratio, record
        self._update = torch.zeros(len(TERMS), device=accelerator.device)
        self._unlogged: dict[str, float] = dict.fromkeys(TERMS, 0.0) | resumed.get("unlogged", {})
        self.discarded: int = resumed.get("discarded", 0)
        self.batches: Batches | None = None

    def count(self, terms: torch.Tensor) -> None:
        self._update += terms.sum(1)

    def take_logs(self, weights: Weights) -> dict[str, float]:
        """Means over the tokens since the last log. Unlike the Trainer's own `loss`, they survive a resume."""
        sums, self._unlogged = self._unlogged, dict.fromkeys(TERMS, 0.0)
        logs = {f"loss_{name}": sums[name] / max(sums["tokens"], 1) for name in ("ce", "ckd", "store")}
        logs["loss"] = logs["loss_ce"] + weights.teacher * logs["loss_ckd"] + weights.store * logs["loss_store"]
        if sums["covered"]:
            logs |= {f"{name}_share": sums[name] / sums["covered"] for name in ("beneficial", "against")}
            logs |= {"coverage": sums["covered"] / sums["tokens"], "discarded_updates": self.discarded}
        return logs

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.batches is not None:
            self.batches.epoch = int(state.epoch or 0)

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        # Summed over accumulation and processes, so that all reach the same verdict.
        total = self._accelerator.reduce(self._update, "sum")
        sums = dict(zip(TERMS, total.tolist(), strict=True))
        self._update.zero_()
        if not total.isfinite().all():
            raise Diverged(f"The loss is not finite at step {state.global_step + 1}. Lower the learning rate.")
        self._unlogged = {name: self._unlogged[name] + sums[name] for name in TERMS}
        if sums["beneficial"] < self._min_ratio * sums["behind"]:
            self.discarded += 1
            # Optimisers pass over parameters without a gradient; a zero would still apply momentum and decay.
            model.zero_grad(set_to_none=True)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        ranks.everyone(None)  # each process writes its own random state
        record = {**self._record, "unlogged": self._unlogged, "discarded": self.discarded}
        ranks.on_first(lambda: seal(Path(args.output_dir) / f"checkpoint-{state.global_step}", record))
