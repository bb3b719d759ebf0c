"""Translate with a decoder-only language model and a prompt."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.models.codec import max_positions
from hf_ka.models.decoding import length_batches, pad_batch
from hf_ka.models.states import frozen
from hf_ka.progress import progress

_BATCH_TOKENS = 2048
_UNLIMITED_POSITIONS = 2**30


def complete(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, template: str, texts: Sequence[str]
) -> list[str]:
    """The first line that the model writes, greedily, after each prompt. It is empty where the prompt does not fit.

    A prompt is `template` with one of `texts` in place of `{source}`.
    """
    prompts = [_encode_prompt(tokenizer, template.replace("{source}", text)) for text in texts]
    positions = max_positions(model.config) or _UNLIMITED_POSITIONS
    fitting = [row for row, prompt in enumerate(prompts) if len(prompt) < positions]
    batches = length_batches([len(prompts[row]) for row in fitting], _BATCH_TOKENS)

    outputs = [""] * len(texts)
    with frozen(model), progress(desc="Translating", total=len(fitting), unit="sentence") as bar:
        for batch in batches:
            rows = [fitting[place] for place in batch]
            batch_prompts = [prompts[row] for row in rows]

            expected = _expected_tokens(tokenizer, [texts[row] for row in rows])
            room = positions - max(len(prompt) for prompt in batch_prompts)
            lines = _first_lines(model, tokenizer, batch_prompts, max_new_tokens=min(expected, room))

            for row, line in zip(rows, lines, strict=True):
                outputs[row] = line
            bar.update(len(rows))

    return outputs


def _encode_prompt(tokenizer: PreTrainedTokenizerBase, prompt: str) -> list[int]:
    """The ids of a prompt. For a chat model, it is a user's message."""
    if not tokenizer.chat_template:
        return tokenizer(prompt, verbose=False)["input_ids"]

    chat = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"]


def _expected_tokens(tokenizer: PreTrainedTokenizerBase, sources: Sequence[str]) -> int:
    """Enough tokens for the translation of any of `sources`."""
    longest = max(len(tokenizer(source, verbose=False)["input_ids"]) for source in sources)

    # Vocabularies made for English take several times as many tokens for other languages.
    return 4 * longest + 16


def _first_lines(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, prompts: Sequence[Sequence[int]], max_new_tokens: int
) -> list[str]:
    """The first line of text after each prompt of one batch."""
    pad = tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    ids, mask = pad_batch(prompts, pad, model.device, side="left")
    prompt_length = ids.shape[1]

    generated = model.generate(
        input_ids=ids,
        attention_mask=mask,
        max_new_tokens=max_new_tokens,
        do_sample=False,
        pad_token_id=pad,
        stopping_criteria=[_StopAtLineEnd(tokenizer, prompt_length)],
    )

    written = tokenizer.batch_decode(generated[:, prompt_length:], skip_special_tokens=True)
    return [text.strip().partition("\n")[0].strip() for text in written]


class _StopAtLineEnd:
    """Stops each row at the end of its first line of text: a language model would go on chatting."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, prompt_length: int) -> None:
        self._tokenizer = tokenizer
        self._prompt_length = prompt_length

    def __call__(self, ids: Tensor, scores: Tensor | None, **_: object) -> Tensor:
        written = self._tokenizer.batch_decode(ids[:, self._prompt_length :], skip_special_tokens=True)
        return torch.tensor(["\n" in text.lstrip() for text in written], device=ids.device)
