"""Eq. 10 as it reads, on whole logits. Training uses `chunked.py`, which is tested against this."""

import torch
from torch import Tensor
from torch.nn import functional


def _kl(log_target: Tensor, log_p: Tensor) -> Tensor:
    """KL(target || p) at each token. An outcome that the target rules out adds nothing."""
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
    """The loss of knowledge accumulation: `CE + w * CKD + (1 - w) * KL(previous || student)`.

    A token is beneficial where the teacher gives the gold token at least the student's probability. There CKD is
    `k_a * KL(teacher || student)`, and elsewhere it is `k_b * max(0, alpha - KL(teacher || student))`.

    Args:
        student_logits: Logits of the shape `(..., vocabulary)`. Only these get a gradient.
        teacher_logits: The teacher's logits, of the same shape. None leaves CKD out.
        previous_logits: The logits of the student as it was before this teacher, of the same shape. None leaves the
            last term out.
        labels: The ids of the gold tokens, of the shape `(...)`. Labels of -100 are ignored.
        teacher_weight: The weight `w`.
        alpha: The KL beyond which the student is pushed no further from a teacher that is behind.
        k_a: The weight of the tokens where the student learns from the teacher.
        k_b: The weight of the tokens where the student learns against the teacher.
        label_smoothing: The label smoothing of the cross-entropy.

    Returns:
        The mean of the loss over the target tokens, as a scalar in float32 or a higher precision.

    Raises:
        ValueError: If the logits differ in shape.

    Example:
        >>> import torch
        >>> from hf_ka.losses import ka_loss
        >>> student = torch.randn(2, 5, 100, requires_grad=True)
        >>> teacher = torch.randn(2, 5, 100)
        >>> labels = torch.randint(100, (2, 5))
        >>> loss = ka_loss(student, teacher, student.detach(), labels, teacher_weight=0.5)
        >>> loss.backward()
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
        ckd = torch.where(beneficial, k_a * kl, k_b * functional.relu(alpha - kl))
        loss = loss + teacher_weight * ckd

    if previous_logits is not None:
        store_kl = _kl(log_probs(previous_logits.detach()), log_p)
        loss = loss + (1 - teacher_weight) * store_kl

    return loss.sum() / max(len(loss), 1)
