"""Teacher and student side by side on a few sentences, without training."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_ka.corpus.batching import cut_by_budget
from hf_ka.losses.heads import TINY, Buffers, sum_into_buckets
from hf_ka.trainers.lesson import Lesson, own_lesson


@dataclass(frozen=True)
class Probe:
    """Log-probabilities at each of the student's tokens, over its rows or over buckets of them."""

    teacher: Tensor
    student: Tensor
    gold: Tensor
    covered: Tensor

    def at_gold(self, log_probs: Tensor) -> Tensor:
        return log_probs.gather(1, self.gold[:, None]).squeeze(1)

    @property
    def beneficial(self) -> Tensor:
        return self.at_gold(self.teacher) >= self.at_gold(self.student)


def probe(lesson: Lesson, student: Any) -> Iterator[Probe]:
    """The lesson's corpus, a small batch at a time."""
    corpus, device, buffers = lesson.corpus, student.device, Buffers()
    own = own_lesson(student, corpus, device)
    order = np.argsort(corpus.labels.lengths, kind="stable")
    for start, stop in pairwise(cut_by_budget(corpus.labels.lengths[order], 384)):
        rows = order[start:stop]
        log_q, log_p = (
            reader.dense(rows, reader.states(rows, device)).log_probs(slice(None), buffers, name)
            for name, reader in (("teacher", lesson), ("student", own))
        )
        lesson.check(log_q.max(1).values)
        if lesson.buckets is not None:
            log_p = sum_into_buckets(log_p.exp(), lesson.buckets, torch.empty_like(log_q)).clamp(min=TINY).log()
        yield Probe(log_q, log_p, lesson.gold(rows, device), lesson.covered(rows, device))
