"""A teacher that is no transformers model: a GRU encoder-decoder with attention."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hf_ka.corpus.batching import Batches
from hf_ka.corpus.building import CorpusSettings, build_corpus
from hf_ka.trainers.collator import Collator


class Recurrent(nn.Module):
    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary, width)
        nn.init.normal_(self.embed.weight, std=0.1)
        self.encoder, self.decoder = (nn.GRU(width, width, batch_first=True) for _ in range(2))
        self.mix = nn.Linear(2 * width, width)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, decoder_input_ids: Tensor) -> Tensor:
        """This method is all that hf-ka asks of a teacher."""
        words = 8 * self.embed(input_ids)
        memory = words + self.encoder(words)[0]
        states = self.decoder(8 * self.embed(decoder_input_ids))[0]
        context = functional.scaled_dot_product_attention(states, memory, memory, attention_mask[:, None].bool())
        return self.mix(torch.cat([states, context], -1)) @ self.embed.weight.T


def train_recurrent(model: Recurrent, config: Any, tokenizer: Any, data: Any, epochs: int) -> Recurrent:
    """`config` is that of any Marian model with this tokenizer."""
    corpus = build_corpus({"en-de": data}, config, tokenizer, CorpusSettings())
    batches = Batches(corpus.sources.lengths, corpus.labels.lengths, corpus.groups_of_rows(), budget=1024)
    optimiser, collate = torch.optim.AdamW(model.parameters()), Collator(corpus, config)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=epochs * len(batches), pct_start=0.1)
    for batches.epoch in range(epochs):
        for batch in map(collate, batches):
            logits = model(batch["input_ids"], batch["attention_mask"], batch["decoder_input_ids"])
            functional.cross_entropy(logits.flatten(0, 1), batch["labels"].flatten(), label_smoothing=0.1).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step(), schedule.step(), optimiser.zero_grad()
    return model.eval()
