"""XLIFF 1.2 and 2, as translation tools hand it back."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from hf_ka.data import records
from hf_ka.data.formats.markup import Unit, text_of, units
from hf_ka.data.job import Job, Rows
from hf_ka.data.labels import fit

_NOT_STARTED = ("new", "needs-translation", "initial")


def _languages(unit: Unit, source: Element | None, target: Element, job: Job) -> tuple[str, str]:
    around = unit.inherited
    first = around.get("source-language") or around.get("srclang") or (source is not None and source.get("lang"))
    second = target.get("lang") or around.get("target-language") or around.get("trglang")
    if not first or first == second:
        return "source", "target"
    # The target language is optional: it is then the one of the two that the source is not.
    turned = len(job.langs) == 2 and fit(first, job.langs[0], None) is None
    return first, second or (job.langs[0] if turned else job.langs[-1] if len(job.langs) == 2 else "target")


def _records(path: Path, job: Job) -> Iterator[tuple[int, dict[str, str | None]]]:
    for unit in units(path, job, {"trans-unit", "segment"}):
        source, target = unit.element.find("source"), unit.element.find("target")
        if unit.element.get("translate", unit.inherited.get("translate")) == "no":
            job.report.drop("marked as not to be translated", unit.line)
        elif target is None or (target.get("state") or unit.element.get("state")) in _NOT_STARTED:
            job.report.drop("untranslated", unit.line)
        else:
            first, second = _languages(unit, source, target, job)
            yield unit.line, {first: text_of(source), second: text_of(target)}


def read(path: Path, job: Job) -> Rows:
    return records.select(_records(path, job), job, "languages")
