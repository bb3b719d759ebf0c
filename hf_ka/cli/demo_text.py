"""The demo's corpus: Django's messages, as its volunteer translators rendered them."""

import hashlib
import logging
from importlib.util import find_spec
from pathlib import Path

from hf_ka.data import load_parallel
from hf_ka.data.pairs import iter_pairs
from hf_ka.errors import HfKaError

_LONGEST = 24  # words; the few longer help texts would take half of the time
_SHARES = {"dev": range(0, 15), "test": range(15, 35), "train": range(35, 100)}


def django_messages(lang: str) -> list[tuple[str, str]]:
    spec = find_spec("django")
    if spec is None or spec.origin is None:
        raise HfKaError("The demo reads the translations that Django ships. Run: pip install 'Django>=5.2,<5.3'")

    messages: dict[str, str] = {}
    # Every catalog has some untranslated and plural entries; here they are not worth a warning each.
    reader = logging.getLogger("hf_ka.data")
    level = reader.level
    reader.setLevel(logging.ERROR)
    try:
        for catalog in sorted(Path(spec.origin).parent.glob(f"**/locale/{lang}/LC_MESSAGES/*.po")):
            for sources, targets in iter_pairs(load_parallel(catalog, "en", lang), "en", lang):
                messages |= dict(zip(sources, targets, strict=True))
    finally:
        reader.setLevel(level)

    return [(source, target) for source, target in sorted(messages.items()) if len(source.split()) <= _LONGEST]


def split(pairs: list[tuple[str, str]], seed: int = 0) -> dict[str, list[tuple[str, str]]]:
    """By a hash of the English, so that a message is in the same split in every language and Django release."""

    def place(source: str) -> int:
        return int(hashlib.sha256(f"{seed} {source.casefold()}".encode()).hexdigest(), 16) % 100

    return {name: [pair for pair in pairs if place(pair[0]) in share] for name, share in _SHARES.items()}
