"""Segmenters, the part of a tokenizer that cuts text into pieces: one interface to SentencePiece and `tokenizers`."""

import base64
import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple, TypedDict, cast

import numpy as np
from google.protobuf.message import Message
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer
from transformers.convert_slow_tokenizer import import_protobuf

from hf_ka.files import JsonObject

SPACE = "▁"  # SentencePiece's mark for a space

Merge = tuple[str, str]  # the two parents that BPE joins into a longer piece


@dataclass(frozen=True)
class Pieces:
    """What a segmenter can emit. A score is a log-probability in Unigram, and minus the rank in BPE."""

    scores: dict[str, float] = field(default_factory=dict)
    merges: list[Merge] = field(default_factory=list)

    def __or__(self, other: "Pieces") -> "Pieces":
        """The union. Our scores stand and our merges go first, so text without the other's pieces is cut as before."""
        added = {piece: score for piece, score in other.scores.items() if piece not in self.scores}
        return Pieces(self.scores | added, self.merges + other.merges)

    def only(self, kept: Container[str]) -> "Pieces":
        """The pieces that are in `kept`, and the merges that need no others."""
        scores = {piece: score for piece, score in self.scores.items() if piece in kept}
        merges = [
            (left, right)
            for left, right in self.merges
            if left in scores and right in scores and left + right in scores
        ]
        return Pieces(scores, merges)


class Segmenter(ABC):
    """A Unigram or BPE model with its normalisation, whichever library runs it."""

    is_bpe: bool
    names: list[str]  # the piece of each id that `encode` returns; these ids need not be the model's
    reserved: set[str]  # control symbols and byte fallbacks
    pieces: Pieces  # all but the reserved ones
    charsmap: bytes  # SentencePiece's compiled rules of normalisation; empty if there are none

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text as indices into `names`, without special tokens."""

    @abstractmethod
    def words(self, text: str) -> list[str]:
        """Normalised text in the pieces' own alphabet, cut wherever no piece may cross."""

    @abstractmethod
    def split(self, word: str) -> list[str]:
        """The pieces of one of those words."""

    @abstractmethod
    def with_pieces(self, pieces: Pieces) -> "Segmenter":
        """A segmenter with the same normalisation and other pieces."""

    @abstractmethod
    def with_charsmap(self, charsmap: bytes) -> "Segmenter":
        """A segmenter with the same pieces, and these rules in the place of those that it has."""


class Counts(NamedTuple):
    """How often each piece occurs in a text, and how many sentences the text has."""

    pieces: dict[str, int]  # only those that occur
    sentences: int


def count_pieces(segmenter: Segmenter, batches: Iterable[Sequence[str]]) -> Counts:
    """Cut batches of sentences with `segmenter`, and count the pieces. The memory depends on the vocabulary alone."""
    totals = np.zeros(len(segmenter.names), dtype=np.int64)
    sentences = 0
    for batch in batches:
        ids = np.fromiter(chain.from_iterable(segmenter.encode(batch)), dtype=np.int64)
        np.add.at(totals, ids, 1)
        sentences += len(batch)

    pieces = {segmenter.names[index]: int(totals[index]) for index in np.flatnonzero(totals)}
    return Counts(pieces, sentences)


# ----------------------------------------------------------------------------------------------------------------------
# The segmenter of tokenizers that keep a SentencePiece file: Marian's and M2M100's.

ModelProto = import_protobuf().ModelProto


class SentencePieceSegmenter(Segmenter):
    """`serialized` is the content of a SentencePiece model file."""

    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        self.proto = ModelProto.FromString(serialized)
        self._processor = SentencePieceProcessor(model_proto=serialized)

        self.is_bpe = self.proto.trainer_spec.model_type == self.proto.trainer_spec.BPE
        self.names = [entry.piece for entry in self.proto.pieces]
        self.reserved = {entry.piece for entry in self.proto.pieces if entry.type != entry.NORMAL}

        scores = {entry.piece: entry.score for entry in self.proto.pieces if entry.type == entry.NORMAL}
        merges = _implied_merges(scores) if self.is_bpe else []
        self.pieces = Pieces(scores, merges)
        self.charsmap = self.proto.normalizer_spec.precompiled_charsmap

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return self._processor.encode(list(texts), num_threads=1)

    def words(self, text: str) -> list[str]:
        before_first_space, *rest = self._processor.normalize(text).split(SPACE)
        words = [SPACE + word for word in rest]
        if before_first_space:
            words.insert(0, before_first_space)
        return words

    def split(self, word: str) -> list[str]:
        return self._verbatim_processor.encode(word, out_type=str)

    def with_pieces(self, pieces: Pieces) -> "SentencePieceSegmenter":
        proto = self._proto_to_edit()
        del proto.pieces[:]
        proto.pieces.extend(entry for entry in self.proto.pieces if entry.piece in self.reserved)
        for piece, score in pieces.scores.items():
            if piece not in self.reserved:
                proto.pieces.add(piece=piece, score=score)

        proto.trainer_spec.vocab_size = len(proto.pieces)
        return SentencePieceSegmenter(proto.SerializeToString())

    def with_charsmap(self, charsmap: bytes) -> "SentencePieceSegmenter":
        proto = self._proto_to_edit()
        proto.normalizer_spec.precompiled_charsmap = charsmap
        proto.normalizer_spec.name = "user_defined"
        return SentencePieceSegmenter(proto.SerializeToString())

    def _proto_to_edit(self) -> Message:
        proto = ModelProto.FromString(self.serialized)
        if hasattr(proto, "self_test_data"):  # segmentations that older versions check at every load
            proto.ClearField("self_test_data")
        return proto

    @cached_property
    def _verbatim_processor(self) -> SentencePieceProcessor:
        """The same model without its normalisation, for words that have been through it already."""
        proto = ModelProto.FromString(self.serialized)
        proto.normalizer_spec.precompiled_charsmap = b""
        proto.normalizer_spec.add_dummy_prefix = False
        proto.normalizer_spec.remove_extra_whitespaces = False
        return SentencePieceProcessor(model_proto=proto.SerializeToString())


def _implied_merges(pieces: Collection[str]) -> list[Merge]:
    """SentencePiece's BPE lists no merges: it joins any two neighbours that make a piece."""
    merges = []
    for piece in pieces:
        for cut in range(1, len(piece)):
            left, right = piece[:cut], piece[cut:]
            if left in pieces and right in pieces:
                merges.append((left, right))
    return merges


# ----------------------------------------------------------------------------------------------------------------------
# The segmenter of tokenizers that are a `tokenizers` pipeline, kept in a tokenizer.json.


class BpeState(TypedDict):
    """The keys that we edit in the `model` entry of a BPE tokenizer.json. Any others are passed on."""

    type: Literal["BPE"]
    vocab: dict[str, int]
    merges: list[Merge]


class UnigramState(TypedDict):
    """The same for Unigram."""

    type: Literal["Unigram"]
    vocab: list[tuple[str, float]]
    unk_id: int | None


ModelState = BpeState | UnigramState


class PipelineSegmenter(Segmenter):
    """`pipeline` is the content of a tokenizer.json, and `model` takes the place of its `model` entry."""

    def __init__(self, pipeline: JsonObject, model: ModelState, reserved: set[str]) -> None:
        self._pipeline = pipeline
        self._model = model
        self.reserved = reserved
        self.is_bpe = model["type"] == "BPE"

        if model["type"] == "BPE":
            self.names = _names_by_id(model["vocab"])
            merges = [(left, right) for left, right in model["merges"]]
            scores = _bpe_scores(self.names, merges)
        else:
            self.names = [piece for piece, _ in model["vocab"]]
            merges = []
            scores = dict(model["vocab"])
        self.pieces = Pieces({piece: score for piece, score in scores.items() if piece not in reserved}, merges)

        rules = _compiled_rules(pipeline)
        self.charsmap = base64.b64decode(rules["precompiled_charsmap"]) if rules else b""

        # Only the steps that cut text are wanted.
        bare = pipeline | {
            "model": model,
            "added_tokens": [],
            "post_processor": None,
            "padding": None,
            "truncation": None,
        }
        self._tokenizer = Tokenizer.from_str(json.dumps(bare))
        self._normalizer = self._tokenizer.normalizer
        self._pre_tokenizer = self._tokenizer.pre_tokenizer
        self._subword_model = self._tokenizer.model

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        encodings = self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def words(self, text: str) -> list[str]:
        if self._normalizer:
            text = self._normalizer.normalize_str(text)
        return [word for word, _ in self._pre_tokenizer.pre_tokenize_str(text)]

    def split(self, word: str) -> list[str]:
        return [token.value for token in self._subword_model.tokenize(word)]

    def with_pieces(self, pieces: Pieces) -> "PipelineSegmenter":
        names = sorted(self.reserved) + [piece for piece in pieces.scores if piece not in self.reserved]
        return PipelineSegmenter(self._pipeline, self.model_state(pieces, names), self.reserved)

    def with_charsmap(self, charsmap: bytes) -> "PipelineSegmenter":
        pipeline = self._pipeline | {"normalizer": copy.deepcopy(self.normalizer_state)}
        rules = _compiled_rules(pipeline)
        assert rules is not None
        rules["precompiled_charsmap"] = base64.b64encode(charsmap).decode()
        return PipelineSegmenter(pipeline, self._model, self.reserved)

    @property
    def normalizer_state(self) -> object:
        """The `normalizer` entry of the tokenizer.json."""
        return self._pipeline["normalizer"]

    def model_state(self, pieces: Pieces, names: Sequence[str]) -> ModelState:
        """The `model` entry of a tokenizer.json that has these pieces, and whose ids follow `names`."""
        model = self._model.copy()
        if model["type"] == "BPE":
            model["vocab"] = {piece: index for index, piece in enumerate(names)}
            model["merges"] = pieces.merges
            return model

        reserved_scores = {piece: score for piece, score in model["vocab"] if piece in self.reserved}
        scores = reserved_scores | pieces.scores
        model["vocab"] = [(piece, scores.get(piece, 0.0)) for piece in names]
        if model["unk_id"] is not None:
            model["unk_id"] = names.index(self.names[model["unk_id"]])
        return model


def _compiled_rules(pipeline: JsonObject) -> dict[str, str] | None:
    """The step of the normaliser that holds SentencePiece's rules. No other step outlasts loading in every class."""
    normalizer = cast(JsonObject, pipeline["normalizer"] or {})
    steps = cast(list[dict[str, str]], normalizer.get("normalizers", [normalizer]))
    return next((step for step in steps if step.get("precompiled_charsmap")), None)


def _names_by_id(ids: dict[str, int]) -> list[str]:
    """The piece of each id, and an empty string for an id that has none."""
    names = [""] * (max(ids.values()) + 1)
    for piece, index in ids.items():
        names[index] = piece
    return names


def _bpe_scores(names: Sequence[str], merges: Sequence[Merge]) -> dict[str, float]:
    """Score the pieces that BPE can emit: 0 for a character, and otherwise minus the rank of its first merge."""
    merged: dict[str, float] = {}
    for rank, (left, right) in enumerate(merges, 1):
        merged.setdefault(left + right, -float(rank))
    return {piece: merged.get(piece, 0.0) for piece in names if len(piece) == 1 or piece in merged}
