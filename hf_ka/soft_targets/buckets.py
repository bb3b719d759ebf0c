"""Let a student learn from a teacher that has another tokenizer.

`Buckets` groups the pieces of both vocabularies by a shared prefix, so that their distributions can be compared.
`align` finds the teacher's position for each of the student's tokens.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
from transformers import PreTrainedTokenizerBase
from transformers.convert_slow_tokenizer import bytes_to_unicode

OTHER = 0  # the bucket of pieces that begin with no anchor
END = 1  # the bucket of the end of the sentence

_BYTE_OF_CHARACTER = {character: byte for byte, character in bytes_to_unicode().items()}  # in byte-level BPE
_BYTE_FALLBACK = re.compile(r"<0x[0-9A-F]{2}>")
_MARIAN_TAG = re.compile(r">>.+<<")


@dataclass(frozen=True)
class Vocabulary:
    """A model's output rows as text. The text is bytes, since a byte-level piece can end inside a character."""

    ids: dict[str, int]
    texts: list[bytes | None]  # by row; None for special tokens and spare rows
    emitted: frozenset[bytes]  # what the target tokenizer can produce; half of a joint Marian vocabulary is not
    end: int  # the row of </s>
    unknown: int | None  # the row of <unk>

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase, rows: int) -> "Vocabulary":
        """The target vocabulary of a tokenizer, for a model with this many output rows."""
        ids = dict(getattr(tokenizer, "target_encoder", None) or tokenizer.get_vocab())
        special = _special_tokens(tokenizer)
        byte_level = _is_byte_level(tokenizer)

        texts: list[bytes | None] = [None] * rows
        for piece, row in ids.items():
            if row < rows and piece not in special and not _MARIAN_TAG.fullmatch(piece):
                texts[row] = _text_of(piece, byte_level)

        emitted = {text for text in texts if text}
        target_model = getattr(tokenizer, "spm_target", None)
        if target_model:
            target_pieces = map(target_model.id_to_piece, range(len(target_model)))
            emitted &= {_text_of(piece, byte_level=False) for piece in target_pieces}

        return cls(ids, texts, frozenset(emitted), end=ids[tokenizer.eos_token], unknown=ids.get(tokenizer.unk_token))


def _special_tokens(tokenizer: PreTrainedTokenizerBase) -> set[str]:
    added = getattr(tokenizer, "added_tokens_decoder", {}).values()
    return set(tokenizer.all_special_tokens) | {token.content for token in added if token.special}


def _is_byte_level(tokenizer: PreTrainedTokenizerBase) -> bool:
    backend = getattr(tokenizer, "backend_tokenizer", None)
    return "ByteLevel" in str(getattr(backend, "decoder", None))


def _text_of(piece: str, byte_level: bool) -> bytes:
    """The bytes that a piece writes."""
    if byte_level and all(character in _BYTE_OF_CHARACTER for character in piece):
        return bytes(_BYTE_OF_CHARACTER[character] for character in piece)
    if _BYTE_FALLBACK.fullmatch(piece):
        return bytes.fromhex(piece[3:5])
    return piece.replace("▁", " ").encode()


def matching_rows(student: dict[str, int], teacher: dict[str, int], rows: int) -> np.ndarray:
    """For each of the student's rows, the teacher's row with the same piece, or -1."""
    matched = np.full(rows, -1)
    for piece, row in student.items():
        if row < rows:
            matched[row] = teacher.get(piece, -1)
    return matched


class Buckets:
    """Groups of pieces, over which the distributions of two different vocabularies can be compared.

    An anchor is a piece that both models can emit. Each anchor has a bucket, and every piece of either vocabulary
    belongs to the bucket of the longest anchor that it begins with.

    Attributes:
        anchors: The text of each bucket's anchor, after two placeholders for OTHER and END.
        of_student: The bucket of each of the student's rows.
        of_teacher: The bucket of each of the teacher's rows.
    """

    def __init__(self, student: Vocabulary, teacher: Vocabulary) -> None:
        self.student = student
        self.teacher = teacher

        self.anchors = [b"<other>", b"</s>", *sorted(student.emitted & teacher.emitted)]
        self._bucket_of_anchor = {text: bucket for bucket, text in enumerate(self.anchors) if bucket > END}
        self.of_student = self._buckets_of_rows(student)
        self.of_teacher = self._buckets_of_rows(teacher)

        self._sorted_teacher_pieces = sorted((text, row) for row, text in enumerate(teacher.texts) if text)
        self._contexts: dict[bytes | None, int] = {b"": 0}

    def __len__(self) -> int:
        return len(self.anchors)

    def bucket(self, text: bytes) -> int:
        """The bucket of the longest anchor that `text` begins with, or OTHER."""
        for length in range(len(text), 0, -1):
            if text[:length] in self._bucket_of_anchor:
                return self._bucket_of_anchor[text[:length]]
        return OTHER

    def context(self, written: bytes | None) -> int:
        """Number a place inside a teacher's token, of which the bytes `written` are out already.

        Context 0 is the start of a token. None is the start of a sentence, for a teacher that omits the leading space
        which the student writes.
        """
        return self._contexts.setdefault(written, len(self._contexts))

    def context_tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The teacher's pieces that continue each context, as the (offsets, rows, buckets) that `BucketHead` takes.

        Context `c` has the entries from `offsets[c]` up to `offsets[c + 1]`. Context 0 has none, since `of_teacher`
        serves for it.
        """
        offsets = [0, 0]
        rows, buckets = [], []
        for written in list(self._contexts)[1:]:
            for rest, row in self._continuations(written):
                rows.append(row)
                buckets.append(self.bucket(rest))
            offsets.append(len(rows))
        return np.array(offsets), np.array(rows, dtype=np.int64), np.array(buckets, dtype=np.int64)

    def _buckets_of_rows(self, vocabulary: Vocabulary) -> np.ndarray:
        buckets = np.array([self.bucket(text or b"") for text in vocabulary.texts])
        buckets[vocabulary.end] = END
        return buckets

    def _continuations(self, written: bytes | None) -> list[tuple[bytes, int]]:
        """For each of the teacher's pieces that goes on from `written`, what it has left to write, and its row."""
        pieces = self._sorted_teacher_pieces
        if written is None:
            return [(b" " + text, row) for text, row in pieces]

        first = bisect_left(pieces, (written + b"\0",))
        last = bisect_left(pieces, (written + b"\xff\xff",))
        return [(text[len(written) :], row) for text, row in pieces[first:last]]


# ----------------------------------------------------------------------------------------------------------------------
# Match the student's target tokens with a teacher's, by the text that each has written so far.

UNCOVERED = -1  # in place of a position, for a token that the teacher says nothing about

# These stand for <unk>. Neither byte occurs in UTF-8, so an <unk> matches nothing, not even the other model's.
_STUDENT_UNKNOWN = b"\xfe"
_TEACHER_UNKNOWN = b"\xff"


class _Decoded(NamedTuple):
    """A sentence as bytes, and the tokens that write any of it."""

    text: bytes
    offsets: list[int]  # where each of those tokens starts in the text
    positions: list[int]  # where each of them is among all the sentence's tokens


def align(buckets: Buckets, labels: Sequence[int], theirs: Sequence[int]) -> tuple[list[int], list[int]]:
    """For each of the student's `labels`, the teacher's position that predicts it, and the context there.

    `theirs` is the same sentence in the teacher's ids. A position counts only when the two gold tokens share a bucket,
    and the others are UNCOVERED. A context is a number from `Buckets.context`.
    """
    student, teacher = buckets.student, buckets.teacher
    student_side = _decode(student, labels, _STUDENT_UNKNOWN)
    teacher_side = _decode(teacher, theirs, _TEACHER_UNKNOWN)
    teacher_offsets = _offset_map(student_side.text, teacher_side.text)
    teacher_omits_space = student_side.text.startswith(b" ") and teacher_side.text[:1] not in (b" ", b"")

    positions = [UNCOVERED] * len(labels)
    contexts = [0] * len(labels)
    for offset, position in zip(student_side.offsets, student_side.positions, strict=True):
        at_omitted_space = offset == 0 and teacher_omits_space
        teacher_offset = 0 if at_omitted_space else teacher_offsets[offset]
        if teacher_offset == UNCOVERED:
            continue

        # Find the teacher's token that writes this byte, and the bucket of what that token has left to write.
        token = bisect_right(teacher_side.offsets, teacher_offset) - 1
        teacher_position = teacher_side.positions[token]
        row = theirs[teacher_position]
        piece = teacher.texts[row] or b""
        cut = teacher_offset - teacher_side.offsets[token]
        if at_omitted_space:
            bucket = buckets.bucket(b" " + piece)
        elif cut > 0:
            bucket = buckets.bucket(piece[cut:])
        else:
            bucket = buckets.of_teacher[row]

        if bucket != OTHER and bucket == buckets.of_student[labels[position]]:
            positions[position] = teacher_position
            contexts[position] = buckets.context(None if at_omitted_space else piece[:cut])

    if student.end in labels and teacher.end in theirs:
        positions[labels.index(student.end)] = theirs.index(teacher.end)
    return positions, contexts


def _decode(vocabulary: Vocabulary, ids: Sequence[int], unknown: bytes) -> _Decoded:
    """Spell out a sentence, with `unknown` for each <unk>."""
    text = b""
    offsets, positions = [], []
    for position, row in enumerate(ids):
        piece = unknown if row == vocabulary.unknown else vocabulary.texts[row]
        if piece:
            offsets.append(len(text))
            positions.append(position)
            text += piece
    return _Decoded(text, offsets, positions)


def _offset_map(student_text: bytes, teacher_text: bytes) -> Sequence[int]:
    """For each byte of the student's text, the offset of the same byte in the teacher's, or UNCOVERED.

    Differences in normalisation, and <unk>, cost only the bytes that they touch.
    """
    if student_text == teacher_text:
        return range(len(student_text))
    if student_text == b" " + teacher_text:
        return range(UNCOVERED, len(teacher_text))
    if teacher_text == b" " + student_text:
        return range(1, len(teacher_text))

    offsets = [UNCOVERED] * len(student_text)
    matcher = SequenceMatcher(None, student_text, teacher_text, autojunk=False)
    for student_start, teacher_start, size in matcher.get_matching_blocks():
        offsets[student_start : student_start + size] = range(teacher_start, teacher_start + size)
    return offsets
