"""The plain loss against the paper's tables and against sums worked out in full."""

import math

import pytest
import torch
from torch.nn import functional

from hf_ka.losses import ka_loss
from hf_ka.losses.weights import SCHEDULES


def logits(*probabilities):
    return torch.tensor([probabilities], dtype=torch.float64).log()


def ckd(student, teacher, **options):
    """What the teacher adds to the loss of one token, whose gold id is 0."""
    gold = torch.tensor([0])
    with_teacher = ka_loss(student, teacher, None, gold, teacher_weight=1.0, **options)
    alone = ka_loss(student, None, None, gold, teacher_weight=1.0, **options)
    return float(with_teacher - alone)


def teacher_at(student, gold_probability, kl):
    """A teacher over three tokens with this gold probability and KL from the student, by bisection."""
    low = float(student[0, 1].exp() / (1 - student[0, 0].exp()))
    high = 1 - 1e-12
    for _ in range(80):
        share = (low + high) / 2
        teacher = logits(gold_probability, (1 - gold_probability) * share, (1 - gold_probability) * (1 - share))
        if (teacher.exp() * (teacher - student)).sum() < kl:
            low = share
        else:
            high = share

    assert float((teacher.exp() * (teacher - student)).sum()) == pytest.approx(kl)
    return teacher


@pytest.mark.parametrize(
    "q, p, kl, loss", [(0.396, 0.010, 2.542, 2.542), (0.003, 0.161, 3.921, 0.0), (0.001, 0.003, 0.085, 0.1 - 0.085)]
)
def test_table_7(q, p, kl, loss):
    student = logits(p, 0.001, 0.999 - p)
    assert ckd(student, teacher_at(student, q, kl)) == pytest.approx(loss, abs=1e-6)


def test_worked_by_hand():
    p, q, d = logits(0.5, 0.5), logits(0.75, 0.25), logits(0.25, 0.75)
    kl = 0.75 * math.log(1.5) + 0.25 * math.log(0.5)  # of both q and d
    loss = ka_loss(p, q, d, torch.tensor([0]), teacher_weight=0.25, k_a=2.0)
    assert float(loss) == pytest.approx(math.log(2) + 0.25 * 2 * kl + 0.75 * kl)
    assert ckd(p, d, alpha=0.5, k_b=3.0) == pytest.approx(3 * (0.5 - kl))


def test_a_tie_is_beneficial():
    assert ckd(logits(0.5, 0.5), logits(0.5, 0.5)) == 0


def test_smoothing_and_padding_match_torch():
    torch.manual_seed(0)
    student = torch.randn(2, 4, 9)
    labels = torch.tensor([[1, 2, -100, -100], [3, 4, 5, 6]])
    expected = functional.cross_entropy(student.transpose(1, 2), labels, label_smoothing=0.2)
    assert ka_loss(student, None, None, labels, teacher_weight=0.5, label_smoothing=0.2) == pytest.approx(expected)


def test_only_the_student_gets_a_gradient_and_masked_rows_do_no_harm():
    student = torch.randn(3, 5, requires_grad=True)
    teacher = torch.randn(3, 5, requires_grad=True)
    masked = teacher.masked_fill(torch.arange(5) == 4, -math.inf)
    ka_loss(student, masked, masked, torch.tensor([0, 1, 2]), teacher_weight=0.5).backward()
    assert teacher.grad is None and student.grad.isfinite().all()


def test_schedules():
    assert [SCHEDULES["decaying"](n) for n in range(3)] == pytest.approx([1 / 1.999, 1 / 2.997001, 1 / 3.994004])
    assert [SCHEDULES["printed"](n) for n in range(3)] == pytest.approx([0, 0.500, 0.666], abs=5e-4)
