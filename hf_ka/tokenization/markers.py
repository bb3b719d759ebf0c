"""The markers that select a pair: Marian's tags, T5's prefixes, and the language codes of M2M100, NLLB and mBART."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain

import langcodes
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError
from hf_ka.languages import english_name, language_of, same_language, split_pair
from hf_ka.models.directions import (
    T5_TYPES,
    Direction,
    UnknownPair,
    is_marian,
    language_codes,
    marian_tags,
    resolve_direction,
)
from hf_ka.tokenization.vocabulary.tables import Table

_NLLB_CODE = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")


def old_markers(tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """The tags and language codes in the vocabulary, as pieces."""
    if is_marian(tokenizer):
        return marian_tags(tokenizer)
    return list(getattr(tokenizer, "lang_token_to_id", None) or language_codes(tokenizer))


def new_directions(
    config: PreTrainedConfig,
    tokenizer: PreTrainedTokenizerBase,
    known: Sequence[Direction],
    pairs: Iterable[str],
    chosen_codes: Mapping[str, str],
) -> tuple[list[Direction], list[str]]:
    """A direction for each new pair, and the tags or codes among them that the vocabulary lacks.

    `known` are the directions that the model has, and `chosen_codes` the codes that the user gave to new languages.
    """
    language_pairs = [split_pair(pair) for pair in pairs]

    old_codes = language_codes(tokenizer)
    if old_codes:
        codes = _assign_codes(tokenizer, known, chain.from_iterable(language_pairs), chosen_codes)
        directions = [Direction(source, target, "", codes[source], codes[target]) for source, target in language_pairs]
        missing_codes = [code for code in dict.fromkeys(codes.values()) if code not in old_codes]
        return directions, missing_codes

    if chosen_codes:
        raise HfKaError("This model has no language codes: it gets a tag or a prefix. Leave language_codes out.")
    directions = [
        Direction(source, target, _prefix(config, tokenizer, known, source, target))
        for source, target in language_pairs
    ]
    return directions, _missing_tags(tokenizer, directions)


def protect_prefixes(
    table: Table, config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase, directions: Sequence[Direction]
) -> None:
    """Note the prefixes in `table` and pin their pieces. No corpus holds them, yet every sentence depends on them."""
    tasks = getattr(config, "task_specific_params", None) or {}
    prefixes = {direction.prefix for direction in directions}
    prefixes.update(task.get("prefix", "") for task in tasks.values())
    table.prefixes = tuple(sorted(prefix for prefix in prefixes if not _is_tag(prefix)))

    for prefix in table.prefixes:
        table.pinned.update(piece for piece in tokenizer.tokenize(prefix) if piece in table.ids)


def describe_marker(direction: Direction) -> str:
    """What selects a direction, as the report shows it."""
    if direction.target_code:
        return f"src_lang={direction.source_code}, tgt_lang={direction.target_code}"
    return direction.prefix


def _is_tag(prefix: str) -> bool:
    return prefix.startswith(">>")


def _missing_tags(tokenizer: PreTrainedTokenizerBase, directions: Sequence[Direction]) -> list[str]:
    if not is_marian(tokenizer):
        return []
    tags = dict.fromkeys(direction.prefix.strip() for direction in directions if _is_tag(direction.prefix))
    return [tag for tag in tags if tag not in tokenizer.encoder]


def _prefix(
    config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase, known: Sequence[Direction], source: str, target: str
) -> str:
    """What goes before the sources of a new pair, in a model without language codes."""
    if config.model_type in T5_TYPES:
        if language_of(source) and language_of(target):
            with suppress(UnknownPair):  # MADLAD-400 has no tag for it
                return resolve_direction(config, tokenizer, source, target).prefix
        return _instruction(source, target)

    for direction in known:
        if same_language(direction.target_lang, target):
            return direction.prefix

    if is_marian(tokenizer):
        fitting_tags = [tag for tag in marian_tags(tokenizer) if same_language(tag[2:-2], target)]
        tag = fitting_tags[0] if len(fitting_tags) == 1 else f">>{target}<<"
        return f"{tag} "
    return _instruction(source, target)


def _instruction(source: str, target: str) -> str:
    return f"translate {english_name(source)} to {english_name(target)}: "


def _assign_codes(
    tokenizer: PreTrainedTokenizerBase,
    known: Sequence[Direction],
    languages: Iterable[str],
    chosen_codes: Mapping[str, str],
) -> dict[str, str]:
    """The code of each language. No code may stand for two languages."""
    owners = {direction.source_code: direction.source_lang for direction in known}
    owners |= {direction.target_code: direction.target_lang for direction in known}

    codes = {}
    for language in dict.fromkeys(languages):
        present_code = next((code for code, owner in owners.items() if owner == language), None)
        code = _code(tokenizer, language, chosen_codes.get(language, present_code))

        owner = owners.setdefault(code, language)
        if not same_language(owner, language):
            raise HfKaError(f"The code {code} stands for {owner} already. Name another for {language}.")
        codes[language] = code
    return codes


def _code(tokenizer: PreTrainedTokenizerBase, language: str, chosen: str | None) -> str:
    """One of the tokenizer's codes for a language, or a new code if the tokenizer can take one."""
    wanted = chosen or language
    option = f"language_codes (--language-code {language}=CODE)"
    try:
        return resolve_direction(None, tokenizer, wanted, wanted).target_code or wanted
    except UnknownPair as error:
        # Only NLLB's class takes its codes from its files. The others compute them from a fixed list.
        if hasattr(tokenizer, "lang_code_to_id"):
            raise HfKaError(
                f"{type(tokenizer).__name__} has no code {wanted!r}, and its fixed list of codes cannot grow. "
                f"Give {language} the code of a language that you do not need, "
                f"such as {language_codes(tokenizer)[-1]}, with {option}."
            ) from error

    if _NLLB_CODE.fullmatch(wanted):
        return wanted
    if chosen is None and language_of(language) and langcodes.tag_is_valid(language):
        tag = langcodes.Language.get(language)
        return f"{tag.to_alpha3()}_{tag.maximize().script}"
    raise HfKaError(f"{wanted!r} is no code of the form rus_Cyrl. Name one for {language} with {option}.")
