"""Any torch module as a teacher: `module(input_ids, attention_mask, decoder_input_ids)` returns logits."""

import torch
from torch import Tensor
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError, first_line
from hf_ka.models.states import frozen

_PROTOCOL = (
    "A torch module teaches if module(input_ids, attention_mask, decoder_input_ids) returns logits of the shape "
    "(sentences, target positions, vocabulary)."
)


class WrappedModule(torch.nn.Module):
    """Gives a plain module what hf-ka asks of a transformers model."""

    def __init__(self, module: torch.nn.Module, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__()
        self.module = module
        self.training = module.training

        special_ids = {
            "pad_token_id": tokenizer.pad_token_id,
            "eos_token_id": tokenizer.eos_token_id,
            "decoder_start_token_id": getattr(module, "decoder_start_token_id", tokenizer.pad_token_id),
        }
        self.config = PreTrainedConfig(is_encoder_decoder=True, **special_ids)
        self.generation_config = GenerationConfig(**special_ids)

        # The size of the output vocabulary, which only a call can tell.
        self.columns = self._trial_logits().shape[-1]

    @property
    def device(self) -> torch.device:
        """Where the module's parameters are; torch's default device if it has none."""
        return next(self.module.parameters(), torch.empty(0)).device

    def forward(self, input_ids: Tensor, attention_mask: Tensor, decoder_input_ids: Tensor) -> Tensor:
        return self.module(input_ids, attention_mask, decoder_input_ids)

    def generate(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        max_length: int,
        *,
        forced_bos_token_id: int | None = None,
        **ignored_settings: object,
    ) -> Tensor:
        """Greedy search. The protocol has no cache, so each step reads the whole prefix again."""
        end = self.config.eos_token_id
        unfinished = torch.arange(len(input_ids), device=input_ids.device)
        output = input_ids.new_full((len(input_ids), max_length), end)
        output[:, 0] = self.config.decoder_start_token_id

        for step in range(1, max_length):
            # The logits get no name, so that they are freed before the next step makes its own.
            inputs = input_ids[unfinished], attention_mask[unfinished], output[unfinished, :step]
            tokens = self(*inputs)[:, -1].argmax(1)
            if step == 1 and forced_bos_token_id is not None:
                tokens.fill_(forced_bos_token_id)
            output[unfinished, step] = tokens

            unfinished = unfinished[tokens != end]
            if len(unfinished) == 0:
                break

        return output

    def _trial_logits(self) -> Tensor:
        """Call the module on two tiny sentences, so that one that breaks the protocol fails at once and clearly."""
        ids = torch.full((2, 3), self.config.eos_token_id, device=self.device)
        try:
            with frozen(self):
                logits = self(ids, torch.ones_like(ids), ids[:, :1])
        except (TypeError, NotImplementedError) as error:
            raise HfKaError(f"{_PROTOCOL} This one raised: {first_line(error)}") from error

        if not isinstance(logits, Tensor) or logits.shape[:-1] != (2, 1):
            returned = getattr(logits, "shape", type(logits).__name__)
            raise HfKaError(f"{_PROTOCOL} This one returned {returned}.")
        return logits
