"""Stream the translation units of an XML file, with their line numbers. No entity is ever resolved."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from hf_ka.data.job import MAX_DEPTH, MAX_LINE, Job
from hf_ka.data.text import DAMAGED, job_text
from hf_ka.errors import HfKaError

MAX_UNIT = 16 * MAX_LINE  # characters in one unit with all its languages, or in one tag outside units
_CHUNK = 1 << 16

# Translation memories often hold control characters that XML forbids. They should cost a unit, not the file, so the
# parser is given a stand-in for each, written out or as a hexadecimal or decimal reference.
STAND_IN = "\ufdd0"
_FORBIDDEN = re.compile(
    f"[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff{DAMAGED}]"
    r"|&#x0*(?:[0-8BCEFbcef]|1[0-9A-Fa-f]);"
    r"|&#0*(?:[0-8]|1[124-9]|2\d|3[01]);"
)
_DECLARATION = re.compile(r"\A\s*<\?xml\s[^>]*>")


@dataclass(frozen=True)
class Unit:
    """One element of a wanted kind. All tags and attribute names are in lower case, without their namespace."""

    line: int
    element: Element
    inherited: dict[str, str]  # the attributes of the elements around it


def local_name(name: str) -> str:
    return name.rpartition("}")[2].lower()


class _Collector:
    """The parser's target. It builds a tree for each unit, and keeps nothing of the rest but the open attributes."""

    def __init__(self, tags: Collection[str], name: str) -> None:
        self._tags = tags
        self._name = name
        self._parser = DefusedXMLParser(target=self)
        self._expat = self._parser.parser

        self._finished: list[Unit] = []
        self._inherited: list[dict[str, str]] = [{}]  # one for each open element
        self._builder: TreeBuilder | None = None  # set inside a unit
        self._unit_depth = 0
        self._unit_line = 0
        self._held_characters = 0

    def feed(self, text: str) -> list[Unit]:
        """Parse more of the file, and return the units that ended in it."""
        self._held_characters += len(text)
        if self._held_characters > MAX_UNIT:
            raise HfKaError(f"{self._place()}: a unit is over {MAX_UNIT:,} characters long. Split it.")

        self._parser.feed(text)
        return self._take_finished()

    def finish(self) -> list[Unit]:
        self._parser.close()
        return self._take_finished()

    def _take_finished(self) -> list[Unit]:
        finished = self._finished
        self._finished = []
        return finished

    def _place(self) -> str:
        return f"{self._name}, line {self._expat.CurrentLineNumber}"

    # The parser calls these three.

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if len(self._inherited) > MAX_DEPTH:
            raise HfKaError(f"{self._place()} is nested over {MAX_DEPTH} deep. Export it again.")

        tag = local_name(tag)
        attributes = {local_name(name): value for name, value in attributes.items()}

        if self._builder is None:
            self._held_characters = 0
            if tag not in self._tags:
                self._inherited.append({**self._inherited[-1], **attributes})
                return
            self._builder = TreeBuilder()
            self._unit_depth = len(self._inherited)
            self._unit_line = self._expat.CurrentLineNumber

        self._inherited.append(self._inherited[-1])
        self._builder.start(tag, attributes)

    def data(self, text: str) -> None:
        if self._builder is None:
            self._held_characters = 0  # such as the whole original document, which Trados embeds
        else:
            self._builder.data(text)

    def end(self, tag: str) -> None:
        self._inherited.pop()
        if self._builder is None:
            return

        element = self._builder.end(local_name(tag))
        if len(self._inherited) == self._unit_depth:
            self._finished.append(Unit(self._unit_line, element, self._inherited[-1]))
            self._builder = None


def _chunks(file: IO[str]) -> Iterator[str]:
    """The text in whole lines, mended for the parser."""
    chunk = file.read(_CHUNK) + file.readline(_CHUNK)
    # The text is decoded already, and a declaration is an error after a blank line. Line numbers stay.
    chunk = _DECLARATION.sub(lambda found: "\n" * found[0].count("\n") + " ", chunk)

    while chunk:
        without_dos_end_of_file = chunk.replace("\x1a", " ")
        yield _FORBIDDEN.sub(STAND_IN, without_dos_end_of_file)
        chunk = file.read(_CHUNK) + file.readline(_CHUNK)


def units(path: Path, job: Job, tags: Collection[str]) -> Iterator[Unit]:
    """The outermost elements that have one of `tags`, in the file's order."""
    collector = _Collector(tags, str(path))
    try:
        with job_text(path, job) as file:
            for chunk in _chunks(file):
                yield from collector.feed(chunk)
        yield from collector.finish()
    except DefusedXmlException as error:
        raise HfKaError(f"{path} declares XML entities, which are never resolved. Write their text out.") from error
    except ParseError as error:
        raise HfKaError(f"{path} is not well-formed XML: {error}. Mend that line, or export it again.") from error
