"""What one model can spell, and so which parts of a sentence have to be carried past it."""

from functools import lru_cache

import regex

from hf_ka.models.codec import Codec
from hf_ka.translation.placeholders import Kind, Span, find_placeholders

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
