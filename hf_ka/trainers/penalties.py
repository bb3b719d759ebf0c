"""What the baselines do to the weights themselves: EWC's penalty, and CL-NMT's correction of the output layer."""

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel, TrainerCallback

from hf_ka.corpus.corpus import Corpus
from hf_ka.corpus.ragged import pad_batch
from hf_ka.losses.chunked import Guidance, chunked_loss
from hf_ka.losses.weights import Weights
from hf_ka.models.codec import IGNORE
from hf_ka.models.memory import input_device
from hf_ka.models.states import final_states, frozen, output_head
from hf_ka.progress import progress
from hf_ka.terminal import get_logger

logger = get_logger(__name__)
FISHER_SENTENCES = 256


def summed_cross_entropy(model: PreTrainedModel, corpus: Corpus, rows: np.ndarray) -> Tensor:
    """Over the target tokens of `rows`, without label smoothing."""
    padded = pad_batch(corpus.sources, corpus.labels, rows, model.config)
    device = input_device(model)
    batch = {name: ids.to(device) for name, ids in padded.items()}
    labels = batch.pop("labels")
    is_token = labels != IGNORE

    hidden = final_states(model, model, **batch)[is_token]
    loss, _ = chunked_loss(hidden, output_head(model), labels[is_token], Guidance(), Weights())
    return loss


class FisherPenalty:
    """`sum(F * (weights - weights at the start) ** 2) / 2`.

    F is the diagonal of the empirical Fisher information: sentences' squared gradients, per target token. On that
    scale the penalty approximates the store's KL, so the same weight suits both.
    """

    def __init__(self, model: PreTrainedModel, corpus: Corpus, seed: int) -> None:
        self._parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._starts = [parameter.detach().clone() for parameter in self._parameters]
        self.fisher = [torch.zeros_like(parameter) for parameter in self._parameters]

        rows = np.random.default_rng(seed).permutation(len(corpus))[:FISHER_SENTENCES]
        tokens = int(corpus.labels.lengths[rows].sum())
        with frozen(model), torch.enable_grad():
            for row in progress(rows, desc="Estimating the Fisher information", unit="sentence"):
                loss = summed_cross_entropy(model, corpus, np.array([row]))
                gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
                for total, gradient in zip(self.fisher, gradients, strict=True):
                    total.addcmul_(gradient, gradient, value=1 / tokens)

    @torch.no_grad()
    def add_gradient(self, weight: float) -> None:
        """Outside autograd: DDP would trip over a gradient for a layer that layerdrop has skipped."""
        for fisher, parameter, start in zip(self.fisher, self._parameters, self._starts, strict=True):
            pull = (parameter - start).mul_(fisher).mul_(weight)
            parameter.grad = pull if parameter.grad is None else parameter.grad.add_(pull)

    @torch.no_grad()
    def __call__(self) -> Tensor:
        parts = zip(self.fisher, self._parameters, self._starts, strict=True)
        sums = [(fisher * (parameter - start).square()).sum() for fisher, parameter, start in parts]
        return torch.stack(sums).sum() / 2


class BiasCorrection(TrainerCallback):
    """After each update, the output rows get back the proportions that their norms had when the stage began.

    So the words of the newest stage cannot win by their norm alone, and the model stays a stock one.
    """

    def __init__(self, model: PreTrainedModel) -> None:
        self._weight = output_head(model).weight
        if not self._weight.requires_grad:
            logger.warning("The output layer is frozen, so cl-nmt has no bias to correct.")
        self._first_norms = self._weight.detach().norm(dim=1, keepdim=True)

    @torch.no_grad()
    def on_optimizer_step(self, *_: object, **__: object) -> None:
        if self._weight.grad is None:
            return
        norms = self._weight.norm(dim=1, keepdim=True)
        wanted = self._first_norms * (norms.sum() / self._first_norms.sum())
        self._weight *= wanted / norms.clamp(min=1e-12)
