"""Write the changed vocabulary in each tokenizer's own files, and load them with its stock class."""

import json
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from hf_ka.errors import HfKaError
from hf_ka.models.directions import is_marian
from hf_ka.tokenization.segmenters import PipelineSegmenter, SentencePieceSegmenter
from hf_ka.tokenization.vocabulary import Plan, Table, is_m2m100


@cache
def _home() -> tempfile.TemporaryDirectory[str]:
    # Marian and M2M100 tokenizers reopen their files whenever they are copied, so these last as long as the process.
    return tempfile.TemporaryDirectory(prefix="hf-ka-tokenizers-")


def write_tokenizer(
    tokenizer: Any, tables: Sequence[Table], plans: Sequence[Plan], ids: Sequence[dict[str, int]], codes: Sequence[str]
) -> Any:
    """A new tokenizer of the same class. `codes` are new pieces that must also be special tokens."""
    folder = Path(tempfile.mkdtemp(dir=_home().name))
    tokenizer.save_pretrained(folder)
    if is_marian(tokenizer) or is_m2m100(tokenizer):
        _write_sentencepiece(folder, tokenizer, tables, plans, ids)
    else:
        _write_pipeline(folder, tables[0], plans[0], ids[0])
    written = type(tokenizer).from_pretrained(folder)
    if codes:
        written.add_special_tokens({"extra_special_tokens": list(codes)}, replace_extra_special_tokens=False)
    if written.convert_tokens_to_ids(list(ids[0])) != list(ids[0].values()):
        raise HfKaError(
            f"{type(tokenizer).__name__} renumbers its pieces when it loads, so they would miss their rows. "
            "Use a model with a Marian, T5, M2M100, NLLB, mBART or byte-level BPE tokenizer."
        )
    written.name_or_path = ""
    for name in ("is_local", "local_files_only"):  # saved with the tokenizer, though they describe only one load
        written.init_kwargs.pop(name, None)
    return written


def _read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _write(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value), encoding="utf-8")


def _write_sentencepiece(
    folder: Path, tokenizer: Any, tables: Sequence[Table], plans: Sequence[Plan], ids: Sequence[dict[str, int]]
) -> None:
    both = ["source.spm", "target.spm"] if is_marian(tokenizer) else ["sentencepiece.bpe.model"]
    for table, plan in zip(tables, plans, strict=True):
        for side, segmenter in table.segmenters.items():
            assert isinstance(segmenter, SentencePieceSegmenter)
            if plan.pieces[side].scores != segmenter.pieces.scores:
                for name in both if side == "both" else [f"{side}.spm"]:
                    (folder / name).write_bytes(segmenter.with_pieces(plan.pieces[side]).serialized)
    outside = tables[0].ids.keys() - tokenizer.encoder.keys()
    _write(folder / "vocab.json", {piece: index for piece, index in ids[0].items() if piece not in outside})
    if len(ids) == 2:
        _write(folder / "target_vocab.json", ids[1])
    settings = _read(folder / "tokenizer_config.json")
    added = settings.get("added_tokens_decoder", {}).values()
    settings["added_tokens_decoder"] = {str(ids[0][token["content"]]): token for token in added}
    _write(folder / "tokenizer_config.json", settings)
    (folder / "added_tokens.json").unlink(missing_ok=True)


def _write_pipeline(folder: Path, table: Table, plan: Plan, ids: dict[str, int]) -> None:
    segmenter = table.segmenters["both"]
    assert isinstance(segmenter, PipelineSegmenter)
    state = _read(folder / "tokenizer.json")
    # Added tokens are numbered from the model's end, so it must list them too once it grows past them.
    size = len(ids) if len(ids) > len(table.ids) else len(segmenter.names)
    state["model"] = segmenter.model_state(plan.pieces["both"], list(ids)[:size])
    _write(folder / "tokenizer.json", state)
    # A copy of the old SentencePiece model would be saved along, and some converters prefer it.
    for stale in folder.glob("*.model"):
        stale.unlink()
