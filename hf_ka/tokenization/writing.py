"""Write the changed vocabulary in each tokenizer's own files, and load them with its stock class."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from transformers import PreTrainedTokenizerBase

from hf_ka.errors import HfKaError
from hf_ka.models.directions import is_marian
from hf_ka.tokenization.segmenters import PipelineSegmenter, SentencePieceSegmenter
from hf_ka.tokenization.tables import (
    SOURCE_TABLE,
    TARGET_TABLE,
    USE_SUPPORTED_TOKENIZER,
    PairSide,
    TableEdit,
    is_m2m100,
)

_MARIAN_FILES = {
    PairSide.SOURCE: ["source.spm"],
    PairSide.TARGET: ["target.spm"],
    PairSide.BOTH: ["source.spm", "target.spm"],
}
_M2M100_FILES = {PairSide.BOTH: ["sentencepiece.bpe.model"]}


def write_tokenizer(
    tokenizer: PreTrainedTokenizerBase, edits: Sequence[TableEdit], new_markers: Sequence[str]
) -> PreTrainedTokenizerBase:
    """A new tokenizer of the same class. `new_markers` are the language tags or codes among the new pieces."""
    folder = Path(tempfile.mkdtemp(dir=_lasting_folder().name))
    tokenizer.save_pretrained(folder)

    if is_marian(tokenizer) or is_m2m100(tokenizer):
        file_names = _MARIAN_FILES if is_marian(tokenizer) else _M2M100_FILES
        for edit in edits:
            _write_sentencepiece_models(folder, edit, file_names)
        _write_id_files(folder, tokenizer, edits)
    else:
        _write_pipeline(folder, edits[SOURCE_TABLE])
    _renumber_added_tokens(folder, edits[SOURCE_TABLE].new_ids)

    new_tokenizer = type(tokenizer).from_pretrained(folder)
    # Language codes must also be special tokens. Marian's tags are ordinary pieces.
    if new_markers and not is_marian(tokenizer):
        codes = {"extra_special_tokens": list(new_markers)}
        new_tokenizer.add_special_tokens(codes, replace_extra_special_tokens=False)
    _check_ids(new_tokenizer, edits[SOURCE_TABLE].new_ids)

    new_tokenizer.name_or_path = ""
    for name in ("is_local", "local_files_only"):  # saved with the tokenizer, though they describe only one load
        new_tokenizer.init_kwargs.pop(name, None)
    return new_tokenizer


@cache
def _lasting_folder() -> tempfile.TemporaryDirectory[str]:
    """A folder that lasts as long as the process, since Marian and M2M100 tokenizers reopen their files when copied."""
    return tempfile.TemporaryDirectory(prefix="hf-ka-tokenizers-")


def _check_ids(tokenizer: PreTrainedTokenizerBase, ids: Mapping[str, int]) -> None:
    if tokenizer.convert_tokens_to_ids(list(ids)) != list(ids.values()):
        raise HfKaError(
            f"{type(tokenizer).__name__} renumbers its pieces when it loads, so they would miss their rows. "
            f"{USE_SUPPORTED_TOKENIZER}"
        )


def _write_sentencepiece_models(folder: Path, edit: TableEdit, file_names: Mapping[PairSide, Sequence[str]]) -> None:
    """Replace the SentencePiece files. A segmenter whose pieces stay may still have other rules of normalisation."""
    for side, segmenter in edit.table.segmenters.items():
        assert isinstance(segmenter, SentencePieceSegmenter)
        pieces = edit.plan.pieces[side]
        has_same_pieces = pieces.scores == segmenter.pieces.scores
        serialized = segmenter.serialized if has_same_pieces else segmenter.with_pieces(pieces).serialized
        for name in file_names[side]:
            (folder / name).write_bytes(serialized)


def _write_id_files(folder: Path, tokenizer: PreTrainedTokenizerBase, edits: Sequence[TableEdit]) -> None:
    """Replace the JSON files in which Marian and M2M100 keep their ids."""
    source = edits[SOURCE_TABLE]
    outside_vocab_file = source.table.ids.keys() - tokenizer.encoder.keys()
    vocab = {piece: index for piece, index in source.new_ids.items() if piece not in outside_vocab_file}
    _write_json(folder / "vocab.json", vocab)
    if len(edits) == 2:
        _write_json(folder / "target_vocab.json", edits[TARGET_TABLE].new_ids)


def _renumber_added_tokens(folder: Path, ids: Mapping[str, int]) -> None:
    config_file = folder / "tokenizer_config.json"
    config = json.loads(config_file.read_text(encoding="utf-8"))
    if "added_tokens_decoder" in config:
        tokens = config["added_tokens_decoder"].values()
        config["added_tokens_decoder"] = {str(ids[token["content"]]): token for token in tokens}
        _write_json(config_file, config)
    (folder / "added_tokens.json").unlink(missing_ok=True)


def _write_pipeline(folder: Path, edit: TableEdit) -> None:
    """Replace the subword model and the normaliser in tokenizer.json."""
    segmenter = edit.table.segmenters[PairSide.BOTH]
    assert isinstance(segmenter, PipelineSegmenter)

    # Added tokens are numbered from the subword model's end, so it must list them too once it grows past them.
    names = list(edit.new_ids)
    has_grown = len(names) > len(edit.table.ids)
    if not has_grown:
        only_added = len(edit.table.ids) - len(segmenter.names)
        names = names[: len(names) - only_added]

    pipeline_file = folder / "tokenizer.json"
    pipeline = json.loads(pipeline_file.read_text(encoding="utf-8"))
    pipeline["model"] = segmenter.model_state(edit.plan.pieces[PairSide.BOTH], names)
    pipeline["normalizer"] = segmenter.normalizer_state
    # Special tokens move where the pieces before them are dropped.
    for token in pipeline["added_tokens"]:
        token["id"] = edit.new_ids[token["content"]]
    for token in (pipeline["post_processor"] or {}).get("special_tokens", {}).values():
        token["ids"] = [edit.new_ids.get(name, old) for name, old in zip(token["tokens"], token["ids"], strict=True)]
    _write_json(pipeline_file, pipeline)

    # A copy of the old SentencePiece model would be saved along, and some converters prefer it.
    for stale_file in folder.glob("*.model"):
        stale_file.unlink()


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value), encoding="utf-8")
