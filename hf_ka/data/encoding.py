"""Choose the encoding of a text: the one that is named or declared, or else the one that chardet detects."""

import codecs
import re
from collections.abc import Sequence

import chardet

from hf_ka.data.report import logger, option
from hf_ka.errors import HfKaError
from hf_ka.languages import language_of

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_XML_DECLARATION = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""")
_PO_HEADER = re.compile(rb'^"Content-Type:[^\n]*charset=([\w.-]+)', re.MULTILINE)

_WIDE = ("utf-16", "utf-32")
_MAX_STRAY_NULS = 16  # chardet calls a short text with a few control characters binary too

# What Notepad's "ANSI" and Excel's "CSV" mean where each language is spoken. Any other guess counts as doubtful.
_WINDOWS_CODE_PAGES = {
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


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a byte-order mark declares."""
    for mark, name in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return name
    return None


def find_encoding(head: bytes, sample: bytes, given: str | None, langs: Sequence[str], name: str) -> str:
    """The encoding of a text that begins with `head`, or an error if it is doubtful.

    `sample` is the part of the text that chardet is shown, and `given` is the encoding that the user named.
    """
    if given:
        given = _codec_name(given)
    named = marked_encoding(head) or given
    if named and named not in _WIDE:  # these two names leave the byte order open
        return named

    sample = sample.removesuffix(b"\x1a")  # the end-of-file byte of DOS tools
    guess = chardet.detect(sample, compat_names=False, no_match_encoding=None)["encoding"]

    if guess and guess.startswith(_WIDE):
        return guess
    if named:
        return f"{named}-le"
    if guess is None and head.count(0) > _MAX_STRAY_NULS:
        raise HfKaError(f"{name} is not a text file. Unpack it, save it as text, or set {option('format')}.")
    if _is_utf8(sample):
        return "utf-8"
    return _declared_encoding(head) or _confirmed_code_page(guess, sample, langs, name)


def _codec_name(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise HfKaError(f"{name!r} is not an encoding. Give {option('encoding')} a name such as cp1252.") from None
    return codecs.lookup(name).name


def _is_utf8(sample: bytes) -> bool:
    """Whether the sound UTF-8 letters outnumber the damaged bytes.

    chardet takes UTF-8 with one damaged byte for a code page, which would garble every sound line.
    """
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample)
    damaged = len(re.findall("[\udc80-\udcff]", text))
    sound = len(re.findall("[^\0-\x7f\udc80-\udcff]", text))
    return damaged <= sound


def _declared_encoding(head: bytes) -> str | None:
    """What an XML declaration or a PO header says, unless it claims Unicode or ASCII, which the bytes are not."""
    declaration = _XML_DECLARATION.match(head) or _PO_HEADER.search(head)
    if declaration is None:
        return None

    try:
        declared = _codec_name(declaration[1].decode())
    except HfKaError:
        return None

    if declared.startswith(("utf", "ascii")):
        return None
    # Windows writes its own code page under the name of Latin-1.
    return "cp1252" if declared == "iso8859-1" else declared


def _confirmed_code_page(guess: str | None, sample: bytes, langs: Sequence[str], name: str) -> str:
    """The Windows code page of the languages, if chardet's guess reads the sample in the same way."""
    codes = {language_of(lang) for lang in langs}
    # Every code page can spell English, so the other language decides.
    deciding = codes - {"en"} or codes

    for page, spoken in _WINDOWS_CODE_PAGES.items():
        is_expected = bool(deciding) and deciding <= set(spoken.split())
        if is_expected and _confirms(guess, page, sample):
            logger.warning(
                f"{name} is not UTF-8, so it is read as {page}. If letters look wrong, set {option('encoding')}."
            )
            return page

    hint = f" It may be {guess}." if guess else ""
    raise HfKaError(
        f"{name} is not UTF-8, and its encoding is not certain.{hint} "
        f"Save it as UTF-8, or name its encoding with {option('encoding')}."
    )


def _confirms(guess: str | None, page: str, sample: bytes) -> bool:
    return guess is not None and sample.decode(page, "replace") == sample.decode(guess, "replace")
