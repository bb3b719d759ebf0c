"""Bytes to lines: compression, encodings, byte-order marks and line ends.

chardet detects the encoding. Its answer is checked, because a wrong code page garbles text without raising an error.
"""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

import chardet

from hf_ka.data.job import MAX_LINE, Job
from hf_ka.data.report import logger, option
from hf_ka.errors import HfKaError, first_line
from hf_ka.languages import language_of

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

COMPRESSED = (".gz", ".bz2", ".xz")
DAMAGED = "\udcff"  # stands for bytes that do not decode; no sound text holds it

ByteStream = IO[bytes] | io.BufferedIOBase

_SAMPLE_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 12
_DOS_END_OF_FILE = "\x1a"
_MARK_DAMAGE = "hf_ka.mark"

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_XML_DECLARATION = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""")
_PO_HEADER = re.compile(rb'^"Content-Type:[^\n]*charset=([\w.-]+)', re.MULTILINE)

_WIDE = ("utf-16", "utf-32")
_MAX_STRAY_NULS = 16  # chardet calls a short text with a few control characters binary too

# What Notepad's "ANSI" and Excel's "CSV" mean where each language is spoken. Any other guess counts as doubtful.
_WINDOWS_CODE_PAGES = {
    "cp1252": "af br ca da de en es eu fi fo fr ga gd gl id is it lb mg ms nl nn no oc pt sv sw tl fil",
    "cp1250": "bs cs hr hu pl ro sk sl sq",
    "cp1251": "be bg mk ru uk",
    "cp1253": "el",
    "cp1254": "az tr",
    "cp1255": "he",
    "cp1256": "ar fa ur",
    "cp1257": "et lt lv",
    "cp874": "th",
    "cp932": "ja",
    "cp949": "ko",
}


def _mark_damage(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return DAMAGED, error.end


codecs.register_error(_MARK_DAMAGE, _mark_damage)


class _Rejoined(io.RawIOBase):
    """A stream with the bytes already taken from it put back. Closing this leaves the stream open."""

    def __init__(self, head: bytes, rest: ByteStream) -> None:
        self.head = io.BytesIO(head)
        self.read_rest = getattr(rest, "read1", rest.read)  # read1 does not wait for a pipe to fill

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self.head.read(len(view)) or self.read_rest(len(view))
        view[: len(data)] = data
        return len(data)


def _put_back(head: bytes, stream: ByteStream) -> io.BufferedReader:
    """A pipe cannot seek, so what was read to look at is put in front of it again."""
    return io.BufferedReader(_Rejoined(head, stream), _SAMPLE_BYTES)


def _decompressed(stream: io.BufferedReader) -> io.BufferedIOBase:
    magic = stream.readline(10)
    whole = _put_back(magic, stream)

    if magic.startswith(b"\x1f\x8b"):
        return gzip.open(whole)
    if re.match(rb"BZh\d1AY&SY", magic):
        return bz2.open(whole)
    if magic.startswith(b"\xfd7zXZ"):
        return lzma.open(whole)
    return whole


@contextmanager
def open_bytes(source: Path | IO[bytes], name: str) -> Iterator[io.BufferedIOBase]:
    """The uncompressed bytes of a file or a stream, whatever its name says."""
    try:
        with (
            open(source, "rb") if isinstance(source, Path) else _put_back(b"", source) as raw,
            _decompressed(raw) as stream,
        ):
            yield stream
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise HfKaError(f"{name} is cut short or damaged ({first_line(error)}). Fetch or pack it again.") from error
    except OSError as error:
        raise HfKaError(f"{name} cannot be read: {error.strerror or error}. Check the path and the file.") from error


def _sample_beyond_ascii(path: Path) -> bytes:
    """The first stretch of a file that says anything about its encoding. Empty if the whole file is ASCII."""
    with open_bytes(path, str(path)) as stream:
        while True:
            block = stream.read(_BLOCK_BYTES)
            if not block or not block.isascii():
                return block + stream.read(_SAMPLE_BYTES)


def _line_end(head: bytes, encoding: str, is_file: bool) -> str:
    """LF, or CR in a text that has no LF."""
    # The first line of a UTF-16 stream ends halfway through its LF.
    if not is_file and head.endswith(b"\n"):
        return "\n"

    start = codecs.getincrementaldecoder(encoding)("replace").decode(head)
    return "\r" if "\r" in start and "\n" not in start else "\n"


@contextmanager
def open_text(
    source: Path | IO[bytes], name: str, encoding: str | None, langs: Sequence[str]
) -> Iterator[io.TextIOWrapper]:
    """Decoded text whose lines end at LF alone, or at CR in a file that has no LF."""
    with open_bytes(source, name) as stream:
        is_file = isinstance(source, Path) and source.is_file()
        # A pipe may be a person typing, so take no more than its first line.
        head = stream.read(_SAMPLE_BYTES) if is_file else stream.readline(_SAMPLE_BYTES)

        sample = head
        if isinstance(source, Path) and is_file and not encoding:
            sample = _sample_beyond_ascii(source) or head
        encoding = _find_encoding(head, sample, encoding, langs, name)

        line_end = _line_end(head, encoding, is_file)
        if _marked_encoding(head):
            head = head.removeprefix("\ufeff".encode(encoding))
        yield io.TextIOWrapper(_put_back(head, stream), encoding, _MARK_DAMAGE, newline=line_end)


def lines_of(text: io.TextIOWrapper, name: str) -> Iterator[str]:
    number = 0
    while True:
        line = text.readline(MAX_LINE + 2)
        # DOS tools append an end-of-file byte after the last line end.
        if line in ("", _DOS_END_OF_FILE):
            return

        number += 1
        # Files joined with `cat` keep a byte-order mark where each began.
        line = line.rstrip("\r\n").lstrip("\ufeff")
        if len(line) > MAX_LINE:
            raise HfKaError(f"{name}, line {number} is over {MAX_LINE:,} characters long. Put one sentence on a line.")
        yield line


@contextmanager
def job_text(path: Path, job: Job, langs: Sequence[str] | None = None) -> Iterator[io.TextIOWrapper]:
    """`open_text` with the job's options, recording the encoding."""
    # A reader may open a file twice; the encoding is found, and warned of, once.
    encoding = job.encodings.get(path, job.encoding)
    with open_text(path, str(path), encoding, langs or job.langs) as text:
        job.encodings[path] = text.encoding
        job.report.choose("encoding", text.encoding)
        yield text


def job_lines(path: Path, job: Job, langs: Sequence[str] | None = None) -> Iterator[str]:
    """Lines with undecodable bytes marked, so that the row can be dropped and counted."""
    with job_text(path, job, langs) as text:
        yield from lines_of(text, str(path))


def read_lines(
    source: str | os.PathLike[str] | IO[bytes], encoding: str | None = None, *, lang: str | None = None
) -> Iterator[str]:
    """The lines of a file or a binary stream, blank ones included. `lang` lets a Windows code page be recognised."""
    opened = Path(source).expanduser() if isinstance(source, str | os.PathLike) else source
    name = str(opened) if isinstance(opened, Path) else "The input"
    langs = [lang] if lang else []

    with open_text(opened, name, encoding, langs) as text:
        for number, line in enumerate(lines_of(text, name), 1):
            if DAMAGED in line:
                raise HfKaError(
                    f"{name}, line {number} is not valid {text.encoding}. Mend it, or set {option('encoding')}."
                )
            yield line


def _marked_encoding(head: bytes) -> str | None:
    """The encoding that a byte-order mark declares."""
    for mark, name in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return name
    return None


def _find_encoding(head: bytes, sample: bytes, given: str | None, langs: Sequence[str], name: str) -> str:
    """The encoding of a text that begins with `head`, or an error if it is doubtful.

    `sample` is the part of the text that chardet is shown, and `given` is the encoding that the user named.
    """
    if given:
        given = _codec_name(given)
    named = _marked_encoding(head) or given
    if named and named not in _WIDE:  # these two names leave the byte order open
        return named

    sample = sample.removesuffix(b"\x1a")  # the end-of-file byte of DOS tools
    guess = chardet.detect(sample, compat_names=False, no_match_encoding=None)["encoding"]

    if guess and guess.startswith(_WIDE):
        return guess
    if named:
        return f"{named}-le"
    if guess is None and head.count(0) > _MAX_STRAY_NULS:
        raise HfKaError(f"{name} is not a text file. Unpack it, save it as text, or set {option('format')}.")
    if _is_utf8(sample):
        return "utf-8"
    return _declared_encoding(head) or _confirmed_code_page(guess, sample, langs, name)


def _codec_name(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise HfKaError(f"{name!r} is not an encoding. Give {option('encoding')} a name such as cp1252.") from None
    return codecs.lookup(name).name


def _is_utf8(sample: bytes) -> bool:
    """Whether the sound UTF-8 letters outnumber the damaged bytes.

    chardet takes UTF-8 with one damaged byte for a code page, which would garble every sound line.
    """
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample)
    damaged = len(re.findall("[\udc80-\udcff]", text))
    sound = len(re.findall("[^\0-\x7f\udc80-\udcff]", text))
    return damaged <= sound


def _declared_encoding(head: bytes) -> str | None:
    """What an XML declaration or a PO header says, unless it claims Unicode or ASCII, which the bytes are not."""
    declaration = _XML_DECLARATION.match(head) or _PO_HEADER.search(head)
    if declaration is None:
        return None

    try:
        declared = _codec_name(declaration[1].decode())
    except HfKaError:
        return None

    if declared.startswith(("utf", "ascii")):
        return None
    # Windows writes its own code page under the name of Latin-1.
    return "cp1252" if declared == "iso8859-1" else declared


def _confirmed_code_page(guess: str | None, sample: bytes, langs: Sequence[str], name: str) -> str:
    """The Windows code page of the languages, if chardet's guess reads the sample in the same way."""
    codes = {language_of(lang) for lang in langs}
    # Every code page can spell English, so the other language decides.
    deciding = codes - {"en"} or codes

    for page, spoken in _WINDOWS_CODE_PAGES.items():
        is_expected = bool(deciding) and deciding <= set(spoken.split())
        if is_expected and _confirms(guess, page, sample):
            logger.warning(
                f"{name} is not UTF-8, so it is read as {page}. If letters look wrong, set {option('encoding')}."
            )
            return page

    hint = f" It may be {guess}." if guess else ""
    raise HfKaError(
        f"{name} is not UTF-8, and its encoding is not certain.{hint} "
        f"Save it as UTF-8, or name its encoding with {option('encoding')}."
    )


def _confirms(guess: str | None, page: str, sample: bytes) -> bool:
    return guess is not None and sample.decode(page, "replace") == sample.decode(guess, "replace")
