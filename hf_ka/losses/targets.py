"""Distributions that the student is compared with: whole, as their top entries, or over buckets.

For a chunk of tokens each gives KL(target || student), and a way to add that KL's gradient to the chunk's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from hf_ka.losses.heads import TINY, Buffers, Reader, sum_into_buckets

# 1 - sum(p) in float32 is noise below this.
_LEAST_REST = 1e-5


class Outlook(NamedTuple):
    """Whether each side's first choice is the gold token, and by how much the student's entropy is the higher."""

    teacher_right: Tensor
    student_right: Tensor
    entropy_gap: Tensor


def _entropy(probs: Tensor) -> Tensor:
    return -torch.xlogy(probs, probs).sum(1)


def outlook_of(q: Tensor, p: Tensor, gold: Tensor) -> Outlook:
    return Outlook(q.argmax(1) == gold[:, 0], p.argmax(1) == gold[:, 0], _entropy(p) - _entropy(q))


class Comparison(NamedTuple):
    """The gradient of the KL with respect to the student's logits is `p * scale`, less what `pull` subtracts."""

    kl: Tensor
    lead: Tensor  # log q[gold] - log p[gold]
    scale: Tensor | float
    pull: Callable[[Tensor, Tensor], None]  # (gradient, each token's coefficient), in place
    outlook: Callable[[], Outlook]  # costs passes over the vocabulary, and few detectors ask


class Target(Protocol):
    @property
    def dense(self) -> bool: ...

    def compare(self, at: slice, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers, name: str) -> Comparison: ...


def compare_whole(log_q: Tensor, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers) -> Comparison:
    """Overwrites `log_q`."""
    gap = torch.sub(log_q, log_p, out=buffers.take("scratch", len(p), p.shape[1], p.device))
    lead, q = gap.gather(1, gold).squeeze(1), log_q.exp_()

    def pull(gradient: Tensor, coefficient: Tensor) -> None:
        gradient.addcmul_(q, coefficient[:, None], value=-1)

    return Comparison(gap.mul_(q).sum(1), lead, 1.0, pull, lambda: outlook_of(q, p, gold))


@dataclass(frozen=True)
class Dense:
    """A whole distribution, made from a model's final hidden states."""

    reader: Reader
    states: Tensor
    contexts: Tensor | None = None
    dense = True

    def log_probs(self, at: slice, buffers: Buffers, name: str) -> Tensor:
        states, contexts = self.states[at], None if self.contexts is None else self.contexts[at]
        out = buffers.take(name, len(states), self.reader.columns, states.device)
        return self.reader.log_probs(states, contexts, out, buffers)

    def compare(self, at: slice, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers, name: str) -> Comparison:
        return compare_whole(self.log_probs(at, buffers, name), log_p, p, gold, buffers)


@dataclass(frozen=True)
class Compact:
    """The gold token, the likeliest others, and the remaining mass as one more outcome."""

    gold_log_prob: Tensor
    ids: Tensor
    log_probs: Tensor
    rest: Tensor
    dense = False

    @classmethod
    def of(cls, log_q: Tensor, gold: Tensor, k: int) -> "Compact":
        """Overwrites `log_q`."""
        gold_log_prob = log_q.gather(1, gold).squeeze(1)
        log_probs, ids = _top(log_q.scatter_(1, gold, -1e30), k)
        rest = log_q.scatter_(1, ids, -1e30).exp_().sum(1)
        return cls(gold_log_prob, ids, log_probs.clamp_(min=-1e4), rest)

    def compare(self, at: slice, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers, name: str) -> Comparison:
        ids = torch.cat([gold, self.ids[at]], 1)
        q = torch.cat([self.gold_log_prob[at, None], self.log_probs[at]], 1).exp()
        # Stored entries are rounded, so they no longer sum to one.
        total = (q.sum(1) + self.rest[at]).clamp(min=TINY)
        q, q_rest = q / total[:, None], self.rest[at] / total
        log_top = log_p.gather(1, ids)
        top = log_top.exp()
        ratio = q_rest / (1 - top.sum(1)).clamp(min=_LEAST_REST)
        kl = (torch.xlogy(q, q) - q * log_top).sum(1) + torch.xlogy(q_rest, ratio)

        def pull(gradient: Tensor, coefficient: Tensor) -> None:
            gradient.scatter_add_(1, ids, coefficient[:, None] * (ratio[:, None] * top - q))

        def outlook() -> Outlook:
            # Like with like: each side's entropy over its own likeliest entries, and the rest as one outcome.
            own = torch.cat([top[:, :1], p.scatter(1, gold, 0).topk(ids.shape[1] - 1).values], 1)
            theirs, ours = (torch.cat([s, (1 - s.sum(1, keepdim=True)).clamp(min=0)], 1) for s in (q, own))
            return Outlook(q.argmax(1) == 0, own.argmax(1) == 0, _entropy(ours) - _entropy(theirs))

        return Comparison(kl, self.gold_log_prob[at] - log_top[:, 0], 1 - ratio, pull, outlook)


def _top(values: Tensor, k: int, block: int = 32) -> tuple[Tensor, Tensor]:
    """`topk`, several times faster on wide rows: the k largest values lie in the k blocks with the largest maxima."""
    rows, columns = values.shape
    whole = columns // block
    if whole < 4 * k:
        return values.topk(k, dim=1)
    best = values[:, : whole * block].unflatten(1, (whole, block)).amax(2).topk(k, dim=1, sorted=False).indices
    inside = (best[:, :, None] * block + torch.arange(block, device=values.device)).flatten(1)
    ids = torch.cat([inside, torch.arange(whole * block, columns, device=values.device).expand(rows, -1)], 1)
    top, places = values.gather(1, ids).topk(k, dim=1)
    return top, ids.gather(1, places)


@dataclass(frozen=True)
class Bucketed:
    """A target over buckets of the student's rows, for a teacher with another vocabulary."""

    inner: Target
    buckets: Tensor
    count: int

    @property
    def dense(self) -> bool:
        return self.inner.dense

    def compare(self, at: slice, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers, name: str) -> Comparison:
        def small(part: str) -> Tensor:
            return buffers.take(f"{name} {part}", len(p), self.count, p.device)

        mass = sum_into_buckets(p, self.buckets, small("mass")).clamp_(min=TINY)
        log_mass = torch.log(mass, out=small("log mass"))
        inner = self.inner.compare(at, log_mass, mass, self.buckets[gold], buffers, name)

        def pull(gradient: Tensor, coefficient: Tensor) -> None:
            # A bucket's pull is shared among its rows in proportion to the student's own probabilities.
            per_bucket = log_mass.zero_()
            inner.pull(per_bucket, coefficient)
            spread = buffers.take("scratch", len(p), p.shape[1], p.device)
            gradient.addcmul_(p, torch.gather(per_bucket.div_(mass), 1, self.buckets.expand(len(p), -1), out=spread))

        return inner._replace(pull=pull)
