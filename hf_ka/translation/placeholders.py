"""Find what must come through a translation unchanged, and count how much of it did."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import regex


class Kind(StrEnum):
    VARIABLE = "variable"  # a program fills it in: %s, {name}, $HOME
    TAG = "tag"  # <b>, </b>, <file>
    CODE = "code"  # a path, an address, an option or an identifier
    CHARACTERS = "characters"  # an emoji, or what the model cannot spell
    NAME = "name"  # a term that a glossary says is not translated


@dataclass(frozen=True)
class Span:
    """A stretch of a text that is carried over, not translated."""

    start: int
    end: int
    text: str
    kind: Kind


# Repeats are bounded, or start only at the start of a word, so that a very long line takes linear time.
_VARIABLES = r"""
      %%
    | %(?:\(\w+\)|\d+\$)?[-+\#']*+(?:\d++|\*)?(?:\.(?:\d++|\*))?(?:hh|ll|[hlLqjzt])?[a-zA-Z@]  # printf
    | %\d+                                                      # Qt
    | \{\{[^{}\n]{1,200}\}\} | \{%[^{}\n]{1,200}%\}             # Jinja and its like
    | \{\w+,\ *(?:plural|select|selectordinal),(?:[^{}]++|\{(?:[^{}]++|\{[^{}]*+\})*+\})*+\}  # ICU
    | [$%\#]?\{(?:[^{}\s]{0,200}|\w+[,:][^{}\n]{1,60}|\ \$[\w-]+\ )\}  # {}, {name}, ${name}, {0, number}, { $name }
    | \$[A-Za-z_][A-Za-z0-9_]*+(?:\$(?![A-Za-z_{]))?           # $HOME, and a browser extension's $USER$
"""
_TAGS = r"""
      <!--(?:(?!<!--|-->).){0,1000}+-->
    | (?<!<)</?[A-Za-z0-9][\w:.-]{0,60}(?:\ [^<>\n]{0,1000})?/?>
"""
_CODE = r"""
      `[^`'\n]{1,200}`
    | &(?:[A-Za-z]+|\#\d+|\#x[0-9A-Fa-f]+);
    | (?<![\w.+-])(?:[a-z]{2,10}://|www\.)[\w!\#$%&*+,./:;=?@~-]*[\w/]
    | (?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+
    | (?<![\w/.~<])(?:~|\.{1,2})?(?:/[\w.~*+-]*[\w*])+/?                            # /usr/bin, ~/docs, ./run
    | (?:(?<!\w)[A-Za-z]:)?(?:\\{1,2}\w(?:[\w.-]*\w)?)+                             # C:\Users\me, \n
    | (?<![\w-])--[A-Za-z][\w-]*
    | (?<![\w./-])(?:[\w.-]+/)*+[\w-]{2,}(?:\.[a-z][a-z0-9]{1,4})+(?!\w)            # docs/notes.txt
    | (?<!\w)(?=\w*?[A-Za-z0-9]_+[A-Za-z0-9])\w+                                    # max_length
"""
# What `\w` means above. Japanese or Thai follows a path without a space, and must not be taken for more of it.
_WORD_CHARACTER = r"[\p{Latin}\p{Greek}\p{Cyrillic}0-9_]"

_ANY_KIND = f"(?P<{Kind.VARIABLE}>{_VARIABLES})|(?P<{Kind.TAG}>{_TAGS})|(?P<{Kind.CODE}>{_CODE})"
_PLACEHOLDER = regex.compile(_ANY_KIND.replace(r"\w", _WORD_CHARACTER), regex.VERBOSE | regex.VERSION1)
# These say by name or by number what fills them in, so a translation may move them.
_MOVABLE = regex.compile(r"%%|%\(|%\d+(?:\$|$)|[$%#]?\{[^}:!]|\$")


def find_placeholders(text: str) -> list[Span]:
    """The variables, tags and bits of code in a text, from left to right."""
    matches = _PLACEHOLDER.finditer(text)
    return [Span(match.start(), match.end(), match[0], Kind(str(match.lastgroup))) for match in matches]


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
