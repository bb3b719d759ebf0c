"""The weights of Eq. 10."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from hf_ka.losses.detectors import Detector

DECAY = 0.999


def _cao_weight(stage: int) -> float:
    """The formula that the paper takes from Cao et al.: 0 at stage 1, and then about `1 - 1 / stage`."""
    return DECAY * (1 - DECAY ** (stage - 1)) / (1 - DECAY**stage)


# The teacher's weight w, given how many teachers the student has accepted. docs/method.md has the reasons.
SCHEDULES: dict[str, Callable[[int], float]] = {
    "decaying": lambda accepted: 1 - _cao_weight(accepted + 2),
    "printed": lambda accepted: _cao_weight(accepted + 1),
    "constant": lambda accepted: 0.5,
}


@dataclass(frozen=True)
class Weights:
    """The settings of the loss. `alpha`, `k_a`, `k_b` and `label_smoothing` are as in `ka_loss`."""

    teacher: float = 0.0  # the weight of CKD
    store: float = 0.0  # the weight of KL(store || student)
    alpha: float = 0.1
    k_a: float = 1.0
    k_b: float = 1.0
    label_smoothing: float = 0.0
    detector: Detector = field(default_factory=Detector)

    def hinge(self, kl: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 7 on a token that is learned against, and that loss's slope with respect to the KL."""
        gap = (self.alpha - kl).clamp(min=0)
        loss = self.k_b * gap
        slope = -self.k_b * (gap > 0).to(kl.dtype)
        return loss, slope
