"""Teacher and student side by side on a few sentences, without training."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_ka.corpus.batching import cut_by_budget
from hf_ka.losses.heads import TINY, Buffers, sum_into_buckets
from hf_ka.soft_targets.outputs import ModelOutputs, student_outputs

_BATCH_TOKENS = 384  # whole distributions of both models are held at once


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


def probe(teacher: ModelOutputs, student: PreTrainedModel) -> Iterator[Probe]:
    """The corpus that the teacher is aligned with, a small batch at a time."""
    own = student_outputs(student, teacher.corpus, student.device)
    lengths = teacher.corpus.labels.lengths
    order = np.argsort(lengths, kind="stable")
    buffers = Buffers()

    for start, stop in pairwise(cut_by_budget(lengths[order], _BATCH_TOKENS)):
        rows = order[start:stop]
        log_q = teacher.dense(rows, teacher.states(rows)).log_probs(slice(None), buffers, "teacher")
        log_p = own.dense(rows, own.states(rows)).log_probs(slice(None), buffers, "student")
        teacher.check_finite(log_q.max(1).values)

        if teacher.student_buckets is not None:
            bucket_mass = sum_into_buckets(log_p.exp(), teacher.student_buckets, torch.empty_like(log_q))
            log_p = bucket_mass.clamp(min=TINY).log()
        yield Probe(log_q, log_p, teacher.gold(rows), teacher.covered(rows))
