"""Save a model so that a bare `generate` in stock transformers decodes it as it was scored."""

import copy
from collections.abc import Sequence
from pathlib import Path

from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.models.codec import Codec
from hf_ka.models.loading import save_model

# transformers refuses to save these beside a search that does not use them.
_FOR_SAMPLING = ("temperature", "top_k", "top_p", "top_h", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff")
_FOR_BEAMS = ("early_stopping", "length_penalty")


def save_as_scored(
    model: PreTrainedModel, codecs: Sequence[Codec], num_beams: int, max_length: int, folder: Path
) -> None:
    settings, tokenizer = as_scored(model, codecs, num_beams, max_length)
    original_settings = model.generation_config
    model.generation_config = settings
    try:
        save_model(model, tokenizer, folder)
    finally:
        model.generation_config = original_settings


def as_scored(
    model: PreTrainedModel, codecs: Sequence[Codec], num_beams: int, max_length: int
) -> tuple[GenerationConfig, PreTrainedTokenizerBase]:
    """`codecs` are those of the scored sets. Language codes that they all share become the saved defaults."""
    settings, tokenizer = with_languages(_search_settings(model.generation_config, num_beams, max_length), codecs)
    if tokenizer.clean_up_tokenization_spaces:  # scoring leaves the model's spaces as they are
        tokenizer = copy.deepcopy(tokenizer)
        tokenizer.clean_up_tokenization_spaces = False
        tokenizer.init_kwargs["clean_up_tokenization_spaces"] = False
    return settings, tokenizer


def with_languages(
    settings: GenerationConfig, codecs: Sequence[Codec]
) -> tuple[GenerationConfig, PreTrainedTokenizerBase]:
    """Generation settings and a tokenizer that default to the language codes which all `codecs` share."""
    settings = copy.deepcopy(settings)
    if len({codec.direction.target_code for codec in codecs}) == 1:
        settings.update(**codecs[0].generation_start())
    return settings, _with_shared_codes(codecs)


def _search_settings(own: GenerationConfig, num_beams: int, max_length: int) -> GenerationConfig:
    settings = copy.deepcopy(own)
    settings._from_model_config = False
    settings.num_beams = num_beams
    settings.max_length = max_length

    unused = ["max_new_tokens", "do_sample", "num_return_sequences", *_FOR_SAMPLING]
    if num_beams == 1:
        unused += _FOR_BEAMS
    for name in unused:
        setattr(settings, name, None)
    return settings


def _with_shared_codes(codecs: Sequence[Codec]) -> PreTrainedTokenizerBase:
    source_codes = {codec.direction.source_code for codec in codecs}
    target_codes = {codec.direction.target_code for codec in codecs}
    if source_codes == {None}:
        return codecs[0].tokenizer

    tokenizer = copy.deepcopy(codecs[0].tokenizer)
    for name, codes in (("src_lang", source_codes), ("tgt_lang", target_codes)):
        if len(codes) == 1:
            (code,) = codes
            setattr(tokenizer, name, code)
            tokenizer.init_kwargs[name] = code
    return tokenizer
