"""The weights of Eq. 10, and what the gate makes of each token."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

DECAY = 0.999


def _cao(i: int) -> float:
    return DECAY * (1 - DECAY ** (i - 1)) / (1 - DECAY**i)


# The teacher's weight w, given how many teachers the student has accepted. docs/method.md has the reasons.
SCHEDULES: dict[str, Callable[[int], float]] = {
    "decaying": lambda accepted: 1 - _cao(accepted + 2),
    "printed": lambda accepted: _cao(accepted + 1),
    "constant": lambda accepted: 0.5,
}


@dataclass(frozen=True)
class Weights:
    teacher: float = 0.0
    store: float = 0.0
    alpha: float = 0.1
    k_a: float = 1.0
    k_b: float = 1.0
    label_smoothing: float = 0.0
    gated: bool = True  # without the gate every token counts as beneficial, which is plain distillation

    def contrast(self, kl: Tensor, beneficial: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's CKD loss (Eq. 7), and that loss's slope with respect to the KL."""
        if not self.gated:
            return self.k_a * kl, torch.full_like(kl, self.k_a)
        hinge = (self.alpha - kl).clamp(min=0)
        loss = torch.where(beneficial, self.k_a * kl, self.k_b * hinge)
        return loss, torch.where(beneficial, self.k_a, -self.k_b * (hinge > 0).to(kl.dtype))
