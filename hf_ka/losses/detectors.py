"""The gate: for each token, learn from the teacher (+1), learn against it (-1), or ignore it (0)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hf_ka.losses.targets import Comparison

_SIGNS = {"+": 1.0, "-": -1.0, "0": 0.0}


@dataclass(frozen=True)
class Detector:
    """`measure` says whether the teacher is ahead: by the gold token's probability (token), by its mean logarithm
    over the sentence (sentence), or by a lower entropy (entropy).

    `rule` is two signs, for a teacher that is ahead and one that is behind. As in Table 23, it may be four such
    pairs: where both models' first choice is right, neither's, only the student's, and only the teacher's.
    """

    measure: str = "token"
    rule: str = "+-"

    @property
    def gates(self) -> bool:
        return self.rule != "++"

    def _ahead(self, found: Comparison, covered: Tensor, sentences: Tensor | None) -> Tensor:
        if self.measure == "entropy":
            return found.outlook().entropy_gap >= 0
        if self.measure == "sentence":
            assert sentences is not None
            sums = torch.zeros_like(found.lead).index_add_(0, sentences, torch.where(covered > 0, found.lead, 0.0))
            return sums[sentences] >= 0
        return found.lead >= 0

    def verdicts(self, found: Comparison, covered: Tensor, sentences: Tensor | None = None) -> Tensor:
        ahead = self._ahead(found, covered, sentences)
        signs = [torch.where(ahead, _SIGNS[pair[0]], _SIGNS[pair[1]]) for pair in self.rule.split()]
        if len(signs) == 1:
            return signs[0] * covered
        teacher, student, _ = found.outlook()
        both, neither, only_student, only_teacher = signs
        return covered * torch.where(teacher, both.where(student, only_teacher), only_student.where(student, neither))
