"""Read any supported tokenizer as tables of ids and the segmenters that feed them, and describe a change to one."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import torch
from sentencepiece import SentencePieceProcessor
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError
from hf_ka.models.directions import is_marian
from hf_ka.tokenization.segmenters import Pieces, PipelineSegmenter, Segmenter, SentencePieceSegmenter

# Indices into a tokenizer's list of tables. Most tokenizers have one table, which is both.
SOURCE_TABLE = 0
TARGET_TABLE = -1

USE_SUPPORTED_TOKENIZER = "Use a model with a Marian, T5, M2M100, NLLB, mBART or byte-level BPE tokenizer."
_TAG_OR_BYTE = re.compile(r">>.+<<|<0x[0-9A-F]{2}>")


class PairSide(StrEnum):
    """Which sentences of a pair a segmenter cuts."""

    SOURCE = "source"
    TARGET = "target"
    BOTH = "both"

    def covers(self, side: "PairSide") -> bool:
        return self in (side, PairSide.BOTH)


@dataclass
class Table:
    """One numbering of pieces, and the segmenters that use it.

    Most tokenizers have one table with one segmenter. Marian may have two segmenters for a joint table, or two tables.
    """

    ids: dict[str, int]
    segmenters: Mapping[PairSide, Segmenter]
    pinned: set[str]  # pieces that are never evicted
    prefixes: tuple[str, ...] = ()  # these go before source sentences, and must be cut as before
    embeddings: torch.Tensor | None = None  # the model's input rows, by id
    in_use: set[str] = field(default_factory=set)  # by languages that an earlier surgery added; they stay too

    def characters_of(self, side: PairSide) -> set[str]:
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
        tables = [_table(tokenizer.encoder | added_tokens, {PairSide.BOTH: segmenter})]
    else:
        tables = [_table(tokenizer.get_vocab(), {PairSide.BOTH: _read_pipeline(tokenizer)})]

    named_ids = ids_in_settings(model) | set(added_tokens.values())
    for table in tables:
        table.pinned.update(piece for piece, index in table.ids.items() if index in named_ids or piece in added_tokens)
    return tables


def _table(ids: Mapping[str, int], segmenters: Mapping[PairSide, Segmenter]) -> Table:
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
        return [_table(ids, {PairSide.SOURCE: source}), _table(tokenizer.target_encoder, {PairSide.TARGET: target})]
    if source.serialized == target.serialized:
        return [_table(ids, {PairSide.BOTH: source})]
    return [_table(ids, {PairSide.SOURCE: source, PairSide.TARGET: target})]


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


# ----------------------------------------------------------------------------------------------------------------------
# A change to one table: the pieces that come and go, and the ids that all pieces have afterwards.


class Swap(NamedTuple):
    """A new piece, and the old piece that makes room for it."""

    added: str
    evicted: str


@dataclass
class TablePlan:
    """What a strategy decides for one table."""

    added: list[str]
    evicted: list[str]
    pieces: dict[PairSide, Pieces]  # of each segmenter afterwards
    expected_unchanged: float | None = None  # the share of unseen old-language sentences that keep their ids

    @classmethod
    def of_swaps(cls, table: Table, swaps: Sequence[Swap], available: Mapping[PairSide, Pieces]) -> "TablePlan":
        """The plan that makes these swaps. Each segmenter gets those of its `available` pieces that have a row."""
        added = [swap.added for swap in swaps]
        evicted = [swap.evicted for swap in swaps]
        with_rows = {*table.ids, *added}.difference(evicted)
        return cls(added, evicted, {side: pieces.only(with_rows) for side, pieces in available.items()})


@dataclass(frozen=True)
class TableEdit:
    """A table, the plan for it, and its ids once the plan is carried out."""

    table: Table
    plan: TablePlan
    new_ids: dict[str, int]  # in the order of the ids

    def moved_ids(self) -> dict[int, int]:
        """From the old id of each kept piece to its new id, which is mostly the same."""
        return {index: self.new_ids[piece] for piece, index in self.table.ids.items() if piece in self.new_ids}

    @cached_property
    def new_segmenters(self) -> dict[PairSide, Segmenter]:
        """They cut text as the new tokenizer does."""
        return {side: old.with_pieces(self.plan.pieces[side]) for side, old in self.table.segmenters.items()}


def assign_ids(table: Table, plan: TablePlan, tokenizer: PreTrainedTokenizerBase) -> TableEdit:
    """Give the new pieces the ids of the evicted ones. Any more are put at the end of the ordinary pieces."""
    evicted = set(plan.evicted)
    freed_ids = sorted(table.ids[piece] for piece in evicted)
    ids = {piece: index for piece, index in table.ids.items() if piece not in evicted}
    ids.update(zip(plan.added, freed_ids, strict=False))

    extra_pieces = plan.added[len(freed_ids) :]
    first_extra_id = _first_extra_id(table, tokenizer)
    for piece, index in ids.items():
        if index >= first_extra_id:
            ids[piece] = index + len(extra_pieces)
    for index, piece in enumerate(extra_pieces, first_extra_id):
        ids[piece] = index

    return TableEdit(table, plan, sorted_by_id(ids))


def _first_extra_id(table: Table, tokenizer: PreTrainedTokenizerBase) -> int:
    """Where a table grows. The pieces from this id on move up."""
    if is_m2m100(tokenizer):
        return len(tokenizer.encoder)  # it numbers its languages from the end of vocab.json

    if is_marian(tokenizer) and not tokenizer.separate_vocabs:
        last_id = len(tokenizer.encoder) - 1
        if tokenizer.pad_token_id == last_id:
            return last_id  # CTranslate2 takes the last row for <pad>, so it must stay last
        return last_id + 1

    return max(table.ids.values()) + 1


# ----------------------------------------------------------------------------------------------------------------------
# The settings of a model that name ids, such as `pad_token_id` and `bad_words_ids`.

_ID_SETTING = re.compile(r".*(_token_ids?|suppress_tokens|_words_ids)|sequence_bias|forced_decoder_ids")


class _Setting(NamedTuple):
    config: PreTrainedConfig | GenerationConfig
    name: str
    value: object  # an id, nested lists of ids, or a dict with ids in its keys


def ids_in_settings(model: PreTrainedModel) -> set[int]:
    """Every id that the model's config or generation config names."""
    return {index for setting in _id_settings(model) for index in _ids_in(setting.value)}


def move_id_settings(model: PreTrainedModel, moved_ids: Mapping[int, int]) -> None:
    """Make each setting name the same pieces as before, by their new ids."""
    for config, name, value in _id_settings(model):
        setattr(config, name, _with_moved_ids(value, moved_ids))


def _id_settings(model: PreTrainedModel) -> Iterator[_Setting]:
    for config in (model.config, model.generation_config):
        for name, value in list(vars(config).items()):
            if value is not None and _ID_SETTING.fullmatch(name):
                yield _Setting(config, name, value)


def _ids_in(value: object) -> Iterator[int]:
    if isinstance(value, int):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value:
            yield from _ids_in(item)


def _with_moved_ids(value: object, moved_ids: Mapping[int, int]) -> object:
    if isinstance(value, int):
        return moved_ids.get(value, value)
    if isinstance(value, list | tuple):
        return type(value)(_with_moved_ids(item, moved_ids) for item in value)
    if isinstance(value, dict):
        return {_with_moved_ids(key, moved_ids): item for key, item in value.items()}
    return value
