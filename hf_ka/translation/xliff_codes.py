"""Show an XLIFF segment's inline codes as the tags and variables that `translate` keeps, and turn those back."""

import re
from collections.abc import Iterator
from itertools import count
from xml.etree.ElementTree import Element

from hf_ka.data.formats.tmx_xliff import Originals, is_code, is_deleted, markup_of, parts_words
from hf_ka.translation.placeholders import find_placeholders
from hf_ka.translation.xml_source import XmlSource, escaped

_OPENING = ("bpt", "bx", "sc", "sm")
_CLOSING = ("ept", "ex", "ec", "em")
_OWN_NAME = re.compile(r"\bg\d")
_WRAPPED_LINE = re.compile(r"[ \t]*\n[ \t]+\s*")


class CodedSource:
    """`text` is the segment for the translator. Each of its codes is a placeholder that it holds just once."""

    def __init__(self, element: Element, xml: XmlSource, originals: Originals, keeps_spaces: bool) -> None:
        self._xml = xml
        self._originals = originals
        self._words = "".join(_words_of(element))
        self._markups: dict[str, str] = {}  # by placeholder
        self._names = (name for number in count(1) if (name := f"g{number}") not in self._words)
        self._open: dict[str, str] = {}  # the closing placeholder of each pair of codes, by the pair's id
        self._wrappers: list[tuple[str, str]] = []

        text = self._content(element)
        # An editor that indents a file wraps its sentences too.
        self.text = text if keeps_spaces else _WRAPPED_LINE.sub(" ", text)

    def markup_for(self, translation: str) -> str | None:
        """The content of the target. None unless it has each code once, and its elements nest as they should."""
        if not self._markups:
            return escaped(translation)

        # The codes made the text look like XML, but its words are escaped only here.
        for entity, character in (("&lt;", "<"), ("&amp;", "&")):
            if entity not in self.text:
                translation = translation.replace(entity, character)

        longest_first = sorted(self._markups, key=len, reverse=True)
        parts = re.split(f"({'|'.join(map(re.escape, longest_first))})", translation)
        if sorted(parts[1::2]) != sorted(self._markups) or not self._nests(parts[1::2]):
            return None
        return "".join(self._markups[part] if place % 2 else escaped(part) for place, part in enumerate(parts))

    def _nests(self, placeholders: list[str]) -> bool:
        closing_of = dict(self._wrappers)
        awaited = []
        for placeholder in placeholders:
            if placeholder in closing_of:
                awaited.append(closing_of[placeholder])
            elif placeholder in closing_of.values() and (not awaited or awaited.pop() != placeholder):
                return False
        return True

    def _content(self, element: Element) -> str:
        text = element.text or ""
        children = iter(element)
        for child in children:
            if (
                child.tag == "sm"
                and child.get("translate") == "no"
                and (end := _end_marker(child, element)) is not None
            ):
                text += self._marked_off(child, end, children) + (end.tail or "")
            else:
                text += self._shown(child) + (child.tail or "")
        return text

    def _shown(self, element: Element) -> str:
        if _is_kept_whole(element):
            return self._stand_for(self._xml.markup_of(element), self._variable())
        if is_code(element) or element.tag in ("sm", "em"):
            return self._stand_for(self._xml.markup_of(element), self._placeholder_for(element))

        name = next(self._names)
        start_tag, end_tag = self._xml.tags_of(element)
        opening, closing = self._stand_for(start_tag, f"<{name}>"), self._stand_for(end_tag, f"</{name}>")
        self._wrappers.append((opening, closing))
        return opening + self._content(element) + closing

    def _marked_off(self, start: Element, end: Element, following: Iterator[Element]) -> str:
        """XLIFF 2 may put words that are not to be translated between two markers."""
        markup = ""
        element = start
        while element is not end:
            markup += self._xml.markup_of(element) + escaped(element.tail or "")
            element = next(following)
        return self._stand_for(markup + self._xml.markup_of(end), self._variable())

    def _placeholder_for(self, code: Element) -> str:
        """What training shows for the code, where that tells it from the others. Else a name of our own."""
        pair = next(filter(None, map(code.get, ("rid", "startref", "id"))), "")
        if parts_words(code, self._originals):
            return f"<br {next(self._names)}/>"
        if code.tag in _CLOSING and pair in self._open:
            return self._open.pop(pair)

        own = markup_of(code, self._originals)
        name = re.match(r"<([\w:.-]+)", own)
        closing = f"</{name[1]}>" if name else ""
        if code.tag in _OPENING:
            if not (name and self._is_free(own) and self._is_free(closing)):
                own = f"<{next(self._names)}>"
                closing = f"</{own[1:]}"
            self._open[pair] = closing
            return own

        if self._is_free(own):
            return own
        return f"<{next(self._names)}/>" if own.startswith("<") else self._variable()

    def _is_free(self, placeholder: str) -> bool:
        """Whether it is known for a placeholder whatever follows it, as `$NAME` is not, and stands for nothing else."""
        is_known = [span.text for span in find_placeholders(placeholder + "1a")] == [placeholder]
        is_taken = any(placeholder in one for one in (self._words, *self._markups, *self._open.values()))
        return is_known and not is_taken and not _OWN_NAME.search(placeholder)

    def _variable(self) -> str:
        return f"{{{next(self._names)}}}"

    def _stand_for(self, markup: str, placeholder: str) -> str:
        self._markups[placeholder] = markup
        return placeholder


def _is_kept_whole(element: Element) -> bool:
    is_protected = element.get("mtype") == "protected" or element.get("translate") == "no"
    return is_deleted(element) or (is_protected and not is_code(element) and element.tag != "sm")


def _end_marker(start: Element, parent: Element) -> Element | None:
    later = list(parent)[list(parent).index(start) :]
    return next((one for one in later if one.tag == "em" and one.get("startref") == start.get("id")), None)


def _words_of(element: Element) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if not is_code(child):
            yield from _words_of(child)
        yield child.tail or ""
