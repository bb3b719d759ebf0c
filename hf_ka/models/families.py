"""The families that load like the others, but would be trained or addressed wrongly if they were treated alike."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from hf_ka.errors import HfKaError
from hf_ka.models.memory import is_spread_out, tensor_of
from hf_ka.terminal import get_logger

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

logger = get_logger(__name__)

_T5GEMMA = "T5Gemma caps its logits, and hf-ka's loss does not"
# By model type: why a family's distributions can be neither trained nor learned from.
_TRANSLATE_ONLY = {
    "fsmt": "FSMT's tokenizer cannot turn target text into the ids of its target vocabulary",
    "t5gemma": _T5GEMMA,
    "t5gemma2": _T5GEMMA,
}
_SMALL100 = re.compile(r"small-?100(?![0-9a-z])|small100tokenizer", re.IGNORECASE)


def translates_only(config: PreTrainedConfig) -> bool:
    """Whether a model can be heard through its own `generate` alone."""
    return getattr(config, "model_type", None) in _TRANSLATE_ONLY


def check_trainable(config: PreTrainedConfig) -> None:
    if translates_only(config):
        reason = _TRANSLATE_ONLY[config.model_type]
        raise HfKaError(f"{reason}, so it cannot be a student. It can translate, and teach by its translations.")


def check_addressable(config: PreTrainedConfig | None, tokenizer: PreTrainedTokenizerBase) -> None:
    """SMaLL-100 has M2M100's config, and loads with M2M100's tokenizer, which puts the language codes elsewhere."""
    if not hasattr(tokenizer, "lang_code_to_id"):
        return

    origins = [Path(getattr(part, "name_or_path", "")) for part in (config, tokenizer)]
    names = [type(tokenizer).__name__, *(origin.name for origin in origins)]
    has_its_code = any(origin.name and (origin / "tokenization_small100.py").is_file() for origin in origins)
    if has_its_code or any(_SMALL100.search(name) for name in names):
        raise HfKaError(
            "SMaLL-100 is not supported: it takes its language codes otherwise than M2M100. "
            "To learn from it, call it in a function, and give that as Teacher(translate=...)."
        )


# ----------------------------------------------------------------------------------------------------------------------
# Two things in a Marian checkpoint that transformers does not look after: its output layer and its <pad> row.

_STALE_HEAD = "holds an lm_head.weight that differs from its embeddings, though its config ties the two."


def has_stale_head(model: PreTrainedModel) -> bool:
    """transformers 4 ignored such a weight, so published models have one. Version 5 uses it, and writes gibberish."""
    config = getattr(model, "config", None)
    if config is None or getattr(config, "model_type", None) != "marian" or not config.tie_word_embeddings:
        return False

    head = tensor_of(model.get_output_embeddings(), "weight")
    table = tensor_of(_decoder_table(model), "weight")
    return head is not table and not torch.equal(head.cpu(), table.cpu())


def tie_stale_head(model: PreTrainedModel, name: str) -> None:
    """Make the model what its config says."""
    if is_spread_out(model):
        raise HfKaError(f"{name} {_STALE_HEAD} That can be mended only without a device_map.")

    model.lm_head.weight = _decoder_table(model).weight
    logger.warning(
        "%s %s It is ignored as stale. If it was trained, set tie_word_embeddings to false in config.json.",
        name,
        _STALE_HEAD,
    )


def warn_of_stale_head(name: str) -> None:
    """For a model that is not ours to change."""
    logger.warning("%s %s If it writes gibberish, call its tie_weights() and save it again.", name, _STALE_HEAD)


def pad_row(model: PreTrainedModel) -> Tensor | None:
    """The row from which a Marian's decoder starts, as a view. None for other families."""
    if model.config.model_type != "marian" or model.config.decoder_start_token_id != model.config.pad_token_id:
        return None
    return _decoder_table(model).weight.detach()[model.config.pad_token_id]


def _decoder_table(model: PreTrainedModel) -> torch.nn.Embedding:
    return model.get_decoder().embed_tokens
