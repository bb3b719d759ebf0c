"""The settings of Eq. 10: its gate and its weights.

The gate decides for each token: learn from the teacher (+1), learn against it (-1), or ignore it (0).
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from hf_ka.losses.targets import TargetComparison

_SIGNS = {"+": 1.0, "-": -1.0, "0": 0.0}


@dataclass(frozen=True)
class Detector:
    """Decides what the student does with the teacher's distribution at each token.

    Attributes:
        measure: How to tell that the teacher is ahead of the student. `token`: it gives the gold token at least as
            much probability. `sentence`: the mean logarithm of that probability over the sentence is at least as
            high. `entropy`: its entropy is at least as low.
        rule: Two signs, the first for a teacher that is ahead and the second for one that is behind. As in Table 23,
            it may be four such pairs: where the first choice of both models is right, of neither, of only the
            student, and of only the teacher.
    """

    measure: str = "token"
    rule: str = "+-"

    @property
    def gates(self) -> bool:
        """False for the trivial detector, which learns from the teacher at every token."""
        return self.rule != "++"

    def verdicts(self, teacher: TargetComparison, covered: Tensor, sentences: Tensor | None = None) -> Tensor:
        """+1, -1 or 0 for each token. A token that the teacher does not cover gets 0."""
        ahead = self._teacher_is_ahead(teacher, covered, sentences)
        signs = [torch.where(ahead, _SIGNS[pair[0]], _SIGNS[pair[1]]) for pair in self.rule.split()]
        if len(signs) == 1:
            return signs[0] * covered

        both, neither, only_student, only_teacher = signs
        predictions = teacher.predictions()
        if_teacher_right = torch.where(predictions.student_right, both, only_teacher)
        if_teacher_wrong = torch.where(predictions.student_right, only_student, neither)
        return covered * torch.where(predictions.teacher_right, if_teacher_right, if_teacher_wrong)

    def _teacher_is_ahead(self, teacher: TargetComparison, covered: Tensor, sentences: Tensor | None) -> Tensor:
        if self.measure == "entropy":
            return teacher.predictions().entropy_gap >= 0

        if self.measure == "sentence":
            assert sentences is not None
            sums = torch.zeros_like(teacher.gold_log_ratio)
            sums.index_add_(0, sentences, torch.where(covered > 0, teacher.gold_log_ratio, 0.0))
            return sums[sentences] >= 0

        return teacher.gold_log_ratio >= 0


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
    gold: float = 1.0  # the weight of the cross-entropy

    def hinge(self, kl: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 7 on a token that is learned against, and that loss's slope with respect to the KL."""
        gap = (self.alpha - kl).clamp(min=0)
        loss = self.k_b * gap
        slope = -self.k_b * (gap > 0).to(kl.dtype)
        return loss, slope
