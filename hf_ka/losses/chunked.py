"""Eq. 10 from hidden states, without ever holding the logits of a whole batch.

With c the slope of the weighted CKD term and u the store's weight, the gradient with respect to a token's logits is
`(p - gold) + c (p - q) + u (p - d)`. So one pass over chunks of tokens gives the loss and both gradients.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hf_ka.losses.heads import Buffers, Head, chunk_rows
from hf_ka.losses.targets import Comparison, Target
from hf_ka.losses.weights import Weights

# Sums over tokens, in this order, in the second result of `chunked_loss`. `beneficial` and `behind` are the paper's
# B+ and B-; `against` is the part of B- where the hinge is active.
TERMS = ("ce", "ckd", "store", "tokens", "covered", "beneficial", "against", "behind")
_CE, _CKD, _STORE, _TOKENS, _COVERED, _BENEFICIAL, _AGAINST, _BEHIND = range(len(TERMS))


@dataclass(frozen=True)
class Guidance:
    """What a batch's tokens are compared with. `covered` marks those that the teacher can speak to."""

    teacher: Target | None = None
    previous: Target | None = None
    covered: Tensor | None = None
    sentences: Tensor | None = None  # each token's sentence, for a detector that judges whole ones
    negatives: Sequence[Target] = ()  # learned against in the teacher's place


def _contrast(
    teacher: Comparison, negatives: Sequence[Comparison], verdicts: Tensor, weights: Weights, terms: Tensor
) -> list[tuple[Comparison, Tensor]]:
    """Write Eq. 7 into `terms`, and return its slope with respect to each KL in it."""
    terms[_BENEFICIAL], terms[_BEHIND] = verdicts > 0, verdicts < 0
    terms[_CKD] = weights.k_a * teacher.kl * terms[_BENEFICIAL]
    slopes, share = [(teacher, weights.k_a * terms[_BENEFICIAL])], terms[_BEHIND] / max(len(negatives), 1)
    for negative in negatives or [teacher]:
        loss, slope = weights.hinge(negative.kl)
        terms[_CKD] += loss * share
        terms[_AGAINST] += (slope < 0) * share
        slopes.append((negative, slope * share))
    return slopes if negatives else [(teacher, slopes[0][1] + slopes[1][1])]


def _chunk(
    log_p: Tensor, gold: Tensor, at: slice, guidance: Guidance, weights: Weights, buffers: Buffers, terms: Tensor
) -> Tensor:
    """Write the chunk's terms into `terms`, and turn `log_p` into the gradient with respect to its logits."""
    smoothing = weights.label_smoothing
    p = torch.exp(log_p, out=buffers.take("p", len(log_p), log_p.shape[1], log_p.device))
    terms[_CE] = -(1 - smoothing) * log_p.gather(1, gold).squeeze(1)
    if smoothing:
        terms[_CE] -= smoothing * log_p.mean(1)
    terms[_TOKENS] = 1
    scale = torch.ones_like(terms[_CE])
    pulls = []
    if guidance.teacher is not None:
        teacher = guidance.teacher.compare(at, log_p, p, gold, buffers, "teacher")
        terms[_COVERED] = 1 if guidance.covered is None else guidance.covered[at]
        verdicts = weights.detector.verdicts(teacher, terms[_COVERED], guidance.sentences)
        noise = [one.compare(at, log_p, p, gold, buffers, "noise") for one in guidance.negatives]
        pulls += [(one, weights.teacher * slope) for one, slope in _contrast(teacher, noise, verdicts, weights, terms)]
    if guidance.previous is not None:
        previous = guidance.previous.compare(at, log_p, p, gold, buffers, "previous")
        terms[_STORE] = previous.kl
        pulls.append((previous, torch.full_like(scale, weights.store)))
    for comparison, coefficient in pulls:
        scale += coefficient * comparison.scale
    gradient = torch.addcmul(p.new_full((p.shape[1],), -smoothing / p.shape[1]), p, scale[:, None], out=log_p)
    gradient.scatter_add_(1, gold, torch.full_like(scale[:, None], smoothing - 1))
    for comparison, coefficient in pulls:
        comparison.pull(gradient, coefficient)
    return gradient


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        labels: Tensor,
        guidance: Guidance,
        weights: Weights,
        precision: torch.dtype,
        wanted: tuple[bool, ...],
        chunk: int,
    ) -> tuple[Tensor, Tensor]:
        head, buffers, device = Head(weight.to(precision), bias), Buffers(), hidden.device
        hidden = hidden.to(precision)
        terms = torch.zeros(len(TERMS), len(hidden), device=device)
        d_hidden = torch.empty_like(hidden) if wanted[0] else None
        d_weight = torch.zeros(weight.shape, device=device) if wanted[1] else None
        d_bias = torch.zeros(len(weight), device=device) if wanted[2] else None
        for start in range(0, len(hidden), chunk):
            at = slice(start, start + chunk)
            states = hidden[at]
            log_p = head.log_probs(states, None, buffers.take("log p", len(states), len(weight), device), buffers)
            gradient = _chunk(log_p, labels[at, None], at, guidance, weights, buffers, terms[:, at])
            if d_bias is not None:
                d_bias += gradient.sum(0)
            gradient = gradient.to(precision)
            if d_hidden is not None:
                torch.mm(gradient, head.weight, out=d_hidden[at])
            if d_weight is not None and precision == d_weight.dtype:
                d_weight.addmm_(gradient.T, states)
            elif d_weight is not None:
                d_weight += gradient.T @ states
        ctx.gradients = d_hidden, d_weight, d_bias
        ctx.mark_non_differentiable(terms)
        return (terms[_CE] + weights.teacher * terms[_CKD] + weights.store * terms[_STORE]).sum(), terms

    @staticmethod
    def backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        gradients = ctx.gradients
        # Scaled in place and handed over, which spares a copy of the output matrix.
        del ctx.gradients
        return *(None if g is None else g.float().mul_(upstream) for g in gradients), *[None] * 6


@torch.compiler.disable
def chunked_loss(
    hidden: Tensor, head: Head, labels: Tensor, guidance: Guidance, weights: Weights, chunk: int | None = None
) -> tuple[Tensor, Tensor]:
    """The loss summed over tokens, and a `(len(TERMS), tokens)` matrix of its parts.

    `hidden` is `(tokens, width)` and `labels` `(tokens,)`, without padding. Under autocast the matrix products
    run in its precision; the softmax and all sums stay in float32.
    """
    kind = hidden.device.type if torch.amp.is_autocast_available(hidden.device.type) else "cpu"
    precision = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else head.weight.dtype
    wanted = tuple(
        torch.is_grad_enabled() and t is not None and t.requires_grad for t in (hidden, *vars(head).values())
    )
    dense = any(target is not None and target.dense for target in (guidance.teacher, guidance.previous))
    chunk = chunk or chunk_rows(head.columns, hidden.device, dense)
    if guidance.sentences is not None or guidance.negatives:  # these look across tokens
        chunk = max(len(hidden), 1)
    # Equal chunks, so that the last is no sliver.
    chunk = -(-len(hidden) // -(-len(hidden) // chunk)) if len(hidden) else 1
    with torch.autocast(kind, enabled=False):
        return _Loss.apply(hidden, head.weight, head.bias, labels, guidance, weights, precision, wanted, chunk)
