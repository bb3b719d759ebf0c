"""The student, trained by the stage's recipe, at its best checkpoint."""

from collections.abc import Iterator, Sequence

from hf_ka.stages.candidates.protocol import Candidate, CandidateKind, StagePlan
from hf_ka.stages.training import train


class Trained(CandidateKind):
    def propose(self, plan: StagePlan, earlier: Sequence[Candidate]) -> Iterator[Candidate]:
        trained = train(plan.context, plan.training)
        if trained.dev is None:
            yield Candidate("trained", lambda: trained.model, None, None, trained.record)
        else:
            yield plan.candidate("trained", lambda: trained.model, trained.record, trained.dev)
