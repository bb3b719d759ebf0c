"""The scripts and regions of one language: `sr-Latn` beside `sr-Cyrl`, and `de-CH` beside `de`."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import langcodes

from hf_ka.languages import language_of, same_language

# Codes that models use for a whole language, or for its form in one region.
_STANDS_FOR = {"pbt": ("ps", None), "quy": ("qu", None), "pob": ("pt", "BR"), "prs": ("fa", "AF"), "dari": ("fa", "AF")}

_CODE = re.compile(r"(?P<head>[A-Za-z]{2,3})(?:[-_@.](?P<rest>.+))?")
_NAME_WITH_REMARK = re.compile(r"(?P<head>.+?)\s*(?:\((?P<rest>.*)\))?", re.DOTALL)
_ENCODING = re.compile(r"(^|\.)utf-?8", re.IGNORECASE)
_NO_REGION = "XX"  # as in mBART's en_XX


@dataclass(frozen=True)
class Variety:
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

    @property
    def stated_region(self) -> str | None:
        return None if self.region == _NO_REGION else self.region

    @property
    def likely_region(self) -> str | None:
        if self.stated_region or not self.language:
            return self.stated_region
        return langcodes.Language.make(self.language, script=self.script).maximize().territory


@lru_cache(maxsize=4096)
def variety_of(label: str) -> Variety:
    """Of a code such as `pt_BR`, `srp_Cyrl` or `sr@latin`, or of a name such as `Portuguese (Brazil)`."""
    match = _CODE.fullmatch(label) or _NAME_WITH_REMARK.fullmatch(label)
    if match is None:
        return Variety(label, None, None, None, understood=False)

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
    return Variety(head, language, script, region, understood)


def _script_or_region(part: str) -> langcodes.Language:
    if re.fullmatch(r"[A-Za-z]{2}|\d{3}", part):
        return langcodes.Language.make(territory=part.upper())
    if re.fullmatch(r"[A-Za-z]{4}", part) and langcodes.tag_is_valid(f"und-{part}"):
        return langcodes.Language.make(script=part.title())

    for kind in ("script", "territory"):
        with suppress(LookupError):
            return langcodes.find_name(kind, part, "en")
    return langcodes.Language.make()


def same_script(one: str, other: str) -> bool:
    """Whether two labels are most likely written alike, as `zh` and `zh-TW` are not."""
    return variety_of(one).likely_script == variety_of(other).likely_script


def same_writing(one: str, other: str) -> bool:
    """Whether two labels are one language in one script, so that the same pieces serve both: `de` and `de-CH` are."""
    language = variety_of(one).language
    is_one_language = same_language(one, other) or (language is not None and language == variety_of(other).language)
    return is_one_language and same_script(one, other)


def same_variety(one: str, other: str) -> bool:
    """Whether two labels also name the same region, or both none: `de-CH` and `de_CH` do, and `de` and `de-CH` not."""
    return same_writing(one, other) and variety_of(one).stated_region == variety_of(other).stated_region


def likely_same_variety(one: str, other: str) -> bool:
    """Likewise, where a label without a region stands for the language's usual one, as `de` does for `de-DE`."""
    return same_writing(one, other) and variety_of(one).likely_region == variety_of(other).likely_region


def standard_form(label: str) -> langcodes.Language | None:
    """`de` for `deu_Latn` or `German`, and `zh-Hant` for `zho_Hant`: a language's only script goes without saying."""
    variety = variety_of(label)
    if variety.language is None:
        return None

    region = None if label == "ar_AR" else variety.stated_region  # mBART's Arabic is not Argentina's
    return langcodes.Language.make(variety.language, script=variety.script, territory=region).simplify_script()


def full_name(label: str) -> str:
    """The English name, with the script and region that the label gives: `Chinese (Traditional, Taiwan)` for zh-TW."""
    language = standard_form(label)
    if language is None:
        return label
    return language.update_dict({"script": variety_of(label).stated_script}).simplify_script().display_name("en")


def closest_code(label: str, codes: Iterable[str]) -> str | None:
    """The code that is most like the label, among those of its language and script. None if there is none."""
    wanted = variety_of(label)

    def likeness(code: str) -> tuple[bool, ...]:
        offered = variety_of(code)
        return (
            offered.region == wanted.stated_region,
            offered.region is None,
            offered.script == wanted.stated_script,
            offered.head == wanted.head,
            offered.head == wanted.language,
        )

    return max((code for code in codes if same_writing(code, label)), key=likeness, default=None)


def name_beside(label: str, rival: str) -> str:
    """The English name of a variety, with what sets it apart from another of its language: `Serbian (Latin)`."""
    variety = variety_of(label)
    if variety.language is None:
        return label
    if same_script(label, rival):
        return langcodes.Language.make(variety.language, territory=variety.likely_region).display_name("en")

    language = langcodes.Language.make(variety.language).language_name("en")
    return f"{language} ({langcodes.Language.make(script=variety.likely_script).script_name('en')})"
