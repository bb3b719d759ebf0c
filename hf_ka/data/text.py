"""Bytes to lines: compression, encodings, byte-order marks and line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from hf_ka.data.encoding import checked_encoding, is_utf8, legacy_encoding, marked_encoding, wide_encoding
from hf_ka.data.job import MAX_LINE, Job, option
from hf_ka.errors import HfKaError, first_line

COMPRESSED = (".gz", ".bz2", ".xz")
DAMAGED = "\udcff"  # stands for bytes that do not decode; no sound text holds it
_SAMPLE = 1 << 16
_PACKED: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY&SY": bz2.open, rb"\xfd7zXZ": lzma.open}

codecs.register_error("hf_ka.mark", lambda error: (DAMAGED, error.end))  # type: ignore[attr-defined]


class _Rejoined(io.RawIOBase):
    """A stream with the bytes already taken from it put back. Closing this leaves the stream open."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self.head = io.BytesIO(head)
        self.read_rest = getattr(rest, "read1", rest.read)  # read1 does not wait for a pipe to fill

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.head.read(len(buffer)) or self.read_rest(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _peek(stream: Any, head: bytes) -> Any:
    return io.BufferedReader(_Rejoined(head, stream), _SAMPLE)


def _opened(source: Path | IO[bytes]) -> Any:
    return open(source, "rb") if isinstance(source, Path) else _peek(source, b"")


@contextmanager
def open_bytes(source: Path | IO[bytes], name: str) -> Iterator[IO[bytes]]:
    """The uncompressed bytes, whatever the name says."""
    try:
        with _opened(source) as raw:
            magic = raw.readline(10)
            unpack = next((opener for sign, opener in _PACKED.items() if re.match(sign, magic)), nullcontext)
            with unpack(_peek(raw, magic)) as stream:
                yield stream
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise HfKaError(f"{name} is cut short or damaged ({first_line(error)}). Fetch or pack it again.") from error
    except OSError as error:
        raise HfKaError(f"{name} cannot be read: {error.strerror or error}. Check the path and the file.") from error


def _beyond_ascii(path: Path) -> bytes:
    """Whole lines from the first stretch of a file that says anything about its encoding."""
    with open_bytes(path, str(path)) as stream:
        while block := stream.read(_SAMPLE) + stream.readline(_SAMPLE):
            if not block.isascii():
                return block + stream.read(_SAMPLE) + stream.readline(_SAMPLE) + b"\n"
    return b""


def _declared(head: bytes) -> str | None:
    """What an XML declaration or a PO header says."""
    found = re.match(rb"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""", head)
    found = found or re.search(rb'^"Content-Type:[^\n]*charset=([\w.-]+)', head, re.M)
    try:
        name = checked_encoding(found[1].decode()) if found else "utf-8"
    except HfKaError:
        return None
    # Windows writes its own code page under the name of Latin-1.
    return None if name.startswith(("utf", "ascii")) else {"iso8859-1": "cp1252"}.get(name, name)


def _find_encoding(head: bytes, path: Path | None, name: str, given: str | None, langs: Sequence[str]) -> str:
    given = given and checked_encoding(given)
    if marked := marked_encoding(head):
        return marked
    if given:
        return (wide_encoding(head) or f"{given}-le") if given in ("utf-16", "utf-32") else given
    if wide := wide_encoding(head):
        return wide
    if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"%PDF-", b"\x28\xb5\x2f\xfd")) or head.count(0) > 16:
        raise HfKaError(f"{name} is not a text file. Unpack it, save it as text, or set {option('format')}.")
    sample = _beyond_ascii(path) if path else head
    return "utf-8" if is_utf8(sample) else _declared(head) or legacy_encoding(sample, langs, name)


@contextmanager
def open_text(
    source: Path | IO[bytes], name: str, encoding: str | None, langs: Sequence[str]
) -> Iterator[io.TextIOWrapper]:
    """Decoded text whose lines end at LF alone, or at CR in a file that has no LF."""
    with open_bytes(source, name) as stream:
        path = source if isinstance(source, Path) and source.is_file() else None
        # A pipe may be a person typing, so take no more than its first line.
        head = stream.read(_SAMPLE) if path else stream.readline(_SAMPLE)
        encoding = _find_encoding(head, path, name, encoding, langs)
        start = codecs.getincrementaldecoder(encoding)("replace").decode(head)
        only_cr = "\r" in start and "\n" not in start and not (path is None and head.endswith(b"\n"))
        mark = "\ufeff".encode(encoding) if marked_encoding(head) else b""
        body = _peek(stream, head.removeprefix(mark))
        yield io.TextIOWrapper(body, encoding, "hf_ka.mark", newline="\r" if only_cr else "\n")


def _split(text: io.TextIOWrapper, name: str) -> Iterator[str]:
    number = 0
    # DOS tools append an end-of-file byte after the last line end.
    while (line := text.readline(MAX_LINE + 2)) not in ("", "\x1a"):
        number += 1
        # Files joined with `cat` keep a mark where each began.
        line = line.rstrip("\r\n").lstrip("\ufeff")
        if len(line) > MAX_LINE:
            raise HfKaError(f"{name}, line {number} is over {MAX_LINE:,} characters long. Put one sentence on a line.")
        yield line


@contextmanager
def job_text(path: Path, job: Job, langs: Sequence[str] | None = None) -> Iterator[io.TextIOWrapper]:
    """`open_text` with the job's options, recording the encoding."""
    # A reader may open a file twice; the encoding is found, and warned of, once.
    with open_text(path, str(path), job.encodings.get(path, job.encoding), langs or job.langs) as text:
        job.encodings[path] = text.encoding
        job.report.choose("encoding", text.encoding)
        yield text


def job_lines(path: Path, job: Job, langs: Sequence[str] | None = None) -> Iterator[str]:
    """Lines with undecodable bytes marked, so that the row can be dropped and counted."""
    with job_text(path, job, langs) as text:
        yield from _split(text, str(path))


def read_lines(
    source: str | os.PathLike[str] | IO[bytes], encoding: str | None = None, *, lang: str | None = None
) -> Iterator[str]:
    """The lines of a file or a binary stream, blank ones included. `lang` lets a Windows code page be recognised."""
    opened = Path(source).expanduser() if isinstance(source, str | os.PathLike) else source
    name = str(opened) if isinstance(opened, Path) else "The input"
    with open_text(opened, name, encoding, [lang] if lang else []) as text:
        for number, line in enumerate(_split(text, name), 1):
            if DAMAGED in line:
                raise HfKaError(
                    f"{name}, line {number} is not valid {text.encoding}. Mend it, or set {option('encoding')}."
                )
            yield line
