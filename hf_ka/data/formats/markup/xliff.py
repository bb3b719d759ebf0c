"""XLIFF 1.2 and 2, as translation tools hand it back."""

from pathlib import Path
from xml.etree.ElementTree import Element

from hf_ka.data.columns import records
from hf_ka.data.columns.labels import means
from hf_ka.data.columns.records import Records
from hf_ka.data.formats.markup.inline import text_of
from hf_ka.data.formats.markup.units import Unit, units
from hf_ka.data.job import Job, Rows

_NOT_STARTED = ("new", "needs-translation", "initial")


def read(path: Path, job: Job) -> Rows:
    return records.select(_texts_by_language(path, job), job, "languages")


def _texts_by_language(path: Path, job: Job) -> Records:
    for unit in units(path, job, {"trans-unit", "segment"}):
        source = unit.element.find("source")
        target = unit.element.find("target")

        if unit.element.get("translate", unit.inherited.get("translate")) == "no":
            job.report.drop("marked as not to be translated", unit.line)
        elif target is None or (target.get("state") or unit.element.get("state")) in _NOT_STARTED:
            job.report.drop("untranslated", unit.line)
        else:
            source_label, target_label = _labels(unit, source, target, job)
            yield unit.line, {source_label: text_of(source), target_label: text_of(target)}


def _labels(unit: Unit, source: Element | None, target: Element, job: Job) -> tuple[str, str]:
    """The languages of a unit's source and target, or their roles where the file names none."""
    source_lang = unit.inherited.get("source-language") or unit.inherited.get("srclang")
    if not source_lang and source is not None:
        source_lang = source.get("lang")
    target_lang = target.get("lang") or unit.inherited.get("target-language") or unit.inherited.get("trglang")

    if not source_lang or source_lang == target_lang:
        return "source", "target"
    if target_lang:
        return source_lang, target_lang
    if not job.is_parallel:
        return source_lang, "target"

    # The target language is optional: it is then the one of the two that the source is not.
    first, second = job.langs
    return source_lang, second if means(source_lang, first) else first
