"""The words of a TMX or XLIFF segment, without its inline codes and with its tracked changes accepted."""

import html
import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element

from hf_ka.data.formats.markup.units import STAND_IN
from hf_ka.data.text import DAMAGED

# The markup of the original document that a file keeps apart from its segments, by the attribute and the value with
# which an inline code refers to it.
Originals = Mapping[tuple[str, str], str]

# These elements hold, or stand for, the formatting of the original document.
_CODES = {"bpt", "ept", "it", "ph", "ut", "x", "bx", "ex", "sc", "ec"}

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


def text_of(element: Element | None, originals: Originals | None = None) -> str | None:
    """A segment's words. None if there is no segment."""
    if element is None:
        return None
    return _words(element, originals or {}).replace(STAND_IN, DAMAGED)


def _words(element: Element, originals: Originals, before: str = "") -> str:
    """`before` with the element's words after it."""
    text = before + (element.text or "")
    for child in element:
        tail = child.tail or ""
        if not _is_code(child) and not _is_deleted(child):
            text = _words(child, originals, text)
        elif text.endswith(" "):
            tail = tail.removeprefix(" ")  # a code between two spaces leaves one
        elif _parts_words(child, originals) and not tail.startswith(" "):
            text += " "
        text += tail
    return text


def _is_code(element: Element) -> bool:
    # XLIFF 2 writes a character that XML forbids, such as Word's soft line break, as a `cp`.
    return element.tag in _CODES or element.tag == "cp"


def _is_deleted(element: Element) -> bool:
    """Whether an element holds text that a tracked change has removed, in Trados or in memoQ."""
    kind = element.get("mtype")
    return kind in ("x-sdl-deleted", "x-sdl-feedback-deleted") or (kind == "x-mq-tc" and element.get("tctype") == "del")


def _parts_words(code: Element, originals: Originals) -> bool:
    """Whether a code stands for a line break or other white space, without which two words would run together."""
    if _is_deleted(code):
        return False
    if code.tag == "cp":
        return code.get("hex", "").lstrip("0").upper() in ("9", "A", "B", "C", "D")
    if any(_BREAK_TYPE.fullmatch(code.get(name, "")) for name in ("ctype", "type", "subtype", "equiv")):
        return True

    markups = [code.text or ""]
    markups += [code.get(name, "") for name in ("equiv", "equiv-text", "disp")]
    markups += [originals.get(attribute, "") for attribute in code.attrib.items()]
    return any(_BREAK_MARKUP.search(html.unescape(markup)) for markup in markups)
