"""Compare the numbers of a source and its translation, however each language writes them."""

import unicodedata
from dataclasses import dataclass

import regex

from hf_ka.languages import language_of

_NUMBER = regex.compile(
    r"""(?<!\d)(?:
          \d{1,3}(?:[\ \u00A0\u202F\u2009'’]\d{3}(?!\d))+(?:[.,]\d+)?   # 1 234 567,89
        | \d+(?:[.,:/\u066B\u066C]\d+)*                                 # 1,234.5, 7:45, 31.12.2020
    )""",
    regex.VERBOSE,
)
_HALF_OF_THE_DAY = regex.compile(r"(?:\s?(?:-|–|to|and)\s?[\d:.]+)?\s?[ap]\.?m\b", regex.IGNORECASE)
_MYRIADS = regex.compile("[万萬億亿만억]")  # 30,000 is 3万
_WITH_THOUSANDS = regex.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_MOST_SPELLED = 20  # a translator may write a number up to this as a word, and a round one up to 1,000

# How the languages with a decimal comma part their thousands.
_THOUSANDS = {
    ".": "da de el es hr id it nl pt ro sl sr tr vi",
    "\N{NO-BREAK SPACE}": "bg cs et fi fr hu lt lv no pl ru sk sv uk",
}


@dataclass(frozen=True)
class Number:
    start: int
    end: int
    text: str
    groups: tuple[str, ...]  # its runs of digits, in ASCII
    is_time: bool  # of a clock with 12 hours

    @property
    def value(self) -> str:
        """Without the marks between thousands, and with a point for any other. Decimals lose their last zeros."""
        first, *others = self.groups
        value = (first.lstrip("0") or "0") + "".join(group if len(group) == 3 else f".{group}" for group in others)
        return value.rstrip("0").rstrip(".") if value.count(".") == 1 else value

    @property
    def parts(self) -> set[str]:
        return {group.lstrip("0") or "0" for group in self.groups}

    @property
    def has_parts(self) -> bool:
        """Whether a translation may reorder its parts or set them apart: a date, a time, or two numbers as "2 100"."""
        is_a_date = len(self.groups) > 2 and len(self.groups[1]) != 3
        return self.is_time or is_a_date or any(mark in self.text for mark in "/: ")

    @property
    def may_be_a_word(self) -> bool:
        value = self.value
        is_round = len(value.rstrip("0")) == 1 and len(value) <= 4
        return value.isdecimal() and (is_round or (len(value) <= 2 and int(value) <= _MOST_SPELLED))


def find_numbers(text: str) -> list[Number]:
    numbers = []
    for match in _NUMBER.finditer(text):
        groups = ["".join(str(unicodedata.decimal(digit)) for digit in run) for run in regex.findall(r"\d+", match[0])]
        is_time = len(groups[0]) <= 2 and _HALF_OF_THE_DAY.match(text, match.end()) is not None
        numbers.append(Number(match.start(), match.end(), match[0], tuple(groups), is_time))
    return numbers


def changed_numbers(source: str, translation: str) -> tuple[list[Number], list[Number]]:
    """Those of the source that the translation lacks, and those that it has made up."""
    given, written = find_numbers(source), find_numbers(translation)
    loosely = _MYRIADS.search(source + translation) is not None
    lost = [number for number in given if not _is_among(number, written, loosely)]
    new = [number for number in written if not _is_among(number, given, loosely)]

    # "3" may become "drei", and "twenty-five" or "March" a number. But not both at once, as when 12 becomes 15.
    if not new:
        return [number for number in lost if not number.may_be_a_word], []
    if not lost:
        return [], [number for number in new if len(number.value.rstrip("0")) > 3]
    return lost, new


def _is_among(number: Number, others: list[Number], loosely: bool) -> bool:
    if any(
        number.value == other.value or _is_short_for(number, other) or _is_short_for(other, number) for other in others
    ):
        return True
    if loosely and any(_significant(number) == _significant(other) for other in others):
        return True

    related = [other for other in others if number.has_parts or other.has_parts]
    parts = {part for other in related for part in other.parts}
    if any(one.is_time for one in (number, *related)):
        parts |= {str((int(hour) + 12) % 24) for hour in parts if len(hour) <= 2}
    return bool(related) and number.parts - {"0"} <= parts and number.parts != {"0"}


def _is_short_for(number: Number, year: Number) -> bool:
    """The 1990s are die 90er."""
    return len(year.text) == 4 and year.text[:2] in ("19", "20") and year.text[2:] == number.text


def _significant(number: Number) -> str:
    return "".join(number.groups).strip("0")


def as_written_in(number: str, source_lang: str, target_lang: str) -> str:
    """`1.234,5` for English's `1,234.5`. A number without thousands stays, since `3.5` may be a version."""
    if language_of(source_lang) == "en" and _WITH_THOUSANDS.fullmatch(number):
        for mark, languages in _THOUSANDS.items():
            if language_of(target_lang) in languages.split():
                return number.translate(str.maketrans({",": mark, ".": ","}))
    return number
