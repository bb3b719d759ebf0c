"""What a kind of candidate must provide, and what it is given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from transformers import PreTrainedModel

from hf_ka.evaluation.scoring import Evaluation
from hf_ka.stages.checks.guard import Guard
from hf_ka.stages.context import RunContext
from hf_ka.stages.training import Training, TrainingRecord


@dataclass(frozen=True)
class Candidate:
    """A model that might replace the student."""

    model: PreTrainedModel
    dev: Evaluation | None  # None if the loss diverged before the first evaluation
    record: TrainingRecord  # of the training that it comes from


@dataclass(frozen=True)
class StagePlan:
    context: RunContext
    training: Training
    guard: Guard


class CandidateKind(Protocol):
    def propose(self, plan: StagePlan, earlier: Sequence[Candidate]) -> Iterator[Candidate]:
        """Models to judge, each scored on dev. `earlier` holds those of the kinds above this one in the table."""
