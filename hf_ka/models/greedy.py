"""Greedy search that drops finished sentences, so that one long output does not keep a whole batch running."""

import inspect

import torch
from torch import Tensor
from transformers import GenerationConfig, PreTrainedModel

from hf_ka.models.codec import decoder_start
from hf_ka.models.families import translates_only
from hf_ka.models.memory import is_spread_out

# The generation settings that `greedy_search` honours, or that make no difference to any greedy search.
_SUPPORTED_SETTINGS = {
    # Special, banned and forced tokens.
    "bos_token_id",
    "eos_token_id",
    "pad_token_id",
    "decoder_start_token_id",
    "bad_words_ids",
    "suppress_tokens",
    "forced_bos_token_id",
    "forced_eos_token_id",
    # Those that the caller overrides.
    "max_length",
    "max_new_tokens",
    "use_cache",
    "do_sample",
    "num_beams",
    # Those of beam search and of sampling.
    "early_stopping",
    "length_penalty",
    "renormalize_logits",
    "temperature",
    "top_k",
    "top_p",
    # Those that do not touch the output.
    "output_attentions",
    "output_hidden_states",
    "transformers_version",
    "_from_model_config",
}


def can_step(model: PreTrainedModel) -> bool:
    """Whether a search of ours can run the model a token at a time."""
    takes_cache = "cache" in inspect.signature(model.forward).parameters
    return takes_cache and not translates_only(model.config) and not is_spread_out(model)


def supports_greedy_search(model: PreTrainedModel) -> bool:
    """Whether `greedy_search` writes what the model's own `generate` would."""
    if not can_step(model):
        return False

    settings = model.generation_config
    bans_single_tokens_only = all(len(tokens) == 1 for tokens in settings.bad_words_ids or [])
    has_one_end_token = isinstance(settings.eos_token_id, int)

    if not (bans_single_tokens_only and has_one_end_token):
        return False
    return _SUPPORTED_SETTINGS.issuperset(settings.to_diff_dict())


def greedy_search(
    model: PreTrainedModel,
    sources: Tensor,
    mask: Tensor,
    limit: int,
    start: dict[str, int],
    probabilities: Tensor | None = None,
) -> Tensor:
    """A `(sentences, limit)` matrix of ids, each row filled up with the end token.

    `start` is what `Codec.generation_start` gives. `probabilities`, of the same shape, is filled with those of the ids.
    """
    settings = model.generation_config
    end = settings.eos_token_id
    banned = banned_tokens(settings)
    forced_at_step = forced_tokens(settings, limit, start)

    encoder_states = model.get_encoder()(input_ids=sources, attention_mask=mask)[0]
    output = sources.new_full((len(sources), limit), end)
    output[:, 0] = first_token(model, start)

    # The rows of `output` that are still in the batch, and which of them have ended.
    rows = torch.arange(len(sources), device=sources.device)
    ended = torch.zeros_like(rows, dtype=torch.bool)
    cache = None

    for step in range(1, limit):
        result = model(
            encoder_outputs=(encoder_states,),
            attention_mask=mask,
            decoder_input_ids=output[rows, step - 1, None],
            cache=cache,
            use_cache=True,
        )
        cache = result.cache
        logits = result.logits[:, -1]
        logits[:, banned] = -torch.inf

        forced = forced_at_step.get(step)
        tokens = logits.max(1).indices if forced is None else torch.full_like(rows, forced)
        if probabilities is not None:
            probabilities[rows, step] = logits.float().softmax(1).gather(1, tokens[:, None])[:, 0]
        output[rows, step] = tokens.masked_fill_(ended, end)

        ended |= tokens == end
        ended_count = int(ended.sum())
        if ended_count == len(rows):
            break

        # Dropping rows copies the cache, so it pays only once a fifth of them have ended.
        if ended_count * 5 >= len(rows):
            remaining = (~ended).nonzero()[:, 0]
            rows = rows[remaining]
            ended = ended[remaining]
            encoder_states = encoder_states[remaining]
            mask = mask[remaining]
            cache.batch_select_indices(remaining)

    return output


def first_token(model: PreTrainedModel, start: dict[str, int]) -> int:
    first = start.get("decoder_start_token_id", model.generation_config.decoder_start_token_id)
    if first is not None:
        return first
    return decoder_start(model.config) or 0


def forced_tokens(settings: GenerationConfig, limit: int, start: dict[str, int]) -> dict[int, int | None]:
    """By step: a language code at the first, and the end token at the last."""
    return {1: start.get("forced_bos_token_id", settings.forced_bos_token_id), limit - 1: settings.forced_eos_token_id}


def banned_tokens(settings: GenerationConfig) -> list[int]:
    """The tokens that are never written. As in `generate`, the end token cannot be a bad word."""
    bad_words = settings.bad_words_ids or []
    suppressed = settings.suppress_tokens or []
    return [tokens[0] for tokens in bad_words if tokens != [settings.eos_token_id]] + suppressed
