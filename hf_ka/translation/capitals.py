"""Models have seen little text in capitals, so such a sentence is shown in ordinary case."""

import regex

from hf_ka.languages import language_of
from hf_ka.translation.glossary import Glossary
from hf_ka.translation.masking import Speller
from hf_ka.translation.placeholders import find_placeholders, outside_placeholders, without_placeholders

_WORD = regex.compile(r"[\p{L}\p{M}\d]+(?:['’]\p{L}+)?|(?<!\w)(?:\p{Lu}\.){2,}", regex.POSIX)
_FIRST_LETTER = regex.compile(r"(?:<[^<>]*>|[^\w<])*\p{Lu}")
_UNIT = regex.compile(r"(?<=\d ?)\p{Ll}{1,3}\b")
_LONGEST_ABBREVIATION = 4
_LEAST_SHARE = 0.8  # of capitals among the letters. Even there, "5 km" and "iPHONE" keep their small ones


def is_in_capitals(sentence: str) -> bool:
    words = _UNIT.sub("", without_placeholders(sentence))
    capitals, letters = sum(map(str.isupper, words)), sum(map(str.isalpha, words))
    return capitals > 1 and capitals >= _LEAST_SHARE * letters


def in_ordinary_case(sentence: str, speller: Speller, glossary: Glossary) -> str:
    """Each word as the model's vocabulary knows it best: `THE BBC IN LONDON` is `The BBC in London`."""
    # A name or an abbreviation is a term only in the glossary's own case.
    names = glossary.cased_words

    def usual(match: regex.Match[str]) -> str:
        word, *ending = regex.split("(?=['’])", match[0])
        if not word.isupper() or not word.isalpha():
            return match[0]
        return (names.get(word) or _usual_case(word, speller)) + "".join(ending).lower()

    cased = outside_placeholders(sentence, lambda words: _WORD.sub(usual, words))
    first = _FIRST_LETTER.match(sentence)
    return sentence[: first.end()] + cased[first.end() :] if first else cased


def _usual_case(word: str, speller: Speller) -> str:
    """The form with the fewest tokens. Of equals, that with the fewest capitals."""
    if word == "I":
        return word
    may_be_an_abbreviation = len(word) <= _LONGEST_ABBREVIATION or speller.is_word(word)
    forms = [word.lower(), word.capitalize(), *([word] if may_be_an_abbreviation else [])]
    return min(filter(speller.can_read, forms), key=speller.token_count, default=word)


def in_capitals(translation: str, source: str, lang: str) -> str:
    """What has small letters even in the source keeps them: 5 mA are not 5 MA."""
    kept = {word for word in _WORD.findall(without_placeholders(source)) if not word.isupper()}
    has_dotted_capital = language_of(lang) in ("tr", "az")

    def upper(word: regex.Match[str]) -> str:
        if word[0] in kept:
            return word[0]
        return (word[0].replace("i", "İ") if has_dotted_capital else word[0]).upper()

    # In ordinary case, README.TXT was taken for code.
    for span in reversed(find_placeholders(translation)):
        if span.text not in source and span.text.upper() in source:
            translation = translation[: span.start] + span.text.upper() + translation[span.end :]
    return outside_placeholders(translation, lambda words: _WORD.sub(upper, words))
