"""What the baselines do to the weights themselves: EWC's penalty, and CL-NMT's correction of the output layer."""

import logging
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import TrainerCallback

from hf_ka.losses.chunked import Guidance, chunked_loss
from hf_ka.losses.weights import Weights
from hf_ka.models.states import final_states, frozen, output_head
from hf_ka.progress import progress
from hf_ka.trainers.collator import Collator
from hf_ka.trainers.corpus import Corpus

logger = logging.getLogger(__name__)
FISHER_SENTENCES = 256


class FisherPenalty:
    """`sum(F * (weights - weights at the start) ** 2) / 2`.

    F is the diagonal of the empirical Fisher information: sentences' squared gradients, per target token. On that
    scale the penalty approximates the store's KL, so the same weight suits both.
    """

    def __init__(self, model: Any, corpus: Corpus, seed: int) -> None:
        self._live = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._start = [parameter.detach().clone() for parameter in self._live]
        self.fisher = [torch.zeros_like(parameter) for parameter in self._live]
        rows = np.random.default_rng(seed).permutation(len(corpus))[:FISHER_SENTENCES]
        collate, tokens = Collator(corpus, model.config), int(corpus.labels.lengths[rows].sum())
        with frozen(model), torch.enable_grad():
            for row in progress(rows, desc="Estimating the Fisher information", unit="sentence"):
                batch = {name: ids.to(model.device) for name, ids in collate([row]).items() if name != "rows"}
                labels = batch.pop("labels")[0]
                hidden = final_states(model, model, **batch)[0]
                loss = chunked_loss(hidden, output_head(model), labels, Guidance(), Weights())[0]
                gradients = torch.autograd.grad(loss, self._live, materialize_grads=True)
                for total, gradient in zip(self.fisher, gradients, strict=True):
                    total.addcmul_(gradient, gradient, value=1 / tokens)

    @torch.no_grad()
    def add_gradient(self, weight: float) -> None:
        """Outside autograd: DDP would trip over a gradient for a layer that layerdrop has skipped."""
        for fisher, now, start in zip(self.fisher, self._live, self._start, strict=True):
            pull = (now - start).mul_(fisher).mul_(weight)
            now.grad = pull if now.grad is None else now.grad.add_(pull)

    @torch.no_grad()
    def __call__(self) -> Tensor:
        parts = zip(self.fisher, self._live, self._start, strict=True)
        return torch.stack([(fisher * (now - start).square()).sum() for fisher, now, start in parts]).sum() / 2


class BiasCorrection(TrainerCallback):
    """After each update, the output rows get back the proportions that their norms had when the stage began.

    So the words of the newest stage cannot win by their norm alone, and the model stays a stock one.
    """

    def __init__(self, model: Any) -> None:
        self._weight = output_head(model).weight
        if not self._weight.requires_grad:
            logger.warning("The output layer is frozen, so cl-nmt has no bias to correct.")
        self._norms = self._weight.detach().norm(dim=1, keepdim=True)

    @torch.no_grad()
    def on_optimizer_step(self, *_: Any, **__: Any) -> None:
        if self._weight.grad is not None:
            norms = self._weight.norm(dim=1, keepdim=True)
            self._weight *= self._norms * (norms.sum() / self._norms.sum()) / norms.clamp(min=1e-12)
