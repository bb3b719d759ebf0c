"""Match the student's target tokens with a teacher's, by the text that each has written so far."""

from bisect import bisect_right
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from hf_ka.tokenization.buckets import OTHER, Buckets, Vocabulary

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
