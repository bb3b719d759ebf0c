"""Read any supported tokenizer as tables of ids and the segmenters that feed them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hf_ka.errors import HfKaError
from hf_ka.models.directions import is_marian
from hf_ka.tokenization.segmenters import Pieces, PipelineSegmenter, Segmenter, SentencePieceSegmenter

_MARKER = re.compile(r">>.+<<|<0x[0-9A-F]{2}>")
_ID_SETTING = re.compile(r".*(_token_ids?|suppress_tokens|_words_ids)")


@dataclass
class Table:
    """One numbering of pieces. Marian has two segmenters for a joint table, or two tables."""

    ids: dict[str, int]
    segmenters: dict[str, Segmenter]  # by side: "source" and "target", or "both"
    pinned: set[str]  # never evicted
    prefixes: tuple[str, ...] = ()  # go before source sentences, and must be cut as before
    embeddings: Any = None  # the model's input rows, by id


@dataclass
class Plan:
    """What a strategy decides for one table."""

    added: list[str]
    evicted: list[str]
    pieces: dict[str, Pieces]  # of each segmenter afterwards
    expected_unchanged: float | None = None

    @classmethod
    def of_trades(cls, table: Table, trades: Sequence[tuple[str, str]], offered: Mapping[str, Pieces]) -> "Plan":
        """Each trade is (newcomer, victim). A segmenter keeps what it is `offered` as far as the table has rows."""
        added, evicted = [new for new, _ in trades], [old for _, old in trades]
        kept = {*table.ids, *added}.difference(evicted)
        return cls(added, evicted, {side: pieces.only(kept) for side, pieces in offered.items()})


def is_m2m100(tokenizer: Any) -> bool:
    return hasattr(tokenizer, "lang_token_to_id") and hasattr(tokenizer, "sp_model")


def id_settings(model: Any) -> Iterator[tuple[Any, str, Any]]:
    """(config, name, value) for each setting that names ids. The value is an id or nested lists of them."""
    for config in (model.config, model.generation_config):
        for name, value in list(vars(config).items()):
            if value is not None and (_ID_SETTING.fullmatch(name) or name in ("sequence_bias", "forced_decoder_ids")):
                yield config, name, value


def _ids_in(value: Any) -> Iterator[int]:
    if isinstance(value, int):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value:
            yield from _ids_in(item)


def read_tables(model: Any, tokenizer: Any) -> list[Table]:
    """The source table first and the target table last; most tokenizers have just one."""
    added = dict(tokenizer.get_added_vocab())
    layout: list[tuple[dict[str, int], dict[str, Segmenter]]]
    if is_marian(tokenizer):
        source, target = (_sentencepiece(tokenizer, spm) for spm in (tokenizer.spm_source, tokenizer.spm_target))
        if tokenizer.separate_vocabs:
            layout = [(tokenizer.get_vocab(), {"source": source}), (dict(tokenizer.target_encoder), {"target": target})]
        elif source.serialized == target.serialized:
            layout = [(tokenizer.get_vocab(), {"both": source})]
        else:
            layout = [(tokenizer.get_vocab(), {"source": source, "target": target})]
    elif is_m2m100(tokenizer):
        added |= tokenizer.lang_token_to_id
        layout = [(tokenizer.encoder | added, {"both": _sentencepiece(tokenizer, tokenizer.sp_model)})]
    else:
        layout = [(tokenizer.get_vocab(), {"both": _pipeline(tokenizer)})]
    named = {index for _, _, value in id_settings(model) for index in _ids_in(value)} | set(added.values())
    tables = []
    for ids, segmenters in layout:
        reserved = set(added).union(*(segmenter.reserved for segmenter in segmenters.values()))
        pinned = {piece for piece, i in ids.items() if i in named or piece in reserved or _MARKER.fullmatch(piece)}
        tables.append(Table(dict(sorted(ids.items(), key=lambda item: item[1])), segmenters, pinned))
    return tables


def _unsupported(tokenizer: Any, reason: str) -> HfKaError:
    return HfKaError(
        f"The vocabulary of this {type(tokenizer).__name__} cannot be substituted: {reason}. "
        "Use a model with a Marian, T5, M2M100, NLLB, mBART or byte-level BPE tokenizer."
    )


def _sentencepiece(tokenizer: Any, processor: Any) -> SentencePieceSegmenter:
    segmenter = SentencePieceSegmenter(processor.serialized_model_proto())
    spec = segmenter.proto.trainer_spec
    if spec.model_type not in (spec.UNIGRAM, spec.BPE) or spec.treat_whitespace_as_suffix:
        raise _unsupported(tokenizer, "its SentencePiece model is neither Unigram nor BPE with leading spaces")
    return segmenter


def _pipeline(tokenizer: Any) -> PipelineSegmenter:
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise _unsupported(tokenizer, "it has no subword model that can be edited")
    state = json.loads(tokenizer.backend_tokenizer.to_str())
    model, splitter = state["model"], json.dumps(state["pre_tokenizer"])
    if model["type"] not in ("Unigram", "BPE"):
        raise _unsupported(tokenizer, f"it is a {model['type']} model")
    if model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
        raise _unsupported(tokenizer, "its pieces carry marks for the middle or the end of a word")
    if "Metaspace" not in splitter and not (model["type"] == "BPE" and "ByteLevel" in splitter):
        raise _unsupported(tokenizer, "it marks spaces neither with ▁ nor as bytes")
    ids = tokenizer.get_vocab()
    if sorted(ids.values()) != list(range(len(ids))):
        raise _unsupported(tokenizer, "its ids have gaps or repeats")
    return PipelineSegmenter(state, {*tokenizer.get_added_vocab(), *filter(_MARKER.fullmatch, ids)})


def renumber(table: Table, plan: Plan, tokenizer: Any) -> dict[str, int]:
    """The ids afterwards. A new piece takes an evicted one's id; any more are appended."""
    gone = set(plan.evicted)
    ids = {piece: index for piece, index in table.ids.items() if piece not in gone}
    ids |= zip(plan.added, sorted(table.ids[piece] for piece in gone), strict=False)
    extra = plan.added[len(gone) :]
    end = max(table.ids.values()) + 1
    if is_m2m100(tokenizer):  # it numbers its languages from the end of vocab.json
        end = len(tokenizer.encoder)
    elif is_marian(tokenizer) and not tokenizer.separate_vocabs:  # CTranslate2 takes the last row for <pad>
        end = len(tokenizer.encoder) - (tokenizer.pad_token_id == len(tokenizer.encoder) - 1)
    ids = {piece: index + len(extra) * (index >= end) for piece, index in ids.items()}
    ids |= {piece: index for index, piece in enumerate(extra, end)}
    return dict(sorted(ids.items(), key=lambda item: item[1]))
