"""Teacher and student side by side on a few sentences, without training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_ka.corpus.batching import cut_by_budget
from hf_ka.losses.heads import TINY, Buffers, sum_into_buckets
from hf_ka.models.memory import input_device
from hf_ka.soft_targets.outputs import ModelOutputs, student_outputs

PROBED_TOKENS = 384  # whole distributions of both models are held at once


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
    own = student_outputs(student, teacher.corpus, input_device(student))
    lengths = teacher.corpus.labels.lengths
    order = np.argsort(lengths, kind="stable")
    buffers = Buffers()

    # The student reads all the batches first, so that the two models change places on the device only once.
    batches = [order[start:stop] for start, stop in pairwise(cut_by_budget(lengths[order], PROBED_TOKENS))]
    own_states = [own.states(rows) for rows in batches]

    for rows, states in zip(batches, own_states, strict=True):
        log_q = teacher.dense(rows, teacher.states(rows)).log_probs(slice(None), buffers, "teacher")
        log_p = own.dense(rows, states).log_probs(slice(None), buffers, "student")
        teacher.check_finite(log_q.max(1).values)

        if teacher.student_buckets is not None:
            bucket_mass = sum_into_buckets(log_p.exp(), teacher.student_buckets, torch.empty_like(log_q))
            log_p = bucket_mass.clamp(min=TINY).log()
        yield Probe(log_q, log_p, teacher.gold(rows), teacher.covered(rows))


# ----------------------------------------------------------------------------------------------------------------------
# How much each teacher is worth beside the student: the weights under which their mixture best predicts a text.
# All that the fit needs of a teacher is `q[gold] / p[gold]` at each token. Over buckets that ratio means the same, so
# teachers with any vocabularies can be weighed together.

# In nats a token. Even random weights gain a little, by softening a student that is too sure of itself.
LEAST_GAIN = 0.02

_MOST_ROUNDS = 500
_SETTLED = 1e-6  # the largest change of a weight in a round
_LARGEST_LOG_RATIO = 50.0


@dataclass(frozen=True)
class FittedMixture:
    student: float
    teachers: list[float]  # with the student's, they sum to one
    gain: float  # in log-likelihood over the student alone, in nats a token


def gold_log_ratios(teacher: ModelOutputs, student: PreTrainedModel) -> np.ndarray:
    """`log q[gold] - log p[gold]` at each token of the teacher's corpus. Where it is silent, the student stands in."""
    ratios = []
    for batch in probe(teacher, student):
        ratio = batch.at_gold(batch.teacher) - batch.at_gold(batch.student)
        ratios.append(ratio.masked_fill(~batch.covered, 0))
    return torch.cat(ratios).cpu().double().numpy()  # MPS has no float64


def fit_mixture(log_ratios: Sequence[np.ndarray]) -> FittedMixture:
    """By expectation-maximisation. The likelihood is concave in the weights, so there is one best fit."""
    with_student = np.stack([np.zeros_like(log_ratios[0]), *log_ratios])
    ratios = np.exp(with_student.clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO))
    weights = np.full(len(ratios), 1 / len(ratios))

    for _ in range(_MOST_ROUNDS):
        # Each model's new weight is its mean share of the probability of the gold tokens.
        before = weights
        weights = before * (ratios / (before @ ratios)).mean(1)
        if np.abs(weights - before).max() < _SETTLED:
            break

    gain = float(np.log(weights @ ratios).mean())
    return FittedMixture(float(weights[0]), weights[1:].tolist(), max(gain, 0.0))
