"""Which languages a model has already, and the tag, prefix or code that will select each new pair."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import langcodes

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

_NLLB_CODE = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")


def old_markers(tokenizer: Any) -> list[str]:
    """The tags and language codes in the vocabulary, as pieces."""
    if is_marian(tokenizer):
        return marian_tags(tokenizer)
    return list(getattr(tokenizer, "lang_token_to_id", None) or language_codes(tokenizer))


def new_directions(
    config: Any, tokenizer: Any, old: Sequence[Direction], pairs: Iterable[str], chosen: Mapping[str, str]
) -> tuple[list[Direction], list[str]]:
    """A direction for each new pair, and the tags or codes among them that the vocabulary lacks."""
    languages = [split_pair(pair) for pair in pairs]
    if stray := [name for name in chosen if not any(name in pair for pair in languages)]:
        raise HfKaError(f"language_codes names {stray[0]!r}, which is in no new pair. Spell it as the pair does.")
    if codes := language_codes(tokenizer):
        owners = {d.source_code: d.source_lang for d in old} | {d.target_code: d.target_lang for d in old}
        found = {}
        for language in dict.fromkeys(language for pair in languages for language in pair):
            inherited = next((code for code, owner in owners.items() if owner == language), None)
            code = found[language] = _code(tokenizer, language, chosen.get(language, inherited))
            if not same_language(owner := owners.setdefault(code, language), language):
                raise HfKaError(f"The code {code} stands for {owner} already. Name another for {language}.")
        directions = [Direction(source, target, "", found[source], found[target]) for source, target in languages]
        return directions, [code for code in dict.fromkeys(found.values()) if code not in codes]
    if chosen:
        raise HfKaError("This model has no language codes: it gets a tag or a prefix. Leave language_codes out.")
    directions = [Direction(s, t, _prefix(config, tokenizer, old, s, t)) for s, t in languages]
    tags = dict.fromkeys(d.prefix.strip() for d in directions if is_marian(tokenizer) and d.prefix.startswith(">>"))
    return directions, [tag for tag in tags if tag not in tokenizer.encoder]


def _prefix(config: Any, tokenizer: Any, old: Sequence[Direction], source: str, target: str) -> str:
    if config.model_type in T5_TYPES:
        if language_of(source) and language_of(target):
            return resolve_direction(config, tokenizer, source, target).prefix
    elif (twin := next((d for d in old if same_language(d.target_lang, target)), None)) is not None:
        return twin.prefix
    elif is_marian(tokenizer):
        tags = old_markers(tokenizer)
        alike = [tag for tag in tags if same_language(tag[2:-2], target)]
        return f"{alike[0] if len(alike) == 1 else f'>>{target}<<'} "
    return f"translate {english_name(source)} to {english_name(target)}: "


def _code(tokenizer: Any, language: str, chosen: str | None) -> str:
    wanted = chosen or language
    option = f"language_codes (--language-code {language}=CODE)"
    try:
        return resolve_direction(None, tokenizer, wanted, wanted).target_code or wanted
    except UnknownPair as error:
        # Only NLLB's class takes its codes from its files. The others compute them from a fixed list.
        if hasattr(tokenizer, "lang_code_to_id"):
            cause = f"has no code {wanted!r}, and its fixed list of codes cannot grow"
            raise HfKaError(
                f"{type(tokenizer).__name__} {cause}. Give {language} the code of a language that you do not need, "
                f"such as {language_codes(tokenizer)[-1]}, with {option}."
            ) from error
    if _NLLB_CODE.fullmatch(wanted):
        return wanted
    if chosen is None and language_of(language) and langcodes.tag_is_valid(language):
        tag = langcodes.Language.get(language)
        return f"{tag.to_alpha3()}_{tag.maximize().script}"
    raise HfKaError(f"{wanted!r} is no code of the form rus_Cyrl. Name one for {language} with {option}.")
