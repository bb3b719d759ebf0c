"""Which of a model's language codes or tags a user's label means: `zh-TW` is NLLB's `zho_Hant`."""

import difflib
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import langcodes

from hf_ka.errors import HfKaError
from hf_ka.languages import language_of

# Codes that models use for a whole language, or for its form in one region.
_STANDS_FOR = {"pbt": ("ps", None), "quy": ("qu", None), "pob": ("pt", "BR"), "prs": ("fa", "AF"), "dari": ("fa", "AF")}
# Where a model has several codes for the standard form of a language: the one that most of its training text had.
_USUAL_CODES = ("cmn", "ara", "pes")

_CODE = re.compile(r"(?P<head>[A-Za-z]{2,3})(?:[-_@.](?P<rest>.+))?")
_NAME_WITH_REMARK = re.compile(r"(?P<head>.+?)\s*(?:\((?P<rest>.*)\))?", re.DOTALL)
_ENCODING = re.compile(r"(^|\.)utf-?8", re.IGNORECASE)


class UnknownPair(HfKaError):
    """The model says that it does not translate this pair."""


@dataclass(frozen=True)
class _Variety:
    """What a label or a code says of a language."""

    head: str  # its first part, such as `cmn`
    language: str | None
    script: str | None
    region: str | None
    understood: bool  # False if it has a part that is neither script nor region

    @property
    def likely_script(self) -> str | None:
        if self.script or not self.language:
            return self.script
        return langcodes.Language.make(self.language, territory=self.region).maximize().script

    @property
    def stated_script(self) -> str | None:
        """Its script, if it names one. Of the regions, only Chinese ones reliably imply a script."""
        return self.likely_script if self.language == "zh" and self.region else self.script


def pick_code(label: str, codes: Collection[str], option: str) -> str:
    """The one code for `label`. A near miss is an error, because the tokenizer would make it <unk>.

    `option` is the setting with which the user can choose between several codes.
    """
    if label in codes:
        return label

    for code in codes:
        if code.casefold() == label.casefold():
            raise HfKaError(f"The model has no language code {label!r}. Did you mean {code!r}?")

    wanted = _variety(label)
    same_language = sorted(code for code in codes if wanted.language and _variety(code).language == wanted.language)
    matches = [code for code in same_language if not _scripts_conflict(wanted, _variety(code))]
    if wanted.understood:
        matches = _likeliest(wanted, matches)

    if len(matches) > 1:
        raise HfKaError(f"{label!r} could be {' or '.join(matches)} for this model. Choose one with {option}.")
    if matches:
        return matches[0]

    if same_language:
        script = langcodes.Language.make(script=wanted.stated_script).script_name()
        raise UnknownPair(
            f"The model has no language code for {label!r}, in the {script} script. "
            f"The nearest is {same_language[0]!r}; to use it all the same, choose it with {option}."
        )
    nearest = difflib.get_close_matches(label, list(codes), n=1, cutoff=0.3)
    hint = f" The nearest is {nearest[0]!r}." if nearest else ""
    raise UnknownPair(f"The model has no language code {label!r}.{hint} `hf-ka evs` can add a language.")


def same_script(one: str, other: str) -> bool:
    """Whether two labels are most likely written alike, as `zh` and `zh-TW` are not."""
    return _variety(one).likely_script == _variety(other).likely_script


def _scripts_conflict(wanted: _Variety, code: _Variety) -> bool:
    return bool(wanted.stated_script and code.stated_script and wanted.stated_script != code.stated_script)


def _likeliest(wanted: _Variety, codes: list[str]) -> list[str]:
    """Each preference narrows the codes down, unless none of them meets it."""
    preferences: list[Callable[[str], bool]] = [
        lambda code: _variety(code).stated_script in (wanted.likely_script, None),
        lambda code: _variety(code).region == wanted.region,
        lambda code: _variety(code).region is None,
        lambda code: _variety(code).script == wanted.likely_script,
        lambda code: len(wanted.head) == 3 and _variety(code).head == wanted.head,
        lambda code: _variety(code).head in _USUAL_CODES,
        lambda code: code.endswith(f"_{wanted.region}"),  # OPUS-MT has pt_BR beside pt_br
    ]
    for is_preferred in preferences:
        codes = [code for code in codes if is_preferred(code)] or codes
    return codes


@lru_cache(maxsize=4096)
def _variety(label: str) -> _Variety:
    """Of a code such as `pt_BR`, `srp_Cyrl` or `sr@latin`, or of a name such as `Portuguese (Brazil)`."""
    match = _CODE.fullmatch(label) or _NAME_WITH_REMARK.fullmatch(label)
    if match is None:
        return _Variety(label, None, None, None, understood=False)

    head = match["head"].lower()
    language, region = _STANDS_FOR.get(head, (language_of(label), None))
    script = None
    understood = True
    for part in re.split(r"[-_@,]", _ENCODING.sub("", match["rest"] or "")):
        named = _script_or_region(part.strip())
        script = named.script or script
        region = named.territory or region
        if part and not named.script and not named.territory:
            understood = False
    return _Variety(head, language, script, region, understood)


def _script_or_region(part: str) -> langcodes.Language:
    if re.fullmatch(r"[A-Za-z]{2}|\d{3}", part):
        return langcodes.Language.make(territory=part.upper())
    if re.fullmatch(r"[A-Za-z]{4}", part) and langcodes.tag_is_valid(f"und-{part}"):
        return langcodes.Language.make(script=part.title())

    for kind in ("script", "territory"):
        with suppress(LookupError):
            return langcodes.find_name(kind, part, "en")
    return langcodes.Language.make()
