"""How a model is told which languages to translate between: a prefix, a tag or language codes."""

from __future__ import annotations

import difflib
import itertools
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict

import langcodes

from hf_ka.errors import HfKaError
from hf_ka.languages import english_name, language_of, pair_name, same_language
from hf_ka.models.families import check_addressable
from hf_ka.models.varieties import Variety, likely_same_variety, same_script, same_variety, same_writing, variety_of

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


class _RecordedDirection(TypedDict, total=False):
    """What a model's config records about one direction."""

    prefix: str
    source_code: str
    target_code: str


def is_marian(tokenizer: PreTrainedTokenizerBase) -> bool:
    return hasattr(tokenizer, "spm_target")


def marian_tags(tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """The tags, such as `>>fra<<`, that choose the target language of a multilingual Marian model."""
    return [piece for piece in tokenizer.encoder if piece.startswith(">>") and piece.endswith("<<")]


def marian_tag_codes(tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """What is inside those tags, such as `fra`; nothing for other families."""
    if not is_marian(tokenizer):
        return []
    return [tag.removeprefix(">>").removesuffix("<<") for tag in marian_tags(tokenizer)]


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
    codes = language_codes(tokenizer)
    recorded = _recorded_markers(config, source_lang, target_lang, codes, codes or marian_tag_codes(tokenizer))

    if prefix is None:
        prefix = recorded.get("prefix")
    if prefix is None:
        prefix = _family_prefix(config, tokenizer, source_lang, target_lang, check)
    if is_marian(tokenizer):
        _check_tag_exists(tokenizer, prefix)

    if not codes:
        return Direction(source_lang, target_lang, prefix)

    source_code = pick_code(source_code or recorded.get("source_code") or source_lang, codes, "source_code")
    target_code = pick_code(target_code or recorded.get("target_code") or target_lang, codes, "target_code")
    return Direction(source_lang, target_lang, prefix, source_code, target_code)


def declared_directions(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase) -> list[Direction]:
    """The directions that the model's own files name."""
    pairs = list(_recorded_pairs(config))
    if is_marian(tokenizer) and tokenizer.source_lang and tokenizer.target_lang and not is_specialist(config):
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
            "Check the direction. In `hf-ka extend`, a pair to add goes after --new; to train the model on it as it "
            "is, give --allow-new-direction."
        )


def record_direction(config: PreTrainedConfig, direction: Direction) -> None:
    """Keep a direction in the model's config, where T5 keeps its prefixes, so that it survives reloading."""
    markers = _RecordedDirection(prefix=direction.prefix)
    if direction.source_code is not None:
        markers["source_code"] = direction.source_code
    if direction.target_code is not None:
        markers["target_code"] = direction.target_code

    tasks = dict(getattr(config, "task_specific_params", None) or {})
    task = f"translation_{direction.source_lang}_to_{direction.target_lang}"
    tasks[task] = {**tasks.get(task, {}), **markers}
    config.task_specific_params = tasks


def make_specialist(config: PreTrainedConfig, without: Collection[str]) -> None:
    """Say that the model has only the pairs that its config records, whatever codes or tags its tokenizer has."""
    dropped = [f"translation_{pair[0]}_to_{pair[1]}" for pair in _recorded_pairs(config) if pair_name(*pair) in without]
    tasks = getattr(config, "task_specific_params", None) or {}
    config.task_specific_params = {task: markers for task, markers in tasks.items() if task not in dropped}
    config.only_recorded_pairs = True


def is_specialist(config: PreTrainedConfig) -> bool:
    return getattr(config, "only_recorded_pairs", False)


def _recorded_pairs(config: PreTrainedConfig) -> dict[tuple[str, str], _RecordedDirection]:
    tasks = getattr(config, "task_specific_params", None) or {}

    pairs = {}
    for task, markers in tasks.items():
        match = _TRANSLATION_TASK.fullmatch(task)
        if match:
            pairs[match["source"], match["target"]] = markers
    return pairs


def _recorded_markers(
    config: PreTrainedConfig,
    source: str,
    target: str,
    source_codes: Collection[str] = (),
    target_codes: Collection[str] = (),
) -> _RecordedDirection:
    """What the config records for this pair, or else for the nearest other spelling of it.

    A label that names one of the model's own codes is not overruled by the record of another spelling.
    """
    pairs = _recorded_pairs(config)
    if (source, target) in pairs:
        return pairs[source, target]

    fitting = [pair for pair, markers in pairs.items() if _record_fits(pair, markers, source, target)]
    if not fitting:
        return {}
    nearest = max(fitting, key=lambda pair: (_likeness(pair[1], target), _likeness(pair[0], source)))

    markers = pairs[nearest].copy()
    if _overrules(source, nearest[0], source_codes):
        markers.pop("source_code", None)
    if _overrules(target, nearest[1], target_codes):
        markers.pop("target_code", None)
        if _MARIAN_TAG.match(markers.get("prefix", "")) or not markers.get("prefix"):
            markers.pop("prefix", None)
    return markers


def _overrules(label: str, recorded: str, codes: Collection[str]) -> bool:
    """Whether a label asks for a code of its own, and does not just respell the recorded one, as `zh_TW` `zh-TW`."""
    if label in codes:
        return label != recorded
    return not same_variety(label, recorded) and names_a_code(label, codes)


def _record_fits(recorded: tuple[str, str], markers: _RecordedDirection, source: str, target: str) -> bool:
    recorded_source, recorded_target = recorded
    if not (same_language(recorded_source, source) and same_language(recorded_target, target)):
        return False

    # A code or a tag may stand for one script or one region only.
    has_code = "target_code" in markers or markers.get("prefix", "").startswith((">>", "<2"))
    return not has_code or (same_script(recorded_source, source) and _covers(recorded_target, target))


def _covers(code: str, label: str) -> bool:
    """Whether what is made for `code` serves `label` too. That of `de` serves `de-CH`, but not the other way round."""
    if variety_of(code).stated_region:
        return likely_same_variety(code, label)
    return same_writing(code, label)


def _likeness(recorded: str, label: str) -> tuple[bool, bool, bool]:
    return same_variety(recorded, label), _covers(recorded, label), same_script(recorded, label)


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
            raise MarkerError(f"{label!r} names no known language, so T5's prefix cannot be made.", "Give a prefix.")
    return instruction_for(source, target)


def instruction_for(source: str, target: str) -> str:
    """T5's wording, which a surgery also gives to families that have no markers of their own."""
    return f"translate {english_name(source)} to {english_name(target)}: "


def _marian_prefix(tokenizer: PreTrainedTokenizerBase, source: str, target: str, check: bool) -> str:
    """The tag of the target language, or nothing for a model that needs none."""
    mismatch = f"The model translates {tokenizer.source_lang} to {tokenizer.target_lang}, not {source} to {target}."
    if check and _rules_out(tokenizer.source_lang, source):
        raise UnknownPair(mismatch)

    # A model that was given tags for new languages still writes its own language without one.
    tag_codes = marian_tag_codes(tokenizer)
    if tag_codes and not _is_untagged_target(tokenizer.target_lang or "", target, tag_codes):
        code = pick_code(target, tag_codes, "a prefix such as >>xx<<")
        return f">>{code}<< "

    if check and _rules_out(tokenizer.target_lang, target):
        raise UnknownPair(mismatch)
    return ""


def _is_untagged_target(own_target: str, target: str, tag_codes: Collection[str]) -> bool:
    """A tag for another script or region, such as >>de-CH<<, does not take the place of the model's own `de`."""
    kindred_tags = [code for code in tag_codes if same_language(code, target)]
    if not kindred_tags:
        return same_language(own_target, target)
    return same_writing(own_target, target) and not any(_covers(code, target) for code in kindred_tags)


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
        raise MarkerError(f"The model has no tag {tag[0]}, which would become <unk>.", "`hf-ka evs` can add it.")


# ----------------------------------------------------------------------------------------------------------------------
# Which of a model's language codes or tags a user's label means: `zh-TW` is NLLB's `zho_Hant`.

# Where a model has several codes for the standard form of a language: the one that most of its training text had.
_USUAL_CODES = ("cmn", "ara", "pes")


class MarkerError(HfKaError):
    """No marker was found for a pair. The problem stands apart, for a command in which the remedy is another."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(f"{problem} {remedy}".strip())
        self.problem = problem


class UnknownPair(MarkerError):
    """The model says that it does not translate this pair."""


def pick_code(label: str, codes: Collection[str], option: str) -> str:
    """The one code for `label`. A near miss is an error, because the tokenizer would make it <unk>.

    `option` is the setting with which the user can choose between several codes.
    """
    if label in codes:
        return label

    for code in codes:
        if code.casefold() == label.casefold():
            raise HfKaError(f"The model has no language code {label!r}. Did you mean {code!r}?")

    wanted = variety_of(label)
    same_language = sorted(code for code in codes if wanted.language and variety_of(code).language == wanted.language)
    matches = [code for code in same_language if not _scripts_conflict(wanted, variety_of(code))]
    if wanted.understood:
        matches = _likeliest(wanted, matches)

    if len(matches) > 1:
        raise MarkerError(f"{label!r} could be {' or '.join(matches)} for this model.", f"Choose one with {option}.")
    if matches:
        return matches[0]

    if same_language:
        script = langcodes.Language.make(script=wanted.stated_script).script_name()
        raise UnknownPair(
            f"The model has no language code for {label!r}, in the {script} script. "
            f"The nearest is {same_language[0]!r}.",
            f"To use it all the same, choose it with {option}.",
        )
    nearest = difflib.get_close_matches(label, list(codes), n=1, cutoff=0.3)
    hint = f" The nearest is {nearest[0]!r}." if nearest else ""
    raise UnknownPair(f"The model has no language code {label!r}.{hint}", "`hf-ka evs` can add a language.")


def names_a_code(label: str, codes: Collection[str]) -> bool:
    """Whether a label is one of the codes, or has the same script or region spelled out as one: `pt-BR` for `pt_BR`."""
    if label in codes:
        return True
    wanted = variety_of(label)
    if wanted.stated_region:
        return any(same_variety(label, code) for code in codes)
    return any(same_variety(label, code) for code in codes if wanted.script and variety_of(code).script)


def _scripts_conflict(wanted: Variety, code: Variety) -> bool:
    return bool(wanted.stated_script and code.stated_script and wanted.stated_script != code.stated_script)


def _likeliest(wanted: Variety, codes: list[str]) -> list[str]:
    """Each preference narrows the codes down, unless none of them meets it."""
    preferences: list[Callable[[str], bool]] = [
        lambda code: variety_of(code).stated_script in (wanted.likely_script, None),
        lambda code: variety_of(code).region == wanted.region,
        lambda code: variety_of(code).region is None,
        lambda code: variety_of(code).script == wanted.likely_script,
        lambda code: len(wanted.head) == 3 and variety_of(code).head == wanted.head,
        lambda code: variety_of(code).head in _USUAL_CODES,
        lambda code: code.endswith(f"_{wanted.region}"),  # OPUS-MT has pt_BR beside pt_br
    ]
    for is_preferred in preferences:
        codes = [code for code in codes if is_preferred(code)] or codes
    return codes
