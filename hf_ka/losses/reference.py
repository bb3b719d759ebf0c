"""Eq. 10 as it reads, on whole logits. Training uses `chunked.py`, which is tested against this."""

import torch
from torch import Tensor
from torch.nn import functional


def _kl(log_target: Tensor, log_p: Tensor) -> Tensor:
    target = log_target.exp()
    return (target * torch.where(target == 0, 0.0, log_target - log_p)).sum(-1)


def ka_loss(
    student_logits: Tensor,
    teacher_logits: Tensor | None,
    previous_logits: Tensor | None,
    labels: Tensor,
    *,
    teacher_weight: float,
    alpha: float = 0.1,
    k_a: float = 1.0,
    k_b: float = 1.0,
    label_smoothing: float = 0.0,
) -> Tensor:
    """`CE + w * CKD + (1 - w) * KL(previous || student)`, the mean over target tokens.

    Logits have the shape `(..., vocabulary)` and labels `(...)`; labels of -100 are ignored. A token is beneficial
    where the teacher gives the gold token at least the student's probability. There CKD is `k_a * KL(teacher ||
    student)`, elsewhere `k_b * max(0, alpha - KL)`. Logits given as None leave their term out. Only the student
    gets a gradient.
    """
    counted = labels != -100
    gold = labels[counted].unsqueeze(-1)
    precision = torch.promote_types(student_logits.dtype, torch.float32)

    def log_probs(logits: Tensor) -> Tensor:
        if logits.shape != student_logits.shape:
            raise ValueError(f"Logits of shape {tuple(logits.shape)} differ from {tuple(student_logits.shape)}.")
        return logits[counted].log_softmax(-1, dtype=precision)

    log_p = log_probs(student_logits)
    loss = -(1 - label_smoothing) * log_p.gather(-1, gold).squeeze(-1)
    if label_smoothing:
        loss = loss - label_smoothing * log_p.mean(-1)
    if teacher_logits is not None:
        log_q = log_probs(teacher_logits.detach())
        beneficial = (log_q.gather(-1, gold) >= log_p.gather(-1, gold)).squeeze(-1)
        kl = _kl(log_q, log_p)
        loss = loss + teacher_weight * torch.where(beneficial, k_a * kl, k_b * functional.relu(alpha - kl))
    if previous_logits is not None:
        loss = loss + (1 - teacher_weight) * _kl(log_probs(previous_logits.detach()), log_p)
    return loss.sum() / max(len(loss), 1)
