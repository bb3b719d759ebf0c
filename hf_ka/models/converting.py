"""Convert a loaded model for CTranslate2, so that it translates as it does in transformers."""

import copy
from collections.abc import Mapping
from pathlib import Path

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError, first_line
from hf_ka.models.converted import import_ctranslate2, vocabularies
from hf_ka.models.greedy import first_token
from hf_ka.models.states import output_head

# CTranslate2's loader for each model type. Its own for Marian drops the <pad> row, from which the decoder starts, and
# starts from zeros. That is wrong once the row has been trained, so BART's is used, which keeps it.
LOADERS = {
    "marian": "BartLoader",
    "bart": "BartLoader",
    "mbart": "MBartLoader",
    "m2m_100": "M2M100Loader",
    "t5": "T5Loader",
    "mt5": "MT5Loader",
}
_BANNED = -1e4  # a bias that no logit makes up for, and that half precision can hold


@torch.no_grad()
def convert(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: Path, quantization: str) -> None:
    """Write CTranslate2's own files into a folder that exists. The model, which must be on the CPU, is not changed."""
    family = model.config.model_type
    if family not in LOADERS:
        raise HfKaError(f"A {family} model cannot be converted. Use a Marian, T5, M2M100, NLLB or mBART model.")
    loader = getattr(import_ctranslate2().converters.transformers, LOADERS[family])()

    # The loaders write into the config, and quantising writes into the weights.
    model = copy.copy(model) if quantization == "float32" else copy.deepcopy(model)
    model.config = copy.deepcopy(model.config)
    model.config.normalize_before = family == "mbart"
    model.config.normalize_embedding = family != "marian"
    model.config.tokenizer_class = type(tokenizer).__name__
    try:
        spec = loader.get_model_spec(model)
    except KeyError as error:
        raise HfKaError(f"CTranslate2 lacks this model's activation function, {first_line(error)}.") from error

    source_ids, target_ids = vocabularies(tokenizer)
    target_pieces = _by_row(target_ids, output_head(model).columns)
    spec.register_source_vocabulary(_by_row(source_ids, len(model.get_encoder().embed_tokens.weight)))
    spec.register_target_vocabulary(target_pieces)

    loader.set_config(spec.config, model, tokenizer)
    spec.config.bos_token = spec.config.bos_token or tokenizer.eos_token
    if spec.config.decoder_start_token is not None:  # mBART-25 starts from the language code
        spec.config.decoder_start_token = target_pieces[first_token(model, {})]
    bias = _bias_with_bans(model)
    if bias.any():
        spec.decoder.projection.bias = bias

    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))


def _by_row(ids: Mapping[str, int], rows: int) -> list[str]:
    pieces = {index: piece for piece, index in ids.items()}
    return [pieces.get(row, f"<spare_row_{row}>") for row in range(rows)]


def _bias_with_bans(model: PreTrainedModel) -> torch.Tensor:
    """So that a server which knows nothing of the generation config does not write Marian's <pad>."""
    head, settings = output_head(model), model.generation_config
    bias = torch.zeros(head.columns) if head.bias is None else head.bias.clone()
    bad_words = [ids[0] for ids in settings.bad_words_ids or [] if len(ids) == 1 and ids[0] != settings.eos_token_id]
    bias[[*bad_words, *(settings.suppress_tokens or [])]] = _BANNED
    return bias
