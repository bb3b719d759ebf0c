"""The language pairs that a model is known to translate, beside those that a run trains."""

from collections.abc import Sequence

from transformers import PretrainedConfig, PreTrainedTokenizerBase

from hf_ka.languages import same_language
from hf_ka.models.directions import Direction, declared_directions, is_marian, is_specialist, marian_tags
from hf_ka.models.varieties import same_variety


def other_directions(
    config: PretrainedConfig,
    tokenizer: PreTrainedTokenizerBase,
    trained: Sequence[Direction],
    scored: Sequence[Direction],
) -> list[Direction]:
    """Those that the run scores, that the model's files declare, or that a Marian model has a tag for."""
    known = [*scored, *declared_directions(config, tokenizer)]
    if is_marian(tokenizer) and not is_specialist(config):
        for source_lang in dict.fromkeys([direction.source_lang for direction in known]):
            known += [Direction(source_lang, tag.strip("<>"), f"{tag} ") for tag in marian_tags(tokenizer)]

    others: list[Direction] = []
    for direction in known:
        if not any(_look_alike(direction, earlier) for earlier in [*trained, *others]):
            others.append(direction)
    return others


def same_pair(one: Direction, other: Direction) -> bool:
    """A script or a region is a pair of its own where the model has a tag, a code or a prefix for it."""
    markers = {_target_marker(one), _target_marker(other)}
    if None not in markers and len(markers) > 1:
        return False
    if one.prefix != other.prefix and not same_variety(one.target_lang, other.target_lang):
        return False
    return same_language(one.source_lang, other.source_lang) and same_language(one.target_lang, other.target_lang)


def _target_marker(direction: Direction) -> str | None:
    return direction.prefix if direction.prefix.startswith(">>") else direction.target_code


def _look_alike(one: Direction, other: Direction) -> bool:
    """A model that cannot tell two directions apart cannot keep one while it learns the other."""
    same_markers = (one.prefix, one.target_code) == (other.prefix, other.target_code)
    return same_pair(one, other) or (same_markers and same_language(one.source_lang, other.source_lang))
