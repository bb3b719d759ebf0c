"""One reader per file format. Each yields unchecked rows and records its choices in the job's report."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from hf_ka.data.formats import aligned, arrow, delimited, json_, keyed, po, tbx, tmx_xliff, wmt
from hf_ka.data.job import Job, Rows
from hf_ka.data.report import option
from hf_ka.data.text import COMPRESSED, job_text, open_bytes
from hf_ka.errors import HfKaError

FORMATS = ("text", "tsv", "csv", "xlsx", "json", "jsonl", "parquet", "tmx", "tbx", "xliff", "po", "wmt")

# The format that each file ending means.
ENDINGS = {
    "tsv": "tsv",
    "tab": "tsv",
    "csv": "csv",
    "xlsx": "xlsx",
    "xlsm": "xlsx",
    "json": "json",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "parquet": "parquet",
    "pq": "parquet",
    "tmx": "tmx",
    "tbx": "tbx",
    "xliff": "xliff",
    "xlf": "xliff",
    "sdlxliff": "xliff",
    "mqxliff": "xliff",
    "mxliff": "xliff",
    "po": "po",
    "pot": "po",
}

# Two files of these kinds, one a language, are paired by key and not by line. Flutter's .arb is JSON.
KEYED_ENDINGS = ("json", "arb", "jsonl", "ndjson", "parquet")

# Locale files and subtitles, which are not read. Their lines must not pass for line-aligned sentences.
_UNREAD_ENDINGS = ("yml", "yaml", "properties", "strings", "resx", "ini", "rc", "dtd", "srt", "vtt")

# How the text of each format begins, for files whose ending says nothing.
_OPENINGS = {
    "tmx": r"\s*(?=<)(?s:.*?)<tmx\b",
    "tbx": r"\s*(?=<)(?s:.*?)<(martif|tbx)\b",
    "xliff": r"\s*(?=<)(?s:.*?)<(\w+:)?xliff\b",
    "json": r'\s*(\[\s*)?(\{\s*"[^"\n]*"\s*:|\[\s*"[^\n]*"\s*,\s*")',
    "po": r'(?:\s*+#.*+)*+\s*(msgid|msgctxt) "',
}
_OPENING_LENGTH = 4096

_OLD_OR_LOCKED_WORKBOOK = b"\xd0\xcf\x11\xe0"
_ZIP_ARCHIVE = b"PK\3\4"
_PARQUET = b"PAR1"


def _read_workbook(path: Path, job: Job) -> Rows:
    from hf_ka.data.formats import xlsx  # openpyxl is slow to import

    return xlsx.read(path, job)


_READERS: dict[str, Callable[[Path, Job], Rows]] = {
    "xlsx": _read_workbook,
    "parquet": arrow.read_parquet,
    "tmx": tmx_xliff.read_tmx,
    "tbx": tbx.read,
    "xliff": tmx_xliff.read_xliff,
    "po": po.read,
    "wmt": wmt.read,
}


def plain_name(path: Path) -> str:
    """A file's name without `.gz` or the like."""
    return path.stem if path.suffix.lower() in COMPRESSED else path.name


def ending(path: Path) -> str:
    """`tsv` for train.tsv and for train.TSV.gz."""
    return Path(plain_name(path)).suffix[1:].lower()


def read_files(paths: Sequence[Path], job: Job) -> Rows:
    """The rows of one file, or of two that hold a language each."""
    for path in paths:
        job.report.choose("files", str(path))

    if len(paths) == 1:
        return read_file(paths[0], job)
    if job.format == "text":
        return aligned.read(paths, job)

    if job.format in KEYED_ENDINGS or all(ending(path) in KEYED_ENDINGS for path in paths):
        return _read_by_key(paths, job)

    test_sets = [path for path, lang in zip(paths, job.langs, strict=True) if _is_test_set(path, [lang], job)]
    if job.format == "wmt" or len(test_sets) == 2:
        return wmt.read_two(paths, job)
    if test_sets:
        raise HfKaError(f"{test_sets[0]} is a test set in SGML or XML, but the other file is not. Give two of a kind.")

    if all(ending(path) in (*_UNREAD_ENDINGS, "xml") for path in paths):
        raise HfKaError(
            f"{paths[0]} and {paths[1]} are in a format that is not read. Export them as JSON, XLIFF or PO. "
            f"If they hold one sentence a line, set {option('format')} to text."
        )
    return aligned.read(paths, job)


def _read_by_key(paths: Sequence[Path], job: Job) -> Rows:
    job.report.choose("format", "one file a language, paired by key")
    job.report.unit = "key"

    sides = []
    for path, lang in zip(paths, job.langs, strict=True):
        kind = job.format or ENDINGS.get(ending(path), "json")
        document = arrow.load_whole(path) if kind == "parquet" else json_.load_whole(path, lang, job, kind)
        sides.append(keyed.messages_in(document, lang, str(path)))

    sources, targets = sides
    return keyed.join(sources, targets, paths, job)


def read_file(path: Path, job: Job) -> Rows:
    """The rows of one file, in whichever format it is."""
    kind = _format_of(path, job)

    if kind == "text" and not job.is_parallel:
        return aligned.read([path], job)
    if not path.is_file():
        raise HfKaError(f"{path} is a pipe or a device, which cannot be read twice. Save it to a file first.")

    if kind in ("json", "jsonl"):
        return json_.read(path, job, kind)
    if kind in ("csv", "tsv"):
        return delimited.read(path, job, kind)
    if kind in ("table", "text"):
        return delimited.read(path, job, "table")

    job.report.choose("format", kind)
    return _READERS[kind](path, job)


def _format_of(path: Path, job: Job) -> str:
    """One of `FORMATS`, or `table` for delimited text whose name does not say which kind."""
    if job.format is not None:
        if job.format not in FORMATS:
            raise HfKaError(f"{job.format!r} is not a format. Give {option('format')} one of {', '.join(FORMATS)}.")
        return job.format
    if not path.is_file():
        return "text"

    known = _binary_format(path) or ENDINGS.get(ending(path)) or _format_by_opening(path, job)
    if known:
        return known
    if job.is_parallel and ending(path) in _UNREAD_ENDINGS:
        raise HfKaError(f"{path} is a .{ending(path)} file, a format that is not read. Export it as JSON, XLIFF or PO.")
    return "table" if job.is_parallel or job.columns or job.delimiter else "text"


def _binary_format(path: Path) -> str | None:
    with open_bytes(path, str(path)) as stream:
        magic = stream.read(4)

    if magic == _OLD_OR_LOCKED_WORKBOOK or ending(path) in ("ods", "numbers"):
        raise HfKaError(f"{path} is not an xlsx workbook, or has a password. Save it as plain .xlsx or as CSV.")
    if magic == _ZIP_ARCHIVE and ending(path) != "zip":
        return "xlsx"
    if magic == _PARQUET:
        return "parquet"
    return None


def _format_by_opening(path: Path, job: Job) -> str | None:
    if _is_test_set(path, job.langs, job):
        return "wmt"

    opening = _opening(path, job.langs, job)
    for name, pattern in _OPENINGS.items():
        if re.match(pattern, opening):
            return name
    return None


def _is_test_set(path: Path, langs: Sequence[str], job: Job) -> bool:
    # A pipe cannot be looked at and then read.
    return path.is_file() and re.match(wmt.OPENING, _opening(path, langs, job)) is not None


def _opening(path: Path, langs: Sequence[str], job: Job) -> str:
    with job_text(path, job, langs) as file:
        return file.read(_OPENING_LENGTH)
