"""The settings of a model that name ids, such as `pad_token_id` and `bad_words_ids`."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel

_ID_SETTING = re.compile(r".*(_token_ids?|suppress_tokens|_words_ids)|sequence_bias|forced_decoder_ids")


class _Setting(NamedTuple):
    config: PreTrainedConfig | GenerationConfig
    name: str
    value: object  # an id, nested lists of ids, or a dict with ids in its keys


def ids_in_settings(model: PreTrainedModel) -> set[int]:
    """Every id that the model's config or generation config names."""
    return {index for setting in _id_settings(model) for index in _ids_in(setting.value)}


def move_id_settings(model: PreTrainedModel, moved_ids: Mapping[int, int]) -> None:
    """Make each setting name the same pieces as before, by their new ids."""
    for config, name, value in _id_settings(model):
        setattr(config, name, _with_moved_ids(value, moved_ids))


def _id_settings(model: PreTrainedModel) -> Iterator[_Setting]:
    for config in (model.config, model.generation_config):
        for name, value in list(vars(config).items()):
            if value is not None and _ID_SETTING.fullmatch(name):
                yield _Setting(config, name, value)


def _ids_in(value: object) -> Iterator[int]:
    if isinstance(value, int):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value:
            yield from _ids_in(item)


def _with_moved_ids(value: object, moved_ids: Mapping[int, int]) -> object:
    if isinstance(value, int):
        return moved_ids.get(value, value)
    if isinstance(value, list | tuple):
        return type(value)(_with_moved_ids(item, moved_ids) for item in value)
    if isinstance(value, dict):
        return {_with_moved_ids(key, moved_ids): item for key, item in value.items()}
    return value
