"""The models that cut text into pieces, behind one interface: SentencePiece files and `tokenizers` pipelines."""

import json
from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import sentencepiece
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Tokenizer

SPACE = "▁"
ModelProto: Any = sentencepiece_model_pb2.ModelProto  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Pieces:
    """What a segmenter can emit. A score is a log-probability in Unigram, and minus the rank in BPE."""

    scores: dict[str, float] = field(default_factory=dict)
    merges: list[tuple[str, str]] = field(default_factory=list)

    def __or__(self, other: "Pieces") -> "Pieces":
        """The union. Our scores stand and our merges go first, so text without the other's pieces is cut as before."""
        scores = self.scores | {piece: score for piece, score in other.scores.items() if piece not in self.scores}
        return Pieces(scores, self.merges + other.merges)

    def only(self, kept: Container[str]) -> "Pieces":
        scores = {piece: score for piece, score in self.scores.items() if piece in kept}
        return Pieces(scores, [(a, b) for a, b in self.merges if a in scores and b in scores and a + b in scores])


class Segmenter(ABC):
    is_bpe: bool
    names: list[str]  # by the ids that `encode` returns, which need not be the model's
    reserved: set[str]  # control symbols and byte fallbacks
    pieces: Pieces

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> list[list[int]]: ...

    @abstractmethod
    def words(self, text: str) -> list[str]:
        """Normalised text in the pieces' own alphabet, cut wherever no piece may cross."""

    @abstractmethod
    def split(self, word: str) -> list[str]:
        """The pieces of one of those words."""

    @abstractmethod
    def with_pieces(self, pieces: Pieces) -> "Segmenter":
        """The same normalisation with other pieces."""


class SentencePieceSegmenter(Segmenter):
    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        self.proto = ModelProto.FromString(serialized)
        self.is_bpe = self.proto.trainer_spec.model_type == self.proto.trainer_spec.BPE
        self.names = [entry.piece for entry in self.proto.pieces]
        self.reserved = {entry.piece for entry in self.proto.pieces if entry.type != entry.NORMAL}
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=serialized)
        scores = {entry.piece: entry.score for entry in self.proto.pieces if entry.type == entry.NORMAL}
        # SentencePiece's BPE lists no merges: it joins any two neighbours that make a piece.
        splits = ((piece[:cut], piece[cut:]) for piece in scores if self.is_bpe for cut in range(1, len(piece)))
        self.pieces = Pieces(scores, [(a, b) for a, b in splits if a in scores and b in scores])

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self._processor.encode(list(texts), num_threads=1)

    def words(self, text: str) -> list[str]:
        first, *rest = self._processor.normalize(text).split(SPACE)
        return [first] * bool(first) + [SPACE + word for word in rest]

    @cached_property
    def _verbatim(self) -> Any:
        proto = ModelProto.FromString(self.serialized)
        spec = proto.normalizer_spec
        spec.precompiled_charsmap, spec.add_dummy_prefix, spec.remove_extra_whitespaces = b"", False, False
        return sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString())

    def split(self, word: str) -> list[str]:
        return self._verbatim.encode(word, out_type=str)

    def with_pieces(self, pieces: Pieces) -> "SentencePieceSegmenter":
        proto = ModelProto.FromString(self.serialized)
        del proto.pieces[:]
        if hasattr(proto, "self_test_data"):  # segmentations that older versions check at every load
            proto.ClearField("self_test_data")
        proto.pieces.extend(entry for entry in self.proto.pieces if entry.piece in self.reserved)
        for piece, score in pieces.scores.items():
            if piece not in self.reserved:
                proto.pieces.add(piece=piece, score=score)
        proto.trainer_spec.vocab_size = len(proto.pieces)
        return SentencePieceSegmenter(proto.SerializeToString())


class PipelineSegmenter(Segmenter):
    """`state` is the content of a tokenizer.json."""

    def __init__(self, state: dict[str, Any], reserved: set[str]) -> None:
        self.state: dict[str, Any] = state | {
            "added_tokens": [],
            "post_processor": None,
            "padding": None,
            "truncation": None,
        }
        self.reserved = reserved
        model = state["model"]
        self.is_bpe = model["type"] == "BPE"
        if self.is_bpe:
            self.names = [""] * (max(model["vocab"].values()) + 1)
            for piece, index in model["vocab"].items():
                self.names[index] = piece
            merges = [(a, b) for a, b in model["merges"]]
            ranks = {a + b: -float(rank) for rank, (a, b) in reversed(list(enumerate(merges, 1)))}
            scores = {piece: ranks.get(piece, 0.0) for piece in self.names if len(piece) == 1 or piece in ranks}
        else:
            self.names, merges, scores = [piece for piece, _ in model["vocab"]], [], dict(model["vocab"])
        self.pieces = Pieces({piece: score for piece, score in scores.items() if piece not in reserved}, merges)
        self._pipeline = Tokenizer.from_str(json.dumps(self.state))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [row.ids for row in self._pipeline.encode_batch_fast(list(texts), add_special_tokens=False)]

    @cached_property
    def _stages(self) -> tuple[Any, Any, Any]:
        return self._pipeline.normalizer, self._pipeline.pre_tokenizer, self._pipeline.model

    def words(self, text: str) -> list[str]:
        normalizer, splitter, _ = self._stages
        return [word for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text) if normalizer else text)]

    def split(self, word: str) -> list[str]:
        return [token.value for token in self._stages[2].tokenize(word)]

    def with_pieces(self, pieces: Pieces) -> "PipelineSegmenter":
        names = [*sorted(self.reserved), *(piece for piece in pieces.scores if piece not in self.reserved)]
        return PipelineSegmenter({**self.state, "model": self.model_state(pieces, names)}, self.reserved)

    def model_state(self, pieces: Pieces, names: Sequence[str]) -> dict[str, Any]:
        """The `model` entry of a tokenizer.json whose ids follow `names`."""
        model = self.state["model"]
        if self.is_bpe:
            return {**model, "vocab": {piece: index for index, piece in enumerate(names)}, "merges": pieces.merges}
        scores = {piece: score for piece, score in model["vocab"] if piece in self.reserved} | pieces.scores
        unk = None if model["unk_id"] is None else names.index(self.names[model["unk_id"]])
        return {**model, "vocab": [(piece, scores.get(piece, 0.0)) for piece in names], "unk_id": unk}
