"""Which of a model's language codes or tags a user's label means: `zh-TW` is NLLB's `zho_Hant`."""

import difflib
from collections.abc import Callable, Collection

import langcodes

from hf_ka.errors import HfKaError
from hf_ka.models.varieties import Variety, same_variety, variety_of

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
