"""What two target vocabularies have in common: every piece, or buckets of pieces with a shared prefix."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np
from transformers.convert_slow_tokenizer import bytes_to_unicode

OTHER, END = 0, 1
_BYTES = {character: byte for byte, character in bytes_to_unicode().items()}


@dataclass(frozen=True)
class Vocabulary:
    """A model's output rows as text. Bytes, since a byte-level piece can end inside a character."""

    ids: dict[str, int]
    texts: list[bytes | None]  # None for special tokens and spare rows
    emitted: frozenset[bytes]  # what the target tokenizer can produce; half of a joint Marian vocabulary is not
    end: int
    unknown: int | None

    @classmethod
    def of(cls, tokenizer: Any, rows: int) -> "Vocabulary":
        ids = dict(getattr(tokenizer, "target_encoder", None) or tokenizer.get_vocab())
        added = getattr(tokenizer, "added_tokens_decoder", {}).values()
        special = {*tokenizer.all_special_tokens, *(token.content for token in added if token.special)}
        decoder = getattr(getattr(tokenizer, "backend_tokenizer", None), "decoder", None)
        byte_level = "ByteLevel" in str(decoder)
        texts: list[bytes | None] = [None] * rows
        for piece, row in ids.items():
            if row < rows and piece not in special and not re.fullmatch(r">>.+<<", piece):
                texts[row] = _text(piece, byte_level)
        emitted = {text for text in texts if text}
        if spm := getattr(tokenizer, "spm_target", None):
            emitted &= {_text(spm.id_to_piece(row), False) for row in range(len(spm))}
        return cls(ids, texts, frozenset(emitted), ids[tokenizer.eos_token], ids.get(tokenizer.unk_token))


def _text(piece: str, byte_level: bool) -> bytes:
    if byte_level and all(character in _BYTES for character in piece):
        return bytes(_BYTES[character] for character in piece)
    if re.fullmatch(r"<0x[0-9A-F]{2}>", piece):
        return bytes([int(piece[3:5], 16)])
    return piece.replace("▁", " ").encode()


def matching_rows(student: dict[str, int], teacher: dict[str, int], rows: int) -> np.ndarray:
    """For each of the student's rows, the teacher's row with the same piece, or -1."""
    matched = np.full(rows, -1)
    for piece, row in student.items():
        if row < rows:
            matched[row] = teacher.get(piece, -1)
    return matched


class Buckets:
    """Anchors are the pieces that both sides can emit, and every piece belongs to its longest anchor prefix."""

    def __init__(self, student: Vocabulary, teacher: Vocabulary) -> None:
        self.student, self.teacher = student, teacher
        self.anchors = [b"<other>", b"</s>", *sorted(student.emitted & teacher.emitted)]
        self._index = {text: bucket for bucket, text in enumerate(self.anchors) if bucket > END}
        self.of_student, self.of_teacher = self._assign(student), self._assign(teacher)
        self._sorted = sorted((text, row) for row, text in enumerate(teacher.texts) if text)
        self._contexts: dict[bytes | None, int] = {b"": 0}

    def __len__(self) -> int:
        return len(self.anchors)

    def bucket(self, text: bytes) -> int:
        return next((self._index[text[:n]] for n in range(len(text), 0, -1) if text[:n] in self._index), OTHER)

    def _assign(self, vocabulary: Vocabulary) -> np.ndarray:
        buckets = np.array([self.bucket(text or b"") for text in vocabulary.texts])
        buckets[vocabulary.end] = END
        return buckets

    def context(self, written: bytes | None) -> int:
        """The number of a place inside a teacher's token, of which `written` is out.

        None is the start of a sentence for a teacher that omits the leading space which the student writes.
        """
        return self._contexts.setdefault(written, len(self._contexts))

    def context_tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Per context, the teacher's pieces that continue it and their buckets, as `BucketHead` takes them."""
        offsets, rows, buckets = [0, 0], [], []
        for written in list(self._contexts)[1:]:
            if written is None:
                rests = [(b" " + text, row) for text, row in self._sorted]
            else:
                first, last = (bisect_left(self._sorted, (written + tail,)) for tail in (b"\0", b"\xff\xff"))
                rests = [(text[len(written) :], row) for text, row in self._sorted[first:last]]
            rows += [row for _, row in rests]
            buckets += [self.bucket(rest) for rest, _ in rests]
            offsets.append(len(rows))
        return np.array(offsets), np.array(rows, dtype=np.int64), np.array(buckets, dtype=np.int64)
