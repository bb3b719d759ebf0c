"""How a model is told which languages to translate between: a prefix, a tag or language codes."""

from __future__ import annotations

import itertools
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

from hf_ka.errors import HfKaError
from hf_ka.languages import english_name, language_of, pair_name, same_language
from hf_ka.models.codes import UnknownPair, pick_code, same_script
from hf_ka.models.families import check_addressable

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedTokenizerBase

T5_TYPES = ("t5", "mt5", "umt5", "longt5")

_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}_[A-Z][A-Za-z]{1,3}")  # mBART's `de_DE`, or NLLB's `deu_Latn`
_MADLAD_TAG = re.compile(r"<2(?P<code>[a-z]{2,3}(_\w+)?)>")
_MARIAN_TAG = re.compile(r">>.*?<<")
_TRANSLATION_TASK = re.compile(r"translation_(?P<source>.+)_to_(?P<target>.+)")


@dataclass(frozen=True)
class Direction:
    """A language pair, and the markers that ask one model for it.

    Stored runs hash the `repr` of this class, so its name and its fields must not change.
    """

    source_lang: str
    target_lang: str
    prefix: str = ""  # goes before every source: T5's task, or Marian's >>xx<< tag
    source_code: str | None = None  # the tokenizer's src_lang and tgt_lang, in families that have them
    target_code: str | None = None

    @property
    def pair(self) -> str:
        return pair_name(self.source_lang, self.target_lang)


class _Markers(TypedDict, total=False):
    """What a model's config records about one direction."""

    prefix: str
    source_code: str
    target_code: str


def is_marian(tokenizer: PreTrainedTokenizerBase) -> bool:
    return hasattr(tokenizer, "spm_target")


def marian_tags(tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """The tags, such as `>>fra<<`, that choose the target language of a multilingual Marian model."""
    return [piece for piece in tokenizer.encoder if piece.startswith(">>") and piece.endswith("<<")]


def declared_languages(tokenizer: PreTrainedTokenizerBase) -> tuple[str, str]:
    """The source and the target that a tokenizer names as its model's own; empty where it names none."""
    return getattr(tokenizer, "source_lang", None) or "", getattr(tokenizer, "target_lang", None) or ""


def language_codes(tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """The codes that `src_lang` and `tgt_lang` accept; none for families without them."""
    if not hasattr(tokenizer, "set_src_lang_special_tokens"):
        return []

    listed = getattr(tokenizer, "lang_code_to_id", None)
    if listed:
        return list(listed)
    return [token for token in tokenizer.get_added_vocab() if _LANGUAGE_CODE.fullmatch(token)]


def resolve_direction(
    config: PreTrainedConfig,
    tokenizer: PreTrainedTokenizerBase,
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
    check_addressable(config, tokenizer)
    recorded = _recorded_markers(config, source_lang, target_lang)

    if prefix is None:
        prefix = recorded.get("prefix")
    if prefix is None:
        prefix = _family_prefix(config, tokenizer, source_lang, target_lang, check)
    if is_marian(tokenizer):
        _check_tag_exists(tokenizer, prefix)

    codes = language_codes(tokenizer)
    if not codes:
        return Direction(source_lang, target_lang, prefix)

    source_code = pick_code(source_code or recorded.get("source_code") or source_lang, codes, "source_code")
    target_code = pick_code(target_code or recorded.get("target_code") or target_lang, codes, "target_code")
    return Direction(source_lang, target_lang, prefix, source_code, target_code)


def declared_directions(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase) -> list[Direction]:
    """The directions that the model's own files name."""
    pairs = list(_recorded_pairs(config))
    if is_marian(tokenizer) and tokenizer.source_lang and tokenizer.target_lang:
        pairs += itertools.product(tokenizer.source_lang.split("+"), tokenizer.target_lang.split("+"))

    directions = []
    for source_lang, target_lang in dict.fromkeys(pairs):
        with suppress(HfKaError):  # a group of languages, such as `roa`, has no tag of its own
            directions.append(resolve_direction(config, tokenizer, source_lang, target_lang))
    return directions


def check_own_direction(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase, direction: Direction) -> None:
    """Refuse to train a model on a direction that it says it lacks. That is most often a slip, and costs hours."""
    source, target = direction.source_lang, direction.target_lang
    if not is_marian(tokenizer) or _recorded_markers(config, source, target):
        return

    has_tag = bool(_MARIAN_TAG.match(direction.prefix))
    if _rules_out(tokenizer.source_lang, source) or (not has_tag and _rules_out(tokenizer.target_lang, target)):
        raise HfKaError(
            f"The student translates {tokenizer.source_lang} to {tokenizer.target_lang}, not {source} to {target}. "
            "Check the direction. `hf-ka extend` adds a pair to a model; to train this one on it as it is, give "
            "--allow-new-direction."
        )


def record_direction(config: PreTrainedConfig, direction: Direction) -> None:
    """Keep a direction in the model's config, where T5 keeps its prefixes, so that it survives reloading."""
    markers = _Markers(prefix=direction.prefix)
    if direction.source_code is not None:
        markers["source_code"] = direction.source_code
    if direction.target_code is not None:
        markers["target_code"] = direction.target_code

    tasks = dict(getattr(config, "task_specific_params", None) or {})
    task = f"translation_{direction.source_lang}_to_{direction.target_lang}"
    tasks[task] = {**tasks.get(task, {}), **markers}
    config.task_specific_params = tasks


def _recorded_pairs(config: PreTrainedConfig) -> dict[tuple[str, str], _Markers]:
    tasks = getattr(config, "task_specific_params", None) or {}

    pairs = {}
    for task, markers in tasks.items():
        match = _TRANSLATION_TASK.fullmatch(task)
        if match:
            pairs[match["source"], match["target"]] = markers
    return pairs


def _recorded_markers(config: PreTrainedConfig, source: str, target: str) -> _Markers:
    """What the config records for this pair, or else for another spelling of it."""
    pairs = _recorded_pairs(config)
    if (source, target) in pairs:
        return pairs[source, target]

    for (recorded_source, recorded_target), markers in pairs.items():
        if not (same_language(recorded_source, source) and same_language(recorded_target, target)):
            continue
        # A code or a tag may stand for one script only.
        has_code = "target_code" in markers or markers.get("prefix", "").startswith((">>", "<2"))
        if not has_code or (same_script(recorded_source, source) and same_script(recorded_target, target)):
            return markers
    return {}


def _family_prefix(
    config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase, source: str, target: str, check: bool
) -> str:
    if getattr(config, "model_type", None) in T5_TYPES:
        return _madlad_prefix(tokenizer, target) if _is_madlad(tokenizer) else _t5_prefix(source, target)
    if is_marian(tokenizer):
        return _marian_prefix(tokenizer, source, target, check)
    return ""


def _is_madlad(tokenizer: PreTrainedTokenizerBase) -> bool:
    """MADLAD-400 has T5's config. Only its tags, such as `<2de>`, tell it apart."""
    return tokenizer.convert_tokens_to_ids("<2en>") not in (None, tokenizer.unk_token_id)


def _madlad_prefix(tokenizer: PreTrainedTokenizerBase, target: str) -> str:
    tags = (_MADLAD_TAG.fullmatch(piece) for piece in tokenizer.get_vocab())
    code = pick_code(target, [tag["code"] for tag in tags if tag], "a prefix such as <2xx>")
    return f"<2{code}> "


def _t5_prefix(source: str, target: str) -> str:
    for label in (source, target):
        if language_of(label) is None:
            raise HfKaError(f"{label!r} names no known language, so T5's prefix cannot be made. Give a prefix.")
    return f"translate {english_name(source)} to {english_name(target)}: "


def _marian_prefix(tokenizer: PreTrainedTokenizerBase, source: str, target: str, check: bool) -> str:
    """The tag of the target language, or nothing for a model that needs none."""
    mismatch = f"The model translates {tokenizer.source_lang} to {tokenizer.target_lang}, not {source} to {target}."
    if check and _rules_out(tokenizer.source_lang, source):
        raise UnknownPair(mismatch)

    # A model that was given tags for new languages still writes its own language without one.
    tag_codes = [tag.removeprefix(">>").removesuffix("<<") for tag in marian_tags(tokenizer)]
    is_own_target = same_language(tokenizer.target_lang or "", target)
    if tag_codes and (not is_own_target or any(same_language(code, target) for code in tag_codes)):
        code = pick_code(target, tag_codes, "a prefix such as >>xx<<")
        return f">>{code}<< "

    if check and _rules_out(tokenizer.target_lang, target):
        raise UnknownPair(mismatch)
    return ""


def _rules_out(declared: str | None, wanted: str) -> bool:
    """Whether the languages that a Marian model declares, such as `de+nl`, surely do not include `wanted`."""
    codes = [language_of(part) for part in (declared or "").split("+")]

    # Groups such as `roa` or `mul` say nothing about one language.
    if any(code is None or len(code) != 2 for code in codes):
        return False

    language = language_of(wanted)
    return language is not None and language not in codes


def _check_tag_exists(tokenizer: PreTrainedTokenizerBase, prefix: str) -> None:
    tag = _MARIAN_TAG.match(prefix)
    if tag and tag[0] not in tokenizer.encoder:
        raise HfKaError(f"The model has no tag {tag[0]}, which would become <unk>. `hf-ka evs` can add it.")
