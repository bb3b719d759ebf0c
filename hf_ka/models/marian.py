"""Two things in a Marian checkpoint that transformers does not look after: its output layer and its <pad> row."""

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_ka.errors import HfKaError
from hf_ka.models.offloading import is_spread_out, tensor_of
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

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
