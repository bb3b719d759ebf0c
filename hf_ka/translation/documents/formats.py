"""Tell plain lines from a catalog, and refuse a structured file that translating line by line would ruin."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from hf_ka.data.formats import ENDINGS, ending
from hf_ka.errors import HfKaError

TEXT = "text"
CATALOG = "po"

# Besides those of corpora. `pl`, `ts` and the like are not here, since `news.pl` is Polish.
_OTHER_ENDINGS = """
    arb ass docx epub ftl htm html ini ipynb json5 jsonc ods odt pdf plist pptx properties resx rtf sbv sgm sgml srt
    ssa strings stringsdict tbx toml vtt xcstrings xhtml xls xml yaml yml
""".split()  # noqa: SIM905
# How each format begins, for a pipe or a file whose ending says nothing.
_OPENINGS = {
    CATALOG: r'(?:\s*+#.*+)*+\s*(?:msgid|msgctxt) "',
    "xml": r"\s*<(?:\?xml |tmx\b|xliff\b|(?:src|ref|tst)set\b)",
    "html": r"(?i)\s*<(?:!doctype html|html\b)",
    "json": r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*"[^"\n]*",\s*"',
    "srt": r"\s*\d+\n[\d:,]+ --> ",
    "vtt": r"WEBVTT\b",
    "pdf": r"%PDF-\d",
    "rtf": r"\{\\rtf",
}


def format_by_name(path: Path) -> str | None:
    """`CATALOG`, or None where the name says nothing. Any other structured format is refused."""
    suffix = ending(path)
    found = suffix if suffix in _OTHER_ENDINGS else ENDINGS.get(suffix)
    return _accepted(found, str(path)) if found else None


def read_opening(blocks: Iterator[list[str]], block_size: int) -> list[str]:
    """The first block, and more if a catalog's comments fill it. It never waits for someone who is typing."""
    opening = []
    for block in blocks:
        opening += block
        has_only_comments = all(line.startswith("#") or not line for line in block)
        if len(block) < block_size or not has_only_comments:
            break
    return opening


def format_by_opening(first_lines: Sequence[str], name: str) -> str:
    """`CATALOG` or `TEXT`. Any other structured format is refused."""
    opening = "\n".join(first_lines)
    for found, pattern in _OPENINGS.items():
        if re.match(pattern, opening):
            return _accepted(found, name)
    return TEXT


def _accepted(found: str, name: str) -> str:
    if found != CATALOG:
        raise HfKaError(
            f"{name} looks like {found.upper()}, which `translate` cannot write back whole. Give it plain lines or a "
            "PO catalog, or pass the texts to hf_ka.translate in Python. If it is plain lines, set --data-format text."
        )
    return found
