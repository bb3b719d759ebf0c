"""What a kind of candidate must provide, and what it is given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from transformers import PreTrainedModel

from hf_ka.evaluation.scoring import Evaluation
from hf_ka.stages.checks.guard import Guard
from hf_ka.stages.context import RunContext
from hf_ka.stages.training import Training, TrainingRecord


@dataclass(frozen=True)
class Candidate:
    """A model that might replace the student. `plan.candidate` makes one."""

    name: str
    make_model: Callable[[], PreTrainedModel]  # its result holds until another candidate's is called, to save memory
    dev: Evaluation | None  # None if the loss diverged before the first evaluation
    keep: Evaluation | None  # None without keep sets, too
    record: TrainingRecord  # of the training that it comes from

    @property
    def scores(self) -> dict[str, float]:
        """As the guard takes them."""
        scores = self.dev.scores.by_set() if self.dev else {}
        if self.keep:
            scores |= {f"keep {name}": score for name, score in self.keep.scores.by_set().items()}
        return scores


@dataclass(frozen=True)
class StagePlan:
    context: RunContext
    training: Training
    guard: Guard

    def candidate(
        self,
        name: str,
        make_model: Callable[[], PreTrainedModel],
        record: TrainingRecord,
        dev: Evaluation | None = None,
    ) -> Candidate:
        """Score a model on the keep sets, and on dev unless that is given."""
        inputs = self.context.inputs
        model = make_model()
        dev = dev or self.context.scorer.evaluate(model, inputs.dev)
        keep = self.context.scorer.evaluate(model, inputs.keep) if inputs.keep else None
        return Candidate(name, make_model, dev, keep, record)


class CandidateKind(Protocol):
    def propose(self, plan: StagePlan, earlier: Sequence[Candidate]) -> Iterator[Candidate]:
        """Models to judge. `earlier` holds those of the kinds above this one in the table."""
