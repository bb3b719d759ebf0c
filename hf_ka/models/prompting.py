"""Translate with a decoder-only language model and a prompt."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from hf_ka.models.codec import max_positions
from hf_ka.models.decoding import length_batches
from hf_ka.models.states import frozen
from hf_ka.progress import progress


def _encode(tokenizer: Any, prompt: str) -> list[int]:
    if not tokenizer.chat_template:
        return tokenizer(prompt, verbose=False)["input_ids"]
    chat = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"]


class _LineEnd:
    """Stops each row at the end of its first line of text: a language model would go on chatting."""

    def __init__(self, tokenizer: Any, start: int) -> None:
        self._tokenizer, self._start = tokenizer, start

    def __call__(self, ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        written = self._tokenizer.batch_decode(ids[:, self._start :], skip_special_tokens=True)
        return torch.tensor(["\n" in text.lstrip() for text in written], device=ids.device)


def complete(model: Any, tokenizer: Any, template: str, texts: Sequence[str]) -> list[str]:
    """The first line that the model writes, greedily, after each prompt. Empty where the prompt does not fit."""
    prompts = [_encode(tokenizer, template.replace("{source}", text)) for text in texts]
    room = max_positions(model.config) or 2**30
    pad = tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    fitting = [row for row, prompt in enumerate(prompts) if len(prompt) < room]
    outputs = [""] * len(texts)
    with frozen(model), progress(desc="Translating", total=len(fitting), unit="sentence") as bar:
        for places in length_batches([len(prompts[row]) for row in fitting], 2048):
            batch = [fitting[place] for place in places]
            rows = [torch.tensor(prompts[row]) for row in batch]
            ids = pad_sequence(rows, True, pad, "left").to(model.device)
            mask = pad_sequence([torch.ones_like(row) for row in rows], True, 0, "left").to(model.device)
            # Vocabularies made for English take several times as many tokens for other languages.
            expected = 4 * max(len(tokenizer(texts[row], verbose=False)["input_ids"]) for row in batch) + 16
            generated = model.generate(
                input_ids=ids,
                attention_mask=mask,
                max_new_tokens=min(expected, room - ids.shape[1]),
                do_sample=False,
                pad_token_id=pad,
                stopping_criteria=[_LineEnd(tokenizer, ids.shape[1])],
            )
            written = tokenizer.batch_decode(generated[:, ids.shape[1] :], skip_special_tokens=True)
            for row, text in zip(batch, written, strict=True):
                outputs[row] = text.strip().partition("\n")[0].strip()
            bar.update(len(batch))
    return outputs
