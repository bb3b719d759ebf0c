"""The segmenter of tokenizers that are a `tokenizers` pipeline, kept in a tokenizer.json."""

import base64
import copy
import json
from collections.abc import Sequence
from typing import Literal, TypedDict, cast

from tokenizers import Tokenizer

from hf_ka.files import JsonObject
from hf_ka.tokenization.vocabulary.segmenters import Merge, Pieces, Segmenter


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
