"""Distributions that the student is compared with: whole, as their top entries, or over buckets.

For a chunk of tokens each gives KL(target || student), and a way to add that KL's gradient to the chunk's. As in the
paper, `p` is the student's distribution and `q` is the target's. Both have a row for each token, and `gold` is a
column with the ids of the gold tokens.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from hf_ka.losses.heads import IMPOSSIBLE, TINY, Buffers, Reader, sum_into_buckets

# 1 - sum(p) in float32 is noise below this.
_LEAST_REST = 1e-5
# A log-probability below every real one, for entries that have been taken out of a distribution.
_REMOVED = -1e30


class Predictions(NamedTuple):
    """Whether each side's first choice is the gold token, and how sure the two sides are."""

    teacher_right: Tensor
    student_right: Tensor
    entropy_gap: Tensor  # the student's entropy less the teacher's


def _entropy(probs: Tensor) -> Tensor:
    return -torch.xlogy(probs, probs).sum(1)


def predictions_of(q: Tensor, p: Tensor, gold: Tensor) -> Predictions:
    return Predictions(
        teacher_right=q.argmax(1) == gold[:, 0],
        student_right=p.argmax(1) == gold[:, 0],
        entropy_gap=_entropy(p) - _entropy(q),
    )


class TargetComparison(NamedTuple):
    """A target beside the student, on one chunk of tokens.

    Attributes:
        kl: The divergence at each token.
        gold_log_ratio: `log q[gold] - log p[gold]` at each token.
        scale: The gradient of `kl` with respect to the student's logits is `p * scale` and a remainder.
        add_gradient: `add_gradient(gradient, slope)` adds that remainder, times each token's slope, in place.
        predictions: A function, because the answer costs passes over the vocabulary and few detectors need it.
    """

    kl: Tensor
    gold_log_ratio: Tensor
    scale: Tensor | float
    add_gradient: Callable[[Tensor, Tensor], None]
    predictions: Callable[[], Predictions]


class Target(Protocol):
    """A distribution for each token of a batch."""

    @property
    def dense(self) -> bool:
        """Whether a comparison needs buffers as wide as the vocabulary."""

    def compare(
        self, at: slice, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers, name: str
    ) -> TargetComparison:
        """Compare the tokens `at` with the student's. `name` keeps this target's buffers apart from the others'."""


def compare_whole(log_q: Tensor, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers) -> TargetComparison:
    """Compare two whole distributions. This overwrites `log_q`."""
    log_ratio = torch.sub(log_q, log_p, out=buffers.take("scratch", len(p), p.shape[1], p.device))
    gold_log_ratio = log_ratio.gather(1, gold).squeeze(1)
    q = log_q.exp_()
    kl = log_ratio.mul_(q).sum(1)

    def add_gradient(gradient: Tensor, slope: Tensor) -> None:
        gradient.addcmul_(q, slope[:, None], value=-1)

    return TargetComparison(kl, gold_log_ratio, 1.0, add_gradient, lambda: predictions_of(q, p, gold))


@dataclass(frozen=True)
class Dense:
    """A whole distribution, made from a model's final hidden states."""

    reader: Reader
    states: Tensor
    contexts: Tensor | None = None  # see `BucketHead`
    dense = True

    def log_probs(self, at: slice, buffers: Buffers, name: str) -> Tensor:
        """The distributions of the tokens `at`, in the buffer `name`."""
        states = self.states[at]
        contexts = None if self.contexts is None else self.contexts[at]
        out = buffers.take(name, len(states), self.reader.columns, states.device)
        return self.reader.log_probs(states, contexts, out, buffers)

    def compare(
        self, at: slice, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers, name: str
    ) -> TargetComparison:
        return compare_whole(self.log_probs(at, buffers, name), log_p, p, gold, buffers)


@dataclass(frozen=True)
class Compact:
    """The gold token, the likeliest others, and the remaining mass as one more outcome."""

    gold_log_prob: Tensor
    ids: Tensor  # the likeliest tokens other than the gold one
    log_probs: Tensor  # of those tokens
    rest: Tensor  # the probability of all the other tokens together
    dense = False

    @classmethod
    def of(cls, log_q: Tensor, gold: Tensor, k: int) -> "Compact":
        """Keep the gold token and `k` others of each whole distribution. This overwrites `log_q`."""
        gold_log_prob = log_q.gather(1, gold).squeeze(1)

        log_q.scatter_(1, gold, _REMOVED)
        log_probs, ids = _top_k(log_q, k)

        log_q.scatter_(1, ids, _REMOVED)
        rest = log_q.exp_().sum(1)
        return cls(gold_log_prob, ids, log_probs.clamp_(min=IMPOSSIBLE), rest)

    def compare(
        self, at: slice, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers, name: str
    ) -> TargetComparison:
        # From here on the gold token is entry 0.
        ids = torch.cat([gold, self.ids[at]], 1)
        q = torch.cat([self.gold_log_prob[at, None], self.log_probs[at]], 1).exp()

        # Stored entries are rounded, so they no longer sum to one.
        total = (q.sum(1) + self.rest[at]).clamp(min=TINY)
        q = q / total[:, None]
        q_rest = self.rest[at] / total

        log_p_top = log_p.gather(1, ids)
        p_top = log_p_top.exp()
        p_rest = (1 - p_top.sum(1)).clamp(min=_LEAST_REST)

        rest_ratio = q_rest / p_rest
        kl = (torch.xlogy(q, q) - q * log_p_top).sum(1) + torch.xlogy(q_rest, rest_ratio)
        gold_log_ratio = self.gold_log_prob[at] - log_p_top[:, 0]

        def add_gradient(gradient: Tensor, slope: Tensor) -> None:
            gradient.scatter_add_(1, ids, slope[:, None] * (rest_ratio[:, None] * p_top - q))

        def predictions() -> Predictions:
            # To compare like with like, the student is cut down to its own likeliest entries too.
            likeliest = p.scatter(1, gold, 0).topk(ids.shape[1] - 1).values
            p_compact = torch.cat([p_top[:, :1], likeliest], 1)

            q_outcomes = _with_rest(q)
            p_outcomes = _with_rest(p_compact)
            return Predictions(
                teacher_right=q.argmax(1) == 0,
                student_right=p_compact.argmax(1) == 0,
                entropy_gap=_entropy(p_outcomes) - _entropy(q_outcomes),
            )

        return TargetComparison(kl, gold_log_ratio, 1 - rest_ratio, add_gradient, predictions)


def _with_rest(probs: Tensor) -> Tensor:
    """`probs` with one more column, for the mass that they leave."""
    rest = (1 - probs.sum(1, keepdim=True)).clamp(min=0)
    return torch.cat([probs, rest], 1)


def _top_k(values: Tensor, k: int, block: int = 32) -> tuple[Tensor, Tensor]:
    """`topk`, several times faster on wide rows: the k largest values lie in the k blocks with the largest maxima."""
    rows, columns = values.shape
    blocks = columns // block
    if blocks < 4 * k:
        return values.topk(k, dim=1)

    end_of_blocks = blocks * block
    maxima = values[:, :end_of_blocks].unflatten(1, (blocks, block)).amax(2)
    best_blocks = maxima.topk(k, dim=1, sorted=False).indices

    # The candidates are the columns of those blocks, and the columns that are too few to fill a last block.
    in_best_blocks = (best_blocks[:, :, None] * block + torch.arange(block, device=values.device)).flatten(1)
    left_over = torch.arange(end_of_blocks, columns, device=values.device).expand(rows, -1)
    candidates = torch.cat([in_best_blocks, left_over], 1)

    top, places = values.gather(1, candidates).topk(k, dim=1)
    return top, candidates.gather(1, places)


@dataclass(frozen=True)
class Bucketed:
    """A target over buckets of the student's tokens, for a teacher with another vocabulary."""

    inner: Target
    buckets: Tensor  # the bucket of each token in the student's vocabulary
    count: int  # the number of buckets

    @property
    def dense(self) -> bool:
        return self.inner.dense

    def compare(
        self, at: slice, log_p: Tensor, p: Tensor, gold: Tensor, buffers: Buffers, name: str
    ) -> TargetComparison:
        def bucket_buffer(part: str) -> Tensor:
            return buffers.take(f"{name} {part}", len(p), self.count, p.device)

        mass = sum_into_buckets(p, self.buckets, bucket_buffer("mass")).clamp_(min=TINY)
        log_mass = torch.log(mass, out=bucket_buffer("log mass"))
        comparison = self.inner.compare(at, log_mass, mass, self.buckets[gold], buffers, name)

        def add_gradient(gradient: Tensor, slope: Tensor) -> None:
            per_bucket = log_mass.zero_()  # its buffer is free by now
            comparison.add_gradient(per_bucket, slope)

            # A bucket's gradient is shared among its tokens in proportion to the student's own probabilities.
            per_token = buffers.take("scratch", len(p), p.shape[1], p.device)
            torch.gather(per_bucket.div_(mass), 1, self.buckets.expand(len(p), -1), out=per_token)
            gradient.addcmul_(p, per_token)

        return comparison._replace(add_gradient=add_gradient)
