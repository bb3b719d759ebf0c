"""Translate many sentences quickly, with the output of stock `generate`."""

import inspect
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from hf_ka.models.codec import Codec, decoder_start, max_positions
from hf_ka.models.states import frozen
from hf_ka.progress import progress

logger = logging.getLogger(__name__)

DEFAULT_MAX_LENGTH = 128
_BATCH_TOKENS = 4096
# Generation settings that the short greedy loop honours or that greedy search ignores. Any other means `generate`.
_PLAIN = {
    *("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id", "bad_words_ids", "suppress_tokens"),
    *("forced_bos_token_id", "forced_eos_token_id", "max_length", "max_new_tokens", "use_cache", "do_sample"),
    *("num_beams", "early_stopping", "length_penalty", "renormalize_logits", "temperature", "top_k", "top_p"),
    *("output_attentions", "output_hidden_states", "transformers_version", "_from_model_config"),
}


@dataclass(frozen=True)
class Translations:
    texts: list[str]
    at_limit: int = 0  # outputs that reached the length limit
    truncated: int = 0  # sources cut to the model's positions


def generation_limit(model: Any, wanted: int | None = None, expected: int = 0) -> int:
    """The longest output: the model's own limit or ours, with room for texts of `expected` tokens."""
    settings = model.generation_config
    own = settings.max_new_tokens + 1 if settings.max_new_tokens else settings.max_length or 0
    limit = wanted or max(own if own > 20 else DEFAULT_MAX_LENGTH, expected * 3 // 2)
    return min(limit, max_positions(model.config) or limit)


def _is_plain(model: Any) -> bool:
    settings = model.generation_config
    single = all(len(words) == 1 for words in settings.bad_words_ids or [])
    known = "cache" in inspect.signature(model.forward).parameters and _PLAIN.issuperset(settings.to_diff_dict())
    return single and known and isinstance(settings.eos_token_id, int)


def _greedy(model: Any, sources: Tensor, mask: Tensor, limit: int, start: dict[str, int]) -> Tensor:
    """Greedy search that drops finished sentences, so that one long output does not keep a whole batch running."""
    settings = model.generation_config
    end = settings.eos_token_id
    first = start.get("decoder_start_token_id", settings.decoder_start_token_id)
    forced = {
        1: start.get("forced_bos_token_id", settings.forced_bos_token_id),
        limit - 1: settings.forced_eos_token_id,
    }
    banned = [words[0] for words in settings.bad_words_ids or [] if words != [end]] + (settings.suppress_tokens or [])
    memory = model.get_encoder()(input_ids=sources, attention_mask=mask)[0]
    output = sources.new_full((len(sources), limit), end)
    output[:, 0] = (decoder_start(model.config) or 0) if first is None else first
    rows = torch.arange(len(sources), device=sources.device)
    done, cache = torch.zeros_like(rows, dtype=torch.bool), None
    for step in range(1, limit):
        result = model(
            encoder_outputs=(memory,),
            attention_mask=mask,
            decoder_input_ids=output[rows, step - 1, None],
            cache=cache,
            use_cache=True,
        )
        logits, cache = result.logits[:, -1], result.cache
        logits[:, banned] = -torch.inf
        token = forced.get(step)
        tokens = logits.max(1).indices if token is None else torch.full_like(rows, token)
        output[rows, step] = tokens.masked_fill_(done, end)
        done |= tokens == end
        finished = int(done.sum())
        if finished == len(rows):
            break
        # Dropping rows copies the cache, so wait until it pays.
        if finished * 5 >= len(rows):
            left = (~done).nonzero()[:, 0]
            rows, done, memory, mask = rows[left], done[left], memory[left], mask[left]
            cache.batch_select_indices(left)
    return output


def length_batches(lengths: Sequence[int], budget: int) -> list[list[int]]:
    batches: list[list[int]] = []
    for row in sorted(range(len(lengths)), key=lambda row: -lengths[row]):
        if not batches or (len(batches[-1]) + 1) * max(lengths[batches[-1][0]], 16) > budget:
            batches.append([])
        batches[-1].append(row)
    return batches


def translate(
    model: Any, codec: Codec, texts: Sequence[str], *, num_beams: int = 1, max_length: int | None = None
) -> Translations:
    """Translations in the order of `texts`. A source longer than the model's positions is cut to them."""
    limit, longest = generation_limit(model, max_length), max_positions(model.config)
    sources = codec.encode_sources(texts)
    truncated = sum(len(row) > longest for row in sources) if longest else 0
    if truncated and longest:
        logger.warning("%d sources are longer than the model's %d positions, and were cut.", truncated, longest)
        sources = [row if len(row) <= longest else [*row[: longest - 1], row[-1]] for row in sources]
    start, ends = codec.generation_start(), torch.tensor(model.generation_config.eos_token_id or 0).view(-1).tolist()
    outputs, at_limit = [""] * len(sources), 0
    with frozen(model), progress(desc="Translating", total=len(sources), unit="sentence") as bar:
        for batch in length_batches([len(row) for row in sources], _BATCH_TOKENS // num_beams):
            rows = [torch.tensor(sources[row]) for row in batch]
            ids = pad_sequence(rows, True, codec.tokenizer.pad_token_id).to(model.device)
            mask = pad_sequence([torch.ones_like(row) for row in rows], True).to(model.device)
            if num_beams == 1 and _is_plain(model):
                generated = _greedy(model, ids, mask, limit, start)
            else:
                options = {"num_beams": num_beams, "max_length": limit, "max_new_tokens": None, "do_sample": False}
                generated = model.generate(input_ids=ids, attention_mask=mask, use_cache=True, **options, **start)
            kept = []
            for tokens in generated[:, 1:].tolist():
                kept.append(tokens[: next((i for i, token in enumerate(tokens) if token in ends), len(tokens))])
                at_limit += len(kept[-1]) >= limit - 2
            for row, text in zip(batch, codec.decode_targets(kept), strict=True):
                outputs[row] = text
            bar.update(len(batch))
    return Translations(outputs, at_limit, truncated)
