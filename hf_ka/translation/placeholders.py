"""Find what must come through a translation unchanged, and count how much of it did."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

import regex


class Kind(StrEnum):
    VARIABLE = "variable"  # a program fills it in: %s, {name}, $HOME
    TAG = "tag"  # <b>, </b>, <file>, and the two ends of a Markdown link
    CODE = "code"  # a path, an address, an option, an identifier or a date pattern
    CHARACTERS = "characters"  # an emoji, or what the model cannot spell
    NAME = "name"  # a term that a glossary says is not translated
    NUMBER = "number"  # one that the model has changed before


@dataclass(frozen=True)
class Span:
    """A stretch of a text that is carried over, not translated."""

    start: int
    end: int
    text: str
    kind: Kind


def _braces(depth: int) -> str:
    """A pattern for braces with others inside them."""
    return r"\{(?:[^{}]++" + (f"|{_braces(depth - 1)}" if depth else "") + r")*+\}"


BRACES = _braces(depth=8)
ICU_HEAD = r"\{\s*+\w++\s*+,\s*+(?P<icu>plural|selectordinal|select)\s*+,"

# Repeats are bounded, or start only at the start of a word, so that a very long line takes linear time.
_VARIABLES = r"""
      %%
    | %[A-Za-z_]\w{2,60}%(?![\w%(@]|[-.]\d)                     # %name%, but not %dpx%s
    | %(?:\(\w+\)|\d+\$)?[-+\#']*+(?:\d++|\*)?(?:\.(?:\d++|\*))?(?:hh|ll|[hlLqjzt])?[a-zA-Z@]  # printf
    | %\d+                                                      # Qt
    | \{\{[^{}\n]{1,200}\}\} | \{%[^{}\n]{1,200}%\}             # Jinja and its like
    | [$%\#]?\{(?:[^{}\s]{0,200}|\w+[,:][^{}\n]{1,60}|\ \$[\w-]+\ )\}  # {}, {name}, ${name}, {0, number}, { $name }
    | \$[A-Za-z_][A-Za-z0-9_]*+(?:\$(?![A-Za-z_{]))?           # $HOME, and a browser extension's $USER$
    | \{\ ?\w[\w\ .-]{0,60}\}                                   # {first name}
    | \[\[\ ?\w[\w\ .-]{0,60}\]\]                               # [[name]]
    | (?<![\w:;,.!?=/)\]}%*-]):[A-Za-z_]\w++                    # :name
    | \$(?<!\b(?i:costs?|pays?|paid|price[ds]?|worth)\b[\w\ ]{0,12}\$)\d  # $1, unless it is a price
      (?![.,]?\d|\ ?(?i:m[il]|bill|[bm]n?\b|k\b))
"""
_ICU = ICU_HEAD + rf"(?:[^{{}}]++|{BRACES})*+\}}"
# `[` and `](address)` are tags around a link's words.
_LINK_WORDS = r"[^\[\]\n]{1,300}"
_LINK_END = r"""\](?:\((?:[^()\s]|\([^()\s]{0,200}\)){1,2000}+(?:\ "[^"\n]{0,200}")?\)|\[\w[\w\ -]{0,60}\])"""
_LINKS = rf"(?<![\w\]])!?\[(?={_LINK_WORDS}{_LINK_END}) | (?=\])(?<=(?<![\w\]])\[{_LINK_WORDS}){_LINK_END}"
# The fields of a date or a time, with at least one that is no word and no unit.
_FIELD = r"(?:y{1,4}|Y{2}|Y{4}|M{1,5}|L{3,4}|E{1,5}|d{1,4}|D{1,2}|Do|[Hhms]{1,2}|S{1,3})(?![A-SU-Za-z0-9])"
_DATE_PATTERN = rf"""
    (?<![\w'’%-])(?=(?:{_FIELD}[-/.,:\ ]{{1,2}}){{0,4}}
      (?:yy|YY|MMM|EEE|LLL|ddd|[Hh]{{1,2}}[:.]mm|mm:ss|(?:MM|dd|DD)[-/.][MdDm]|[Md][-/.](?:MM|dd|[Md]\b)))
    {_FIELD}(?:(?:[-/.,:\ T]{{1,3}}|\ ?'[\w\ ]{{1,12}}'\ ?){_FIELD}){{0,12}}
    (?:(?<=:mm|:ss|S)\ ?(?:a|A|tt|z{{1,4}}|Z)){{0,1}}(?:\ z{{1,4}})?(?!\w)
  | (?<!\w)(?i:yyyyMMdd(?:_?HHmm(?:ss)?)?)(?!\w)
"""
_TAGS = r"""
      <!--(?:(?!<!--|-->).){0,1000}+-->
    | (?<!<)</?[A-Za-z0-9][\w:.-]{0,60}(?:\ [^<>\n]{0,1000})?/?>
"""
_CODE = r"""
      `[^`'\n]{1,200}`
    | `(?:[^`'\n]{0,200}'[^`'\n]{0,200}'){1,8}[^`'\n]{0,200}(?<!\ )`                # `f('a')`, but not `a' or `b'
    | &&
    | &(?:[A-Za-z]+|\#\d+|\#x[0-9A-Fa-f]+);
    | (?<![\w.+-])(?:[a-z]{2,10}://|www\.)[\w!\#$%&*+,./:;=?@~-]*[\w/]
    | (?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+
    | (?<![\w/.~<]|\w-)(?:~|\.{1,2})?(?:/[\w.~*+-]*[\w*])+/?                        # /usr/bin, ~/docs, ./run
    | (?:\\[nrt])+(?=\p{Lu})                                                        # One line\nThe next
    | (?:(?<!\w)[A-Za-z]:)?(?:\\{1,2}\w(?:[\w.-]*\w)?)+                             # C:\Users\me, \n
    | (?<![\w-])--[A-Za-z][\w-]*
    | (?<![\w./-])(?:[\w.-]+/)*+[\w-]{2,}(?:\.[a-z][a-z0-9]{1,4})+(?!\w)            # docs/notes.txt
    | (?<!\w)(?=\w*?[A-Za-z0-9]_+[A-Za-z0-9])\w+                                    # max_length
"""
# What `\w` means above. Japanese or Thai follows a path without a space, and must not be taken for more of it.
_WORD_CHARACTER = r"[\p{Latin}\p{Greek}\p{Cyrillic}0-9_]"

_PATTERNS = {Kind.VARIABLE: (_ICU, _VARIABLES), Kind.TAG: (_TAGS, _LINKS), Kind.CODE: (_CODE, _DATE_PATTERN)}
_ANY_KIND = "|".join(f"(?P<{kind}>{'|'.join(patterns)})" for kind, patterns in _PATTERNS.items())
_PLACEHOLDER = regex.compile(_ANY_KIND.replace(r"\w", _WORD_CHARACTER), regex.VERBOSE | regex.VERSION1)
# These say by name or by number what fills them in, so a translation may move them.
_MOVABLE = regex.compile(r"%\w*%|%\(|%\d+(?:\$|$)|[$%#]?\{[^}:!]|\$|:|\[\[")
_TAG_NAME = regex.compile(r"</?([^\s/>]*)")


def find_placeholders(text: str) -> list[Span]:
    """The variables, tags and bits of code in a text, from left to right."""
    matches = _PLACEHOLDER.finditer(text)
    return [Span(match.start(), match.end(), match[0], Kind(str(match.lastgroup))) for match in matches]


def tag_name(tag: Span) -> str:
    """Empty for the ends of a Markdown link."""
    match = _TAG_NAME.match(tag.text)
    return match[1] if match else ""


def is_closing(tag: Span) -> bool:
    return tag.text.startswith(("</", "]"))


def tag_pairs(spans: Sequence[Span]) -> list[tuple[Span, Span]]:
    """Each opening tag with the tag that closes it."""
    pairs = []
    still_open: dict[str, list[Span]] = {}
    for tag in spans:
        if tag.kind != Kind.TAG or tag.text.endswith("/>"):
            continue
        earlier = still_open.setdefault(tag_name(tag), [])
        if not is_closing(tag):
            earlier.append(tag)
        elif earlier:
            pairs.append((earlier.pop(), tag))
    return pairs


def count_empty_pairs(text: str) -> int:
    pairs = tag_pairs(find_placeholders(text))
    return sum(not text[opening.end : closing.start].strip() for opening, closing in pairs)


def outside_placeholders(text: str, change: Callable[[str], str]) -> str:
    """The text with `change` applied to each stretch between its placeholders."""
    parts = []
    position = 0
    for span in find_placeholders(text):
        parts += [change(text[position : span.start]), span.text]
        position = span.end
    return "".join(parts) + change(text[position:])


def without_placeholders(text: str) -> str:
    """With a space for each."""
    return _PLACEHOLDER.sub(" ", text)


def has_same_placeholders(source: str, translation: str) -> bool:
    """Whether a program could use the translation: the same variables and tags, in order where order matters."""
    wanted = _variables_and_tags(source)
    found = _variables_and_tags(translation)
    return Counter(wanted) == Counter(found) and _in_fixed_order(wanted) == _in_fixed_order(found)


def _variables_and_tags(text: str) -> list[str]:
    return [span.text for span in find_placeholders(text) if span.kind != Kind.CODE]


def _in_fixed_order(placeholders: list[str]) -> list[str]:
    return [placeholder for placeholder in placeholders if not _MOVABLE.match(placeholder)]


def count_missing(spans: Sequence[Span], translation: str) -> int:
    """How many of a source's spans the translation lacks. One that the source has twice must be there twice."""
    wanted = Counter(span.text for span in spans)

    missing = 0
    # The longest go first and are taken out, so that `%10` does not pass for `%1` as well.
    for text in sorted(wanted, key=len, reverse=True):
        missing += max(wanted[text] - translation.count(text), 0)
        translation = translation.replace(text, "\0", wanted[text])
    return missing


@dataclass(frozen=True)
class PlaceholderCount:
    """The placeholders of some sources, and how many of them the translations have."""

    kept: int
    total: int

    @property
    def share(self) -> float | None:
        """None where the sources have no placeholder."""
        return self.kept / self.total if self.total else None

    def to_dict(self) -> dict[str, float | None]:
        return {"kept": self.kept, "total": self.total, "share": self.share}

    def __str__(self) -> str:
        return f"{self.kept:,} of {self.total:,} ({self.share or 0:.1%})"


def count_kept(sources: Sequence[str], translations: Sequence[str]) -> PlaceholderCount:
    """Count the placeholders, tags and paths that came through whole."""
    total = 0
    missing = 0
    for source, translation in zip(sources, translations, strict=True):
        placeholders = find_placeholders(source)
        total += len(placeholders)
        missing += count_missing(placeholders, translation)
    return PlaceholderCount(total - missing, total)
