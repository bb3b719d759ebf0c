"""The files and pipes of `hf-ka translate`: tell their format, read their lines, and write the translations."""

import codecs
import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from queue import Empty, Queue
from typing import IO, TextIO

from hf_ka.data.formats import ENDINGS, ending
from hf_ka.data.text import DAMAGED, lines_of, open_bytes, open_text, read_lines
from hf_ka.errors import HfKaError
from hf_ka.files import PARTIAL, atomic
from hf_ka.terminal import get_logger, printable
from hf_ka.translation.doubts import Doubt, DoubtLog, Problem, Translation
from hf_ka.translation.translator import TextTranslator

logger = get_logger(__name__)

# ----------------------------------------------------------------------------------------------------------------------
# Tell plain lines from a catalog and from XLIFF, and refuse a structured file that translating line by line would ruin.

TEXT = "text"
CATALOG = "po"
XLIFF = "xliff"

# Besides those of corpora. `pl`, `ts` and the like are not here, since `news.pl` is Polish.
_OTHER_ENDINGS = """
    arb ass docx dtd epub ftl htm html ini ipynb json5 jsonc ods odt pdf plist pptx properties rc resx rtf sbv sgm
    sgml srt ssa strings stringsdict tbx toml vtt xcstrings xhtml xls xml yaml yml
""".split()  # noqa: SIM905
# How each format begins, for a pipe or a file whose ending says nothing.
_OPENINGS = {
    CATALOG: r'(?:\s*+#.*+)*+\s*(?:msgid|msgctxt) "',
    XLIFF: r"\s*+(?:(?><!--(?s:.*?)-->|<[?!][^>]*>)\s*+)*+<(?:\w+:)?xliff\b",
    "xml": r"\s*<(?:\?xml |tmx\b|(?:src|ref|tst)set\b)",
    "html": r"(?i)\s*<(?:!doctype html|html\b)",
    "json": r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*"[^"\n]*",\s*"',
    "srt": r"\s*\d+\n[\d:,]+ --> ",
    "vtt": r"WEBVTT\b",
    "pdf": r"%PDF-\d",
    "rtf": r"\{\\rtf",
}
_OPENING_LENGTH = 4096


def format_by_name(path: Path) -> str | None:
    """`CATALOG`, `XLIFF`, or None where the name says nothing. Any other structured format is refused."""
    suffix = ending(path)
    if suffix == "xml" and path.is_file():  # some tools give their XLIFF this ending
        with open_text(path, str(path), None, []) as text:
            if re.match(_OPENINGS[XLIFF], text.read(_OPENING_LENGTH)):
                return XLIFF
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
    """`CATALOG`, `XLIFF` or `TEXT`. Any other structured format is refused."""
    opening = "\n".join(first_lines)
    for found, pattern in _OPENINGS.items():
        if re.match(pattern, opening):
            return _accepted(found, name)
    return TEXT


def _accepted(found: str, name: str) -> str:
    if found not in (CATALOG, XLIFF):
        raise HfKaError(
            f"{name} looks like {found.upper()}, which `translate` cannot write back whole. Give it plain lines, XLIFF "
            "or a PO catalog, or pass the texts to hf_ka.translate in Python. If it is plain lines, set --data-format "
            "text."
        )
    return found


# ----------------------------------------------------------------------------------------------------------------------
# The lines to translate, a block at a time, from a file or as they come through a pipe.

_LINES_AHEAD = 4096
_PAUSE_SECONDS = 0.05  # after so long without another line, those that have come are answered


class FileLines:
    """A file. It is read through at once, so that a bad byte is found before any work is done."""

    def __init__(self, path: Path, encoding: str | None, lang: str) -> None:
        self._path = path
        try:
            with open_text(path, str(path), encoding, [lang]) as text:
                self._encoding = text.encoding
        except HfKaError as error:
            raise HfKaError(f"{error} {_first_fault_as_utf8(path)}".strip()) from error

        for _ in read_lines(path, self._encoding):
            pass

    def blocks(self, size: int) -> Iterator[list[str]]:
        lines = read_lines(self._path, self._encoding)
        return iter(lambda: list(islice(lines, size)), [])


def read_whole(path: Path, encoding: str | None, langs: Sequence[str]) -> str:
    """A file with its line ends, and with its byte-order mark if that is UTF-8's. Its lines may be of any length."""
    with open_bytes(path, str(path)) as stream:
        mark = "\ufeff" if stream.read(3) == codecs.BOM_UTF8 else ""
    with open_text(path, str(path), encoding, langs) as text:
        return mark + without_damage(text.read(), str(path))


def without_damage(text: str, name: str) -> str:
    if DAMAGED in text:
        line = text.count("\n", 0, text.index(DAMAGED)) + 1
        raise HfKaError(f"{name}, line {line} has bytes that are not valid text. Mend it, or set --encoding.")
    return text.rstrip("\x1a")  # the end-of-file byte of DOS tools


def _first_fault_as_utf8(path: Path) -> str:
    """Where no encoding fits, the file is most likely UTF-8 with a stray byte. This names its line."""
    with suppress(HfKaError), open_text(path, str(path), "utf-8", []) as text:
        for number, line in enumerate(lines_of(text, str(path)), 1):
            if DAMAGED in line:
                return f"The first byte that is not UTF-8 is on line {number}."
    return ""


class StreamLines:
    """A pipe or a terminal. A thread reads ahead, so that a block is whatever has come so far.

    The lines cannot be checked first, so bad bytes are marked with `DAMAGED`.
    """

    def __init__(self, source: Path | IO[bytes], encoding: str | None, lang: str) -> None:
        # None ends the lines.
        self._queue: Queue[str | Exception | None] = Queue(_LINES_AHEAD)
        threading.Thread(target=self._read, args=(source, encoding, lang), daemon=True).start()

    def blocks(self, size: int) -> Iterator[list[str]]:
        block: list[str] = []
        while True:
            try:
                item = self._queue.get(timeout=_PAUSE_SECONDS if block else None)
            except Empty:
                yield block
                block = []
                continue
            if not isinstance(item, str):
                break

            block.append(item)
            if len(block) == size:
                yield block
                block = []

        if block:
            yield block
        if item is not None:
            raise item

    def _read(self, source: Path | IO[bytes], encoding: str | None, lang: str) -> None:
        name = str(source) if isinstance(source, Path) else "The input"
        try:
            with ExitStack() as stack:
                try:
                    text = stack.enter_context(open_text(source, name, encoding, [lang]))
                except HfKaError as error:
                    raise HfKaError(f"{error} It stopped at line 1.") from error

                for line in lines_of(text, name):
                    self._queue.put(line)
        except Exception as error:  # raised again in the main thread, after the lines before it
            self._queue.put(error)
        else:
            self._queue.put(None)


# ----------------------------------------------------------------------------------------------------------------------
# Plain text: a line out for every line in, blank for blank, so that the two files stay aligned.


def translate_lines(blocks: Iterable[list[str]], translator: TextTranslator, doubts: DoubtLog) -> Iterator[list[str]]:
    """The translations of each block of lines."""
    number = 0
    for block in blocks:
        translations = translator.translate(["" if DAMAGED in line else line for line in block])

        for line, translation in zip(block, translations, strict=True):
            number += 1
            doubts.add(number, Translation("", [Doubt(Problem.BAD_BYTES)], 0.0) if DAMAGED in line else translation)
        yield [as_one_line(translation.text) for translation in translations]


def as_one_line(text: str) -> str:
    """Without anything that some reader takes for a line end, or a terminal for a command. Tabs stay."""
    cells = [printable(" ".join(cell.splitlines())) for cell in text.split("\t")]
    return "\t".join(cells).rstrip(" ")


# ----------------------------------------------------------------------------------------------------------------------
# Open the file that translations are written to as they are done.


@contextmanager
def open_output(path: Path, source: os.stat_result | None = None) -> Iterator[TextIO]:
    """Write straight to `path`, which may be a link or a pipe. If it is the `source`, replace that only at the end."""
    if source is None or not path.is_file() or not os.path.samestat(path.stat(), source):
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "w", encoding="utf-8", newline="\n") as file:
            yield file
        return

    path = path.resolve()
    draft = path.with_name(path.name + PARTIAL)
    try:
        with open(draft, "w", encoding="utf-8", newline="\n") as file:
            yield file
    except BaseException:
        logger.warning("%s is as it was. What was translated is in %s.", path, draft)
        raise

    shutil.copymode(path, draft)
    os.replace(draft, path)


def replace_whole(path: Path, text: str) -> None:
    """Write a file, or the one that a link leads to, whole or not at all."""
    path = path.resolve()
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")
        if path.exists():
            shutil.copymode(path, draft)
