"""Targets for the KA paper's appendices: several models at once (E, H), inverse KL (G.1) and noise (G.2)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hf_ka.losses.heads import Buffers
from hf_ka.losses.targets import Comparison, Dense, Outlook, Target, compare_whole, outlook_of


@dataclass(frozen=True)
class Mixture:
    """At each token the mean over the members that cover it, or the `best`: the one likeliest to write the gold token.

    The mean of the KLs has the gradient of the KL from the mean distribution, and needs no common vocabulary.
    """

    members: Sequence[Target]
    covered: Tensor  # (members, tokens)
    best: bool

    @property
    def dense(self) -> bool:
        return any(member.dense for member in self.members)

    def compare(self, at: slice, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers, name: str) -> Comparison:
        found = [member.compare(at, log_p, p, gold, buffers, f"{name} {i}") for i, member in enumerate(self.members)]
        covered = self.covered[:, at]
        leads = torch.stack([one.lead for one in found]).masked_fill(~covered, -torch.inf)
        chosen = torch.zeros_like(leads).scatter_(0, leads.argmax(0, keepdim=True), 1) if self.best else 1.0
        shares = covered * chosen
        shares /= shares.sum(0).clamp(min=1)

        def mean(values: Sequence[Tensor | float]) -> Tensor:
            return torch.stack([share * value for share, value in zip(shares, values, strict=True)]).sum(0)

        def pull(gradient: Tensor, coefficient: Tensor) -> None:
            for one, share in zip(found, shares, strict=True):
                one.pull(gradient, coefficient * share)

        def outlook() -> Outlook:
            teacher, student, gap = map(mean, zip(*(one.outlook() for one in found), strict=True))
            return Outlook(teacher >= 0.5, student >= 0.5, gap)

        kl, scale = mean([one.kl for one in found]), mean([one.scale for one in found])
        return Comparison(kl, (leads + shares.log()).logsumexp(0), scale, pull, outlook)


def _own_slope(log_r: Tensor, log_other: Tensor) -> tuple[Tensor, Tensor]:
    """KL(r || other), and its gradient with respect to the logits of r."""
    gap, r = log_r - log_other, log_r.exp()
    kl = (r * gap).sum(1)
    return kl, gap.sub_(kl[:, None]).mul_(r)


@dataclass(frozen=True)
class Inverse:
    """KL(student || target) in place of KL(target || student)."""

    inner: Dense
    dense = True

    def compare(self, at: slice, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers, name: str) -> Comparison:
        log_q = self.inner.log_probs(at, buffers, name)
        kl, slope = _own_slope(log_p, log_q)
        lead = (log_q.gather(1, gold) - log_p.gather(1, gold)).squeeze(1)

        def pull(gradient: Tensor, coefficient: Tensor) -> None:
            gradient.addcmul_(slope, coefficient[:, None])

        return Comparison(kl, lead, 0.0, pull, lambda: outlook_of(log_q.exp(), p, gold))


@dataclass(frozen=True)
class Noise:
    """A random distribution to learn against: the softmax of `uniform` or `normal` numbers, or the student's own at
    another token of the batch, without a gradient (`shuffled`) or with one (`shuffled-attached`)."""

    kind: str
    dense = True

    def compare(self, at: slice, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers, name: str) -> Comparison:
        if self.kind in ("uniform", "normal"):
            numbers = torch.rand_like(p) if self.kind == "uniform" else torch.randn_like(p)
            return compare_whole(numbers.log_softmax(1), log_p, p, gold, buffers)
        count = len(p)
        others = ((torch.arange(count) + torch.randint(1, max(count, 2), (count,))) % count).to(p.device)
        found = compare_whole(log_p[others], log_p, p, gold, buffers)
        if self.kind == "shuffled":
            return found
        slope = _own_slope(log_p[others], log_p)[1]

        def pull(gradient: Tensor, coefficient: Tensor) -> None:
            found.pull(gradient, coefficient)
            gradient.index_add_(0, others, slope * coefficient[:, None])

        return found._replace(pull=pull)
