"""The test sets of WMT, IWSLT and NIST.

The older kind has a `srcset` and a `refset`, usually in two files, and each set holds documents. The newer kind is one
file, in which each document holds a `src` and its `ref`s. In both, only the text of a `seg` is a sentence.

The older kind is often not well-formed, with bare ampersands and angle brackets in its sentences. An XML parser refuses
those and an HTML parser swallows them, so the few tags that matter are found with a pattern.
"""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from hf_ka.data import records
from hf_ka.data.formats.keyed import KeyedTexts, join
from hf_ka.data.job import Job, Rows
from hf_ka.data.labels import means
from hf_ka.data.text import job_text
from hf_ka.errors import HfKaError
from hf_ka.languages import language_of

# The root element, after any declarations and comments.
_PROLOGUE = r"(?:\s*+(?><!--.*?-->|<[?!][^>]*>))*+\s*"
OPENING = rf"(?is){_PROLOGUE}<(?:mteval|srcset|refset|tstset|dataset\b.*?<doc|doc\b.*?<seg)\b"


class _Role(Enum):
    SOURCE = "source"
    REFERENCE = "reference"
    OTHER = "other"  # a system's output, or notes for the translator


_SETS = {"srcset": _Role.SOURCE, "refset": _Role.REFERENCE, "tstset": _Role.OTHER}
_SIDES = {"src": _Role.SOURCE, "ref": _Role.REFERENCE, "hyp": _Role.OTHER, "supplemental": _Role.OTHER}

_TAG = re.compile(rf"<!--.*?-->|<({'|'.join([*_SETS, *_SIDES, 'doc', 'seg'])})(\s[^<>]*|/)?>", re.I | re.S)
_SEGMENT_END = re.compile(r"</seg\s*>|<seg[\s>]", re.I)
_ATTRIBUTE = re.compile(r"""([\w:-]+)\s*=\s*("[^"]*"|'[^']*'|[^\s/]+)""")
_ESCAPE = re.compile(r"<!\[CDATA\[(.*?)\]\]>|&(?:amp|lt|gt|quot|apos|nbsp|#\d{1,7}|#x[0-9a-fA-F]{1,6});", re.S)


@dataclass(frozen=True)
class _Tag:
    line: int
    name: str
    attributes: dict[str, str]
    text: str  # of a `seg`


@dataclass(frozen=True)
class _TestSegment:
    line: int
    key: tuple[object, ...]  # the same for a sentence and for its translations
    role: _Role
    lang: str | None
    text: str


def read(path: Path, job: Job) -> Rows:
    """A test set in one file, or the sentences of one file as monolingual text."""
    segments = list(_segments(path, job, job.langs))
    roles = {segment.role for segment in segments}

    if len(roles) == 1 and not job.is_parallel:
        return ((segment.line, [segment.text]) for segment in _first_of_each_key(segments, job))
    if len(roles) == 1:
        raise HfKaError(f"{path} holds one side of a test set. Name both files, the source first.")

    lines: dict[object, int] = {}
    texts: dict[object, dict[str, str]] = {}
    for segment in segments:
        if segment.role is _Role.OTHER:
            continue
        lines.setdefault(segment.key, segment.line)
        by_label = texts.setdefault(segment.key, {})
        label = segment.lang or segment.role.value
        if by_label.get(label):
            _note_several_references(job)
        else:
            by_label[label] = segment.text

    return records.select(zip(lines.values(), texts.values(), strict=True), job, "languages")


def read_two(paths: Sequence[Path], job: Job) -> Rows:
    """A test set in two files, paired by the ids of its documents and segments."""
    job.report.choose("format", "wmt")
    sides = [_segments_in_language(path, lang, job) for path, lang in zip(paths, job.langs, strict=True)]
    _check_languages(sides, paths, job)

    sources: KeyedTexts = {segment.key: (segment.line, segment.text) for segment in sides[0]}
    targets: KeyedTexts = {segment.key: (segment.line, segment.text) for segment in sides[1]}
    return join(sources, targets, paths, job)


def _segments_in_language(path: Path, lang: str, job: Job) -> list[_TestSegment]:
    """One side of a test set. A file of the newer kind may hold the other side as well."""
    segments = list(_segments(path, job, [lang]))
    in_language = [segment for segment in segments if segment.lang and means(segment.lang, lang)]
    candidates = in_language or segments

    by_people = [segment for segment in candidates if segment.role is not _Role.OTHER]
    return _first_of_each_key(by_people or candidates, job)


def _first_of_each_key(segments: list[_TestSegment], job: Job) -> list[_TestSegment]:
    first: dict[object, _TestSegment] = {}
    for segment in segments:
        first.setdefault(segment.key, segment)

    if len(first) < len(segments):
        _note_several_references(job)
    return list(first.values())


def _note_several_references(job: Job) -> None:
    job.report.note("where a sentence has several references, the first is read")


def _check_languages(sides: list[list[_TestSegment]], paths: Sequence[Path], job: Job) -> None:
    """Refuse files that say they are in the other order. Any other disagreement only gets a note."""
    stated = [side[0].lang if side else None for side in sides]
    one_agrees = any(found and means(found, wanted) for found, wanted in zip(stated, job.langs, strict=True))

    for path, found, wanted, other in zip(paths, stated, job.langs, job.langs[::-1], strict=True):
        if found is None or means(found, wanted):
            continue
        if means(found, other) and not one_agrees:
            raise HfKaError(f"{path} is given as {wanted} but says that it is in {found!r}. Put the source first.")
        job.report.note(f"{path} is read as {wanted!r}, though it says {found!r}")


def _segments(path: Path, job: Job, langs: Sequence[str]) -> Iterator[_TestSegment]:
    with job_text(path, job, langs) as file:
        text = re.sub(r"\r\n?", "\n", file.read())

    role = _Role.SOURCE
    lang = None
    document: object = None
    documents: Counter[tuple[str | None, str | None]] = Counter()
    segment_ids: Counter[str | None] = Counter()  # in the current side of the current document

    for tag in _tags(text, path):
        if tag.name == "seg":
            # An id that is absent or repeated is told apart by its count.
            segment_id = tag.attributes.get("id")
            segment_ids[segment_id] += 1
            yield _TestSegment(tag.line, (document, segment_id, segment_ids[segment_id]), role, lang, tag.text)
            continue

        segment_ids.clear()
        if tag.name == "doc":
            # The older kind repeats a document for each translator. Any other repeated id is another document.
            document_id = tag.attributes.get("docid") or tag.attributes.get("id")
            translator = tag.attributes.get("sysid")
            documents[document_id, translator] += 1
            document = (document_id, documents[document_id, translator])
        elif tag.name in _SIDES:
            role = _SIDES[tag.name]
            lang = tag.attributes.get("lang")
        else:
            role = _SETS[tag.name]
            lang = _language_of_set(tag)
            documents.clear()


def _language_of_set(tag: _Tag) -> str | None:
    lang = tag.attributes.get("srclang" if tag.name == "srcset" else "trglang", "")
    # WMT writes "any" for a set whose documents were first written in several languages.
    return lang if lang.lower() != "any" and language_of(lang) else None


def _tags(text: str, path: Path) -> Iterator[_Tag]:
    """The opening tags that matter, in order."""
    line = 1
    counted_to = 0
    found = _TAG.search(text)

    while found:
        line += text.count("\n", counted_to, found.start())
        counted_to = found.start()
        name = (found[1] or "").lower()  # empty for a comment
        attributes = {key.lower(): value.strip("\"'") for key, value in _ATTRIBUTE.findall(found[2] or "")}

        sentence = ""
        end = found.end()
        if name == "seg" and not found[0].endswith("/>"):
            closing = _SEGMENT_END.search(text, end)
            if closing is None or not closing[0].startswith("</"):
                raise HfKaError(f"{path}, line {line}: a seg is not closed. Mend that line, or fetch the file again.")
            sentence = _plain_text(text[end : closing.start()])
            end = closing.end()

        if name:
            yield _Tag(line, name, attributes, sentence)
        found = _TAG.search(text, end)


def _plain_text(content: str) -> str:
    """A segment's text on one line, with its escapes undone."""
    one_line = " ".join(line.strip() for line in content.split("\n") if line.strip())
    return _ESCAPE.sub(lambda found: html.unescape(found[0]) if found[1] is None else found[1], one_line)
