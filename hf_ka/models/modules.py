"""Any torch module as a teacher: `module(input_ids, attention_mask, decoder_input_ids)` returns logits."""

from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, PretrainedConfig

from hf_ka.errors import HfKaError, first_line
from hf_ka.models.states import frozen

_PROTOCOL = (
    "A torch module teaches if module(input_ids, attention_mask, decoder_input_ids) returns logits of the shape "
    "(sentences, target positions, vocabulary)."
)


class WrappedModule(torch.nn.Module):
    """Gives a plain module what hf-ka asks of a transformers model."""

    def __init__(self, module: torch.nn.Module, tokenizer: Any) -> None:
        super().__init__()
        self.module, self.training = module, module.training
        ids = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id}
        ids["decoder_start_token_id"] = getattr(module, "decoder_start_token_id", tokenizer.pad_token_id)
        self.config, self.generation_config = PretrainedConfig(is_encoder_decoder=True, **ids), GenerationConfig(**ids)
        ends = torch.full((2, 3), tokenizer.eos_token_id, device=self.device)
        try:
            with frozen(self):
                logits = self(ends, torch.ones_like(ends), ends[:, :1])
        except (TypeError, NotImplementedError) as error:
            raise HfKaError(f"{_PROTOCOL} This one raised: {first_line(error)}") from error
        if not isinstance(logits, Tensor) or logits.shape[:-1] != (2, 1):
            raise HfKaError(f"{_PROTOCOL} This one returned {getattr(logits, 'shape', type(logits).__name__)}.")
        self.columns = logits.shape[-1]

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters(), torch.empty(0)).device

    def forward(self, input_ids: Tensor, attention_mask: Tensor, decoder_input_ids: Tensor) -> Tensor:
        return self.module(input_ids, attention_mask, decoder_input_ids)

    def generate(self, input_ids: Tensor, attention_mask: Tensor, max_length: int, **settings: Any) -> Tensor:
        """Greedy search. The protocol has no cache, so each step reads the whole prefix again."""
        end, rows = self.config.eos_token_id, torch.arange(len(input_ids), device=input_ids.device)
        output = input_ids.new_full((len(rows), max_length), end)
        output[:, 0] = self.config.decoder_start_token_id
        for step in range(1, max_length):
            tokens = self(input_ids[rows], attention_mask[rows], output[rows, :step])[:, -1].argmax(1)
            if step == 1 and "forced_bos_token_id" in settings:
                tokens.fill_(settings["forced_bos_token_id"])
            output[rows, step] = tokens
            if not len(rows := rows[tokens != end]):
                break
        return output
