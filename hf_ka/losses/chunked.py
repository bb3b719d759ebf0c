"""Eq. 10 from hidden states, without ever holding the logits of a whole batch.

Let p, q and d be the distributions of the student, the teacher and the distribution store. With c the slope of the
weighted CKD term and u the store's weight, the gradient with respect to a token's logits is
`(p - gold) + c (p - q) + u (p - d)`. So one pass over chunks of tokens gives the loss and its gradients.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from hf_ka.losses.heads import Buffers, Head, chunk_rows
from hf_ka.losses.targets import Target, TargetComparison
from hf_ka.losses.weights import Weights

# The rows of the second result of `chunked_loss`, which has a column for each token.
TERMS = (
    "ce",  # the cross-entropy
    "ckd",  # Eq. 7, before the teacher's weight
    "store",  # KL(store || student), before the store's weight
    "tokens",  # always 1, so that its sum counts the tokens
    "covered",  # 1 where the teacher has a distribution for the token
    "beneficial",  # the paper's B+
    "against",  # the part of B- where the hinge is active
    "behind",  # the paper's B-
)
_CE, _CKD, _STORE, _TOKENS, _COVERED, _BENEFICIAL, _AGAINST, _BEHIND = range(len(TERMS))
_ROWS_A_PRODUCT = 2**15  # of the output matrix. A product for all of them would be another copy of it


@dataclass(frozen=True)
class Guidance:
    """The distributions that the tokens of a batch are compared with."""

    teacher: Target | None = None
    previous: Target | None = None  # the distribution store
    covered: Tensor | None = None  # marks the tokens that the teacher has a distribution for; None means all
    sentences: Tensor | None = None  # each token's sentence, for a detector that judges whole sentences
    negatives: Sequence[Target] = ()  # learned against in the teacher's place


class _WeightedKL(NamedTuple):
    """One KL divergence in the loss, and the slope of the loss with respect to it at each token."""

    comparison: TargetComparison
    slope: Tensor


def _contrastive_term(
    teacher: TargetComparison, negatives: Sequence[TargetComparison], verdicts: Tensor, weights: Weights, terms: Tensor
) -> list[_WeightedKL]:
    """Write Eq. 7 into `terms`, and return its slope with respect to each KL in it."""
    beneficial = verdicts > 0
    behind = verdicts < 0
    terms[_BENEFICIAL] = beneficial
    terms[_BEHIND] = behind

    # The student learns from the teacher on the beneficial tokens.
    terms[_CKD] = weights.k_a * teacher.kl * terms[_BENEFICIAL]
    positive_slope = weights.k_a * terms[_BENEFICIAL]

    # Where the teacher is behind, the student learns against it, or against the negatives in equal shares.
    opponents = negatives or [teacher]
    share = terms[_BEHIND] / len(opponents)
    negative_kls = []
    for opponent in opponents:
        loss, slope = weights.hinge(opponent.kl)
        terms[_CKD] += loss * share
        terms[_AGAINST] += (slope < 0) * share
        negative_kls.append(_WeightedKL(opponent, slope * share))

    if negatives:
        return [_WeightedKL(teacher, positive_slope), *negative_kls]
    # Both slopes belong to the teacher's KL, so its gradient is added only once.
    return [_WeightedKL(teacher, positive_slope + negative_kls[0].slope)]


def _process_chunk(
    log_p: Tensor, gold: Tensor, at: slice, guidance: Guidance, weights: Weights, buffers: Buffers, terms: Tensor
) -> Tensor:
    """Write the chunk's terms into `terms`, and turn `log_p` into the gradient with respect to its logits."""
    tokens, columns = log_p.shape
    p = torch.exp(log_p, out=buffers.take("p", tokens, columns, log_p.device))

    smoothing = weights.label_smoothing
    terms[_CE] = -(1 - smoothing) * log_p.gather(1, gold).squeeze(1)
    if smoothing:
        terms[_CE] -= smoothing * log_p.mean(1)
    terms[_TOKENS] = 1
    scale = torch.full_like(terms[_CE], weights.gold)

    divergences = []
    if guidance.teacher is not None:
        teacher = guidance.teacher.compare(at, log_p, p, gold, buffers, "teacher")
        terms[_COVERED] = 1 if guidance.covered is None else guidance.covered[at]
        verdicts = weights.detector.verdicts(teacher, terms[_COVERED], guidance.sentences)
        negatives = [target.compare(at, log_p, p, gold, buffers, "noise") for target in guidance.negatives]
        for comparison, slope in _contrastive_term(teacher, negatives, verdicts, weights, terms):
            divergences.append(_WeightedKL(comparison, weights.teacher * slope))

    if guidance.previous is not None:
        previous = guidance.previous.compare(at, log_p, p, gold, buffers, "previous")
        terms[_STORE] = previous.kl
        divergences.append(_WeightedKL(previous, torch.full_like(scale, weights.store)))

    # The gradient of every term holds a multiple of p. They are summed first, so that p is read only once.
    for comparison, slope in divergences:
        scale += slope * comparison.scale
    uniform_part = p.new_full((columns,), -weights.gold * smoothing / columns)
    gradient = torch.addcmul(uniform_part, p, scale[:, None], out=log_p)

    # What remains of each term: the gold token for the cross-entropy, and the target for each KL.
    gradient.scatter_add_(1, gold, torch.full_like(scale[:, None], weights.gold * (smoothing - 1)))
    for comparison, slope in divergences:
        comparison.add_gradient(gradient, slope)
    return gradient


class _Wanted(NamedTuple):
    """Which inputs of the loss need a gradient."""

    hidden: bool
    weight: bool
    bias: bool


class _Context(Protocol):
    """What autograd carries from the forward pass to the backward pass."""

    gradients: tuple[Tensor | None, ...]

    def mark_non_differentiable(self, *outputs: Tensor) -> None: ...


class _ChunkedLoss(torch.autograd.Function):
    """The forward pass computes the gradients too, while each chunk's logits are at hand."""

    @staticmethod
    def forward(
        ctx: _Context,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        labels: Tensor,
        guidance: Guidance,
        weights: Weights,
        precision: torch.dtype,
        wanted: _Wanted,
        chunk: int,
    ) -> tuple[Tensor, Tensor]:
        head = Head(weight.to(precision), bias)
        hidden = hidden.to(precision)
        device = hidden.device
        buffers = Buffers()

        terms = torch.zeros(len(TERMS), len(hidden), device=device)
        hidden_gradient = torch.empty_like(hidden) if wanted.hidden else None
        weight_gradient = torch.zeros(weight.shape, device=device) if wanted.weight else None
        bias_gradient = torch.zeros(len(weight), device=device) if wanted.bias else None

        for start in range(0, len(hidden), chunk):
            at = slice(start, start + chunk)
            states = hidden[at]
            log_p = head.log_probs(states, None, buffers.take("log p", len(states), len(weight), device), buffers)
            gradient = _process_chunk(log_p, labels[at, None], at, guidance, weights, buffers, terms[:, at])

            # Carry the gradient of the logits back through the output layer.
            if bias_gradient is not None:
                bias_gradient += gradient.sum(0)
            gradient = gradient.to(precision)
            if hidden_gradient is not None:
                torch.mm(gradient, head.weight, out=hidden_gradient[at])
            if weight_gradient is not None:
                _add_product(weight_gradient, gradient.T, states)

        ctx.gradients = hidden_gradient, weight_gradient, bias_gradient
        ctx.mark_non_differentiable(terms)
        token_losses = weights.gold * terms[_CE] + weights.teacher * terms[_CKD] + weights.store * terms[_STORE]
        return token_losses.sum(), terms

    @staticmethod
    def backward(ctx: _Context, upstream: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        # The gradients are scaled in place and handed over, which spares a copy of the output matrix.
        gradients = ctx.gradients
        del ctx.gradients
        scaled = [None if gradient is None else gradient.float().mul_(upstream) for gradient in gradients]

        # The other six arguments of `forward` have no gradient.
        return *scaled, None, None, None, None, None, None


def _add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    """Add `left @ right` to `total`. The fused operation needs all three to have one precision."""
    if left.dtype == total.dtype:
        total.addmm_(left, right)
        return
    for rows, part in zip(total.split(_ROWS_A_PRODUCT), left.split(_ROWS_A_PRODUCT), strict=True):
        rows += part @ right


def _needs_gradient(tensor: Tensor | None) -> bool:
    return torch.is_grad_enabled() and tensor is not None and tensor.requires_grad


def _chunk_size(hidden: Tensor, head: Head, guidance: Guidance, most: int | None) -> int:
    """How many tokens to take at a time."""
    tokens = len(hidden)
    if tokens == 0:
        return 1

    # Sentence detectors and negatives look across tokens, so they need the whole batch at once.
    if guidance.sentences is not None or guidance.negatives:
        return tokens

    if not most:
        dense = any(target is not None and target.dense for target in (guidance.teacher, guidance.previous))
        most = chunk_rows(head.columns, hidden.device, dense)

    # The chunks are made equal, so that the last is no sliver.
    chunks = math.ceil(tokens / most)
    return math.ceil(tokens / chunks)


@torch.compiler.disable
def chunked_loss(
    hidden: Tensor, head: Head, labels: Tensor, guidance: Guidance, weights: Weights, chunk: int | None = None
) -> tuple[Tensor, Tensor]:
    """The loss summed over tokens, and a `(len(TERMS), tokens)` matrix of its parts.

    `hidden` is `(tokens, width)` and `labels` is `(tokens,)`, without padding. `chunk` is the most tokens to take at
    a time. Under autocast the matrix products run in its precision; the softmax and all sums stay in float32.
    """
    device_type = hidden.device.type if torch.amp.is_autocast_available(hidden.device.type) else "cpu"
    precision = torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else head.weight.dtype

    wanted = _Wanted(_needs_gradient(hidden), _needs_gradient(head.weight), _needs_gradient(head.bias))
    chunk = _chunk_size(hidden, head, guidance, chunk)

    with torch.autocast(device_type, enabled=False):
        return _ChunkedLoss.apply(hidden, head.weight, head.bias, labels, guidance, weights, precision, wanted, chunk)
