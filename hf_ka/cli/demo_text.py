"""The demo's text: programs' messages as their volunteers translated them, and model-written everyday sentences."""

import hashlib
from importlib.util import find_spec
from pathlib import Path

import polib

from hf_ka.data import load_parallel
from hf_ka.data.pairs import iter_pairs
from hf_ka.errors import HfKaError

Pairs = list[tuple[str, str]]

_LONGEST = 10  # words; the longer help texts would take most of the time
_SHORTEST_SENTENCE = 4
_CODE_MARKS = frozenset("%{<`$_\n")  # of placeholders and markup
_HERE = Path(__file__).parent


def french_messages() -> Pairs:
    """As (English, French). Labels of a few words are left out: the teacher was not trained on their like."""
    messages = _of_both_programs("fr", "fr_FR")
    return [pair for pair in messages if len(pair[0].split()) >= _SHORTEST_SENTENCE]


def russian_messages() -> Pairs:
    """As (English, Russian). Each Russian message is there once, so that it cannot be in two parts."""
    by_russian = {russian.casefold(): (english, russian) for english, russian in _of_both_programs("ru", "ru_RU")}
    return sorted(by_russian.values())


def everyday_pairs() -> Pairs:
    """Model-written, as (English, French)."""
    batches = iter_pairs(load_parallel(_HERE / "demo_everyday.tsv", "en", "fr"), "en", "fr")
    return [pair for english, french in batches for pair in zip(english, french, strict=True)]


def everyday_english() -> list[str]:
    """Model-written too, and without translations."""
    return (_HERE / "demo_everyday.txt").read_text("utf-8").splitlines()


def part(pairs: Pairs, percentiles: range) -> Pairs:
    """Chosen by a hash of the English, so that a message is in the same part in every language and release."""

    def percentile(english: str) -> int:
        return int(hashlib.sha256(f"0 {english.casefold()}".encode()).hexdigest(), 16) % 100

    return [pair for pair in pairs if percentile(pair[0]) in percentiles]


def _of_both_programs(language: str, locale: str) -> Pairs:
    messages = messages_of("django", language) + messages_of(f"jupyterlab_language_pack_{locale}", locale)
    return sorted(dict(messages).items())


def messages_of(package: str, locale: str) -> Pairs:
    """The short, plain messages in the gettext catalogs of an installed package."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise HfKaError(f"The demo reads the translations in the package {package}. Install hf-ka's `demo` extra.")

    messages = {}
    for catalog in sorted(Path(spec.origin).parent.glob(f"**/locale/{locale}/LC_MESSAGES/*.mo")):
        for entry in polib.mofile(str(catalog)):
            is_translated = entry.msgstr not in ("", entry.msgid)
            if is_translated and len(entry.msgid.split()) <= _LONGEST and _CODE_MARKS.isdisjoint(entry.msgid):
                messages[entry.msgid.strip()] = entry.msgstr.strip()
    return sorted(messages.items())
