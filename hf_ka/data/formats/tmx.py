"""Translation memories."""

from collections.abc import Iterator
from pathlib import Path

from hf_ka.data import records
from hf_ka.data.formats.markup import text_of, units
from hf_ka.data.job import Job, Rows


def _records(path: Path, job: Job) -> Iterator[tuple[int, dict[str, str | None]]]:
    for unit in units(path, job, {"tu"}):
        record: dict[str, str | None] = {}
        for variant in unit.element.findall("tuv"):
            if (lang := variant.get("lang", "").strip()) in record:
                job.report.remark("a language comes twice in a unit, and the first is read", unit.line)
            record.setdefault(lang, text_of(variant.find("seg")))
        yield unit.line, record


def read(path: Path, job: Job) -> Rows:
    return records.select(_records(path, job), job, "languages")
