"""Take layers out of a model's decoder, so that it is still a stock model of its family."""

import copy
from collections.abc import Sequence
from itertools import chain

import torch
from transformers import PreTrainedConfig, PreTrainedModel

from hf_ka.errors import HfKaError

# By model type: the decoder's list of layers, and the setting that counts them. NLLB is an M2M100.
_T5, _BART = ("block", "num_decoder_layers"), ("layers", "decoder_layers")
_NAMES = {"t5": _T5, "mt5": _T5, "marian": _BART, "m2m_100": _BART, "mbart": _BART, "bart": _BART}


def decoder_depth(config: PreTrainedConfig) -> int:
    if config.model_type not in _NAMES:
        raise HfKaError(f"A {config.model_type} model cannot be shrunk. Use a Marian, T5, M2M100, NLLB or mBART model.")
    _, setting = _NAMES[config.model_type]
    return getattr(config, setting)


def with_decoder_layers(model: PreTrainedModel, kept: Sequence[int]) -> PreTrainedModel:
    """A model with only these layers. It shares its weights with `model`, so training either changes both."""
    shared = {id(tensor): tensor for tensor in chain(model.parameters(), model.buffers())}
    model = copy.deepcopy(model, shared)
    attribute, setting = _NAMES[model.config.model_type]
    decoder = model.get_decoder()
    layers = getattr(decoder, attribute)

    if attribute == "block":  # T5's first layer holds the position bias of them all
        first, heir = (layers[place].layer[0].SelfAttention for place in (0, kept[0]))
        heir.relative_attention_bias = first.relative_attention_bias
        heir.has_relative_attention_bias = True
        decoder.config.num_layers = len(kept)

    setattr(decoder, attribute, torch.nn.ModuleList(layers[place] for place in kept))
    for config in (model.config, decoder.config):
        setattr(config, setting, len(kept))
    for new_place, place in enumerate(kept):
        for module in layers[place].modules():
            if hasattr(module, "layer_idx"):  # its slot in the cache
                module.layer_idx = new_place
    return model
