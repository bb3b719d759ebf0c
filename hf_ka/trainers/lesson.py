"""A corpus as one frozen model reads it, and that model's distributions at the student's tokens."""

import hashlib
import logging
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_ka.corpus.ragged import Ragged, RaggedWriter
from hf_ka.errors import TeacherError
from hf_ka.losses.heads import BucketHead, Head, Logits, Reader
from hf_ka.losses.targets import Bucketed, Dense, Target
from hf_ka.losses.variants import Inverse
from hf_ka.models.codec import IGNORE, decoder_start, max_positions
from hf_ka.models.modules import WrappedModule
from hf_ka.models.states import final_states, frozen, output_head
from hf_ka.progress import progress
from hf_ka.tokenization.alignment import UNCOVERED, align
from hf_ka.tokenization.buckets import Buckets, Vocabulary, matching_rows
from hf_ka.trainers.collator import pad_batch
from hf_ka.trainers.corpus import Corpus, Part
from hf_ka.trainers.translators import Seq2SeqTranslator

logger = logging.getLogger(__name__)


@dataclass
class Lesson:
    """`positions` and `contexts` run along the student's labels; they are None where the two share their pieces."""

    name: str
    model: Any
    shape: tuple[int, int]  # the rows of its output layer, and the width of its states
    reader: Reader | None
    corpus: Corpus
    sources: Ragged
    labels: Ragged
    usable: np.ndarray  # rows in a pair that the model teaches, and within its positions
    positions: Ragged | None = None
    contexts: Ragged | None = None
    buckets: Tensor | None = None  # of the student's rows
    anchors: list[bytes] = field(default_factory=list)
    mapping: str = ""  # a hash of how the model's rows become the student's
    shuffle: bool = False
    coverage: float = 1.0
    too_long: int = 0

    def covered(self, rows: np.ndarray, device: torch.device) -> Tensor:
        usable = np.repeat(self.usable[rows], self.corpus.labels.lengths[rows])
        covered = usable if self.positions is None else self.positions.flat(rows) != UNCOVERED
        return torch.from_numpy(covered).to(device)

    def gold(self, rows: np.ndarray, device: torch.device) -> Tensor:
        """The gold tokens as columns of this model's distributions."""
        labels = torch.from_numpy(self.corpus.labels.flat(rows)).to(device)
        return labels if self.buckets is None else self.buckets[labels]

    def states(self, rows: np.ndarray, device: torch.device) -> Tensor:
        """The model's final state for each of the student's tokens in `rows`; zeros where it has none."""
        lengths, usable = self.corpus.labels.lengths[rows], self.usable[rows]
        read, config = rows[usable], self.model.config
        states = torch.zeros(int(lengths.sum()), self.shape[1], device=device)
        if len(read):
            batch = pad_batch(self.sources, self.labels, read, decoder_start(config), config.pad_token_id)
            real = batch.pop("labels") != IGNORE
            with frozen(self.model):
                inputs = {name: value.to(self.model.device) for name, value in batch.items()}
                hidden = _states(self.model, inputs).to(device)
            if self.positions is None:
                picked = hidden[real]
            else:
                sentences = np.repeat(np.arange(len(read)), lengths[usable])
                picked = hidden[torch.from_numpy(sentences), torch.from_numpy(self.positions.flat(read).clip(0))]
            if self.shuffle:
                picked = picked[torch.from_numpy(np.random.default_rng(read).permutation(len(picked)))]
            states[torch.from_numpy(np.repeat(usable, lengths))] = picked.float()
        return states

    def check(self, outputs: Tensor) -> None:
        if not torch.isfinite(outputs.sum()):
            raise TeacherError(f"{self.name} returns NaN or inf. Check its weights, and avoid fp16 with T5 models.")

    def dense(self, rows: np.ndarray, states: Tensor) -> Dense:
        assert self.reader is not None
        contexts = None if self.contexts is None else torch.from_numpy(self.contexts.flat(rows)).to(states.device)
        return Dense(self.reader, states, contexts)

    def for_student(self, target: Target, inverse: bool) -> Target:
        if inverse:
            assert isinstance(target, Dense)
            target = Inverse(target)
        return target if self.buckets is None else Bucketed(target, self.buckets, len(self.anchors))

    def target(self, rows: np.ndarray, device: torch.device, inverse: bool = False) -> Target:
        states = self.states(rows, device)
        self.check(states)
        return self.for_student(self.dense(rows, states), inverse)

    def digest(self) -> str:
        """A hash of the ids that go in and of what is read off; the weights are hashed apart."""
        sides = (self.corpus.labels, self.sources, self.labels, self.positions, self.contexts)
        return _digest(self.mapping, self.usable, self.shuffle, *(side and side.digest() for side in sides))


def _digest(*values: Any) -> str:
    parts = (value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode() for value in values)
    return hashlib.sha256(b"|".join(parts)).hexdigest()[:32]


def _states(model: Any, inputs: dict[str, Tensor]) -> Tensor:
    return model(**inputs).clamp(min=-1e4) if isinstance(model, WrappedModule) else final_states(model, model, **inputs)


def _frozen_head(model: Any, device: torch.device) -> Head | Logits:
    if isinstance(model, WrappedModule):
        return Logits(model.columns)
    head = output_head(model)
    bias = None if head.bias is None else head.bias.detach().to(device, copy=True)
    return Head(head.weight.detach().to(device, copy=True), bias)


def own_lesson(model: Any, corpus: Corpus, device: torch.device) -> Lesson:
    """The student's own reading, for the store term."""
    usable, head = np.ones(len(corpus), dtype=bool), _frozen_head(model, device)
    return Lesson("The student", model, (head.columns, head.width), head, corpus, corpus.sources, corpus.labels, usable)


def _segments_alike(translator: Seq2SeqTranslator, corpus: Corpus, rows: np.ndarray) -> bool:
    for part in corpus.parts:
        if part.codec.direction.source_lang and not translator.denial(part.codec.direction):
            _, _, targets = next(corpus.texts(part))
            ours, theirs = (
                c.encode_targets(targets[:200]) for c in (part.codec, translator.codec(part.codec.direction))
            )
            if [rows[labels].tolist() for labels in ours] != theirs:
                return False
    return True


def _source_rows(translator: Seq2SeqTranslator, part: Part) -> np.ndarray | None:
    """A map of source ids, where a script's own tokenisation (its prefix included) suits the teacher as it is."""
    ours, theirs = part.codec.tokenizer.get_vocab(), translator.tokenizer.get_vocab()
    if part.text is not None or translator.teacher.prefix is not None or ours.keys() != theirs.keys():
        return None
    return matching_rows(ours, theirs, max(ours.values()) + 1)


def teacher_lesson(translator: Seq2SeqTranslator, corpus: Corpus, student: Any, device: torch.device) -> Lesson:
    """Tokenise the corpus the teacher's way and align it with the student's, once."""
    name, head = f"The teacher {translator.teacher.name}", _frozen_head(translator.model, device)
    ours = Vocabulary.of(corpus.parts[0].codec.tokenizer, output_head(student).columns)
    theirs = Vocabulary.of(translator.tokenizer, head.columns)
    rows = matching_rows(ours.ids, theirs.ids, len(ours.texts))
    rows[rows >= head.columns] = -1
    same = ours.emitted == theirs.emitted and (rows[corpus.labels.values] >= 0).all()
    buckets = None if same and _segments_alike(translator, corpus, rows) else Buckets(ours, theirs)
    limit = max_positions(translator.model.config) or 2**30
    writers = [RaggedWriter() for _ in range(4)]
    usable, offered = np.zeros(len(corpus), dtype=bool), np.zeros(len(corpus), dtype=bool)
    with progress(desc="Aligning", total=len(corpus), unit="pair") as bar:
        for part in corpus.parts:
            direction, source_rows = part.codec.direction, _source_rows(translator, part)
            teaches = not translator.denial(direction)
            for block, source_texts, target_texts in corpus.texts(part):
                gold = [corpus.labels[row] for row in block]
                sources: list[list[int]] = [[] for _ in block]
                labels = sources
                if teaches:
                    if source_rows is None:
                        sources = translator.codec(direction).encode_sources(source_texts)
                    else:
                        sources = [source_rows[corpus.sources[row]].tolist() for row in block]
                    if buckets is None:
                        labels = [rows[ids].tolist() for ids in gold]
                    else:
                        labels = translator.codec(direction).encode_targets(target_texts)
                    offered[block] = True
                    usable[block] = [max(len(s), len(t)) <= limit for s, t in zip(sources, labels, strict=True)]
                columns = [sources, labels]
                if buckets is not None:
                    matched = (
                        align(buckets, g, t if ok else []) for g, t, ok in zip(gold, labels, usable[block], strict=True)
                    )
                    columns += map(list, zip(*matched, strict=True))
                for writer, column in zip(writers, columns, strict=False):
                    writer.extend(column)
                bar.update(len(block))
    read_sources, read_labels, positions, contexts = (writer.finish() for writer in writers)
    lesson = Lesson(name, translator.model, (head.columns, head.width), head, corpus, read_sources, read_labels, usable)
    lesson.shuffle, lesson.too_long = translator.teacher.shuffle, int((offered & ~usable).sum())
    tokens = max(int(corpus.labels.lengths[offered].sum()), 1)
    if buckets is None:
        in_place = head.columns == len(rows) and ((rows < 0) | (rows == np.arange(len(rows)))).all()
        coverage = int(corpus.labels.lengths[usable].sum()) / tokens
        reader = head if in_place else head.reordered(torch.from_numpy(rows))
        return replace(lesson, reader=reader, mapping=_digest(rows), coverage=coverage)
    tables = (buckets.of_teacher, *buckets.context_tables(), buckets.of_student)
    of_teacher, offsets, pieces, piece_buckets, of_student = (torch.from_numpy(table).to(device) for table in tables)
    return replace(
        lesson,
        reader=BucketHead(head, of_teacher, len(buckets), offsets, pieces, piece_buckets),
        positions=positions,
        contexts=contexts,
        buckets=of_student,
        anchors=buckets.anchors,
        mapping=_digest(*tables),
        coverage=int((positions.values != UNCOVERED).sum()) / tokens,
    )
