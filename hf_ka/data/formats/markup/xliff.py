"""XLIFF 1.2 and 2, as translation tools hand it back."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from hf_ka.data.columns import records
from hf_ka.data.columns.labels import means
from hf_ka.data.columns.records import Records
from hf_ka.data.formats.markup.inline import text_of
from hf_ka.data.formats.markup.units import Unit, units
from hf_ka.data.job import Job, Rows

# Elements that keep the original document's markup, each with the attribute by which an inline code refers to it:
# XLIFF 2's original data, and the tag definitions of Trados.
_ORIGINALS = {"data": "dataref", "tag": "id"}

_UNTRANSLATED = "untranslated"
_DRAFT = "draft"

# XLIFF's own states. Those that ask only for work on the layout, such as needs-adaptation, leave the text sound.
_NOT_STARTED_STATES = ("new", "needs-translation", "initial")
_DRAFT_STATES = ("needs-l10n", "needs-review-translation", "needs-review-l10n")
_FINISHED_STATES = ("translated", "signed-off", "final")
_DRAFT_QUALIFIERS = ("fuzzy-match", "mt-suggestion", "leveraged-mt", "tm-suggestion", "rejected-")

# Trados and memoQ keep a status of their own instead.
_TRADOS_STATUSES = {
    "Unspecified": _UNTRANSLATED,
    "Draft": _DRAFT,
    "RejectedTranslation": _DRAFT,
    "RejectedSignOff": _DRAFT,
}
_MEMOQ_STATUSES = {
    "NotStarted": _UNTRANSLATED,
    "PreTranslated": _DRAFT,
    "MachineTranslated": _DRAFT,
    "AssembledFromFragments": _DRAFT,
    "PartiallyEdited": _DRAFT,
    "Edited": _DRAFT,
    "Rejected": _DRAFT,
}


@dataclass(frozen=True)
class _Segment:
    source: Element | None
    target: Element | None
    reason_to_drop: str | None = None


def read(path: Path, job: Job) -> Rows:
    return records.select(_texts_by_language(path, job), job, "languages")


def _texts_by_language(path: Path, job: Job) -> Records:
    originals: dict[tuple[str, str], str] = {}

    for unit in units(path, job, {"trans-unit", "segment", *_ORIGINALS}):
        element = unit.element
        if element.tag in _ORIGINALS:
            originals[_ORIGINALS[element.tag], element.get("id", "")] = "".join(element.itertext())
            continue

        source = element.find("source")
        target = element.find("target")
        if element.get("translate", unit.inherited.get("translate")) == "no":
            job.report.drop("marked as not to be translated", unit.line)
            continue
        if target is None:
            job.report.drop(_UNTRANSLATED, unit.line)
            continue

        source_label, target_label = _labels(unit, source, target, job)
        unit_reason = _reason_to_drop(element, target)
        for segment in _segments(element, source, target):
            reason = unit_reason or segment.reason_to_drop
            if reason:
                job.report.drop(reason, unit.line)
                continue

            source_text = text_of(segment.source, originals)
            target_text = text_of(segment.target, originals)
            yield unit.line, {source_label: source_text, target_label: target_text}


def _reason_to_drop(unit: Element, target: Element) -> str | None:
    """Why a whole unit is not a finished translation, or None if it is one."""
    state = target.get("state") or unit.get("state")
    if state in _NOT_STARTED_STATES:
        return _UNTRANSLATED
    if state in _FINISHED_STATES or unit.get("approved") == "yes":
        return None

    is_unconfirmed_in_phrase = unit.get("confirmed") == "0"
    is_suggestion = target.get("state-qualifier", "").startswith(_DRAFT_QUALIFIERS)
    if state in _DRAFT_STATES or is_suggestion or is_unconfirmed_in_phrase:
        return _DRAFT
    return _MEMOQ_STATUSES.get(unit.get("status", ""))


def _marked_segments(element: Element | None) -> dict[str, Element]:
    """The sentences into which a tool has split a paragraph, by their ids."""
    if element is None:
        return {}

    marks = [mark for mark in element.iter("mrk") if mark.get("mtype") == "seg"]
    return {mark.get("mid", str(position)): mark for position, mark in enumerate(marks)}


def _segments(unit: Element, source: Element | None, target: Element) -> list[_Segment]:
    """Each sentence of a unit with its translation, or the whole unit where it is not split on both sides."""
    sources = _marked_segments(unit.find("seg-source"))
    targets = _marked_segments(target)
    if not sources or not targets:
        return [_Segment(source, target)]

    trados_statuses = {seg.get("id"): seg.get("conf", "Unspecified") for seg in unit.iterfind("seg-defs/seg")}

    segments = []
    for segment_id, source_mark in sources.items():
        target_mark = targets.get(segment_id)
        # Trados names the halves of a split segment "3 a" and "3 b", and escapes the space in `mid`.
        status = trados_statuses.get(segment_id.replace("_x0020_", " "), "")
        reason = _TRADOS_STATUSES.get(status) if text_of(target_mark) else _UNTRANSLATED
        segments.append(_Segment(source_mark, target_mark, reason))
    return segments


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
