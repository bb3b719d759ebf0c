"""What a source of made-up pairs must provide, and what it is given."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple, Protocol

from datasets import Dataset
from transformers import PreTrainedModel

from hf_ka.corpus.corpus import Corpus, Part
from hf_ka.corpus.held_out import HeldOut
from hf_ka.models import decoding
from hf_ka.models.loading import weights_digest
from hf_ka.synthetic.cache import TranslationCache
from hf_ka.teachers.loaded import LoadedTeacher


@dataclass(frozen=True)
class PairRequest:
    """What a training wants beside the user's own pairs."""

    better_translations: bool = False  # of the training sources
    unlabelled: Dataset | None = None  # source text for the teacher to translate
    splices: float = 0.0  # new sources per training pair
    trusted_pairs: Sequence[str] | None = None  # in which the teacher may translate without references; None is all
    held_out: HeldOut = field(default_factory=HeldOut)  # a pair that holds such a sentence is dropped
    word_swaps: float = 0.0  # the share of a spliced source's words that give way to others

    def trusts(self, pair: str) -> bool:
        return self.trusted_pairs is None or pair in self.trusted_pairs

    @property
    def trusts_any_pair(self) -> bool:
        return self.trusted_pairs is None or len(self.trusted_pairs) > 0


@dataclass(frozen=True)
class Materials:
    """What pairs can be made from."""

    corpus: Corpus  # the user's pairs
    student: PreTrainedModel
    teacher: LoadedTeacher
    cache: TranslationCache
    student_share: float = 0.0  # of the new sources, which it translates in the teacher's place

    def teacher_translations(self, part: Part, sources: list[str]) -> list[str]:
        translate = partial(self.teacher.translate, part.direction)
        return self.cache.translations([self.teacher.key, part.pair], translate, sources)

    def student_translations(self, part: Part, sources: list[str]) -> list[str]:
        limit = decoding.generation_limit(self.student, expected=int(self.corpus.labels.lengths.max()))

        def own(texts: list[str]) -> list[str]:
            return decoding.translate(self.student, part.codec, texts, max_length=limit).texts

        return self.cache.translations([self._student_digest, repr(part.direction), limit], own, sources)

    def new_translations(self, part: Part, sources: list[str]) -> list[str]:
        """Of sources that have no reference."""
        own = round(self.student_share * len(sources))
        outputs = self.student_translations(part, sources[:own]) if own else []
        return outputs + self.teacher_translations(part, sources[own:])

    @cached_property
    def _student_digest(self) -> str:
        return weights_digest(self.student)


class MadePairs(NamedTuple):
    pairs: list[tuple[str, str]]  # sources with their targets
    counts: Counter[str]  # the kept ones under their origin, and the dropped ones under the reason


class PairSource(Protocol):
    def is_wanted(self, request: PairRequest) -> bool:
        """Whether the request asks for pairs of this kind."""

    def make(self, request: PairRequest, materials: Materials, part: Part) -> Iterator[MadePairs]:
        """Pairs in the direction of one part of the user's corpus, a block at a time."""
