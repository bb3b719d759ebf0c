"""Sequence-level transfer: a teacher's translations as more training pairs."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset

from hf_ka import ranks
from hf_ka.files import write_json
from hf_ka.metrics import sentence_chrf
from hf_ka.models.codec import Codec
from hf_ka.models.decoding import generation_limit, translate
from hf_ka.models.loading import weights_digest
from hf_ka.progress import progress
from hf_ka.trainers.corpus import Corpus, CorpusBuilder, Part
from hf_ka.trainers.splicing import splice
from hf_ka.trainers.translators import Translator

logger = logging.getLogger(__name__)
FORMAT_VERSION = 1
_BLOCK = 2000


def _cached(folder: Path, key: Any, work: Callable[[list[str]], list[str]], texts: list[str]) -> list[str]:
    """`work(texts)`, kept on disk under a hash of `key` and the texts, so that a stopped run does not redo it."""
    name = hashlib.sha256(json.dumps([key, texts]).encode()).hexdigest()[:32]
    path = folder / f"v{FORMAT_VERSION}-{name}.json"

    def read() -> list[str] | None:
        try:
            return json.loads(path.read_text("utf-8"))
        except (OSError, ValueError):
            return None

    if (outputs := ranks.on_first(read)) is None:
        outputs = ranks.shared_out(work, texts)
        ranks.on_first(lambda: write_json(path, outputs))
    return outputs


def _own_translations(student: Any, codec: Codec, limit: int, texts: list[str]) -> list[str]:
    return translate(student, codec, texts, max_length=limit).texts


def beats(theirs: Sequence[str], ours: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """Sentence by sentence, by chrF: BLEU is too coarse for one sentence."""
    return np.greater(sentence_chrf(theirs, references), sentence_chrf(ours, references))


def flaw(source: str, output: str, usual_ratio: float) -> str | None:
    """Why a translation without a reference should not be learned. `usual_ratio` is target over source characters."""
    if not output.strip():
        return "empty"
    if output.casefold().split() == source.casefold().split():
        return "copied"
    if _repetition(output) > _repetition(source) + 0.3:
        return "looping"
    expected = usual_ratio * len(source)
    return None if expected / 2 - 8 <= len(output) <= expected * 2 + 8 else "wrong length"


def _repetition(text: str) -> float:
    grams = [text[i : i + 8] for i in range(len(text) - 7)]
    return 1 - len(set(grams)) / len(grams) if grams else 0.0


class TeacherPairs:
    """Collects a teacher's usable translations; `counts` says what became of each."""

    def __init__(self, translator: Translator, student: Any, corpus: Corpus, folder: Path) -> None:
        self._translator, self._student, self._corpus, self._folder = translator, student, corpus, folder
        self._parts = [part for part in corpus.parts if not translator.denial(part.codec.direction)]
        self._pairs: dict[int, list[tuple[str, str]]] = {part.rows.start: [] for part in self._parts}
        self.counts: Counter[str] = Counter()

    def _theirs(self, part: Part, sources: list[str]) -> list[str]:
        direction = part.codec.direction
        key = self._translator.teacher.key(), direction.pair
        return _cached(self._folder, key, partial(self._translator.translate, direction), sources)

    def add_better(self) -> None:
        """Of the training sources, those that the teacher translates closer to the reference than the student."""
        weights = weights_digest(self._student)
        limit = generation_limit(self._student, expected=int(self._corpus.labels.lengths.max()))
        for part in self._parts:
            own = partial(_own_translations, self._student, part.codec, limit)
            with progress(desc="Comparing translations", total=len(part.rows), unit="pair") as bar:
                for _, sources, references in self._corpus.texts(part):
                    theirs = self._theirs(part, sources)
                    ours = _cached(self._folder, (weights, repr(part.codec.direction), limit), own, sources)
                    better = beats(theirs, ours, references)
                    self._pairs[part.rows.start] += [(sources[i], theirs[i]) for i in np.flatnonzero(better)]
                    self.counts.update({"better": int(better.sum()), "not better": int((~better).sum())})
                    bar.update(len(sources))

    def add_unlabelled(self, texts: Dataset | None, splices: float, pairs: Sequence[str] | None) -> None:
        """The user's monolingual `texts`, and `splices` made-up sources per training pair. `pairs=None` is all."""
        for part in self._parts:
            if pairs is not None and part.codec.direction.pair not in pairs:
                continue
            _, sources, references = next(self._corpus.texts(part))
            usual = sum(map(len, references)) / max(sum(map(len, sources)), 1)
            total = len(texts or ()) + round(splices * len(part.rows))
            with progress(desc="Translating unlabelled text", total=total, unit="sentence") as bar:
                for kind, sources in self._unlabelled(part, texts, splices):
                    for source, output in zip(sources, self._theirs(part, sources), strict=True):
                        self.counts[(why := flaw(source, output, usual)) or kind] += 1
                        if why is None:
                            self._pairs[part.rows.start].append((source, output))
                    bar.update(len(sources))

    def _unlabelled(self, part: Part, texts: Dataset | None, splices: float) -> Iterator[tuple[str, list[str]]]:
        for block in texts.iter(_BLOCK) if texts else ():
            yield "unlabelled", block["text"]
        for rows, sources, _ in self._corpus.texts(part) if splices else ():
            yield "spliced", splice(sources, round(splices * len(sources)), seed=rows.start)

    def extended_corpus(self, limit: int) -> Corpus:
        builder = CorpusBuilder(self._student.config, limit).add_corpus(self._corpus)
        for part in self._parts:
            languages = part.codec.direction.source_lang, part.codec.direction.target_lang
            if pairs := self._pairs[part.rows.start]:
                rows = [dict(zip(languages, pair, strict=True)) for pair in pairs]
                builder.add_text(part.codec, Dataset.from_dict({"translation": rows}))
        used, kinds = sum(map(len, self._pairs.values())), ", ".join(f"{n} {why}" for why, n in self.counts.items())
        logger.info("Using %d of the teacher's translations (%s).", used, kinds or "it made none")
        return builder.finish()
