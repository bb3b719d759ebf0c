"""The words of a TMX or XLIFF segment, without its inline codes."""

import re
from xml.etree.ElementTree import Element

from hf_ka.data.formats.markup.units import STAND_IN
from hf_ka.data.text import DAMAGED

# These elements hold, or stand for, the formatting of the original document.
_CODES = {"bpt", "ept", "it", "ph", "ut", "x", "bx", "ex", "sc", "ec"}


def text_of(element: Element | None) -> str | None:
    """A segment's words. None if there is no segment."""
    if element is None:
        return None
    return _words(element).replace(STAND_IN, DAMAGED)


def _words(element: Element) -> str:
    text = element.text or ""
    for child in element:
        tail = child.tail or ""
        if child.tag not in _CODES and not _is_deleted(child):
            text += _words(child)
        elif text.endswith(" "):
            tail = tail.removeprefix(" ")  # a code between two spaces leaves one
        elif _is_line_break(child) and not tail.startswith(" "):
            text += " "
        text += tail
    return text


def _is_deleted(element: Element) -> bool:
    """Whether an element holds text that a tracked change has removed."""
    return element.get("mtype") == "x-sdl-deleted"


def _is_line_break(code: Element) -> bool:
    kind = code.get("ctype") or code.get("type")
    return kind == "lb" or re.match(r"<br\b", code.text or "", re.IGNORECASE) is not None
