"""An XML document that is changed in places, and is written back with everything else exactly as it was."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.sax.saxutils import escape

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from hf_ka.data.formats.xml_units import local_name
from hf_ka.data.job import MAX_DEPTH
from hf_ka.errors import HfKaError

_TAG = re.compile(rb"""<(?P<name>[^\s/>]+)(?:[^>"']++|"[^"]*+"|'[^']*+')*+>""")
_ATTRIBUTE = re.compile(r"""\s(?:[^\s=:]+:)?(?P<name>[^\s=]+)\s*=\s*(?P<value>"[^"]*"|'[^']*')""")
_BEFORE_THE_ROOT = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*<\?xml\s[^>]*>")
_FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_UNSEEN = re.compile("[\r\x7f-\x9f]")


@dataclass
class _Extent:
    """Where an element is, in bytes."""

    line: int
    start: int
    content_start: int
    content_end: int = 0
    end: int = 0


class _Change(NamedTuple):
    start: int
    end: int
    markup: str


class XmlSource:
    """The elements have their names in lower case and without namespaces, as those of the readers do."""

    def __init__(self, text: str, name: str) -> None:
        self._bytes = text.encode()
        self._name = name
        self._extents: dict[Element, _Extent] = {}
        self._changes: list[_Change] = []

        self._builder = TreeBuilder()
        self._depth = 0
        parser = DefusedXMLParser(target=self)
        self._expat = parser.parser
        try:
            # The text is decoded already, so its declaration is blanked out. Offsets and line numbers stay.
            parser.feed(_BEFORE_THE_ROOT.sub(lambda found: re.sub(rb"[^\r\n]", b" ", found[0]), self._bytes))
            parser.close()
        except DefusedXmlException as error:
            raise HfKaError(f"{name} declares XML entities, which are never resolved. Write their text out.") from error
        except ParseError as error:
            raise HfKaError(f"{name} is not well-formed XML: {error}. Mend that line, or export it again.") from error
        self.root = self._builder.close()

    # The parser calls these three.

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        line, start = self._expat.CurrentLineNumber, self._expat.CurrentByteIndex
        if self._depth > MAX_DEPTH:
            raise HfKaError(f"{self._name}, line {line} is nested over {MAX_DEPTH} deep. Export it again.")

        element = self._builder.start(local_name(tag), {local_name(key): value for key, value in attributes.items()})
        self._extents[element] = _Extent(line, start, self._tag_at(start).end())

    def data(self, text: str) -> None:
        self._builder.data(text)

    def end(self, tag: str) -> None:
        self._depth -= 1
        extent = self._extents[self._builder.end(local_name(tag))]
        if self._bytes.endswith(b"/>", extent.start, extent.content_start):
            extent.content_end = extent.end = extent.content_start
        else:
            extent.content_end = self._expat.CurrentByteIndex
            extent.end = self._bytes.index(b">", extent.content_end) + 1

    def _tag_at(self, start: int) -> re.Match[bytes]:
        tag = _TAG.match(self._bytes, start)
        assert tag  # the parser has just read it
        return tag

    # Reading.

    def line_of(self, element: Element) -> int:
        return self._extents[element].line

    def markup_of(self, element: Element) -> str:
        """The whole element, as the file has it."""
        extent = self._extents[element]
        return self._bytes[extent.start : extent.end].decode()

    def content_of(self, element: Element) -> str:
        extent = self._extents[element]
        return self._bytes[extent.content_start : extent.content_end].decode()

    def tags_of(self, element: Element) -> tuple[str, str]:
        """Its start tag and its end tag, also where it is written as one."""
        extent = self._extents[element]
        start_tag = self._bytes[extent.start : extent.content_start].decode()
        return re.sub(r"\s*/>\Z", ">", start_tag), f"</{self._tag_at(extent.start)['name'].decode()}>"

    def prefix_of(self, element: Element) -> str:
        """Such as `xlf:`, or nothing."""
        return "".join(self._tag_at(self._extents[element].start)["name"].decode().rpartition(":")[:2])

    def _indent_of(self, element: Element) -> str:
        """The line break and the spaces before it, if it begins a line."""
        start = self._extents[element].start
        indent = re.search(rb"\r?\n[ \t]*\Z", self._bytes[max(start - 200, 0) : start])
        return indent[0].decode() if indent else ""

    # Changing.

    def change(self, element: Element, attributes: Mapping[str, str], content: str | None = None) -> None:
        """Set attributes, and perhaps the content. An attribute that is there keeps its place and its prefix.

        An element is changed once, and nothing inside a content that is replaced.
        """
        extent = self._extents[element]
        start_tag, end_tag = self.tags_of(element)
        tag = self._bytes[extent.start : extent.content_start].decode() if content is None else start_tag
        for name, value in attributes.items():
            old = next((one for one in _ATTRIBUTE.finditer(tag) if one["name"] == name), None)
            if old:
                tag = f"{tag[: old.start('value')]}{quoted(value)}{tag[old.end('value') :]}"
            else:
                end = len(tag.removesuffix(">").removesuffix("/").rstrip())
                tag = f"{tag[:end]} {name}={quoted(value)}{tag[end:]}"

        if content is None:
            self._changes.append(_Change(extent.start, extent.content_start, tag))
        else:
            self._changes.append(_Change(extent.start, extent.end, tag + content + end_tag))

    def insert_before(self, element: Element, markup: str) -> None:
        start = self._extents[element].start
        self._changes.append(_Change(start, start, markup + self._indent_of(element)))

    def insert_after(self, element: Element, markup: str) -> None:
        end = self._extents[element].end
        self._changes.append(_Change(end, end, self._indent_of(element) + markup))

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """The block's changes are undone if it is interrupted."""
        before = len(self._changes)
        try:
            yield
        except BaseException:
            del self._changes[before:]
            raise

    def text(self) -> str:
        """The document with its changes."""
        parts = []
        position = 0
        for start, end, markup in sorted(self._changes, key=lambda change: (change.start, change.end)):
            parts += [self._bytes[position:start].decode(), markup]
            position = end
        return "".join(parts) + self._bytes[position:].decode()


def escaped(text: str) -> str:
    """As the content of an element. A character that XML forbids becomes a space."""
    return _UNSEEN.sub(lambda found: f"&#{ord(found[0])};", escape(_FORBIDDEN.sub(" ", text)))


def quoted(value: str) -> str:
    return '"' + escaped(value).replace('"', "&quot;") + '"'
