"""The files of translation tools: TMX memories, and XLIFF 1.2 and 2. Both mark formatting with inline codes."""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from hf_ka.data import records
from hf_ka.data.formats.xml_units import STAND_IN, Unit, units
from hf_ka.data.job import CodedText, Job, Rows
from hf_ka.data.labels import means
from hf_ka.data.records import Records
from hf_ka.data.text import DAMAGED

# Elements that keep the original document's markup, each with the attribute by which an inline code refers to it:
# XLIFF 2's original data, and the tag definitions of Trados.
ORIGINALS = {"data": "dataref", "tag": "id"}

_UNTRANSLATED = "untranslated"
_DRAFT = "draft"

# XLIFF's own states. Those that ask only for work on the layout, such as needs-adaptation, leave the text sound.
_NOT_STARTED_STATES = ("new", "needs-translation", "initial")
_DRAFT_STATES = ("needs-l10n", "needs-review-translation", "needs-review-l10n")
_FINISHED_STATES = ("translated", "signed-off", "final")
_DRAFT_QUALIFIERS = ("fuzzy-match", "mt-suggestion", "leveraged-mt", "tm-suggestion", "rejected-")
# XLIFF 2 has no state for a draft, so `hf-ka translate` adds this to `initial`.
MACHINE_SUBSTATE = "hf-ka:needs-review"

# Trados and memoQ keep a status of their own instead.
_TRADOS_STATUSES = {
    "Unspecified": _UNTRANSLATED,
    "Draft": _DRAFT,
    "RejectedTranslation": _DRAFT,
    "RejectedSignOff": _DRAFT,
}
_MEMOQ_STATUSES = {  # its versions capitalise them differently
    "notstarted": _UNTRANSLATED,
    "pretranslated": _DRAFT,
    "machinetranslated": _DRAFT,
    "assembledfromfragments": _DRAFT,
    "partiallyedited": _DRAFT,
    "edited": _DRAFT,
    "rejected": _DRAFT,
}
_MEMOQ_CONFIRMED = ("manuallyconfirmed", "reviewer1confirmed", "proofread")

# The markup of the original document that a file keeps apart from its segments, by the attribute and the value with
# which an inline code refers to it.
Originals = Mapping[tuple[str, str], str]

# These elements hold, or stand for, the formatting of the original document.
_CODES = {"bpt", "ept", "it", "ph", "ut", "x", "bx", "ex", "sc", "ec"}
_WRAPPERS = {"g", "pc"}  # these stand for a pair of codes, around the words that they hold

_TAG = re.compile(r"<(?P<name>/?[A-Za-z][\w:.-]*)(?:\s[^<>]*?)?(?P<end>/?)>")
_LONGEST_TAG = 40  # characters. Of a longer one the attributes are left out
_VARIABLE = re.compile(r"[$%#]?\{+ ?[\w.:,$-]{0,40} ?\}+|[%$][\w().$@]{1,40}")

# A line, page or column break or a tab, as the type of a code: `lb`, `xlf:lb`, `x-html-br`, `LINE_BREAK_1`.
_BREAK_TYPE = re.compile(r"(?:.*[-:])?(?:lb|pb|cb|br|tab|newline|line[-_]?break(?:_\d+)?)", re.IGNORECASE)

# The same, as the original document wrote it.
_BREAK_MARKUP = re.compile(
    r"""
      <(?:\w+:)?(?:br|cr|lb|tab|line-?break|soft-?break)\b  # HTML, Word, OpenDocument
    | </?(?:p|div|li|t[dhr]|h[1-6])[\s/>]                   # the edge of a block in HTML
    | \\(?:line|par|page|tab|[nrt])(?![a-z]) | \\~          # RTF, and escapes in a program's strings
    | <mq:ch\s+val="\s+"                                    # memoQ's code for a character
    | \A\s+\Z                                               # the character itself
    """,
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class _Segment:
    """One sentence of an XLIFF unit, and its translation."""

    source: Element | None
    target: Element | None
    reason_to_drop: str | None = None


def read_tmx(path: Path, job: Job) -> Rows:
    return records.select(_tmx_records(path, job), job, "languages")


def _tmx_records(path: Path, job: Job) -> Records:
    for unit in units(path, job, {"tu"}):
        texts: dict[str, str | None] = {}
        for variant in unit.element.findall("tuv"):
            lang = variant.get("lang", "").strip()
            if lang in texts:
                job.report.remark("a language comes twice in a unit, and the first is read", unit.line)
            else:
                texts[lang] = _text_of(variant.find("seg"))
        yield unit.line, texts


def read_xliff(path: Path, job: Job) -> Rows:
    return records.select(_xliff_records(path, job), job, "languages")


def _xliff_records(path: Path, job: Job) -> Records:
    originals: dict[tuple[str, str], str] = {}

    for unit in units(path, job, {"trans-unit", "segment", *ORIGINALS}):
        element = unit.element
        if element.tag in ORIGINALS:
            originals[ORIGINALS[element.tag], element.get("id", "")] = "".join(element.itertext())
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

            source_text = _text_of(segment.source, originals)
            target_text = _text_of(segment.target, originals)
            yield unit.line, {source_label: source_text, target_label: target_text}


def _reason_to_drop(unit: Element, target: Element) -> str | None:
    """Why a whole unit is not a finished translation, or None if it is one."""
    state = target.get("state") or unit.get("state")
    # A tool that keeps a status of its own may leave the state as it was before the post-editing.
    if unit.get("status", "").lower() in _MEMOQ_CONFIRMED or unit.get("confirmed", "0") != "0":
        return None
    if state in _NOT_STARTED_STATES:
        return _DRAFT if unit.get("substate") == MACHINE_SUBSTATE else _UNTRANSLATED
    if state in _FINISHED_STATES or unit.get("approved") == "yes":
        return None

    is_unconfirmed_in_phrase = unit.get("confirmed") == "0"
    is_suggestion = target.get("state-qualifier", "").startswith(_DRAFT_QUALIFIERS)
    if state in _DRAFT_STATES or is_suggestion or is_unconfirmed_in_phrase:
        return _DRAFT
    return _MEMOQ_STATUSES.get(unit.get("status", "").lower())


def marked_segments(element: Element | None) -> dict[str, Element]:
    """The sentences into which a tool has split a paragraph, by their ids."""
    if element is None:
        return {}

    marks = [mark for mark in element.iter("mrk") if mark.get("mtype") == "seg"]
    return {mark.get("mid", str(position)): mark for position, mark in enumerate(marks)}


def trados_segments(unit: Element) -> dict[str, Element]:
    """The element with each sentence's status, by the sentence's `mid`."""
    # Trados names the halves of a split segment "3 a" and "3 b", and escapes the space in `mid`.
    return {seg.get("id", "").replace(" ", "_x0020_"): seg for seg in unit.iterfind("seg-defs/seg")}


def _segments(unit: Element, source: Element | None, target: Element) -> list[_Segment]:
    """Each sentence of a unit with its translation, or the whole unit where it is not split on both sides."""
    sources = marked_segments(unit.find("seg-source"))
    targets = marked_segments(target)
    if not sources or not targets:
        return [_Segment(source, target)]

    trados_statuses = {mid: seg.get("conf", "Unspecified") for mid, seg in trados_segments(unit).items()}

    segments = []
    for segment_id, source_mark in sources.items():
        target_mark = targets.get(segment_id)
        status = trados_statuses.get(segment_id.replace(" ", "_x0020_"), "")
        reason = _TRADOS_STATUSES.get(status) if _text_of(target_mark) else _UNTRANSLATED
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


def _text_of(element: Element | None, originals: Originals | None = None) -> str | None:
    """A segment's words. None if there is no segment."""
    if element is None:
        return None
    words = _words(element, originals or {}).replace(STAND_IN, DAMAGED)
    if not any(child.tag in _CODES or child.tag in _WRAPPERS for child in element.iter()):
        return words

    text = CodedText(words)
    text.with_codes = _with_codes(element, originals or {}).replace(STAND_IN, "")
    return text


def _with_codes(element: Element, originals: Originals) -> str:
    """A segment as its document had it, but that a break is a space."""
    text = element.text or ""
    for child in element:
        if child.tag in _WRAPPERS:
            name = _tag_name(child)
            text += f"<{name}>{_with_codes(child, originals)}</{name}>"
        elif is_code(child) and parts_words(child, originals):
            text += "" if text.endswith(" ") or (child.tail or "").startswith(" ") else " "
        elif child.tag in _CODES:
            text += markup_of(child, originals)
        elif not is_deleted(child):
            text += _with_codes(child, originals)
        text += child.tail or ""
    return text


def markup_of(code: Element, originals: Originals) -> str:
    """The tag or the variable that a code stands for. Other markup, such as RTF, becomes a tag of ours."""
    markups = [code.text or "", *(originals.get(attribute, "") for attribute in code.attrib.items())]
    markups += [code.get(name, "") for name in ("equiv", "equiv-text", "disp")]
    for markup in map(str.strip, markups):
        tag = _TAG.fullmatch(markup)
        if tag:
            return markup if len(markup) <= _LONGEST_TAG else f"<{tag['name']}{tag['end']}>"
        if _VARIABLE.fullmatch(markup):
            return markup

    name = _tag_name(code)
    if code.tag in ("bpt", "bx", "sc"):
        return f"<{name}>"
    return f"</{name}>" if code.tag in ("ept", "ex", "ec") else f"<{name}/>"


def _tag_name(code: Element) -> str:
    """The two halves of a paired code get the same."""
    number = next(filter(None, map(code.get, ("i", "rid", "startref", "id", "x"))), "")
    return "g" + re.sub(r"\W", "", number, flags=re.ASCII)[:8]


def _words(element: Element, originals: Originals, before: str = "") -> str:
    """`before` with the element's words after it."""
    text = before + (element.text or "")
    for child in element:
        tail = child.tail or ""
        if not is_code(child) and not is_deleted(child):
            text = _words(child, originals, text)
        elif text.endswith(" "):
            tail = tail.removeprefix(" ")  # a code between two spaces leaves one
        elif parts_words(child, originals) and not tail.startswith(" "):
            text += " "
        text += tail
    return text


def is_code(element: Element) -> bool:
    # XLIFF 2 writes a character that XML forbids, such as Word's soft line break, as a `cp`.
    return element.tag in _CODES or element.tag == "cp"


def is_deleted(element: Element) -> bool:
    """Whether an element holds text that a tracked change has removed, in Trados or in memoQ."""
    kind = element.get("mtype")
    return kind in ("x-sdl-deleted", "x-sdl-feedback-deleted") or (kind == "x-mq-tc" and element.get("tctype") == "del")


def parts_words(code: Element, originals: Originals) -> bool:
    """Whether a code stands for a line break or other white space, without which two words would run together."""
    if is_deleted(code):
        return False
    if code.tag == "cp":
        return code.get("hex", "").lstrip("0").upper() in ("9", "A", "B", "C", "D")
    if any(_BREAK_TYPE.fullmatch(code.get(name, "")) for name in ("ctype", "type", "subtype", "equiv")):
        return True
    if code.get("id", "").upper().startswith("LINE_BREAK"):  # Angular's. Other ids, such as `br`, may be anything
        return True

    markups = [code.text or ""]
    markups += [code.get(name, "") for name in ("equiv", "equiv-text", "disp")]
    markups += [originals.get(attribute, "") for attribute in code.attrib.items()]
    return any(_BREAK_MARKUP.search(html.unescape(markup)) for markup in markups)
