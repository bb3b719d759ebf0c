"""The trained weights, blended with those of the student before them.

A blend often keeps most of a gain and little of a loss (Wortsman et al. 2022). It also averages away some of
the training's noise, and so may beat both its ends: every guarded stage tries it.
"""

import copy
from collections.abc import Iterator, Sequence
from functools import partial

import torch
from transformers import PreTrainedModel

from hf_ka.stages.candidates.protocol import Candidate, CandidateKind, StagePlan

TRAINED_SHARES = (0.75, 0.5, 0.25)


class Blended(CandidateKind):
    def propose(self, plan: StagePlan, earlier: Sequence[Candidate]) -> Iterator[Candidate]:
        history = plan.context.run.history
        if not plan.guard.settings.enabled or history.has_first_rules or not earlier or earlier[0].dev is None:
            return

        trained = earlier[0]
        student = plan.context.students.after(history.best)
        blend = copy.deepcopy(student)  # it serves for each share in turn

        for share in TRAINED_SHARES:
            make_blend = partial(_blended, blend, student, trained.make_model(), share)
            yield plan.candidate(f"{share:.0%} blend", make_blend, trained.record)


@torch.no_grad()
def _blended(
    blend: PreTrainedModel, student: PreTrainedModel, trained: PreTrainedModel, share: float
) -> PreTrainedModel:
    """Set the weights of `blend` this share of the way from the student's to the trained ones."""
    before, after = student.state_dict(), trained.state_dict()
    for name, weight in blend.named_parameters():
        torch.lerp(before[name], after[name], share, out=weight)
    return blend
