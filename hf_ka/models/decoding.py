"""Translate many sentences quickly, with the output of stock `generate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from hf_ka.models.codec import Codec, longest_side, max_positions
from hf_ka.models.greedy import greedy_search, supports_greedy_search
from hf_ka.models.memory import decoding_tokens, gpu_bytes, in_parts_that_fit, input_device
from hf_ka.models.modules import WrappedModule
from hf_ka.models.states import frozen
from hf_ka.progress import progress
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

DEFAULT_MAX_LENGTH = 128
# Where transformers stops a model that sets no limit. A limit this low was not meant for translating.
STOCK_MAX_LENGTH = 20

# A shorter row counts as this long, which bounds the number of rows in a batch.
_LEAST_ROW_TOKENS = 16
_FORCED_TOKENS = 1024  # at once. Each has logits over the whole vocabulary


class Output(NamedTuple):
    """What a model wrote for one source, without its first token and its end token."""

    tokens: Sequence[int] = ()
    probabilities: Sequence[float] = ()  # of the tokens. Empty where the model does not tell
    at_limit: bool = False


@dataclass(frozen=True)
class Translations:
    """A model's outputs, and how many of them a length limit may have harmed."""

    texts: list[str]
    at_limit: int = 0  # outputs that reached the length limit
    truncated: int = 0  # sources cut to the model's positions
    outputs: Sequence[Output] = ()  # one for each text, if they were asked for


def generation_limit(model: PreTrainedModel | WrappedModule, wanted: int | None = None, expected: int = 0) -> int:
    """The most tokens in an output, within the model's positions.

    It is `wanted` if that is given. Otherwise it is the model's own limit or ours, raised to leave room for texts of
    `expected` tokens.
    """
    settings = model.generation_config
    own_limit = settings.max_length or 0
    if settings.max_new_tokens:
        own_limit = settings.max_new_tokens + 1  # the decoder's first token is not a new one

    default = own_limit if own_limit > STOCK_MAX_LENGTH else DEFAULT_MAX_LENGTH
    limit = wanted or max(default, expected * 3 // 2)

    positions = max_positions(model.config)
    return min(limit, positions) if positions else limit


def length_batches(lengths: Sequence[int], budget: int) -> list[list[int]]:
    """Group the indices of `lengths`, longest first, into batches of at most `budget` tokens once padded."""
    longest_first = sorted(range(len(lengths)), key=lambda row: -lengths[row])

    batches = []
    start = 0
    while start < len(longest_first):
        padded_length = max(lengths[longest_first[start]], _LEAST_ROW_TOKENS)
        size = max(budget // padded_length, 1)
        batches.append(longest_first[start : start + size])
        start += size
    return batches


def pad_batch(
    rows: Sequence[Sequence[int]], pad: int, device: torch.device, side: str = "right"
) -> tuple[Tensor, Tensor]:
    """Rows of ids as a padded matrix, and its attention mask."""
    tensors = [torch.tensor(row) for row in rows]
    ones = [torch.ones_like(tensor) for tensor in tensors]

    ids = pad_sequence(tensors, batch_first=True, padding_value=pad, padding_side=side)
    mask = pad_sequence(ones, batch_first=True, padding_value=0, padding_side=side)
    return ids.to(device), mask.to(device)


def translate(
    model: PreTrainedModel | WrappedModule,
    codec: Codec,
    texts: Sequence[str],
    *,
    num_beams: int = 1,
    max_length: int | None = None,
    with_outputs: bool = False,
) -> Translations:
    """Translations in the order of `texts`. A source is cut to `longest_side`, so callers leave out what is longer."""
    limit = generation_limit(model, max_length)
    sources, truncated = truncate_sources(codec.encode_sources(texts), longest_side(model.config))
    device = input_device(model)
    batches = length_batches([len(source) for source in sources], decoding_tokens(gpu_bytes(device)) // num_beams)
    start = codec.generation_start()
    ends = end_tokens(model)

    def generate_rows(rows: Sequence[int]) -> tuple[Tensor, Tensor]:
        ids, mask = pad_batch([sources[row] for row in rows], codec.tokenizer.pad_token_id, device)
        if with_outputs:
            return _generate_with_probabilities(model, ids, mask, num_beams, limit, start)
        return _generate(model, ids, mask, num_beams, limit, start), torch.empty(len(rows), 0)

    outputs = [Output()] * len(sources)
    with frozen(model), progress(desc="Translating", total=len(sources), unit="sentence") as bar:
        for batch, (generated, probabilities) in in_parts_that_fit(generate_rows, batches):
            for row, ids, own in zip(batch, generated[:, 1:].tolist(), probabilities[:, 1:].tolist(), strict=True):
                tokens = _before_end(ids, ends)
                # Two of the `limit` positions go to the decoder's first token and to the end token.
                outputs[row] = Output(tokens, own[: len(tokens)], at_limit=len(tokens) >= limit - 2)
            bar.update(len(batch))

    translations = codec.decode_targets([output.tokens for output in outputs])
    at_limit = sum(output.at_limit for output in outputs)
    return Translations(translations, at_limit, truncated, outputs if with_outputs else ())


def truncate_sources(sources: list[list[int]], positions: int | None) -> tuple[list[list[int]], int]:
    """The sources cut to the model's positions, and how many were cut. Each keeps the special token that ends it."""
    if not positions:
        return sources, 0

    too_long = sum(1 for source in sources if len(source) > positions)
    if not too_long:
        return sources, 0

    logger.warning("%d sources are longer than the model's %d positions, and were cut.", too_long, positions)
    cut = [source if len(source) <= positions else [*source[: positions - 1], source[-1]] for source in sources]
    return cut, too_long


def _generate(
    model: PreTrainedModel | WrappedModule, ids: Tensor, mask: Tensor, num_beams: int, limit: int, start: dict[str, int]
) -> Tensor:
    """The output ids of one batch: from our faster search where it gives the same, and else from `generate`."""
    if num_beams == 1 and supports_greedy_search(model):
        return greedy_search(model, ids, mask, limit, start)

    return model.generate(
        input_ids=ids,
        attention_mask=mask,
        use_cache=True,
        num_beams=num_beams,
        max_length=limit,
        max_new_tokens=None,
        do_sample=False,
        **start,
    )


def _generate_with_probabilities(
    model: PreTrainedModel | WrappedModule, ids: Tensor, mask: Tensor, num_beams: int, limit: int, start: dict[str, int]
) -> tuple[Tensor, Tensor]:
    """The output ids of one batch, and the probability of each. The second has no columns if the model cannot tell."""
    if not isinstance(model, PreTrainedModel):
        return _generate(model, ids, mask, num_beams, limit, start), torch.empty(len(ids), 0)

    if num_beams == 1 and supports_greedy_search(model):
        probabilities = torch.ones(len(ids), limit, device=ids.device)
        return greedy_search(model, ids, mask, limit, start, probabilities), probabilities

    # `generate` would keep every beam's scores over the whole vocabulary, so the winners are read once more instead.
    generated = _generate(model, ids, mask, num_beams, limit, start)
    probabilities = torch.ones(generated.shape, device=generated.device)
    for rows in torch.arange(len(ids)).split(max(_FORCED_TOKENS // generated.shape[1], 1)):
        inputs = {"input_ids": ids[rows], "attention_mask": mask[rows], "decoder_input_ids": generated[rows, :-1]}
        logits = model(**inputs, use_cache=False).logits.float().to(generated.device)
        probabilities[rows, 1:] = logits.softmax(2).gather(2, generated[rows, 1:, None])[..., 0]
    return generated, probabilities


def end_tokens(model: PreTrainedModel | WrappedModule) -> list[int]:
    """The ids that end a sentence. A model may name one, or a list."""
    end = model.generation_config.eos_token_id or 0
    return torch.tensor(end).view(-1).tolist()


def _before_end(tokens: list[int], ends: list[int]) -> list[int]:
    for position, token in enumerate(tokens):
        if token in ends:
            return tokens[:position]
    return tokens
