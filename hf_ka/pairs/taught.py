"""The pairs that a teacher adds to a training: its translations of the user's sources, and of new ones."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property, partial
from itertools import chain, compress
from typing import NamedTuple

from datasets import Dataset
from transformers import PreTrainedModel

from hf_ka import ranks
from hf_ka.corpus.building import CorpusBuilder, as_dataset
from hf_ka.corpus.corpus import Corpus, PairOrigin, Part
from hf_ka.data.pairs import HeldOut
from hf_ka.errors import HfKaError, TeacherError
from hf_ka.metrics import sentence_chrf
from hf_ka.models import decoding
from hf_ka.models.loading import weights_digest
from hf_ka.models.memory import input_device
from hf_ka.pairs.cache import TranslationCache
from hf_ka.pairs.filters import FilterChain
from hf_ka.pairs.splicing import splices_of
from hf_ka.progress import progress
from hf_ka.soft_targets.alignment import align_teacher
from hf_ka.teachers.loaded import LoadedTeacher
from hf_ka.teachers.teacher import Teacher, blamed_on
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

LOW_COVERAGE = 0.5
_ROWS_FOR_COVERAGE = 500  # of each set
_BLOCK_ROWS = 2000

Pairs = Iterator[tuple[str, str]]


class Transfer(StrEnum):
    """What the student learns from."""

    TOKEN = "token"  # the teacher's distributions
    SEQUENCE = "sequence"  # its translations
    BOTH = "both"


def choose_transfer(wanted: str, teacher_name: str, coverage: float | None) -> Transfer:
    """`wanted` may be auto. `coverage` is None for a teacher that gives no distributions."""
    if coverage is None:
        if wanted in (Transfer.TOKEN, Transfer.BOTH):
            raise HfKaError(f"The teacher {teacher_name} gives no logits. Set transfer to auto or sequence.")
        return Transfer.SEQUENCE

    if wanted != "auto":
        return Transfer(wanted)
    return Transfer.TOKEN if coverage >= LOW_COVERAGE else Transfer.SEQUENCE


def beats(theirs: Sequence[str], ours: Sequence[str], references: Sequence[str]) -> list[bool]:
    """Sentence by sentence, by chrF: BLEU is too coarse for one sentence."""
    scores = zip(sentence_chrf(theirs, references), sentence_chrf(ours, references), strict=True)
    return [their_score > our_score for their_score, our_score in scores]


@dataclass(frozen=True)
class PairRequest:
    """What a training wants of its teacher."""

    transfer: str = "auto"
    splices: float = 0.0  # new sources per training pair
    max_length: int = 512  # tokens a side
    unlabelled: Dataset | None = None
    trusted_pairs: Sequence[str] | None = None  # in which the teacher may translate without references; None is all
    held_out: HeldOut = field(default_factory=HeldOut)
    word_swaps: float = 0.0  # the share of a spliced source's words that give way to others
    student_share: float = 0.0  # of the new sources, which it translates in the teacher's place
    num_beams: int = 1  # of the teacher's search


class TaughtCorpus(NamedTuple):
    corpus: Corpus  # the pairs that there were, and then the teacher's
    transfer: Transfer
    counts: dict[str, int]  # what became of the teacher's translations


def with_teacher_pairs(
    corpus: Corpus, student: PreTrainedModel, teacher: Teacher, request: PairRequest, cache: TranslationCache
) -> TaughtCorpus:
    with ExitStack() as stack:
        stack.enter_context(blamed_on(teacher))
        with ranks.together():
            loaded = stack.enter_context(teacher.loaded(input_device(student)))

        refusal = loaded.refusal_of_all(corpus)
        if refusal:
            raise TeacherError(f"The teacher {teacher.name} cannot teach {', '.join(corpus.pairs)}. {refusal}")
        loaded.prepare(corpus)

        transfer = _transfer_for(loaded, corpus, student, request.transfer)
        maker = _PairMaker(corpus, student, loaded, request, transfer, cache, FilterChain(request.held_out))
        return TaughtCorpus(maker.widened_corpus(), transfer, dict(maker.chain.counts))


def _transfer_for(teacher: LoadedTeacher, corpus: Corpus, student: PreTrainedModel, wanted: str) -> Transfer:
    if not teacher.gives_distributions:
        return choose_transfer(wanted, teacher.name, None)

    coverage = align_teacher(teacher, corpus.sample(_ROWS_FOR_COVERAGE, seed=0), student).coverage
    transfer = choose_transfer(wanted, teacher.name, coverage)
    if coverage < LOW_COVERAGE:
        remedy = "Try transfer=sequence." if transfer == Transfer.TOKEN else "Its translations are used."
        logger.warning("The teacher %s covers only %.0f%% of tokens. %s", teacher.name, 100 * coverage, remedy)
    return transfer


@dataclass(frozen=True)
class _PairMaker:
    corpus: Corpus
    student: PreTrainedModel
    teacher: LoadedTeacher
    request: PairRequest
    transfer: Transfer
    cache: TranslationCache
    chain: FilterChain

    def widened_corpus(self) -> Corpus:
        if not self.corpus.stands_in and not any(map(self._sources_for, self.teacher.parts_taught(self.corpus))):
            return self.corpus

        own_parts = [part for part in self.corpus.parts if not part.stands_in]
        builder = CorpusBuilder(self.student.config, self.request.max_length)
        builder.add_corpus(replace(self.corpus, parts=own_parts))

        made = 0
        for part in self.teacher.parts_taught(self.corpus):
            for origin, source in self._sources_for(part):
                text = as_dataset(
                    self.chain.passing(source(part), origin, self.corpus.length_ratio(part)), part.direction
                )
                made += len(text)
                if len(text):
                    builder.add_text(part.codec, text, origin=origin, spelled_only=True)

        if self.corpus.stands_in and not made:
            raise TeacherError(f"No translation by {self.teacher.name} is fit to learn from ({self.chain.summary()}).")
        if self.chain.counts:
            total = self.chain.counts.total()
            logger.info("%d of %d new translations are fit to learn from (%s).", made, total, self.chain.summary())
        return builder.finish()

    def _sources_for(self, part: Part) -> list[tuple[PairOrigin, Callable[[Part], Pairs]]]:
        """Those that the request asks for, in the order in which their pairs follow the user's."""
        request = self.request
        is_trusted = request.trusted_pairs is None or part.pair in request.trusted_pairs
        is_first_of_its_pair = part is next(one for one in self.corpus.parts if one.pair == part.pair)

        sources: list[tuple[PairOrigin, Callable[[Part], Pairs]]] = []
        if self.transfer != Transfer.TOKEN and not part.stands_in:
            sources.append((PairOrigin.BETTER, self._better_translations))
        if request.unlabelled and is_trusted and is_first_of_its_pair:
            sources.append((PairOrigin.UNLABELLED, self._unlabelled_text))
        if request.splices and is_trusted and not part.stands_in:
            sources.append((PairOrigin.SPLICED, self._spliced_text))
        return sources

    def _better_translations(self, part: Part) -> Pairs:
        """Of the training sources, where they are closer to the reference than the student's."""
        with progress(desc="Comparing translations", total=len(part.rows), unit="pair") as bar:
            for block in self.corpus.texts(part):
                theirs = self._by_teacher(part, block.sources)
                better = beats(theirs, self._by_student(part, block.sources), block.targets)
                self.chain.counts["not better"] += better.count(False)
                yield from compress(zip(block.sources, theirs, strict=True), better)
                bar.update(len(block.rows))

    def _unlabelled_text(self, part: Part) -> Pairs:
        text = self.request.unlabelled
        assert text is not None
        with progress(desc="Translating unlabelled text", total=len(text), unit="sentence") as bar:
            for block in text.iter(_BLOCK_ROWS):
                yield from self._new_pairs(part, block["text"])
                bar.update(len(block["text"]))

    def _spliced_text(self, part: Part) -> Pairs:
        total = round(self.request.splices * len(part.rows))
        with progress(desc="Translating spliced text", total=total, unit="sentence") as bar:
            for block in self.corpus.texts(part):
                sources = splices_of(block, self.request.splices, self.request.word_swaps)
                yield from self._new_pairs(part, sources)
                bar.update(len(sources))

    def _new_pairs(self, part: Part, sources: list[str]) -> Pairs:
        own = round(self.request.student_share * len(sources))
        by_student = self._by_student(part, sources[:own]) if own else []
        return zip(sources, chain(by_student, self._by_teacher(part, sources[own:])), strict=True)

    def _by_teacher(self, part: Part, sources: list[str]) -> list[str]:
        translate = partial(self.teacher.translate, part.direction, num_beams=self.request.num_beams)
        return self.cache.translations([self.teacher.key, part.pair, self.request.num_beams], translate, sources)

    def _by_student(self, part: Part, sources: list[str]) -> list[str]:
        limit = decoding.generation_limit(self.student, expected=int(self.corpus.labels.lengths.max()))

        def translate(texts: list[str]) -> list[str]:
            return decoding.translate(self.student, part.codec, texts, max_length=limit).texts

        return self.cache.translations([self._student_digest, repr(part.direction), limit], translate, sources)

    @cached_property
    def _student_digest(self) -> str:
        return weights_digest(self.student)
