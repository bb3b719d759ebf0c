"""Translation memories."""

from pathlib import Path

from hf_ka.data.columns import records
from hf_ka.data.columns.records import Records
from hf_ka.data.formats.markup.inline import text_of
from hf_ka.data.formats.markup.units import units
from hf_ka.data.job import Job, Rows


def read(path: Path, job: Job) -> Rows:
    return records.select(_texts_by_language(path, job), job, "languages")


def _texts_by_language(path: Path, job: Job) -> Records:
    for unit in units(path, job, {"tu"}):
        texts: dict[str, str | None] = {}
        for variant in unit.element.findall("tuv"):
            lang = variant.get("lang", "").strip()
            if lang in texts:
                job.report.remark("a language comes twice in a unit, and the first is read", unit.line)
            else:
                texts[lang] = text_of(variant.find("seg"))
        yield unit.line, texts
