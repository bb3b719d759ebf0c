"""Row numbers to a padded batch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from torch import Tensor
from transformers import (
    DataCollatorForSeq2Seq,
    DataCollatorWithPadding,
    DefaultDataCollator,
    PretrainedConfig,
    default_data_collator,
)

from hf_ka.corpus.corpus import Corpus
from hf_ka.corpus.ragged import pad_batch
from hf_ka.errors import HfKaError
from hf_ka.models.codec import IGNORE, decoder_start, shift_labels

ScriptCollator: TypeAlias = Callable[[list[dict[str, list[int]]]], Mapping[str, Tensor]]


def only_pads(collator: ScriptCollator | None) -> bool:
    """Whether it is a stock collator that pads or stacks rows and no more, so that ours can take its place."""
    stock_classes = (DataCollatorForSeq2Seq, DataCollatorWithPadding, DefaultDataCollator)
    return collator is default_data_collator or type(collator) in stock_classes


@dataclass(frozen=True)
class Collator:
    """`custom` is a script's own collator. It may change the sources, but stored distributions need the labels kept."""

    corpus: Corpus
    config: PretrainedConfig
    custom: ScriptCollator | None = None

    def __call__(self, row_numbers: list[int]) -> dict[str, Tensor | np.ndarray]:
        """The batch, with its `rows`, by which the loss finds their soft targets."""
        rows = np.array(row_numbers)
        if self.custom is None:
            batch = pad_batch(self.corpus.sources, self.corpus.labels, rows, self.config)
        else:
            batch = self._collate_with(self.custom, rows)
        return {**batch, "rows": rows}

    def _collate_with(self, custom: ScriptCollator, rows: np.ndarray) -> dict[str, Tensor]:
        features = []
        for row in rows:
            source = self.corpus.sources[row]
            features.append(
                {"input_ids": source, "attention_mask": [1] * len(source), "labels": self.corpus.labels[row]}
            )
        batch = custom(features)

        labels = batch["labels"]
        same_tokens = labels[labels != IGNORE].tolist() == self.corpus.labels.flat(rows).tolist()
        padded_on_the_left = (labels[:, 0] == IGNORE).any()
        if not same_tokens or padded_on_the_left:
            raise HfKaError("The data collator changed the labels. It may only pad them, on the right, with -100.")

        return {
            "input_ids": batch["input_ids"],
            "attention_mask": batch["attention_mask"],
            "decoder_input_ids": shift_labels(labels, decoder_start(self.config), self.config.pad_token_id),
            "labels": labels,
        }
