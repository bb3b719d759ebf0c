"""The loss that one training minimises, and the two choices that follow from the run: the transfer and the store."""

from dataclasses import dataclass
from enum import StrEnum

from hf_ka.corpus.corpus import Corpus
from hf_ka.distillation.methods import Method
from hf_ka.errors import HfKaError
from hf_ka.losses.weights import Weights
from hf_ka.soft_targets.store import COMPACT_BYTES, StoreKind

LOW_COVERAGE = 0.5
_LARGEST_AUTO_STORE = 500e9  # bytes


class Transfer(StrEnum):
    """What the student learns from."""

    TOKEN = "token"  # the teacher's distributions
    SEQUENCE = "sequence"  # its translations
    BOTH = "both"


@dataclass(frozen=True)
class Objective:
    method: Method
    weights: Weights
    store_from: str  # the models of the store term, as a key of SOURCES
    inverse_kl: bool
    negatives: str
    noise_samples: int

    @property
    def reads_earlier_models(self) -> bool:
        """Whether it needs more than the stage's own teacher and the student that the stage starts from."""
        return self.method.learn_from != "teacher" or self.store_from != "student"


def choose_transfer(wanted: Transfer | None, teacher_name: str, coverage: float | None) -> Transfer:
    """`wanted` is None for auto. `coverage` is None for a teacher that gives no distributions."""
    if coverage is None:
        if wanted in (Transfer.TOKEN, Transfer.BOTH):
            raise HfKaError(f"The teacher {teacher_name} gives no logits. Set transfer to auto or sequence.")
        return Transfer.SEQUENCE

    if wanted is not None:
        return wanted
    return Transfer.TOKEN if coverage >= LOW_COVERAGE else Transfer.SEQUENCE


def choose_store(objective: Objective, corpus: Corpus, epochs: float) -> StoreKind:
    """From the run alone, never the machine, so that the same command gives the same weights anywhere."""
    if objective.reads_earlier_models:  # live, they would all be in memory at once
        return StoreKind.EXACT if objective.inverse_kl else StoreKind.COMPACT
    if objective.inverse_kl:
        return StoreKind.LIVE

    two_stores = 2 * COMPACT_BYTES * int(corpus.labels.lengths.sum())
    if epochs > 1 and two_stores <= _LARGEST_AUTO_STORE:
        return StoreKind.COMPACT
    return StoreKind.LIVE
