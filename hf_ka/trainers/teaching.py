"""Everything that is fixed within a stage: its corpus, its weights, and where the distributions come from."""

import copy
import logging
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hf_ka import ranks
from hf_ka.errors import HfKaError, TeacherError
from hf_ka.losses.chunked import Guidance
from hf_ka.losses.detectors import Detector
from hf_ka.losses.targets import Target
from hf_ka.losses.variants import Mixture, Noise
from hf_ka.losses.weights import SCHEDULES, Weights
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.trainers.corpus import Corpus
from hf_ka.trainers.lesson import Lesson, own_lesson, teacher_lesson
from hf_ka.trainers.methods import AUTO, DETECTORS, METHODS, SOURCES, Method
from hf_ka.trainers.penalties import FisherPenalty
from hf_ka.trainers.sequences import TeacherPairs
from hf_ka.trainers.shelf import Shelf
from hf_ka.trainers.store import COMPACT_BYTES, Store
from hf_ka.trainers.teacher import Teacher, blamed_on
from hf_ka.trainers.translators import Seq2SeqTranslator, Translator

logger = logging.getLogger(__name__)
LOW_COVERAGE = 0.5
_LARGEST_AUTO_STORE = 500e9


@dataclass(frozen=True)
class Extras:
    """What a stage may draw on beside its teacher and its corpus."""

    unlabelled: Any = None
    trusted: Sequence[str] | None = None  # the pairs in which the teacher may translate without references; None is all
    teachers: Sequence[Teacher] = ()  # those before this one, oldest first
    students: Sequence[Teacher] = ()  # those before the one that the stage starts from


def method_of(args: KATrainingArguments, has_teacher: bool) -> Method:
    method = METHODS["finetune" if not has_teacher else "ckd" if args.method == AUTO else args.method]
    return method._replace(detector=args.detector or method.detector, learn_from=args.learn_from or method.learn_from)


def reads_earlier_models(args: KATrainingArguments) -> bool:
    return (method_of(args, True).learn_from, args.store_from) != ("teacher", "student")


def loss_weights(args: KATrainingArguments, has_teacher: bool, accepted: int) -> Weights:
    method = method_of(args, has_teacher)
    w = SCHEDULES[args.lambda_schedule](accepted) if args.teacher_weight is None else args.teacher_weight
    store = (1 - w if method.hold else 0.0) if args.store_weight is None else args.store_weight
    detector = Detector(*DETECTORS[method.detector])
    return Weights(w * method.teacher, store, args.alpha, args.k_a, args.k_b, args.label_smoothing_factor, detector)


def choose_transfer(wanted: str, translator: Translator, coverage: float | None) -> str:
    if coverage is None:
        if wanted in ("token", "both"):
            raise HfKaError(f"The teacher {translator.teacher.name} gives no logits. Set transfer to auto or sequence.")
        return "sequence"
    return wanted if wanted != "auto" else "token" if coverage >= LOW_COVERAGE else "sequence"


def choose_store(args: KATrainingArguments, corpus: Corpus, passes: float) -> str:
    """From the run alone, never the machine, so that the same command gives the same weights anywhere."""
    if args.store != "auto":
        return args.store
    # Live, all of a stage's teachers would be in memory at once.
    several = reads_earlier_models(args)
    if args.divergence != "kl":
        return "exact" if several else "live"
    size = 2 * COMPACT_BYTES * int(corpus.labels.lengths.sum())
    return "compact" if several or (passes > 1 and size <= _LARGEST_AUTO_STORE) else "live"


class Teaching:
    """`prepare` does the slow work; `close` frees the teacher and the files' mappings."""

    def __init__(self, student: Any, corpus: Corpus, args: KATrainingArguments, teacher: Teacher | None) -> None:
        self.corpus, self.method = corpus, method_of(args, teacher is not None)
        self.weights = loss_weights(args, teacher is not None, args.accepted_teachers or 0)
        self.facts: dict[str, Any] = {"teacher_weight": self.weights.teacher, "store_weight": self.weights.store}
        self.penalty: FisherPenalty | None = None
        self._student, self._teacher, self._args, self._device = student, teacher, args, args.device
        self._shelf = Shelf(Path(args.store_dir or Path(args.output_dir) / "store").expanduser(), bool(args.store_dir))
        self._taught: dict[Teacher | None, Lesson | Store] = {}
        self._previous: dict[Teacher | None, Lesson | Store] = {}
        self._held = ExitStack()

    def prepare(self, kind: str, extras: Extras) -> None:
        """Each model is read in turn. Unless the store is live, it leaves memory before the next one comes."""
        taught = self._models(self.method.learn_from, extras) if self.weights.teacher else []
        by_store = self.weights.store and self.method.hold != "fisher"
        previous = self._models(self._args.store_from, extras) if by_store else []
        wanted = dict.fromkeys([*taught, *previous])
        sources: dict[Teacher | None, Lesson | Store] = {}
        # T5 overflows in fp16, so only bf16 speeds up the frozen models.
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._args.bf16):
            # The stage's own teacher comes first, as its translations may add to the corpus.
            for model in dict.fromkeys([*[self._teacher] * bool(self._teacher), *wanted]):
                with ExitStack() as loaded:
                    lesson = self._lesson(model, kind, extras, loaded)
                    if lesson is None or model not in wanted:
                        del lesson  # it holds the model
                        continue
                    self.facts["store"] = kind
                    if kind == "live":
                        sources[model] = lesson
                        self._held.push(loaded.pop_all())
                    else:
                        sources[model] = self._shelf.stock(lesson, kind, self._device, len(wanted) - len(sources) - 1)
        self._taught, self._previous = ({m: sources[m] for m in side if m in sources} for side in (taught, previous))
        if self.weights.store and not by_store:
            self.penalty = FisherPenalty(self._student, self.corpus, self._args.seed)

    def _models(self, name: str, extras: Extras) -> list[Teacher | None]:
        """None is the student as the stage begins. Where a first stage has no earlier teacher, its own stands in."""
        teachers = [*extras.teachers, self._teacher] if self._teacher else []
        students: list[Teacher | None] = [*extras.students, None]
        return [*teachers[SOURCES[name].teachers], *students[SOURCES[name].students]] or [self._teacher]

    def _lesson(self, model: Teacher | None, kind: str, extras: Extras, loaded: ExitStack) -> Lesson | None:
        if model is None:
            student = copy.deepcopy(self._student).requires_grad_(False) if kind == "live" else self._student
            return own_lesson(student, self.corpus, self._device)
        loaded.enter_context(blamed_on(model))
        with ranks.together():
            translator = loaded.enter_context(model.loaded(self._device))
        if model is self._teacher:
            return self._read_with(translator, extras)
        if isinstance(translator, Seq2SeqTranslator):
            return teacher_lesson(translator, self.corpus, self._student, self._device)
        logger.warning("%s gives no logits, so it is left out of this stage.", model.name)
        return None

    def _read_with(self, translator: Translator, extras: Extras) -> Lesson | None:
        teacher, lesson = translator.teacher, None
        denials = [translator.denial(part.codec.direction) for part in self.corpus.parts]
        if all(denials):
            raise TeacherError(f"The teacher {teacher.name} cannot teach {', '.join(self.corpus.pairs)}. {denials[0]}")
        translator.prepare(self.corpus)
        if isinstance(translator, Seq2SeqTranslator):
            lesson = teacher_lesson(translator, self.corpus, self._student, self._device)
        coverage = lesson.coverage if lesson else None
        transfer = self.facts["transfer"] = choose_transfer(self._args.transfer, translator, coverage)
        unlabelled = (extras.unlabelled or self._args.splices) and (extras.trusted is None or extras.trusted)
        if transfer != "token" or unlabelled:
            translations = TeacherPairs(translator, self._student, self.corpus, self._shelf.folder)
            if transfer != "token":
                translations.add_better()
            if unlabelled:
                translations.add_unlabelled(extras.unlabelled, self._args.splices, extras.trusted)
            self.corpus = translations.extended_corpus(self._args.max_train_length)
            self.facts["translations"] = dict(translations.counts)
            if isinstance(translator, Seq2SeqTranslator) and transfer != "sequence":
                lesson = teacher_lesson(translator, self.corpus, self._student, self._device)
        if lesson is not None:
            self._note_coverage(lesson, transfer)
        return lesson if transfer != "sequence" else None

    def _note_coverage(self, lesson: Lesson, transfer: str) -> None:
        vocabulary = "same" if lesson.buckets is None else "foreign"
        self.facts |= {"vocabulary": vocabulary, "coverage": lesson.coverage, "too_long_for_teacher": lesson.too_long}
        if lesson.buckets is not None:
            logger.info("%s has another vocabulary, and covers %.1f%% of tokens.", lesson.name, 100 * lesson.coverage)
        if lesson.too_long:
            logger.warning("%d pairs exceed the teacher's positions, and are learned without it.", lesson.too_long)
        if lesson.coverage < LOW_COVERAGE:
            instead = "Its translations are used." if transfer != "token" else "Try transfer=sequence."
            logger.warning("%s covers only %.0f%% of tokens. %s", lesson.name, 100 * lesson.coverage, instead)

    def _target(
        self, sources: dict[Teacher | None, Lesson | Store], rows: np.ndarray, inverse: bool = False
    ) -> tuple[Target | None, torch.Tensor | None]:
        """What the sources say together, and the tokens that any of them covers."""
        if not sources:
            return None, None
        targets = []
        # A live model can fail at any step, in one process of several.
        with ranks.together() if self.facts["store"] == "live" else nullcontext():
            for model, source in sources.items():
                with blamed_on(model) if model else nullcontext():
                    targets.append(source.target(rows, self._device, inverse))
        covered = torch.stack([source.covered(rows, self._device) for source in sources.values()])
        return Mixture(targets, covered, best=not self.method.averages), covered.any(0)

    def guidance(self, rows: np.ndarray) -> Guidance:
        args, sentences = self._args, None
        teacher, covered = self._target(self._taught, rows, args.divergence == "inverse-kl")
        if self.weights.detector.measure == "sentence":
            sentences = torch.from_numpy(np.repeat(np.arange(len(rows)), self.corpus.labels.lengths[rows]))
            sentences = sentences.to(self._device)
        negatives = [] if args.negatives == "teacher" else [Noise(args.negatives)] * args.noise_samples
        return Guidance(teacher, self._target(self._previous, rows)[0], covered, sentences, negatives)

    def close(self) -> None:
        self._taught, self._previous, self.penalty = {}, {}, None
        self._shelf.close()
        self._held.close()

    def remove_files(self) -> None:
        self._shelf.clear()
