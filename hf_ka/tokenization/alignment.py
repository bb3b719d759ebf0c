"""Match the student's target tokens with a teacher's, by the text that each has written so far."""

from bisect import bisect_right
from collections.abc import Sequence
from difflib import SequenceMatcher

from hf_ka.tokenization.buckets import OTHER, Buckets, Vocabulary

UNCOVERED = -1


def _spell(vocabulary: Vocabulary, ids: Sequence[int], unknown: bytes) -> tuple[bytes, list[int], list[int]]:
    """The text, and for each token that writes any of it, its offset and its place in `ids`."""
    text, offsets, places = b"", [], []
    for place, row in enumerate(ids):
        if piece := unknown if row == vocabulary.unknown else vocabulary.texts[row]:
            offsets.append(len(text))
            places.append(place)
            text += piece
    return text, offsets, places


def _offset_map(ours: bytes, theirs: bytes) -> Sequence[int]:
    """For each byte of our text, the same byte in theirs. Normalisation and <unk> cost only the bytes they touch."""
    if ours == theirs:
        return range(len(ours))
    if ours == b" " + theirs:
        return range(-1, len(theirs))
    if theirs == b" " + ours:
        return range(1, len(theirs))
    mapped = [UNCOVERED] * len(ours)
    for start, other, size in SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks():
        mapped[start : start + size] = range(other, other + size)
    return mapped


def align(buckets: Buckets, labels: Sequence[int], theirs: Sequence[int]) -> tuple[list[int], list[int]]:
    """For each of the student's `labels`, the teacher's position that predicts it, and the context there.

    A position counts when the two gold tokens share a bucket; others are UNCOVERED.
    """
    student, teacher = buckets.student, buckets.teacher
    # Neither byte occurs in UTF-8, so an <unk> matches nothing.
    text, offsets, places = _spell(student, labels, b"\xfe")
    their_text, their_offsets, their_places = _spell(teacher, theirs, b"\xff")
    mapped = _offset_map(text, their_text)
    positions, contexts = [UNCOVERED] * len(labels), [0] * len(labels)
    for offset, place in zip(offsets, places, strict=True):
        spaceless = offset == 0 and text[:1] == b" " and their_text[:1] not in (b" ", b"")
        there = 0 if spaceless else mapped[offset]
        if there == UNCOVERED:
            continue
        token = bisect_right(their_offsets, there) - 1
        row, cut = theirs[their_places[token]], there - their_offsets[token]
        piece = teacher.texts[row] or b""
        if spaceless:
            bucket = buckets.bucket(b" " + piece)
        else:
            bucket = buckets.bucket(piece[cut:]) if cut else buckets.of_teacher[row]
        if bucket != OTHER and bucket == buckets.of_student[labels[place]]:
            positions[place] = their_places[token]
            contexts[place] = buckets.context(None if spaceless else piece[:cut])
    if student.end in labels and teacher.end in theirs:
        positions[labels.index(student.end)] = theirs.index(teacher.end)
    return positions, contexts
