"""How version 1 of the reading rules judged encodings.

Only stored runs use this: chardet doubts a few files that it read, and those runs must still get their pairs.
"""

import codecs
import io
import re

_BLOCK_BYTES = 1 << 16
_INSIDE_WORDS = "’‘´–—…·\xa0\xad"
_SCRIPTS = {"cp932": "[\u3040-\u30ff]", "cp949": "[\uac00-\ud7a3]"}  # kana and hangul


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32 without a mark, told by where the zero bytes of spaces, digits and line ends fall."""
    if b"\0" not in head:
        return None

    for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        text = codecs.getincrementaldecoder(name)("replace").decode(head)
        ascii_letters = len(re.findall(r"[\t\n\r -~]", text))
        zeros_per_letter = 3 if "32" in name else 1

        explains_zeros = ascii_letters * zeros_per_letter > 0.5 * head.count(0)
        explains_spaces = sum(map(text.count, " \n")) >= 0.5 * sum(map(head.count, b" \n"))
        if "\ufffd" not in text and explains_zeros and explains_spaces:
            return name
    return None


def sample_beyond_ascii(stream: io.BufferedIOBase) -> bytes:
    """Whole lines from the first stretch of a file that is not ASCII."""

    def next_block() -> bytes:
        return stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES)

    for block in iter(next_block, b""):
        if not block.isascii():
            return block + next_block() + b"\n"
    return b""


def reads_well(sample: bytes, page: str) -> bool:
    """Whether a Windows code page makes words of the sample."""
    try:
        text = codecs.getincrementaldecoder(page)().decode(sample)
    except UnicodeDecodeError:
        return False

    may_be_latin_2 = page == "cp1250" and not re.search(rb"[\x80-\x9f]", sample)
    if may_be_latin_2 and text != sample.decode("iso8859-2"):
        return False
    if page in _SCRIPTS:
        return len(re.findall(_SCRIPTS[page], text)) > 0.2 * len(re.findall("[^\0-\x7f]", text))

    words = [word for word in text.split() if not word.isascii()]
    return sum(map(_is_garbled, words)) <= 0.03 * len(words)


def _is_garbled(word: str) -> bool:
    """A wrong code page puts capitals and symbols inside words."""
    for before, letter, after in zip(word, word[1:], word[2:] + " ", strict=False):
        if before.islower() and letter.isupper() and not (before + letter).isascii() and before != "ß":
            return True
        if before.isalpha() and after.isalpha() and _is_symbol(letter):
            return True
    return False


def _is_symbol(letter: str) -> bool:
    is_vowel_mark = "\u0590" <= letter <= "\u0e7f"  # of Hebrew, Arabic or Thai
    return not (letter.isascii() or letter.isalpha() or letter in _INSIDE_WORDS or is_vowel_mark)
