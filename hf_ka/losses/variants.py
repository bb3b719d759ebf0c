"""Targets for the KA paper's appendices: several models at once (E, H), inverse KL (G.1) and noise (G.2)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hf_ka.losses.heads import TINY, Buffers
from hf_ka.losses.targets import Dense, Predictions, Target, TargetComparison, compare_whole, predictions_of

# The kinds of noise that are the softmax of random numbers, and how each draws its numbers.
_RANDOM_LOGITS: dict[str, Callable[[Tensor], Tensor]] = {
    "uniform": torch.rand_like,
    "normal": torch.randn_like,
}


@dataclass(frozen=True)
class Mixture:
    """Several targets as one. At each token it is the mean over the members that cover the token.

    The mean of the KLs has the gradient of the KL from the mean distribution, and needs no common vocabulary.
    """

    members: Sequence[Target]
    covered: Tensor  # (members, tokens)
    best: bool  # in place of the mean, take the member that is likeliest to write the gold token
    weights: Sequence[float] | None = None  # of the members in the mean; by default they are equal

    @property
    def dense(self) -> bool:
        return any(member.dense for member in self.members)

    def compare(
        self, at: slice, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers, name: str
    ) -> TargetComparison:
        comparisons = [
            member.compare(at, log_p, p, gold, buffers, f"{name} {index}") for index, member in enumerate(self.members)
        ]
        covered = self.covered[:, at]
        gold_log_ratios = torch.stack([one.gold_log_ratio for one in comparisons]).masked_fill(~covered, -torch.inf)
        shares = self._shares(gold_log_ratios, covered)

        def mean(values: Sequence[Tensor | float]) -> Tensor:
            return torch.stack([share * value for share, value in zip(shares, values, strict=True)]).sum(0)

        def add_gradient(gradient: Tensor, slope: Tensor) -> None:
            for comparison, share in zip(comparisons, shares, strict=True):
                comparison.add_gradient(gradient, slope * share)

        def predictions() -> Predictions:
            of_members = [one.predictions() for one in comparisons]
            teacher_votes = mean([one.teacher_right for one in of_members])
            student_votes = mean([one.student_right for one in of_members])
            entropy_gap = mean([one.entropy_gap for one in of_members])
            return Predictions(teacher_votes >= 0.5, student_votes >= 0.5, entropy_gap)

        kl = mean([one.kl for one in comparisons])
        scale = mean([one.scale for one in comparisons])
        gold_log_ratio = (gold_log_ratios + shares.log()).logsumexp(0)
        return TargetComparison(kl, gold_log_ratio, scale, add_gradient, predictions)

    def _shares(self, gold_log_ratios: Tensor, covered: Tensor) -> Tensor:
        """Each member's weight at each token. They sum to one, or to zero where no member covers the token."""
        chosen: Tensor | float = 1.0
        if self.best:
            chosen = torch.zeros_like(gold_log_ratios).scatter_(0, gold_log_ratios.argmax(0, keepdim=True), 1)
        elif self.weights is not None:
            chosen = gold_log_ratios.new_tensor(self.weights)[:, None]

        shares = covered * chosen
        shares /= shares.sum(0).clamp(min=TINY)
        return shares


def _kl_with_gradient(log_r: Tensor, log_other: Tensor) -> tuple[Tensor, Tensor]:
    """KL(r || other), and its gradient with respect to the logits of r."""
    log_ratio = log_r - log_other
    r = log_r.exp()
    kl = (r * log_ratio).sum(1)
    return kl, log_ratio.sub_(kl[:, None]).mul_(r)


@dataclass(frozen=True)
class Inverse:
    """KL(student || target) in place of KL(target || student)."""

    inner: Dense
    dense = True

    def compare(
        self, at: slice, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers, name: str
    ) -> TargetComparison:
        log_q = self.inner.log_probs(at, buffers, name)
        kl, kl_gradient = _kl_with_gradient(log_p, log_q)
        gold_log_ratio = (log_q.gather(1, gold) - log_p.gather(1, gold)).squeeze(1)

        def add_gradient(gradient: Tensor, slope: Tensor) -> None:
            gradient.addcmul_(kl_gradient, slope[:, None])

        return TargetComparison(kl, gold_log_ratio, 0.0, add_gradient, lambda: predictions_of(log_q.exp(), p, gold))


@dataclass(frozen=True)
class NoiseTarget:
    """A random distribution to learn against.

    Attributes:
        kind: `uniform` or `normal` is the softmax of such numbers. `shuffled` is the student's own distribution at
            another token of the batch. `shuffled-attached` is the same, and that other token gets a gradient too.
    """

    kind: str
    dense = True

    def compare(
        self, at: slice, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers, name: str
    ) -> TargetComparison:
        if self.kind in _RANDOM_LOGITS:
            logits = _RANDOM_LOGITS[self.kind](p)
            return compare_whole(logits.log_softmax(1), log_p, p, gold, buffers)

        others = _other_tokens(len(p)).to(p.device)
        comparison = compare_whole(log_p[others], log_p, p, gold, buffers)
        if self.kind == "shuffled":
            return comparison

        _, others_gradient = _kl_with_gradient(log_p[others], log_p)

        def add_gradient(gradient: Tensor, slope: Tensor) -> None:
            comparison.add_gradient(gradient, slope)
            gradient.index_add_(0, others, others_gradient * slope[:, None])

        return comparison._replace(add_gradient=add_gradient)


def _other_tokens(count: int) -> Tensor:
    """For each of `count` tokens, the index of a random other one. A single token gets itself."""
    tokens = torch.arange(count)
    shifts = torch.randint(1, max(count, 2), (count,))
    return (tokens + shifts) % count
