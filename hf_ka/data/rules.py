"""Versions of the rules by which files are read.

A run folder holds only digests of its corpora, so a stored run must get the same pairs from its files as when it began.
A change that gives other pairs from a file that was read before therefore belongs to a new version. A change that only
reads what was refused before needs none.

1. The first release.
2. Headers, stray quotes, SGML test sets, XLIFF segments and drafts, codes for line breaks, verse ranges, nested JSON,
   locale files and PO plurals are read as docs/data.md describes, and a workbook has a size limit.

Nothing that a reader returns is cached. If that changes, the version must be part of the key.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from hf_ka.errors import HfKaError

NEWEST_RULES = 2

_version: ContextVar[int] = ContextVar("reading_rules", default=NEWEST_RULES)


@contextmanager
def reading_rules(version: int) -> Iterator[None]:
    """Within the block, read every corpus by the rules of `version`."""
    if not 1 <= version <= NEWEST_RULES:
        raise HfKaError(f"This hf-ka knows reading rules 1 to {NEWEST_RULES}, and not {version}. Upgrade it.")

    token = _version.set(version)
    try:
        yield
    finally:
        _version.reset(token)


def rules_version() -> int:
    """The version in force: the newest, unless `reading_rules` has set another."""
    return _version.get()
