"""How version 1 of the reading rules judged encodings. chardet refuses a few files that it read, and a stored run must
still get their pairs."""

import codecs
import io
import re

_BLOCK_BYTES = 1 << 16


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
