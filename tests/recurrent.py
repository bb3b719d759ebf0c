"""A small teacher that is no transformers model: a GRU encoder-decoder with attention."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from hf_ka.corpus.batching import Batches
from hf_ka.corpus.ragged import Ragged
from hf_ka.models.codec import IGNORE, Codec, decoder_start, shift_labels
from hf_ka.models.directions import resolve_direction

EMBEDDING_SCALE = 8


class Recurrent(nn.Module):
    def __init__(self, vocabulary, width):
        super().__init__()
        self.embed = nn.Embedding(vocabulary, width)
        nn.init.normal_(self.embed.weight, std=0.1)
        self.encoder = nn.GRU(width, width, batch_first=True)
        self.decoder = nn.GRU(width, width, batch_first=True)
        self.mix = nn.Linear(2 * width, width)

    def forward(self, input_ids, attention_mask, decoder_input_ids):
        words = EMBEDDING_SCALE * self.embed(input_ids)
        memory = words + self.encoder(words)[0]

        states = self.decoder(EMBEDDING_SCALE * self.embed(decoder_input_ids))[0]
        context = functional.scaled_dot_product_attention(states, memory, memory, attention_mask[:, None].bool())
        return self.mix(torch.cat([states, context], -1)) @ self.embed.weight.T


def train_recurrent(model, config, tokenizer, data, epochs):
    """Train on English-German pairs. `config` is that of any Marian model with this tokenizer."""
    codec = Codec(config, tokenizer, resolve_direction(config, tokenizer, "en", "de"))
    sources = Ragged.of(codec.encode_sources([pair["en"] for pair in data["translation"]]))
    targets = Ragged.of(codec.encode_targets([pair["de"] for pair in data["translation"]]))
    batches = Batches(sources.lengths, targets.lengths, np.zeros(len(sources)), budget=1024)

    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=epochs * len(batches), pct_start=0.1)

    for epoch in range(epochs):
        batches.epoch = epoch
        for rows in batches:
            input_ids, mask = sources.padded(np.array(rows), config.pad_token_id)
            labels = torch.from_numpy(targets.padded(np.array(rows), IGNORE)[0])
            decoder_input_ids = shift_labels(labels, decoder_start(config), config.pad_token_id)

            logits = model(torch.from_numpy(input_ids), torch.from_numpy(mask), decoder_input_ids)
            functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), label_smoothing=0.1).backward()

            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()

    return model.eval()
