"""One reader per file format. Each yields unchecked rows and records its choices in the job's report."""

import re
from pathlib import Path

from hf_ka.data.formats import aligned, arrow, delimited, json_, po, tmx, xliff
from hf_ka.data.job import Job, Rows, option
from hf_ka.data.text import COMPRESSED, job_text, open_bytes
from hf_ka.errors import HfKaError

FORMATS = ("text", "tsv", "csv", "xlsx", "json", "jsonl", "parquet", "tmx", "xliff", "po")
ENDINGS = {name: name for name in FORMATS[1:]} | {
    "tab": "tsv",
    "xlsm": "xlsx",
    "ndjson": "jsonl",
    "pq": "parquet",
    "xlf": "xliff",
    "sdlxliff": "xliff",
    "mqxliff": "xliff",
    "mxliff": "xliff",
    "pot": "po",
}
_SIGNS = {
    "tmx": r"\s*(?=<)(?s:.*?)<tmx\b",
    "xliff": r"\s*(?=<)(?s:.*?)<(\w+:)?xliff\b",
    "json": r'\s*(\[\s*)?(\{\s*"[^"\n]*"\s*:|\[\s*"[^\n]*"\s*,\s*")',
    "po": r'(?:\s*+#.*+)*+\s*(msgid|msgctxt) "',
}


def plain_name(path: Path) -> str:
    return path.stem if path.suffix.lower() in COMPRESSED else path.name


def ending(path: Path) -> str:
    return Path(plain_name(path)).suffix[1:].lower()


def _format_of(path: Path, job: Job) -> str:
    if job.format is not None:
        if job.format not in FORMATS:
            raise HfKaError(f"{job.format!r} is not a format. Give {option('format')} one of {', '.join(FORMATS)}.")
        return job.format
    if not path.is_file():
        return "text"
    with open_bytes(path, str(path)) as stream:
        magic = stream.read(4)
    if magic == b"\xd0\xcf\x11\xe0" or ending(path) in ("ods", "numbers"):
        raise HfKaError(f"{path} is not an xlsx workbook, or has a password. Save it as plain .xlsx or as CSV.")
    if magic == b"PK\3\4" and ending(path) != "zip":
        return "xlsx"
    if magic == b"PAR1":
        return "parquet"
    if ending(path) in ENDINGS:
        return ENDINGS[ending(path)]
    with job_text(path, job) as file:
        head = file.read(4096)
    plain = "text" if len(job.langs) == 1 and not job.columns and not job.delimiter else "table"
    return next((name for name, sign in _SIGNS.items() if re.match(sign, head)), plain)


def read_file(path: Path, job: Job) -> Rows:
    kind = _format_of(path, job)
    if not path.is_file() and (kind != "text" or len(job.langs) == 2):
        raise HfKaError(f"{path} is a pipe or a device, which cannot be read twice. Save it to a file first.")
    if kind in ("json", "jsonl"):
        return json_.read(path, job, kind)
    if kind == "text" and len(job.langs) == 1:
        return aligned.read([path], job)
    if kind in ("csv", "tsv", "table", "text"):
        return delimited.read(path, job, "table" if kind == "text" else kind)
    job.report.choose("format", kind)
    if kind == "xlsx":
        from hf_ka.data.formats import xlsx  # openpyxl is slow to import

        return xlsx.read(path, job)
    return {"parquet": arrow.read_parquet, "tmx": tmx.read, "xliff": xliff.read, "po": po.read}[kind](path, job)
