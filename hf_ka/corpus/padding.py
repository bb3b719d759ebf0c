"""Rows of ids as a padded batch."""

import numpy as np
import torch
from torch import Tensor
from transformers import PretrainedConfig

from hf_ka.corpus.ragged import Ragged
from hf_ka.models.codec import IGNORE, decoder_start, shift_labels


def pad_batch(sources: Ragged, labels: Ragged, rows: np.ndarray, config: PretrainedConfig) -> dict[str, Tensor]:
    """The three inputs of an encoder-decoder, and the `labels`."""
    input_ids, attention_mask = sources.padded(rows, config.pad_token_id)
    padded_labels, _ = labels.padded(rows, IGNORE)
    gold = torch.from_numpy(padded_labels)
    return {
        "input_ids": torch.from_numpy(input_ids),
        "attention_mask": torch.from_numpy(attention_mask).long(),
        "decoder_input_ids": shift_labels(gold, decoder_start(config), config.pad_token_id),
        "labels": gold,
    }
