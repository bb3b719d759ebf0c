"""The kinds of candidate, in the order in which a stage asks them."""

from hf_ka.stages.candidates.blended import Blended
from hf_ka.stages.candidates.protocol import CandidateKind
from hf_ka.stages.candidates.trained import Trained

CANDIDATE_KINDS: list[CandidateKind] = [
    Trained(),
    Blended(),
]
