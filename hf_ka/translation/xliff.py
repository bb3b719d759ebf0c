"""Fill in the empty targets of an XLIFF 1.2 or 2 job, and leave all else in it as it is."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element

from hf_ka.data.formats.po import refuse_keys
from hf_ka.data.formats.tmx_xliff import (
    MACHINE_SUBSTATE,
    ORIGINALS,
    is_code,
    marked_segments,
    trados_segments,
)
from hf_ka.errors import HfKaError
from hf_ka.languages import language_of, language_tag, same_language
from hf_ka.translation.doubts import Doubt, DoubtLog, Problem, Translation
from hf_ka.translation.messages import translate_messages
from hf_ka.translation.translator import TextTranslator
from hf_ka.translation.xliff_codes import CodedSource
from hf_ka.translation.xml_source import XmlSource, escaped, quoted

_FINISHED_STATES = ("translated", "reviewed", "signed-off", "final")
_NOT_STARTED_STATES = ("new", "needs-translation", "initial", "NotStarted")
_LOCKED = ("true", "yes", "1", "locked")  # as Trados, memoQ and Phrase spell it

# XLIFF 1.2 has its marks on the target, and XLIFF 2 on the segment. There `translated` would pass for finished work.
_TARGET_MARKS = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
_SEGMENT_MARKS = {"state": "initial", "subState": MACHINE_SUBSTATE}
_TRADOS_MARKS = {"conf": "Draft", "origin": "mt"}
_MEMOQ_MARKS = {"status": "MachineTranslated"}

# A comment after the root tells which job an unfinished file was made from.
_UNFINISHED = "<!-- hf-ka: unfinished translation of {} -->"
_UNFINISHED_PATTERN = re.compile(_UNFINISHED.format("(?P<digest>[0-9a-f]{16})") + r"\s*\Z")
_MARKER_ID = re.compile(r"""(<(?:[\w.-]+:)?mrk\b[^<>]*?)\s+mid\s*=\s*(?:"[^"]*"|'[^']*')""")
_DECLARED_ENCODING = re.compile(r"""\A(\ufeff?\s*<\?xml\s[^>]*?encoding\s*=\s*["'])(?!utf-8["'])[\w.-]+""", re.I)


@dataclass(frozen=True)
class _Gap:
    """A sentence without a translation."""

    source: Element
    target: Element | None = None  # its place in a target that is split into sentences
    trados_status: Element | None = None


@dataclass
class _Segment:
    """A `trans-unit` of XLIFF 1.2, or a `segment` of XLIFF 2. A tool may have split the former into sentences."""

    element: Element
    gaps: list[_Gap]
    sources: list[CodedSource]


@dataclass
class _Unit:
    element: Element
    line: int
    segments: list[_Segment] = field(default_factory=list)  # those that have a gap


class XliffJob:
    """A job that is checked and ready to be translated."""

    def __init__(self, text: str, name: str, source_lang: str, target_lang: str) -> None:
        unfinished = _UNFINISHED_PATTERN.search(text[-100:])
        self.is_resumed = unfinished is not None
        self._digest = unfinished["digest"] if unfinished else hashlib.sha256(text.encode()).hexdigest()[:16]
        text = _DECLARED_ENCODING.sub(r"\1UTF-8", text.removesuffix(unfinished[0]) if unfinished else text)

        self._name = name
        self._langs = source_lang, target_lang
        self._xml = XmlSource(text, name)
        root = self._xml.root
        if root.tag != "xliff":
            raise HfKaError(f"{name} is not XLIFF: its root is <{root.tag}>. Export it as XLIFF 1.2 or 2.")
        self._is_version_2 = root.get("version", "").startswith("2") or "srclang" in root.attrib

        self._originals: dict[tuple[str, str], str] = {}
        self._units = list(self._units_in(root, {}))
        self._finished = 0  # units
        # Finished units count too: the last few of an ordinary job may all be file names.
        refuse_keys(["".join(source.itertext()) for source in root.iter("source")], name)

    def resumed_from(self, earlier_output: str, name: str) -> "XliffJob":
        """The job in `earlier_output` if that is an unfinished translation of this one, and else this one."""
        unfinished = _UNFINISHED_PATTERN.search(earlier_output[-100:])
        if unfinished is None or unfinished["digest"] != self._digest:
            return self

        job = XliffJob(earlier_output, name, *self._langs)
        if len(job._units) == len(self._units):  # doubts go on naming the lines of the input
            job._units = [replace(unit, line=own.line) for unit, own in zip(job._units, self._units, strict=True)]
        return job

    def translate(self, translator: TextTranslator, doubts: DoubtLog) -> Iterator[int]:
        """Fill in a block of units at a time, and give how many they were."""
        waiting = [unit for unit in self._units if unit.segments]
        for start in range(0, len(waiting), translator.block_size):
            block = waiting[start : start + translator.block_size]
            texts = [source.text for unit in block for segment in unit.segments for source in segment.sources]
            translated = dict(zip(texts, translate_messages(translator, texts), strict=True))

            for unit in block:
                with self._xml.all_or_nothing():
                    translations = self._fill(unit, translated)
                self._finished += 1
                for translation in translations:
                    doubts.add(unit.line, translation, unit.element.get("id", ""))
            yield len(block)

    @property
    def units_left(self) -> int:
        return sum(1 for unit in self._units if unit.segments) - self._finished

    def text(self) -> str:
        """A valid document at any time."""
        return self._xml.text() + (_UNFINISHED.format(self._digest) + "\n" if self.units_left else "")

    # Find what there is to translate.

    def _units_in(self, element: Element, inherited: Mapping[str, str]) -> Iterator[_Unit]:
        inherited = {**inherited, **element.attrib}
        if element.tag in ("xliff", "file"):
            self._check_languages(element)
        if element.tag in ("trans-unit", "unit", "header"):
            for original in (one for tag in ORIGINALS for one in element.iter(tag)):
                self._originals[ORIGINALS[original.tag], original.get("id", "")] = "".join(original.itertext())

        if element.tag in ("trans-unit", "unit"):
            yield self._unit(element, inherited)
        elif element.tag in ("xliff", "file", "body", "group", "bin-unit"):
            for child in element:
                yield from self._units_in(child, inherited)

    def _check_languages(self, element: Element) -> None:
        """A job for other languages is refused. One that names no target language gets it."""
        if element.tag != ("xliff" if self._is_version_2 else "file"):
            return

        attributes = ("srcLang", "trgLang") if self._is_version_2 else ("source-language", "target-language")
        for attribute, lang, side in zip(attributes, self._langs, ("source", "target"), strict=True):
            code = element.get(attribute.lower(), "")
            if language_of(code) and not same_language(code, lang):
                raise HfKaError(
                    f"{self._name} has {attribute}={code!r}, and the model's {side} language is {lang!r}. "
                    f"Check --{side}-lang."
                )
            if side == "target" and not code:
                self._xml.change(element, {attribute: language_tag(lang)})

    def _unit(self, element: Element, inherited: Mapping[str, str]) -> _Unit:
        unit = _Unit(element, self._xml.line_of(element))
        if inherited.get("translate") == "no" or _is_closed(element):
            return unit

        for segment in element.findall("segment") if element.tag == "unit" else [element]:
            if gaps := _gaps_of(segment):
                space = next(segment.iterfind("source"), segment).get("space") or inherited.get("space")
                sources = [CodedSource(gap.source, self._xml, self._originals, space == "preserve") for gap in gaps]
                unit.segments.append(_Segment(segment, gaps, sources))
        return unit

    # Write the translations.

    def _fill(self, unit: _Unit, translated: Mapping[str, Translation]) -> list[Translation]:
        translations = []
        for segment in unit.segments:
            markups = {}
            for gap, source in zip(segment.gaps, segment.sources, strict=True):
                translation = translated[source.text]
                markup = source.markup_for(translation.text)
                if markup is None:  # a tool would refuse a target with broken codes
                    translation = Translation(source.text, [Doubt(Problem.UNTRANSLATED)], confidence=0.0)
                    markup = self._xml.content_of(gap.source)
                markups[gap.source] = markup
                translations.append(translation)
            self._write_target(segment, markups)

        self._write_notes(unit, list(dict.fromkeys(doubt for one in translations for doubt in one.doubts)))
        return translations

    def _write_target(self, segment: _Segment, markups: Mapping[Element, str]) -> None:
        """`markups` has the translation of each gap's source."""
        xml, element = self._xml, segment.element
        statuses = [gap.trados_status for gap in segment.gaps if gap.trados_status is not None]
        for status in statuses:
            xml.change(status, _TRADOS_MARKS)
        if self._is_version_2:
            xml.change(element, _SEGMENT_MARKS)
        elif "status" in element.attrib:
            xml.change(element, _MEMOQ_MARKS)

        # Trados keeps a status for each sentence, and would never update one of the whole target.
        marks = {} if self._is_version_2 or statuses else _TARGET_MARKS
        target, source = element.find("target"), _last_source(element)
        if target is None:
            name = xml.prefix_of(source) + "target"
            attributes = marks | ({"xml:space": source.attrib["space"]} if "space" in source.attrib else {})
            start_tag = "".join([name, *(f" {key}={quoted(value)}" for key, value in attributes.items())])
            xml.insert_after(source, f"<{start_tag}>{self._whole_target(source, markups)}</{name}>")
            return

        sentences = {gap.target: markups[gap.source] for gap in segment.gaps if gap.target is not None}
        xml.change(target, marks, None if sentences else self._whole_target(source, markups))
        for sentence, markup in sentences.items():
            xml.change(sentence, {}, markup)

    def _whole_target(self, source: Element, markups: Mapping[Element, str]) -> str:
        """What is around the sentences of a split source is copied, and a locked sentence stays empty."""
        if source in markups:
            # The schema of 1.2 allows a `mid` in a target only if it names a marker of `seg-source`.
            return _MARKER_ID.sub(r"\1", markups[source]) if source.tag == "source" else markups[source]
        if source.get("mtype") == "seg":
            return ""

        markup = escaped(source.text or "")
        for child in source:
            if is_code(child):
                markup += self._xml.markup_of(child)
            else:
                markup += self._whole_target(child, markups).join(self._xml.tags_of(child))
            markup += escaped(child.tail or "")
        return markup

    def _write_notes(self, unit: _Unit, doubts: Sequence[Doubt]) -> None:
        """Each goes where the schema allows it."""
        if not doubts:
            return
        xml, element = self._xml, unit.element
        prefix = xml.prefix_of(element)
        origin = 'category="hf-ka" appliesTo="target"' if self._is_version_2 else 'from="hf-ka"'
        notes = [f"<{prefix}note {origin}>{escaped(str(doubt))}</{prefix}note>" for doubt in doubts]

        if self._is_version_2 and element.find("notes/note") is None:
            first = next(child for child in element if child.tag in ("originaldata", "segment", "ignorable"))
            xml.insert_before(first, f"<{prefix}notes>{''.join(notes)}</{prefix}notes>")
            return

        before = element.findall("notes/note" if self._is_version_2 else "target") or [_last_source(element)]
        for note in notes:
            xml.insert_after(before[-1], note)


def _is_closed(element: Element) -> bool:
    """Whether it is locked, or someone has finished it."""
    is_finished = element.get("state") in _FINISHED_STATES or element.get("approved") == "yes"
    return is_finished or element.get("locked", "").lower() in _LOCKED


def _last_source(segment: Element) -> Element:
    """The one that the target follows: `seg-source` is the source split into sentences."""
    return [*segment.findall("source"), *segment.findall("seg-source")][-1]


def _gaps_of(segment: Element) -> list[_Gap]:
    source, target = segment.find("source"), segment.find("target")
    if source is None or _is_closed(segment) or (target is not None and _is_closed(target)):
        return []

    # Some tools start from a copy of the source, and say so.
    states = [segment.get("state"), segment.get("status"), None if target is None else target.get("state")]
    may_be_a_copy = any(state in _NOT_STARTED_STATES for state in states) and segment.get("substate") is None

    def is_open(source: Element, target: Element | None, may_be_a_copy: bool) -> bool:
        is_copy = may_be_a_copy and target is not None and list(target.itertext()) == list(source.itertext())
        return not _is_empty(source) and (is_copy or _is_empty(target))

    sentences, targets = marked_segments(segment.find("seg-source")), marked_segments(target)
    if not sentences:
        return [_Gap(_last_source(segment))] if is_open(source, target, may_be_a_copy) else []
    if not targets and not is_open(source, target, may_be_a_copy):  # it was translated as a whole
        return []

    statuses = trados_segments(segment)
    gaps = []
    for mid, sentence in sentences.items():
        status = statuses.get(mid)
        is_closed = status is not None and (
            _is_closed(status) or status.get("conf", "Draft") not in ("Draft", "Unspecified")
        )
        has_a_place = mid in targets or not targets
        is_trados_copy = status is not None and status.get("origin") == "source"
        if has_a_place and not is_closed and is_open(sentence, targets.get(mid), may_be_a_copy or is_trados_copy):
            gaps.append(_Gap(sentence, targets.get(mid), status))
    return gaps


def _is_empty(element: Element | None) -> bool:
    """Whether it has neither words nor codes."""
    return element is None or not ("".join(element.itertext()).strip() or any(map(is_code, element.iter())))
