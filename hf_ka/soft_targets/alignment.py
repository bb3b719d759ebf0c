"""A corpus in a frozen model's own ids, lined up with the student's tokens. It holds no weights."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from transformers import PreTrainedModel

from hf_ka.corpus.corpus import Corpus, Part, TextBlock
from hf_ka.corpus.ragged import Ragged, RaggedWriter
from hf_ka.models.codec import max_positions
from hf_ka.models.modules import WrappedModule
from hf_ka.models.states import output_head
from hf_ka.progress import progress
from hf_ka.soft_targets.buckets import UNCOVERED, Buckets, Vocabulary, align, matching_rows
from hf_ka.teachers.backends.protocol import DistributionModel
from hf_ka.teachers.loaded import LoadedTeacher

_SENTENCES_COMPARED = 200  # to tell whether two tokenizers cut text alike


@dataclass(frozen=True)
class ForeignPieces:
    """For a model whose pieces are not the student's. `positions` and `contexts` run along the student's labels."""

    buckets: Buckets
    positions: Ragged  # the model's position that predicts the same text, or UNCOVERED
    contexts: Ragged

    def tables(self) -> tuple[np.ndarray, ...]:
        """The model's buckets, the three context tables, and the student's buckets."""
        return (self.buckets.of_teacher, *self.buckets.context_tables(), self.buckets.of_student)


@dataclass(frozen=True)
class Alignment:
    """With the same pieces in other rows it has a `row_map`, and with other pieces it has `foreign`."""

    corpus: Corpus
    sources: Ragged
    labels: Ragged
    usable: np.ndarray  # by row: in a pair that the model teaches, and within its positions
    row_map: np.ndarray | None = None  # the model's output row for each of the student's, or -1
    foreign: ForeignPieces | None = None
    coverage: float = 1.0  # the share of the tokens in its pairs to which the model can speak
    too_long: int = 0  # rows that exceed its positions
    lacks_characters: bool = False  # it has the same pieces, but for characters that the student was given

    @classmethod
    def of_student(cls, corpus: Corpus) -> "Alignment":
        return cls(corpus, corpus.sources, corpus.labels, usable=np.ones(len(corpus), dtype=bool))

    def covered(self, rows: np.ndarray) -> np.ndarray:
        """For each of the student's tokens in `rows`, whether the model can speak to it."""
        if self.foreign is not None:
            return self.foreign.positions.flat(rows) != UNCOVERED
        covered = np.repeat(self.usable[rows], self.corpus.labels.lengths[rows])
        return covered if self.row_map is None else covered & (self.row_map[self.corpus.labels.flat(rows)] >= 0)

    def digest(self, shuffled: bool) -> str:
        """A hash of the ids that go in and of what is read off. Stores on disk are named after it."""
        mapping = ""
        foreign_digests: list[str | None] = [None, None]
        if self.foreign is not None:
            mapping = _digest(*self.foreign.tables())
            foreign_digests = [self.foreign.positions.digest(), self.foreign.contexts.digest()]
        elif self.row_map is not None:
            mapping = _digest(self.row_map)

        id_digests = [side.digest() for side in (self.corpus.labels, self.sources, self.labels)]
        return _digest(mapping, self.usable, shuffled, *id_digests, *foreign_digests)


def _digest(*values: np.ndarray | str | bool | None) -> str:
    parts = [value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode() for value in values]
    return hashlib.sha256(b"|".join(parts)).hexdigest()[:32]


def align_teacher(teacher: LoadedTeacher, corpus: Corpus, student: PreTrainedModel) -> Alignment:
    """Tokenise the corpus the teacher's way, and line it up with the student's tokens."""
    aligner = _Aligner(teacher, corpus, student)
    with progress(desc="Aligning", total=len(corpus), unit="pair") as bar:
        for part in corpus.parts:
            taught = teacher.teaches(part)
            source_map = aligner.source_map(part)
            for block in corpus.texts(part):
                if taught:
                    aligner.add(part, block, source_map)
                else:
                    aligner.skip(block)
                bar.update(len(block.rows))
    return aligner.finish()


class _Aligner:
    """Writes an `Alignment`, a block of rows at a time."""

    def __init__(self, teacher: LoadedTeacher, corpus: Corpus, student: PreTrainedModel) -> None:
        assert teacher.distributions is not None
        self._teacher = teacher
        self._reader: DistributionModel = teacher.distributions
        self._corpus = corpus
        self._max_length = max_positions(self._reader.model.config) or 2**30

        teacher_rows = _output_rows(self._reader.model)
        ours = Vocabulary.of(corpus.parts[0].codec.tokenizer, output_head(student).columns)
        theirs = Vocabulary.of(self._reader.tokenizer, teacher_rows)
        self._row_map = matching_rows(ours.ids, theirs.ids, len(ours.texts))
        self._row_map[self._row_map >= teacher_rows] = -1

        # A student that was given characters has each in the row of another piece, and is otherwise the same.
        added = ours.emitted - theirs.emitted
        same_pieces = all(len(text.decode(errors="replace")) == 1 for text in added)
        same_pieces = same_pieces and len(theirs.emitted - ours.emitted) <= len(ours.ids.keys() - theirs.ids.keys())
        self._lacks_characters = any(ours.texts[row] for row in np.flatnonzero(self._row_map < 0))
        self._their_rows = np.where(self._row_map < 0, theirs.unknown or 0, self._row_map)

        is_character = np.array([len((text or b"").decode(errors="replace")) == 1 for text in ours.texts])
        has_every_label = ((self._row_map >= 0) | is_character)[corpus.labels.values].all()
        same_pieces = same_pieces and has_every_label and self._cuts_text_alike()
        self._buckets = None if same_pieces else Buckets(ours, theirs)

        self._sources = RaggedWriter()
        self._labels = RaggedWriter()
        self._positions = RaggedWriter()
        self._contexts = RaggedWriter()
        self._taught = np.zeros(len(corpus), dtype=bool)
        self._usable = np.zeros(len(corpus), dtype=bool)

    def _cuts_text_alike(self) -> bool:
        for part in self._teacher.parts_taught(self._corpus):
            if not part.direction.source_lang:
                continue
            targets = self._corpus.first_block(part).targets[:_SENTENCES_COMPARED]
            ours = [self._row_map[labels].tolist() for labels in part.codec.encode_targets(targets)]
            theirs = self._reader.codec(part.direction).encode_targets(targets)
            shared_rows = set(self._row_map.tolist()) - {-1}
            for our_labels, their_labels in zip(ours, theirs, strict=True):
                if shared_rows.issuperset(our_labels + their_labels) and our_labels != their_labels:
                    return False
        return True

    def source_map(self, part: Part) -> np.ndarray | None:
        """A map of source ids, where a script's own tokenisation (its prefix included) suits the teacher as it is."""
        if part.text is not None or self._teacher.spec.prefix is not None:
            return None
        ours = part.codec.tokenizer.get_vocab()
        theirs = self._reader.tokenizer.get_vocab()
        if ours.keys() != theirs.keys():
            return None
        return matching_rows(ours, theirs, max(ours.values()) + 1)

    def add(self, part: Part, block: TextBlock, source_map: np.ndarray | None) -> None:
        if source_map is None:
            sources = self._reader.codec(part.direction).encode_sources(block.sources)
        else:
            sources = [source_map[self._corpus.sources[row]].tolist() for row in block.rows]

        if self._buckets is None:
            labels = [self._their_rows[self._corpus.labels[row]].tolist() for row in block.rows]
        else:
            labels = self._reader.codec(part.direction).encode_targets(block.targets)

        sides = zip(sources, labels, strict=True)
        self._taught[block.rows] = True
        self._usable[block.rows] = [max(len(source), len(label)) <= self._max_length for source, label in sides]
        self._write(block.rows, sources, labels)

    def skip(self, block: TextBlock) -> None:
        """Rows that the teacher does not teach keep their places, and are empty."""
        empty: list[list[int]] = [[] for _ in block.rows]
        self._write(block.rows, empty, empty)

    def _write(self, rows: range, sources: Sequence[list[int]], labels: Sequence[list[int]]) -> None:
        self._sources.extend(sources)
        self._labels.extend(labels)
        if self._buckets is None:
            return

        aligned = []
        for row, theirs in zip(rows, labels, strict=True):
            aligned.append(align(self._buckets, self._corpus.labels[row], theirs if self._usable[row] else []))
        self._positions.extend([positions for positions, _ in aligned])
        self._contexts.extend([contexts for _, contexts in aligned])

    def finish(self) -> Alignment:
        lengths = self._corpus.labels.lengths
        positions = self._positions.finish()
        contexts = self._contexts.finish()

        if self._buckets is None:
            foreign = None
            has_row = self._row_map[self._corpus.labels.values] >= 0
            covered_tokens = int((np.repeat(self._usable, lengths) & has_row).sum())
        else:
            foreign = ForeignPieces(self._buckets, positions, contexts)
            covered_tokens = int((positions.values != UNCOVERED).sum())

        return Alignment(
            self._corpus,
            self._sources.finish(),
            self._labels.finish(),
            self._usable,
            row_map=self._row_map if foreign is None else None,
            foreign=foreign,
            coverage=covered_tokens / max(int(lengths[self._taught].sum()), 1),
            too_long=int((self._taught & ~self._usable).sum()),
            lacks_characters=self._lacks_characters,
        )


def _output_rows(model: PreTrainedModel) -> int:
    return model.columns if isinstance(model, WrappedModule) else output_head(model).columns
