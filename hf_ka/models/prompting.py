"""Translate with a decoder-only language model and a prompt."""

import re
from collections.abc import Sequence
from typing import TypeAlias

import torch
from jinja2 import TemplateError
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka.errors import first_line
from hf_ka.models.answers import THOUGHT_END, THOUGHT_START, has_opener, has_whole_line, translation_in
from hf_ka.models.codec import max_positions
from hf_ka.models.decoding import length_batches, pad_batch
from hf_ka.models.memory import in_parts_that_fit, input_device
from hf_ka.models.states import frozen
from hf_ka.progress import progress

Message: TypeAlias = str | list[dict[str, str]]  # a text, or the structured content of a chat message

_BATCH_TOKENS = 2048
_UNLIMITED_POSITIONS = 2**30
_MOST_THOUGHT_TOKENS = 2048  # for a model that cannot be told not to think
_OPENER_TOKENS = 32  # for "Here is the translation:"
_TABLE_KEY = re.compile(r"""["']([a-z]{2,3}(?:-\w+)*)["']\s*:""")  # as in `"pt-BR": "Portuguese"`


def complete(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, messages: Sequence[Message], sources: Sequence[str]
) -> list[str]:
    """The first line that the model writes, greedily, after each message, which asks for one of `sources`.

    Thoughts and opening words are passed over. The line is empty where the message does not fit.
    """
    prompts = [_encode_prompt(tokenizer, message) for message in messages]
    positions = max_positions(model.config.get_text_config()) or _UNLIMITED_POSITIONS
    fitting = [row for row, prompt in enumerate(prompts) if len(prompt) < positions]
    places = length_batches([len(prompts[row]) for row in fitting], _BATCH_TOKENS)
    batches = [[fitting[place] for place in batch] for batch in places]

    def complete_rows(rows: Sequence[int]) -> list[str]:
        batch_prompts = [prompts[row] for row in rows]
        expected = _expected_tokens(tokenizer, [sources[row] for row in rows])
        room = positions - max(len(prompt) for prompt in batch_prompts)
        answers = _answers(model, tokenizer, batch_prompts, expected, room)
        translations = map(translation_in, answers, (sources[row] for row in rows))
        return [translation.partition("\n")[0].strip() for translation in translations]

    outputs = [""] * len(sources)
    with frozen(model), progress(desc="Translating", total=len(fitting), unit="sentence") as bar:
        for rows, lines in in_parts_that_fit(complete_rows, batches):
            for row, line in zip(rows, lines, strict=True):
                outputs[row] = line
            bar.update(len(rows))

    return outputs


def wants_language_codes(tokenizer: PreTrainedTokenizerBase) -> bool:
    """Whether its chat template takes a text with its two languages, as TranslateGemma's does, and no instruction."""
    return "source_lang_code" in str(tokenizer.chat_template)


def template_codes(tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """The language codes that such a template looks up in a table of its own; none if it has no table."""
    return _TABLE_KEY.findall(str(tokenizer.chat_template))


def _encode_prompt(tokenizer: PreTrainedTokenizerBase, message: Message) -> list[int]:
    """The ids of a prompt. For a chat model, it is a user's message."""
    if not tokenizer.chat_template:
        return tokenizer(message, verbose=False)["input_ids"]

    chat = [{"role": "user", "content": message}]
    try:
        encoded = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_dict=True, enable_thinking=False
        )
    except TemplateError as error:
        raise RuntimeError(f"Its chat template says: {first_line(error)}") from error
    return encoded["input_ids"]


def _expected_tokens(tokenizer: PreTrainedTokenizerBase, sources: Sequence[str]) -> int:
    """Enough tokens for the translation of any of `sources`."""
    longest = max(len(tokenizer(source, verbose=False)["input_ids"]) for source in sources)

    # Vocabularies made for English take several times as many tokens for other languages.
    return 4 * longest + 16


def _answers(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    prompts: Sequence[Sequence[int]],
    expected: int,
    room: int,
) -> list[str]:
    """What the model writes after each prompt of one batch, up to a translation of at most `expected` tokens."""
    pad = tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    ids, mask = pad_batch(prompts, pad, input_device(model), side="left")
    reader = _AnswerReader(tokenizer, ids, expected)

    generated = model.generate(
        input_ids=ids,
        attention_mask=mask,
        max_new_tokens=min(expected + _MOST_THOUGHT_TOKENS, room),
        do_sample=False,
        pad_token_id=pad,
        logits_processor=[_refuse_overflow],
        stopping_criteria=[reader],
    )
    return reader.written(generated)


def _refuse_overflow(ids: Tensor, scores: Tensor) -> Tensor:
    """Greedy search would pick the first token, which is padding in Gemma 3, and so write nothing."""
    if not scores.amax(-1).isfinite().all():
        raise RuntimeError(
            "Its logits are not finite. Some models, such as Gemma 3, overflow in float16: "
            "set the teacher's dtype to bfloat16 or float32."
        )
    return scores


class _AnswerReader:
    """Stops each row at the end of its answer's first line: a language model would go on chatting."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, prompts: Tensor, expected: int) -> None:
        self._tokenizer = tokenizer
        self._prompt_length = prompts.shape[1]
        self._expected = expected
        # Some templates open the thoughts themselves, whatever they are told.
        is_open = tokenizer.decode(prompts[0]).rstrip().endswith(THOUGHT_START)
        self._opening = THOUGHT_START if is_open else ""

        added = tokenizer.added_tokens_decoder
        tags = {index for index, token in added.items() if token.content in (THOUGHT_START, THOUGHT_END)}
        special = {index for index, token in added.items() if token.special}
        self._skipped = special.union(tokenizer.all_special_ids) - tags

    def written(self, ids: Tensor) -> list[str]:
        """What each row has written. The tags of thoughts stay, even where they are special tokens."""
        rows = [
            [token for token in row if token not in self._skipped] for row in ids[:, self._prompt_length :].tolist()
        ]
        return [self._opening + self._tokenizer.decode(row) for row in rows]

    def __call__(self, ids: Tensor, scores: Tensor | None, **_: object) -> Tensor:
        length = ids.shape[1] - self._prompt_length

        stops = []
        for text in self.written(ids):
            is_long = length >= self._expected + (_OPENER_TOKENS if has_opener(text) else 0)
            stops.append(has_whole_line(text) or (is_long and THOUGHT_START not in text))
        return torch.tensor(stops, device=ids.device)
