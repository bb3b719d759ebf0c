"""Stream the translation units of an XML file, with their line numbers. No entity is ever resolved."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from hf_ka.data.job import MAX_DEPTH, MAX_LINE, Job
from hf_ka.data.text import DAMAGED, job_text
from hf_ka.errors import HfKaError

MAX_UNIT = 16 * MAX_LINE  # characters in one unit with all its languages, or between two tags outside units
_CHUNK = 1 << 16
# Translation memories often hold control characters that XML forbids. They should cost a unit, not the file.
_FORBIDDEN = re.compile(
    f"[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff{DAMAGED}]|&#x0*(?:[0-8BCEFbcef]|1[0-9A-Fa-f]);|&#0*(?:[0-8]|1[124-9]|2\\d|3[01]);"
)
_STAND_IN = "\ufdd0"
_CODES = {"bpt", "ept", "it", "ph", "ut", "x", "bx", "ex", "sc", "ec"}  # they hold the original's formatting


@dataclass
class Unit:
    line: int
    element: Element
    inherited: dict[str, str]  # the attributes of the elements around it


def _local(name: str) -> str:
    return name.rpartition("}")[2].lower()


class _Collector:
    def __init__(self, tags: Collection[str], name: str) -> None:
        self.tags, self.name = tags, name
        self.parser = DefusedXMLParser(target=self)
        self.expat = self.parser.parser
        self.done: list[Unit] = []
        self.around: list[dict[str, str]] = [{}]
        self.builder: TreeBuilder | None = None
        self.unit_depth = self.unit_line = self.pending = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag, attributes = _local(tag), {_local(key): value for key, value in attributes.items()}
        if len(self.around) > MAX_DEPTH:
            line = self.expat.CurrentLineNumber
            raise HfKaError(f"{self.name}, line {line} is nested over {MAX_DEPTH} deep. Export it again.")
        if self.builder is None:
            self.pending = 0
            if tag in self.tags:
                self.builder = TreeBuilder()
                self.unit_depth, self.unit_line = len(self.around), self.expat.CurrentLineNumber
        if self.builder is None:
            self.around.append({**self.around[-1], **attributes})
        else:
            self.around.append(self.around[-1])
            self.builder.start(tag, attributes)

    def data(self, text: str) -> None:
        if self.builder is not None:
            self.builder.data(text)

    def end(self, tag: str) -> None:
        self.around.pop()
        if self.builder is not None:
            element = self.builder.end(_local(tag))
            if len(self.around) == self.unit_depth:
                self.done.append(Unit(self.unit_line, element, self.around[-1]))
                self.builder = None


def units(path: Path, job: Job, tags: Collection[str]) -> Iterator[Unit]:
    collector = _Collector(tags, str(path))
    try:
        with job_text(path, job) as file:
            chunk = file.read(_CHUNK) + file.readline(_CHUNK)
            # The text is decoded already, and a declaration is an error after a blank line. Line numbers stay.
            chunk = re.sub(r"\A\s*<\?xml\s[^>]*>", lambda found: "\n" * found[0].count("\n") + " ", chunk)
            while chunk:
                if (pending := collector.pending + len(chunk)) > MAX_UNIT:
                    line = collector.expat.CurrentLineNumber
                    raise HfKaError(f"{path}, line {line}: a unit is over {MAX_UNIT:,} characters long. Split it.")
                collector.pending = pending
                collector.parser.feed(_FORBIDDEN.sub(_STAND_IN, chunk.replace("\x1a", " ")))
                yield from collector.done
                collector.done.clear()
                chunk = file.read(_CHUNK) + file.readline(_CHUNK)
        collector.parser.close()
        yield from collector.done
    except DefusedXmlException as error:
        raise HfKaError(f"{path} declares XML entities, which are never resolved. Write their text out.") from error
    except ParseError as error:
        raise HfKaError(f"{path} is not well-formed XML: {error}. Mend that line, or export it again.") from error


def _text(element: Element) -> str:
    text = element.text or ""
    for child in element:
        tail = child.tail or ""
        if child.tag not in _CODES and child.get("mtype") != "x-sdl-deleted":
            text += _text(child)
        elif text.endswith(" "):
            tail = tail.removeprefix(" ")
        elif re.match(r"<br\b", child.text or "", re.I) or (child.get("ctype") or child.get("type")) == "lb":
            text += "" if tail.startswith(" ") else " "
        text += tail
    return text


def text_of(element: Element | None) -> str | None:
    """A segment's words, without its inline codes."""
    return None if element is None else _text(element).replace(_STAND_IN, DAMAGED)
