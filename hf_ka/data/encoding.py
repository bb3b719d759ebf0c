"""Find the encoding of a text from its bytes and its languages."""

import codecs
import re
from collections.abc import Sequence

from hf_ka.data.job import logger, option
from hf_ka.errors import HfKaError
from hf_ka.languages import language_of

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
# What Notepad's "ANSI" and Excel's "CSV" mean where each language is spoken.
_CODE_PAGES = {
    "cp1252": "af br ca da de en es eu fi fo fr ga gd gl id is it lb mg ms nl nn no oc pt sv sw tl fil",
    "cp1250": "bs cs hr hu pl ro sk sl sq",
    "cp1251": "be bg mk ru uk",
    "cp1253": "el",
    "cp1254": "az tr",
    "cp1255": "he",
    "cp1256": "ar fa ur",
    "cp1257": "et lt lv",
    "cp874": "th",
    "cp932": "ja",
    "cp949": "ko",
}
_CODE_PAGE_OF = {lang: page for page, langs in _CODE_PAGES.items() for lang in langs.split()}
_INSIDE_WORDS = set("’‘´–—…·\xa0\xad")


def checked_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise HfKaError(f"{name!r} is not an encoding. Give {option('encoding')} a name such as cp1252.") from None
    return codecs.lookup(name).name


def marked_encoding(head: bytes) -> str | None:
    return next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32 without a mark, told by where the zero bytes of spaces, digits and line ends fall."""
    if b"\0" not in head:
        return None
    for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        text = codecs.getincrementaldecoder(name)("replace").decode(head)
        plain = len(re.findall(r"[\t\n\r -~]", text))
        zeros_per_letter = 3 if "32" in name else 1
        # One stray zero in UTF-8 also makes one such letter, but leaves the other spaces and line ends unexplained.
        spaces = sum(map(text.count, " \n")) >= 0.5 * sum(map(head.count, b" \n"))
        if "\ufffd" not in text and plain * zeros_per_letter > 0.5 * head.count(0) and spaces:
            return name
    return None


def is_utf8(sample: bytes) -> bool:
    """True too where a few bytes are damaged, since a code page would garble all the sound lines."""
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample)
    damaged = len(re.findall("[\udc80-\udcff]", text))
    return damaged <= len(re.findall("[^\0-\x7f\udc80-\udcff]", text))


def _reads_well(sample: bytes, page: str) -> bool:
    """A wrong code page puts symbols and capitals inside words."""
    try:
        text = codecs.getincrementaldecoder(page)().decode(sample)
    except UnicodeDecodeError:
        return False
    if page == "cp1250" and not re.search(rb"[\x80-\x9f]", sample) and text != sample.decode("iso8859-2"):
        return False
    if page in ("cp932", "cp949"):
        script = "[\u3040-\u30ff]" if page == "cp932" else "[\uac00-\ud7a3]"
        return len(re.findall(script, text)) > 0.2 * len(re.findall("[^\0-\x7f]", text))
    odd = 0
    words = [word for word in text.split() if not word.isascii()]
    for word in words:
        odd += any(
            (one.islower() and two.isupper() and not (one + two).isascii() and one != "ß")
            or (one.isalpha() and three.isalpha() and two >= "\x80" and _is_symbol(two))
            for one, two, three in zip(word, word[1:], word[2:] + " ", strict=False)
        )
    return odd <= 0.03 * len(words)


def _is_symbol(letter: str) -> bool:
    # Hebrew, Arabic and Thai write their vowels as marks, which are not letters.
    return not (letter.isalpha() or letter in _INSIDE_WORDS or "\u0590" <= letter <= "\u0e7f")


def legacy_encoding(sample: bytes, langs: Sequence[str], name: str) -> str:
    """The Windows code page of the text's languages. Bytes alone cannot tell one code page from another."""
    codes = {language_of(lang) for lang in langs}
    pages = {_CODE_PAGE_OF.get(code or "") for code in codes - {"en"} or codes}
    if len(pages) == 1 and (page := pages.pop()) and _reads_well(sample, page):
        logger.warning(
            f"{name} is not UTF-8, so it is read as {page}. If letters look wrong, set {option('encoding')}."
        )
        return page
    from charset_normalizer import from_bytes

    guess = from_bytes(sample).best()
    hint = f" It may be {guess.encoding}." if guess else ""
    raise HfKaError(
        f"{name} is not UTF-8, and its encoding is not certain.{hint} "
        f"Save it as UTF-8, or name its encoding with {option('encoding')}."
    )
