"""Carry placeholders, and whatever else a model cannot spell, past the model as stand-ins that it copies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count

import regex

from hf_ka.models.codec import Codec
from hf_ka.translation.placeholders import Kind, Span, find_placeholders

# ----------------------------------------------------------------------------------------------------------------------
# Find the spans to carry: what one model can spell, and what it would lose.

# Punctuation belongs to the sentence, so a model that lacks a mark is shown its plain form.
_PLAIN_PUNCTUATION = {
    **dict.fromkeys("‘’‚‹›ʼ", "'"),
    **dict.fromkeys("“”„«»", '"'),
    **dict.fromkeys("‐‑‒–—−", "-"),
    "…": "...",
    "\N{SOFT HYPHEN}": "",
}
# A word of a script that puts spaces between words, or else one character with its accents and modifiers.
_WORD_OR_CHARACTER = regex.compile(
    r"(?P<word>(?:[\p{L}--[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}]]\p{M}*)+)|(?=\S)\X", regex.VERSION1
)
# Tokenizers fold these into letters (™ into TM), or models drop them, even where they have a piece for them.
_PICTURE = regex.compile(r"[\p{So}\p{Co}\N{COMBINING ENCLOSING KEYCAP}]")
_SYMBOL = regex.compile(r"[\p{S}\p{No}]")  # raised digits too: a tokenizer may fold 10² into 102
_CACHE_SIZE = 100_000


class Speller:
    """Asks a model's tokenizer about words and placeholders, and remembers the answers."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self.can_read = lru_cache(_CACHE_SIZE)(self._can_read)
        self.can_copy = lru_cache(_CACHE_SIZE)(self._can_copy)

        unreadable = {mark: plain for mark, plain in _PLAIN_PUNCTUATION.items() if not self.can_read(mark)}
        self._plain_forms = str.maketrans(unreadable)

    def with_plain_punctuation(self, text: str) -> str:
        """The text with each quotation mark or dash that the model lacks in its ASCII form."""
        return text.translate(self._plain_forms)

    def spans_to_carry(self, sentence: str) -> list[Span]:
        """The placeholders, the emoji, and the words and characters that the model would lose, from left to right."""
        spans = []
        position = 0
        for placeholder in find_placeholders(sentence):
            spans += self._unspellable(sentence, position, placeholder.start)
            spans.append(placeholder)
            position = placeholder.end
        return spans + self._unspellable(sentence, position, len(sentence))

    def _unspellable(self, sentence: str, start: int, end: int) -> list[Span]:
        matches = _WORD_OR_CHARACTER.finditer(sentence, start, end)
        lost = [match for match in matches if self._would_be_lost(match[0])]
        return [Span(match.start(), match.end(), match[0], Kind.CHARACTERS) for match in lost]

    def _would_be_lost(self, text: str) -> bool:
        if _PICTURE.search(text):
            return True

        # A symbol stays what it is in any language, so the model has to write it too. A word it need only read.
        plain = self.with_plain_punctuation(text)
        if _SYMBOL.match(plain):
            return not self.can_copy(plain)
        return not self.can_read(plain)

    def _can_read(self, text: str) -> bool:
        """Whether the encoder gets the text without `<unk>`."""
        return self._codec.tokenizer.unk_token_id not in self._codec.encode_sources([text])[0]

    def _can_copy(self, text: str) -> bool:
        """Whether the model can both read the text and write exactly it."""
        written = self._codec.decode_targets(self._codec.encode_targets([text]))[0]
        return written == text and self.can_read(text)


# ----------------------------------------------------------------------------------------------------------------------
# Swap the spans of a sentence for stand-ins that a model copies, and swap them back in its translation.


@dataclass(frozen=True)
class Style:
    """How stand-ins are written: each template takes a number."""

    word: str
    tag: str
    first_number: int = 1

    def examples(self) -> list[str]:
        return [template.format(self.first_number) for template in (self.word, self.tag)]


# Models have learnt to copy names, numbers and footnote marks, and a mark disturbs a sentence least. The best is first.
STYLES = (Style("X{}", "[{}]"), Style("X{}", "X{}"), Style("{}", "{}", first_number=71))

# Spans with only this between them, as in `%s/%s`, get one stand-in: the fewer there are, the fewer get lost.
_JOINT = regex.compile(r"[ ./:=@|-]{0,2}")


@dataclass(frozen=True)
class _StandIn:
    name: str
    original: str
    # Whether a space had to be put between the stand-in and a word, as in `<b>Save`.
    padded_left: bool
    padded_right: bool

    @property
    def padded(self) -> str:
        left = " " if self.padded_left else ""
        right = " " if self.padded_right else ""
        return f"{left}{self.name}{right}"

    @property
    def pattern(self) -> str:
        """Matches the stand-in in a translation, with the spaces that were put around it."""
        left = " ?" if self.padded_left else ""
        right = " ?" if self.padded_right else ""
        return rf"{left}(?<!\d){regex.escape(self.name)}(?!\d){right}"


@dataclass(frozen=True)
class Masked:
    """A sentence as the model is shown it."""

    text: str
    stand_ins: Sequence[_StandIn]

    def restore(self, translation: str) -> str | None:
        """The translation with the originals put back. None unless it has each stand-in exactly once."""
        if not self.stand_ins:
            return translation

        # One pass, since an original may itself look like a stand-in.
        any_stand_in = regex.compile("|".join(stand_in.pattern for stand_in in self.stand_ins))
        originals = {stand_in.name: stand_in.original for stand_in in self.stand_ins}
        found = [name.strip() for name in any_stand_in.findall(translation)]
        if sorted(found) != sorted(originals):
            return None
        return any_stand_in.sub(lambda match: originals[match[0].strip()], translation)

    def applied_to(self, translation: str, spans: Sequence[Span]) -> str | None:
        """A translation as the model should write it. None unless its `spans` are those of the sentence."""
        if sorted(span.text for span in spans) != sorted(stand_in.original for stand_in in self.stand_ins):
            return None

        unused = list(self.stand_ins)
        for span in reversed(spans):
            stand_in = next(one for one in reversed(unused) if one.original == span.text)
            unused.remove(stand_in)
            translation = translation[: span.start] + stand_in.padded + translation[span.end :]
        return translation


def mask(sentence: str, spans: Sequence[Span], style: Style) -> Masked:
    """Replace the spans with stand-ins of one of the `STYLES`."""
    numbers = _unused_numbers(sentence, style.first_number)

    parts = []
    stand_ins = []
    position = 0
    for span in joined(sentence, spans):
        letter_before = sentence[: span.start][-1:].isalnum()
        letter_after = sentence[span.end :][:1].isalnum()
        template = style.tag if span.kind == Kind.TAG else style.word
        stand_in = _StandIn(template.format(next(numbers)), span.text, letter_before, letter_after)

        stand_ins.append(stand_in)
        parts += [sentence[position : span.start], stand_in.padded]
        position = span.end

    return Masked("".join(parts) + sentence[position:], stand_ins)


def joined(sentence: str, spans: Sequence[Span]) -> list[Span]:
    """The spans, with neighbours made into one."""
    result: list[Span] = []
    for span in spans:
        if result and _JOINT.fullmatch(sentence, result[-1].end, span.start):
            start = result[-1].start
            result[-1] = replace(result[-1], end=span.end, text=sentence[start : span.end])
        else:
            result.append(span)
    return result


def _unused_numbers(sentence: str, first: int) -> Iterator[int]:
    """Numbers that the sentence does not hold, so that none of its own words can pass for a stand-in."""
    used = set(regex.findall(r"\d+", sentence))
    return (number for number in count(first) if str(number) not in used)
