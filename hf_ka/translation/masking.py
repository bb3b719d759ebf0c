"""Carry placeholders, and whatever else a model cannot spell, past the model as stand-ins that it copies."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

import regex

from hf_ka.models.codec import Codec
from hf_ka.translation.glossary import WORD_LETTER
from hf_ka.translation.placeholders import Kind, Span, find_placeholders, is_closing, tag_pairs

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
        self.token_count = lru_cache(_CACHE_SIZE)(self._token_count)
        self._frame = Counter(codec.encode_sources([""])[0])  # the prefix and the special tokens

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

    def is_word(self, text: str) -> bool:
        """Whether it is so common that it has a token of its own."""
        return self.token_count(text) == 1 and self.can_read(text)

    def _token_count(self, word: str) -> int:
        """Without a token that is only the space before the word."""
        tokens = Counter(self._codec.encode_sources([word])[0]) - self._frame
        del tokens[self._codec.tokenizer.convert_tokens_to_ids("▁")]
        return tokens.total()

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

# An ICU branch's `#`, in the branch for one thing and in the others.
ONE, MANY = "{#one}", "{#many}"
# These read best as what they mean, so that is tried first.
_MEANINGS = {"&&": "&", ONE: "1", MANY: "7"}

# Spans with only this between them, as in `%s/%s`, get one stand-in: the fewer there are, the fewer get lost.
_JOINT = regex.compile(r"[ ./:=@|-]{0,2}")


@dataclass(frozen=True)
class _StandIn:
    name: str
    original: str
    # Whether a space had to be put between the stand-in and a word, as in `<b>Save`.
    padded_left: bool
    padded_right: bool
    is_apart_from_a_stop: bool

    @property
    def padded(self) -> str:
        left = " " if self.padded_left else ""
        right = " " if self.padded_right else ""
        return f"{left}{self.name}{right}"

    @property
    def pattern(self) -> str:
        """Matches the stand-in in a translation, with the spaces that were put around it."""
        left = " ?" if self.padded_left else ""
        # Models set a mark apart from the stop after it.
        right = " ?" if self.padded_right else "" if self.is_apart_from_a_stop else r"(?: (?=[.,](?!\S)))?"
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


def ways_to_show(sentence: str, spans: Sequence[Span], speller: Speller) -> list[Masked]:
    """The sentence with its spans as they are or as stand-ins, in the order in which the ways are tried."""
    styles = [style for style in STYLES if all(map(speller.can_copy, style.examples()))]
    ways = [_mask(sentence, spans, style) for style in styles]

    meanings = {
        span.text: meaning
        for span in spans
        if (meaning := _MEANINGS.get(span.text)) and speller.can_copy(meaning)
        if meaning not in sentence.replace(span.text, "", 1)
    }
    if meanings and styles:
        ways.insert(0, _mask(sentence, spans, styles[0], meanings))
    # A model that was trained on such text does best on the placeholders themselves.
    elif all(_may_be_shown(span) and speller.can_copy(span.text) for span in spans):
        ways.insert(0, Masked(sentence, []))
    return list({way.text: way for way in ways}.values())


def _may_be_shown(span: Span) -> bool:
    """A number is carried only once the model has changed it, and models copy the words of a Markdown link."""
    return span.kind != Kind.NUMBER and (span.kind != Kind.TAG or span.text.startswith("<"))


def _mask(sentence: str, spans: Sequence[Span], style: Style, meanings: Mapping[str, str] | None = None) -> Masked:
    """Replace the spans with stand-ins of one of the `STYLES`, or with their `meanings`."""
    meanings = meanings or {}
    numbers = _unused_numbers(" ".join([sentence, *meanings.values()]), style.first_number)
    opening_ends = {opening.end for opening, _ in tag_pairs(spans)}
    closing_starts = {span.start for span in spans if span.kind == Kind.TAG and is_closing(span)}

    parts = []
    stand_ins = []
    position = 0
    for span in joined(sentence, spans):
        before, after = sentence[: span.start][-1:].strip(), sentence[span.end :][:1].strip()
        # A tag that hugs its words in the source hugs them in the translation, whatever they begin or end with.
        padded_left = _needs_a_space(before) or (bool(before) and span.start in closing_starts)
        padded_right = _needs_a_space(after) or (bool(after) and span.end in opening_ends)
        template = style.tag if span.kind == Kind.TAG else style.word
        name = meanings.get(span.text) or template.format(next(numbers))
        stand_in = _StandIn(name, span.text, padded_left, padded_right, sentence.startswith((" .", " ,"), span.end))

        stand_ins.append(stand_in)
        parts += [sentence[position : span.start], stand_in.padded]
        position = span.end

    return Masked("".join(parts) + sentence[position:], stand_ins)


def _needs_a_space(neighbour: str) -> bool:
    """Japanese has none around a variable, but its translation must keep those that the model writes."""
    return neighbour.isalnum() and WORD_LETTER.match(neighbour) is not None


def joined(sentence: str, spans: Sequence[Span]) -> list[Span]:
    """The spans, with neighbours made into one. `<b>%s</b>` is then a word of the sentence, and no tag."""
    result: list[Span] = []
    for span in spans:
        if result and _JOINT.fullmatch(sentence, result[-1].end, span.start):
            start = result[-1].start
            kind = span.kind if result[-1].kind == Kind.TAG else result[-1].kind
            result[-1] = Span(start, span.end, sentence[start : span.end], kind)
        else:
            result.append(span)
    return result


def _unused_numbers(sentence: str, first: int) -> Iterator[int]:
    """Numbers that the sentence does not hold, so that none of its own words can pass for a stand-in."""
    used = set(regex.findall(r"\d+", sentence))
    return (number for number in count(first) if str(number) not in used)
