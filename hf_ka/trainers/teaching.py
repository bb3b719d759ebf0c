"""Everything that is fixed within a stage: its corpus, its weights, and where the distributions come from."""

import copy
import logging
import re
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hf_ka.errors import HfKaError, TeacherError
from hf_ka.files import remove
from hf_ka.losses.chunked import Guidance
from hf_ka.losses.weights import SCHEDULES, Weights
from hf_ka.trainers import ranks
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.trainers.corpus import Corpus
from hf_ka.trainers.lesson import Lesson, own_lesson, teacher_lesson
from hf_ka.trainers.options import METHODS
from hf_ka.trainers.sequences import Translations
from hf_ka.trainers.store import COMPACT_BYTES, Store, check_space
from hf_ka.trainers.teacher import Teacher, blamed_on
from hf_ka.trainers.translators import Seq2SeqTranslator, Translator

logger = logging.getLogger(__name__)
LOW_COVERAGE = 0.5
_LARGEST_AUTO_STORE = 500e9
_SCRATCH = re.compile(r"v\d+-[0-9a-f]{32}(\.json)?")


def loss_weights(args: KATrainingArguments, has_teacher: bool, accepted: int) -> Weights:
    method = METHODS[args.method if has_teacher else "finetune"]
    w = SCHEDULES[args.lambda_schedule](accepted) if args.teacher_weight is None else args.teacher_weight
    store = (1 - w) * method.store if args.store_weight is None else args.store_weight
    return Weights(w * method.teacher, store, args.alpha, args.k_a, args.k_b, args.label_smoothing_factor, method.gated)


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
    size = 2 * COMPACT_BYTES * int(corpus.labels.lengths.sum())
    return "compact" if passes > 1 and size <= _LARGEST_AUTO_STORE else "live"


class Teaching:
    """`prepare` does the slow work; `close` frees the teacher and the files' mappings."""

    def __init__(self, student: Any, corpus: Corpus, args: KATrainingArguments, weights: Weights) -> None:
        self.corpus, self.weights = corpus, weights
        self.facts: dict[str, Any] = {"teacher_weight": weights.teacher, "store_weight": weights.store}
        self._student, self._args, self._device = student, args, args.device
        self._folder = Path(args.output_dir) / "store"
        self._teacher: Lesson | Store | None = None
        self._previous: Lesson | Store | None = None
        self._lesson: Lesson | None = None
        self._held = ExitStack()

    def prepare(self, teacher: Teacher | None, kind: str, monolingual: tuple[Any, list[str]] | None = None) -> None:
        # T5 overflows in fp16, so only bf16 speeds up the frozen models.
        precision = torch.autocast(self._device.type, torch.bfloat16, enabled=self._args.bf16)
        with ExitStack() as loaded, precision, blamed_on(teacher) if teacher else nullcontext():
            if teacher is not None:
                with ranks.together():
                    translator = loaded.enter_context(teacher.loaded(self._device))
                self._teacher = self._lesson = self._read_with(translator, monolingual)
            if self.weights.store:
                self._previous = own_lesson(self._student, self.corpus, self._device)
            lessons = [source for source in (self._teacher, self._previous) if isinstance(source, Lesson)]
            if not lessons:
                return
            self.facts["store"] = kind
            if kind == "live":
                for lesson in lessons:
                    if lesson.model is self._student:
                        lesson.model = copy.deepcopy(self._student).requires_grad_(False)
                self._held.push(loaded.pop_all())
            else:
                self._fill(lessons, kind)

    def _read_with(self, translator: Translator, monolingual: tuple[Any, list[str]] | None) -> Lesson | None:
        teacher, lesson = translator.teacher, None
        denials = [translator.denial(part.codec.direction) for part in self.corpus.parts]
        if all(denials):
            raise TeacherError(f"The teacher {teacher.name} cannot teach {', '.join(self.corpus.pairs)}. {denials[0]}")
        translator.prepare(self.corpus)
        if isinstance(translator, Seq2SeqTranslator):
            lesson = teacher_lesson(translator, self.corpus, self._student, self._device)
        coverage = lesson.coverage if lesson else None
        transfer = self.facts["transfer"] = choose_transfer(self._args.transfer, translator, coverage)
        if transfer != "token" or monolingual:
            translations = Translations(translator, self._student, self.corpus, self._folder)
            if transfer != "token":
                translations.add_better()
            if monolingual:
                translations.add_monolingual(*monolingual)
            self.corpus = translations.extended_corpus(self._args.max_train_length)
            self.facts["translations"] = dict(translations.counts)
            if isinstance(translator, Seq2SeqTranslator) and transfer != "sequence":
                lesson = teacher_lesson(translator, self.corpus, self._student, self._device)
        if lesson is not None:
            self._note_coverage(lesson, transfer)
        return lesson if transfer != "sequence" and self.weights.teacher else None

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

    def _fill(self, lessons: list[Lesson], kind: str) -> None:
        stores = [Store(lesson, kind, self._folder) for lesson in lessons]

        def plan() -> list[list[int]]:
            self._folder.mkdir(parents=True, exist_ok=True)
            for stale in set(self._folder.iterdir()) - {store.folder for store in stores}:
                if stale.is_dir() and _SCRATCH.fullmatch(stale.name):
                    remove(stale)
            missing = [store.missing() for store in stores]
            check_space(self._folder, sum(map(Store.bytes_for, stores, missing)))
            return missing

        for store, shards in zip(stores, ranks.on_first(plan), strict=True):
            store.fill(shards, self._device)
            self._held.callback(store.close)
        self._teacher, self._previous = self._teacher and stores[0], self._previous and stores[-1]

    def guidance(self, rows: np.ndarray) -> Guidance:
        teacher, previous = (s.target(rows, self._device) if s else None for s in (self._teacher, self._previous))
        return Guidance(teacher, previous, self._lesson.covered(rows, self._device) if self._lesson else None)

    def close(self) -> None:
        self._teacher = self._previous = self._lesson = None
        self._held.close()

    def remove_files(self) -> None:
        """Stores and cached translations serve one stage; nothing else in the folder is ours."""
        for path in self._folder.iterdir() if self._folder.is_dir() else ():
            if _SCRATCH.fullmatch(path.name):
                remove(path)
        if self._folder.is_dir() and not any(self._folder.iterdir()):
            self._folder.rmdir()
