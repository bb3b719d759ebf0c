"""Read any supported tokenizer as tables of ids and the segmenters that feed them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

import torch
from sentencepiece import SentencePieceProcessor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError
from hf_ka.models.directions import is_marian
from hf_ka.tokenization.vocabulary.id_settings import ids_in_settings
from hf_ka.tokenization.vocabulary.pipeline_segmenter import PipelineSegmenter
from hf_ka.tokenization.vocabulary.segmenters import Segmenter
from hf_ka.tokenization.vocabulary.sentencepiece_segmenter import SentencePieceSegmenter

# Indices into a tokenizer's list of tables. Most tokenizers have one table, which is both.
SOURCE_TABLE = 0
TARGET_TABLE = -1

USE_SUPPORTED_TOKENIZER = "Use a model with a Marian, T5, M2M100, NLLB, mBART or byte-level BPE tokenizer."
_TAG_OR_BYTE = re.compile(r">>.+<<|<0x[0-9A-F]{2}>")


class Side(StrEnum):
    """Which sentences of a pair a segmenter cuts."""

    SOURCE = "source"
    TARGET = "target"
    BOTH = "both"

    def covers(self, side: "Side") -> bool:
        return self in (side, Side.BOTH)


@dataclass
class Table:
    """One numbering of pieces, and the segmenters that use it.

    Most tokenizers have one table with one segmenter. Marian may have two segmenters for a joint table, or two tables.
    """

    ids: dict[str, int]
    segmenters: Mapping[Side, Segmenter]
    pinned: set[str]  # pieces that are never evicted
    prefixes: tuple[str, ...] = ()  # these go before source sentences, and must be cut as before
    embeddings: torch.Tensor | None = None  # the model's input rows, by id
    in_use: set[str] = field(default_factory=set)  # by languages that an earlier surgery added; they stay too

    def characters_of(self, side: Side) -> set[str]:
        """The characters that one segmenter can emit, and that have a row."""
        segmenter = self.segmenters[side]
        pieces = [*segmenter.pieces.scores, *segmenter.reserved]
        return {piece for piece in pieces if len(piece) == 1 and piece in self.ids}


def is_m2m100(tokenizer: PreTrainedTokenizerBase) -> bool:
    return hasattr(tokenizer, "lang_token_to_id") and hasattr(tokenizer, "sp_model")


def read_tables(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> list[Table]:
    """The tokenizer's tables: the source table first and the target table last."""
    added_tokens = dict(tokenizer.get_added_vocab())
    if is_marian(tokenizer):
        tables = _marian_tables(tokenizer)
    elif is_m2m100(tokenizer):
        added_tokens |= tokenizer.lang_token_to_id
        segmenter = _read_sentencepiece(tokenizer, tokenizer.sp_model)
        tables = [_table(tokenizer.encoder | added_tokens, {Side.BOTH: segmenter})]
    else:
        tables = [_table(tokenizer.get_vocab(), {Side.BOTH: _read_pipeline(tokenizer)})]

    named_ids = ids_in_settings(model) | set(added_tokens.values())
    for table in tables:
        table.pinned.update(piece for piece, index in table.ids.items() if index in named_ids or piece in added_tokens)
    return tables


def _table(ids: Mapping[str, int], segmenters: Mapping[Side, Segmenter]) -> Table:
    """A table in which the tags, the byte fallbacks and the segmenters' control symbols are pinned."""
    reserved = {piece for segmenter in segmenters.values() for piece in segmenter.reserved}
    pinned = {piece for piece in ids if piece in reserved or _TAG_OR_BYTE.fullmatch(piece)}
    return Table(sorted_by_id(ids), segmenters, pinned)


def sorted_by_id(ids: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(ids.items(), key=lambda item: item[1]))


def _marian_tables(tokenizer: PreTrainedTokenizerBase) -> list[Table]:
    source = _read_sentencepiece(tokenizer, tokenizer.spm_source)
    target = _read_sentencepiece(tokenizer, tokenizer.spm_target)
    ids = tokenizer.get_vocab()

    if tokenizer.separate_vocabs:
        return [_table(ids, {Side.SOURCE: source}), _table(tokenizer.target_encoder, {Side.TARGET: target})]
    if source.serialized == target.serialized:
        return [_table(ids, {Side.BOTH: source})]
    return [_table(ids, {Side.SOURCE: source, Side.TARGET: target})]


def _read_sentencepiece(
    tokenizer: PreTrainedTokenizerBase, processor: SentencePieceProcessor
) -> SentencePieceSegmenter:
    segmenter = SentencePieceSegmenter(processor.serialized_model_proto())

    spec = segmenter.proto.trainer_spec
    if spec.model_type not in (spec.UNIGRAM, spec.BPE) or spec.treat_whitespace_as_suffix:
        raise _unsupported(tokenizer, "its SentencePiece model is neither Unigram nor BPE with leading spaces")
    return segmenter


def _read_pipeline(tokenizer: PreTrainedTokenizerBase) -> PipelineSegmenter:
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise _unsupported(tokenizer, "it has no subword model that can be edited")
    pipeline = json.loads(tokenizer.backend_tokenizer.to_str())

    model = pipeline["model"]
    if model["type"] not in ("Unigram", "BPE"):
        raise _unsupported(tokenizer, f"it is a {model['type']} model")
    if model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
        raise _unsupported(tokenizer, "its pieces carry marks for the middle or the end of a word")

    pre_tokenizer = json.dumps(pipeline["pre_tokenizer"])  # as text, since its steps can be nested
    is_byte_level_bpe = model["type"] == "BPE" and "ByteLevel" in pre_tokenizer
    if "Metaspace" not in pre_tokenizer and not is_byte_level_bpe:
        raise _unsupported(tokenizer, "it marks spaces neither with ▁ nor as bytes")

    ids = tokenizer.get_vocab()
    if sorted(ids.values()) != list(range(len(ids))):
        raise _unsupported(tokenizer, "its ids have gaps or repeats")

    reserved = set(tokenizer.get_added_vocab()) | {piece for piece in ids if _TAG_OR_BYTE.fullmatch(piece)}
    return PipelineSegmenter(pipeline, model, reserved)


def _unsupported(tokenizer: PreTrainedTokenizerBase, reason: str) -> HfKaError:
    name = type(tokenizer).__name__
    return HfKaError(f"The vocabulary of this {name} cannot be substituted: {reason}. {USE_SUPPORTED_TOKENIZER}")
