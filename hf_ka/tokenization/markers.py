"""The markers that select a pair: Marian's tags, T5's prefixes, and the language codes of M2M100, NLLB and mBART."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

import langcodes
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from hf_ka.errors import HfKaError
from hf_ka.languages import english_name, language_of, same_language, split_pair
from hf_ka.models.directions import (
    T5_TYPES,
    Direction,
    MarkerError,
    UnknownPair,
    instruction_for,
    is_marian,
    language_codes,
    marian_tag_codes,
    marian_tags,
    pick_code,
    resolve_direction,
)
from hf_ka.models.families import check_addressable
from hf_ka.models.varieties import likely_same_variety, name_beside, same_variety, same_writing, variety_of
from hf_ka.tokenization.tables import Table

_NLLB_CODE = re.compile(r"[a-z]{3}_([A-Z][a-z]{3}|[A-Z]{2})")  # with a script, or with a region


def old_markers(tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """The tags and language codes in the vocabulary, as pieces."""
    if is_marian(tokenizer):
        return marian_tags(tokenizer)
    return list(getattr(tokenizer, "lang_token_to_id", None) or language_codes(tokenizer))


def old_direction(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase, pair: str) -> Direction:
    """The direction of a pair that the user says the model has. The surgery takes no prefix or code for it."""
    try:
        return resolve_direction(config, tokenizer, *split_pair(pair))
    except MarkerError as error:
        raise HfKaError(
            f"{pair} is given as an old pair. {error.problem} Write the pair with the model's own codes or, "
            "if the model lacks it, give it as a new one."
        ) from error


def new_directions(
    config: PreTrainedConfig,
    tokenizer: PreTrainedTokenizerBase,
    known: Sequence[Direction],
    pairs: Iterable[str],
    chosen_codes: Mapping[str, str],
    unspelled: Collection[str],
) -> tuple[list[Direction], list[str]]:
    """A direction for each new pair, and the tags or codes among them that the vocabulary lacks.

    `known` are the directions that the model has, and `chosen_codes` the codes that the user gave to new languages.
    `unspelled` are the target languages that the tokenizer cannot spell, whatever the model's config says.
    """
    check_addressable(config, tokenizer)
    language_pairs = [split_pair(pair) for pair in pairs]

    old_codes = language_codes(tokenizer)
    if old_codes:
        codes = _assign_codes(tokenizer, known, language_pairs, chosen_codes)
        directions = [Direction(source, target, "", codes[source], codes[target]) for source, target in language_pairs]
        missing_codes = [code for code in dict.fromkeys(codes.values()) if code not in old_codes]
        return directions, missing_codes

    if chosen_codes:
        raise HfKaError("This model has no language codes: it gets a tag or a prefix. Leave language_codes out.")

    # Training on a language that the model could not spell may have left it on record without any marker.
    usable = [one for one in known if one.prefix or not any(same_writing(one.target_lang, it) for it in unspelled)]
    directions = []
    for source, target in language_pairs:
        prefix = _prefix(config, tokenizer, [*usable, *directions], source, target)
        directions.append(Direction(source, target, prefix))
    return directions, _missing_tags(tokenizer, directions)


def directions_to_record(
    given: Sequence[Direction], declared: Sequence[Direction], added: Sequence[Direction]
) -> list[Direction]:
    """The user's pairs, and any of the model's own that a new script or region could else be taken for."""
    kindred = [one for one in declared if any(same_language(one.target_lang, new.target_lang) for new in added)]
    return [*kindred, *given, *added]


def instruction_of(direction: Direction) -> str:
    """The text that goes before a direction's sources, and that the tokenizer must be able to spell."""
    return "" if _is_tag(direction.prefix) or direction.prefix.startswith("<2") else direction.prefix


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
    # A script or a region needs another marker than those which lead from this source to its sister varieties.
    sisters = [one for one in known if same_language(one.source_lang, source) and _are_sisters(one.target_lang, target)]
    taken = {sister.prefix for sister in sisters}

    if config.model_type in T5_TYPES:
        choices = [_t5_prefix(config, tokenizer, source, target)]
    else:
        choices = [one.prefix for one in known if same_variety(one.target_lang, target)]
        choices += [one.prefix for one in known if likely_same_variety(one.target_lang, target)]
        choices += _tags_for(tokenizer, target) if is_marian(tokenizer) else [instruction_for(source, target)]

    for prefix in choices:
        if prefix not in taken:
            return prefix
    if is_marian(tokenizer):
        raise HfKaError(
            f"The tag >>{target}<< stands for {sisters[0].target_lang} already. "
            f"Name the script or the region of {target} in the new pair, as in en:pt-PT."
        )
    return f"translate {english_name(source)} to {name_beside(target, sisters[0].target_lang)}: "


def _are_sisters(one: str, other: str) -> bool:
    """Whether two labels are one language in different scripts or regions."""
    return same_language(one, other) and not same_variety(one, other)


def _t5_prefix(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase, source: str, target: str) -> str:
    if language_of(source) and language_of(target):
        with suppress(MarkerError):  # MADLAD-400 has no tag for it
            return resolve_direction(config, tokenizer, source, target).prefix
    return instruction_for(source, target)


def _tags_for(tokenizer: PreTrainedTokenizerBase, target: str) -> list[str]:
    """The Marian tags that could select a language: the model's own if it has one, and then a new one."""
    fitting = [code for code in marian_tag_codes(tokenizer) if likely_same_variety(code, target)]
    codes = [target]
    with suppress(HfKaError):
        codes.insert(0, pick_code(target, fitting, "a tag"))
    return [f">>{code}<< " for code in codes]


def _assign_codes(
    tokenizer: PreTrainedTokenizerBase,
    known: Sequence[Direction],
    language_pairs: Sequence[tuple[str, str]],
    chosen_codes: Mapping[str, str],
) -> dict[str, str]:
    """The code of each language. No code may stand for two languages, or for two varieties that the model writes."""
    on_record = {direction.source_lang: direction.source_code for direction in known}
    on_record |= {direction.target_lang: direction.target_code for direction in known}
    owners = {code: language for language, code in on_record.items()}
    written = [(direction.source_lang, direction.target_lang, direction.target_code) for direction in known]

    codes = {}
    for language in dict.fromkeys(language for pair in language_pairs for language in pair):
        code = _code(tokenizer, language, chosen_codes.get(language, on_record.get(language)))

        sources = [source for source, target in language_pairs if target == language]
        sisters = [
            target
            for source, target, target_code in written
            if target_code == code and _must_differ(target, language, any(same_language(source, it) for it in sources))
        ]
        if sources and sisters:
            code = _code_beside(tokenizer, language, sisters[0], code, is_chosen=language in chosen_codes)

        owner = owners.setdefault(code, language)
        if not same_language(owner, language):
            raise HfKaError(f"The code {code} stands for {owner} already. Name another with {_option(language)}.")
        codes[language] = code
        written += [(source, language, code) for source in sources]
    return codes


def _must_differ(old_target: str, new_target: str, share_a_source: bool) -> bool:
    """`de-DE` may use the code of `de`, unless the model is to write both from the same language."""
    return _are_sisters(old_target, new_target) and (share_a_source or not likely_same_variety(old_target, new_target))


def _code_beside(tokenizer: PreTrainedTokenizerBase, language: str, sister: str, taken: str, *, is_chosen: bool) -> str:
    """A code for a region of its own, such as `deu_CH`, where the code that it would get is its sister's."""
    variety = variety_of(language)
    if variety.language and not is_chosen and not _has_fixed_codes(tokenizer):
        code = f"{langcodes.Language.make(variety.language).to_alpha3()}_{variety.likely_region}"
        if code != taken and _NLLB_CODE.fullmatch(code):
            return code
    raise HfKaError(
        f"The code {taken} stands for {sister} already. "
        f"Give {language} the code of a language that you do not need, with {_option(language)}."
    )


def _code(tokenizer: PreTrainedTokenizerBase, language: str, chosen: str | None) -> str:
    """One of the tokenizer's codes for a language, or a new code if the tokenizer can take one."""
    wanted = chosen or language
    codes = language_codes(tokenizer)
    if chosen and _NLLB_CODE.fullmatch(chosen) and not _has_fixed_codes(tokenizer):
        return chosen

    try:
        return pick_code(wanted, codes, _option(language))
    except UnknownPair as error:
        if _has_fixed_codes(tokenizer):
            raise HfKaError(
                f"{type(tokenizer).__name__} has no code {wanted!r}, and its fixed list of codes cannot grow. "
                f"Give {language} the code of a language that you do not need, "
                f"such as {codes[-1]}, with {_option(language)}."
            ) from error

    if _NLLB_CODE.fullmatch(wanted):
        return wanted
    variety = variety_of(language)
    if chosen is None and variety.language and variety.understood and variety.likely_script:
        head = variety.head if langcodes.tag_is_valid(variety.head) and len(variety.head) <= 3 else variety.language
        return f"{langcodes.Language.get(head).to_alpha3()}_{variety.likely_script}"
    raise HfKaError(f"{wanted!r} is no code of the form rus_Cyrl. Name one for {language} with {_option(language)}.")


def _has_fixed_codes(tokenizer: PreTrainedTokenizerBase) -> bool:
    """Only NLLB's class takes its codes from its files. The others compute them from a fixed list."""
    return hasattr(tokenizer, "lang_code_to_id")


def _option(language: str) -> str:
    return f"language_codes (--language-code {language}=CODE)"
