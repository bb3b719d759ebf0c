"""How a model is told which languages to translate between: a prefix, a tag or language codes."""

import difflib
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from hf_ka.errors import HfKaError
from hf_ka.languages import english_name, language_of, pair_name, same_language

T5_TYPES = ("t5", "mt5", "umt5", "longt5")
_CODE = re.compile(r"[a-z]{2,3}_[A-Z][A-Za-z]{1,3}")


class UnknownPair(HfKaError):
    """The model says that it does not translate this pair."""


@dataclass(frozen=True)
class Direction:
    source_lang: str
    target_lang: str
    prefix: str = ""  # goes before every source: T5's task, or Marian's >>xx<< tag
    source_code: str | None = None  # the tokenizer's src_lang and tgt_lang, in families that have them
    target_code: str | None = None

    @property
    def pair(self) -> str:
        return pair_name(self.source_lang, self.target_lang)


def is_marian(tokenizer: Any) -> bool:
    return hasattr(tokenizer, "spm_target")


def marian_tags(tokenizer: Any) -> list[str]:
    return [piece for piece in tokenizer.encoder if piece.startswith(">>") and piece.endswith("<<")]


def language_codes(tokenizer: Any) -> list[str]:
    """The codes that `src_lang` and `tgt_lang` accept; none for families without them."""
    if not hasattr(tokenizer, "set_src_lang_special_tokens"):
        return []
    if known := getattr(tokenizer, "lang_code_to_id", None):
        return list(known)
    return [token for token in {**tokenizer.get_added_vocab()} if _CODE.fullmatch(token)]


def record_direction(config: Any, direction: Direction) -> None:
    """Keep a direction in the model's config, where T5 keeps its prefixes, so that it survives reloading."""
    tasks = dict(getattr(config, "task_specific_params", None) or {})
    key = f"translation_{direction.source_lang}_to_{direction.target_lang}"
    marks = {name: value for name, value in asdict(direction).items() if value is not None and "_lang" not in name}
    config.task_specific_params = {**tasks, key: {**tasks.get(key, {}), **marks}}


def _records(config: Any) -> dict[tuple[str, str], dict[str, Any]]:
    tasks = (getattr(config, "task_specific_params", None) or {}).items()
    return {(m[1], m[2]): marks for key, marks in tasks if (m := re.fullmatch(r"translation_(.+)_to_(.+)", key))}


def _recorded(config: Any, source: str, target: str) -> dict[str, Any]:
    records = _records(config)
    alike = (marks for (s, t), marks in records.items() if same_language(s, source) and same_language(t, target))
    return records.get((source, target), next(alike, {}))


def _pick(label: str, codes: Collection[str], option: str) -> str:
    """The one code for `label`. A near miss is an error, because the tokenizer would make it <unk>."""
    if label in codes:
        return label
    if twins := [code for code in codes if code.casefold() == label.casefold()]:
        raise HfKaError(f"The model has no language code {label!r}. Did you mean {twins[0]!r}?")
    found = sorted(code for code in codes if same_language(code, label))
    if len(found) > 1:
        raise HfKaError(f"{label!r} could be {' or '.join(found)} for this model. Choose one with {option}.")
    script = re.search(r"[-_]([A-Za-z]{4})$", label)
    if found and not (script and "_" in found[0] and len(found[0].split("_")[1]) == 4 and script[1] not in found[0]):
        return found[0]
    near = found or difflib.get_close_matches(label, list(codes), n=1, cutoff=0.3)
    hint = f" The nearest is {near[0]!r}." if near else ""
    raise UnknownPair(f"The model has no language code {label!r}.{hint} `hf-ka evs` can add a language.")


def _marian_prefix(tokenizer: Any, source: str, target: str, check: bool) -> str:
    def denies(declared: str | None, wanted: str) -> bool:
        # Groups such as `roa` or `mul` say nothing about one language.
        codes = [language_of(part) for part in (declared or "").split("+")]
        return check and all(code and len(code) == 2 for code in codes) and language_of(wanted) not in (None, *codes)

    says = f"The model translates {tokenizer.source_lang} to {tokenizer.target_lang}, not {source} to {target}."
    if denies(tokenizer.source_lang, source):
        raise UnknownPair(says)
    tags = [tag[2:-2] for tag in marian_tags(tokenizer)]
    untagged = same_language(tokenizer.target_lang or "", target)
    if tags and (not untagged or any(same_language(tag, target) for tag in tags)):
        return f">>{_pick(target, tags, 'a prefix such as >>xx<<')}<< "
    if denies(tokenizer.target_lang, target):
        raise UnknownPair(says)
    return ""


def resolve_direction(
    config: Any,
    tokenizer: Any,
    source_lang: str,
    target_lang: str,
    *,
    prefix: str | None = None,
    source_code: str | None = None,
    target_code: str | None = None,
    check: bool = False,
) -> Direction:
    """Work out a model's markers for a pair: what is given wins, then what its config records, then its family's rule.

    With `check`, a Marian model that declares other languages raises `UnknownPair`.
    """
    recorded = _recorded(config, source_lang, target_lang)
    if prefix is None:
        prefix = recorded.get("prefix")
    if prefix is None and getattr(config, "model_type", None) in T5_TYPES:
        for label in (source_lang, target_lang):
            if language_of(label) is None:
                raise HfKaError(f"{label!r} names no known language, so T5's prefix cannot be made. Give a prefix.")
        prefix = f"translate {english_name(source_lang)} to {english_name(target_lang)}: "
    if prefix is None and is_marian(tokenizer):
        prefix = _marian_prefix(tokenizer, source_lang, target_lang, check)
    if is_marian(tokenizer) and (tag := re.match(r">>.*?<<", prefix or "")) and tag[0] not in tokenizer.encoder:
        raise HfKaError(f"The model has no tag {tag[0]}, which would become <unk>. `hf-ka evs` can add it.")
    if codes := language_codes(tokenizer):
        source_code = _pick(source_code or recorded.get("source_code") or source_lang, codes, "source_code")
        target_code = _pick(target_code or recorded.get("target_code") or target_lang, codes, "target_code")
        return Direction(source_lang, target_lang, prefix or "", source_code, target_code)
    return Direction(source_lang, target_lang, prefix or "")


def declared_directions(config: Any, tokenizer: Any) -> list[Direction]:
    """The directions that the model's own files name."""
    pairs, directions = list(_records(config)), []
    if is_marian(tokenizer) and tokenizer.source_lang and tokenizer.target_lang:
        pairs += [(s, t) for s in tokenizer.source_lang.split("+") for t in tokenizer.target_lang.split("+")]
    for pair in dict.fromkeys(pairs):
        with suppress(HfKaError):  # a group of languages, such as `roa`, has no tag of its own
            directions.append(resolve_direction(config, tokenizer, *pair))
    return directions
