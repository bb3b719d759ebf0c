"""Row numbers to a padded batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from hf_ka.corpus.ragged import Ragged
from hf_ka.errors import HfKaError
from hf_ka.models.codec import IGNORE, decoder_start, shift_labels
from hf_ka.trainers.corpus import Corpus


def pad_batch(sources: Ragged, labels: Ragged, rows: np.ndarray, start: int | None, pad: int) -> dict[str, Any]:
    input_ids, mask = sources.padded(rows, pad)
    gold = torch.from_numpy(labels.padded(rows, IGNORE)[0])
    return {
        "input_ids": torch.from_numpy(input_ids),
        "attention_mask": torch.from_numpy(mask).long(),
        "decoder_input_ids": shift_labels(gold, start, pad),
        "labels": gold,
    }


@dataclass(frozen=True)
class Collator:
    """`custom` is a script's own collator. It may change the sources, but stored distributions need the labels kept."""

    corpus: Corpus
    config: Any
    custom: Callable[[list[dict[str, Any]]], Any] | None = None

    def __call__(self, row_list: list[int]) -> dict[str, Any]:
        rows, start, pad = np.array(row_list), decoder_start(self.config), self.config.pad_token_id
        sources, labels = self.corpus.sources, self.corpus.labels
        if self.custom is None:
            return {**pad_batch(sources, labels, rows, start, pad), "rows": rows}
        features = [
            {"input_ids": sources[row], "attention_mask": [1] * sources.lengths[row], "labels": labels[row]}
            for row in rows
        ]
        batch = self.custom(features)
        gold = batch["labels"]
        if gold[gold != IGNORE].tolist() != labels.flat(rows).tolist() or (gold[:, 0] == IGNORE).any():
            raise HfKaError("The data collator changed the labels. It may only pad them, on the right, with -100.")
        inputs = {name: batch[name] for name in ("input_ids", "attention_mask", "labels")}
        return {**inputs, "decoder_input_ids": shift_labels(gold, start, pad), "rows": rows}
