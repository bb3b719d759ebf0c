"""Find a unit that a translation has swapped for another, as when 12 feet become 12 Meter."""

from dataclasses import dataclass

import regex

from hf_ka.languages import language_of

_LANGUAGES = ("en", "de", "fr", "es", "ro")
# By what they measure. A unit has its symbols, and then its words in each of `_LANGUAGES`. The first word is the one to
# write after a number. Any word may also have one of the `_ENDINGS`, or lack it.
_TABLE = {
    "length": """
        mm     | millimeters millimetres | Millimeter | millimètres | milímetros | milimetri
        cm     | centimeters centimetres | Zentimeter | centimètres | centímetros | centimetri
        m      | meters metres | Meter | mètres | metros | metri
        km     | kilometers kilometres | Kilometer Stundenkilometer | kilomètres | kilómetros | kilometri
               | inches inch | Zoll | pouces | pulgadas | inci țoli
        ft     | feet foot | Fuß Füße | pieds | pies | picioare picior
        yd     | yards | Yards | verges | yardas | iarzi
        mi mph | miles | Meilen | milles | millas | mile
    """,
    "area": """
        ha | hectares | Hektar | hectares | hectáreas | hectare
           | acres | Acres | acres | acres | acri
    """,
    "weight or money": """
        g            | grams | Gramm | grammes | gramos | grame
        kg           | kilograms kilos | Kilogramm | kilogrammes | kilogramos | kilograme
        t            | tons tonnes | Tonnen | tonnes | toneladas | tone
        oz           | ounces | Unzen | onces | onzas | uncii
        lb lbs £ GBP | pounds | Pfund | livres | libras | lire livre
        $ USD        | dollars | Dollar | dollars | dólares | dolari
        € EUR        | euros | Euro | euros | euros | euro
    """,
    "volume": """
        l   | liters litres | Liter | litres | litros | litri
        gal | gallons | Gallonen | gallons | galones galón | galoane
            | pints | Pints | pintes | pintas | pinte
    """,
    "temperature": """
        °C | Celsius centigrade | Celsius | Celsius | Celsius | Celsius
        °F | Fahrenheit | Fahrenheit | Fahrenheit | Fahrenheit | Fahrenheit
    """,
    "magnitude": """
        Mio    | million | Millionen | millions | millones millón | milioane milion
        bn Mrd | billion | Milliarden | milliards | millardos | miliarde miliard
               | trillion | Billionen | billions | billones billón | trilioane
    """,
}
_ENDINGS = "sn"
_CURRENCY_CODES = ("GBP", "USD", "EUR")  # unlike `m` or `t`, they are units wherever they stand
_WORD = regex.compile(r"°\s?[CF]\b|\p{L}+|[$£€]")
_SPANISH_BILLION = regex.compile(r"mil millones")
_AFTER_A_NUMBER = regex.compile(r"(?<=\d[\s-]?)")


@dataclass(frozen=True)
class _Unit:
    measures: str
    symbols: tuple[str, ...]
    words: tuple[tuple[str, ...], ...]  # for each of `_LANGUAGES`


@dataclass(frozen=True)
class Swap:
    """A unit of a source, and what the translation has instead."""

    start: int
    end: int
    given: str
    written: str
    right: str  # the target language's word for it, or `given` where that is not known


def _units() -> list[_Unit]:
    units = []
    for measures, rows in _TABLE.items():
        for row in rows.strip().splitlines():
            symbols, *words = (tuple(cell.split()) for cell in row.split("|"))
            units.append(_Unit(measures, symbols, tuple(words)))
    return units


def _stem(word: str) -> str:
    word = word.lower()
    return word[:-1] if word[-1] in _ENDINGS else word


_UNITS = _units()
_BY_SYMBOL = {symbol: unit for unit in _UNITS for symbol in unit.symbols}
# English words count in any language, since a translation may borrow them.
_BY_WORD = {
    lang: {_stem(word): unit for column in (0, own) for unit in _UNITS for word in unit.words[column]}
    for own, lang in enumerate(_LANGUAGES)
}


def swapped_units(source: str, translation: str, source_lang: str, target_lang: str) -> list[Swap]:
    """Each unit that the translation lacks, where it has another of the same kind that the source lacks."""
    target_lang = language_of(target_lang) or ""
    given = _find(source, language_of(source_lang) or "")
    written = _find(translation, target_lang) if given else {}

    swaps = []
    for unit, word in given.items():
        others = [other for other in written if other.measures == unit.measures and other not in given]
        if unit not in written and others:
            is_known = target_lang in _LANGUAGES and word[0] not in unit.symbols
            right = unit.words[_LANGUAGES.index(target_lang)][0] if is_known else word[0]
            swaps.append(Swap(word.start(), word.end(), word[0], written[others[0]][0], right))
    return swaps


def _find(text: str, lang: str) -> dict[_Unit, regex.Match[str]]:
    """The units of a text from left to right, each where it first stands."""
    words = _BY_WORD.get(lang, _BY_WORD["en"])
    text = _SPANISH_BILLION.sub(lambda words: "millardos".ljust(len(words[0])), text)
    found: dict[_Unit, regex.Match[str]] = {}
    for word in _WORD.finditer(text):
        may_be_a_symbol = (
            not word[0].isalpha() or word[0] in _CURRENCY_CODES or _AFTER_A_NUMBER.match(text, word.start())
        )
        unit = words.get(_stem(word[0])) or (_BY_SYMBOL.get(word[0].replace(" ", "")) if may_be_a_symbol else None)
        if unit:
            found.setdefault(unit, word)
    return found
