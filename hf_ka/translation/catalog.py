"""Fill in the untranslated messages of a gettext catalog, and leave all else in it as it is."""

import gettext
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from hf_ka.data.formats.po import refuse_keys
from hf_ka.data.text import DAMAGED
from hf_ka.errors import HfKaError
from hf_ka.languages import language_of, language_tag, same_language
from hf_ka.terminal import get_logger
from hf_ka.translation.doubts import DoubtLog, Translation
from hf_ka.translation.messages import translate_messages
from hf_ka.translation.translator import TextTranslator

logger = get_logger(__name__)

# ----------------------------------------------------------------------------------------------------------------------
# The entries of a gettext catalog, each with its own lines, so that what we do not change is written back as it was.
# polib would not do: it writes every entry anew, and turns an escape such as `\a` in a msgid into other text.

_STRING_LINE = re.compile(
    r"""(?P<keyword>msgctxt|msgid|msgid_plural|msgstr|msgstr\[\d+\])?\s*
    "(?P<string>(?:[^"\\]++|\\[abfnrtv"\\0-7]|\\x[0-9A-Fa-f]{2})*+)" """,
    re.VERBOSE,
)
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\t": r"\t", "\r": r"\r"})
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


@dataclass
class Entry:
    """A message with the comments above it. The last one of a catalog may be comments alone."""

    line: int = 0  # of its msgid
    comments: list[str] = field(default_factory=list)  # blank lines and obsolete entries too
    message_lines: list[str] = field(default_factory=list)  # msgctxt, msgid and msgid_plural
    translation_lines: list[str] = field(default_factory=list)
    strings: dict[str, str] = field(default_factory=dict)  # by keyword

    @property
    def is_header(self) -> bool:
        return self.strings.get("msgid") == "" and "msgctxt" not in self.strings

    @property
    def translations(self) -> list[str]:
        return [text for keyword, text in self.strings.items() if keyword.startswith("msgstr")]

    def lines(self) -> list[str]:
        """As they are written. A control character becomes an escape, which means the same."""
        lines = self.comments + self.message_lines + self.translation_lines
        return [_CONTROL_CHARACTER.sub(_octal, line) for line in lines]

    def set_translations(self, texts: Sequence[str]) -> None:
        """One text, or for a message with a plural one for each form."""
        keywords = [f"msgstr[{form}]" for form in range(len(texts))] if "msgid_plural" in self.strings else ["msgstr"]
        self.translation_lines = [
            line for keyword, text in zip(keywords, texts, strict=True) for line in _string_lines(keyword, text)
        ]

    def mark_fuzzy(self) -> None:
        """Ask for a review. gettext does not use a fuzzy translation."""
        own = self._own_comments()
        for index in own:
            line = self.comments[index]
            if line.startswith("#,"):
                if "fuzzy" not in re.split(r"[\s,]+", line):
                    self.comments[index] = "#, fuzzy," + line.removeprefix("#,")
                return

        previous_msgid = [index for index in own if self.comments[index].startswith("#|")]
        self.comments.insert(min(previous_msgid, default=len(self.comments)), "#, fuzzy")

    def add_comments(self, texts: Sequence[str]) -> None:
        """As a translator's comments, which gettext puts before the other kinds."""
        filled = [index for index in self._own_comments() if self.comments[index].strip()]
        place = min(filled, default=len(self.comments))
        self.comments[place:place] = [f"# {text}" for text in texts if f"# {text}" not in self.comments]

    def _own_comments(self) -> range:
        """Those above an obsolete entry are that entry's."""
        obsolete = [index for index, line in enumerate(self.comments) if line.startswith("#~")]
        return range(max(obsolete, default=-1) + 1, len(self.comments))


def parse_entries(lines: Iterable[str], name: str) -> list[Entry]:
    """Every line ends up in one entry. A line that gettext would refuse is an error."""
    entries = [Entry()]
    keyword = ""

    for number, line in enumerate(lines, 1):
        is_comment = not line.strip() or line.lstrip().startswith("#")
        match = _STRING_LINE.fullmatch(line.strip())
        if DAMAGED in line:
            raise HfKaError(f"{name}, line {number} has bytes that are not valid text. Mend it, or set --encoding.")
        if not (is_comment or match):
            raise _invalid(name, number)

        if match is None:
            if keyword.startswith("msgstr") and line.strip():
                entries.append(_entry_after(entries[-1]))
                keyword = ""
            _lines_for(entries[-1], keyword).append(line)
            continue

        if keyword.startswith("msgstr") and match["keyword"] in ("msgctxt", "msgid"):
            entries.append(_entry_after(entries[-1]))
        entry = entries[-1]
        keyword = match["keyword"] or keyword
        lacks_msgid = keyword not in ("msgctxt", "msgid") and "msgid" not in entry.strings
        if lacks_msgid or match["keyword"] in entry.strings:
            raise _invalid(name, number)

        entry.strings[keyword] = entry.strings.get(keyword, "") + _unescaped(match["string"])
        _lines_for(entry, keyword).append(line)
        if match["keyword"] == "msgid":
            entry.line = number

    if entries[-1].strings and not entries[-1].translations:
        raise _invalid(name, entries[-1].line)
    return entries


def _entry_after(previous: Entry) -> Entry:
    """A new entry. It takes the blank lines that ended the previous one, whose translation may be replaced."""
    entry = Entry()
    while not previous.translation_lines[-1].strip():
        entry.comments.insert(0, previous.translation_lines.pop())
    return entry


def _lines_for(entry: Entry, keyword: str) -> list[str]:
    if not keyword:
        return entry.comments
    return entry.translation_lines if keyword.startswith("msgstr") else entry.message_lines


def _invalid(name: str, number: int) -> HfKaError:
    return HfKaError(f"{name}, line {number} is not valid in a PO file. Check its quotes, or run msgfmt on it.")


def _unescaped(string: str) -> str:
    """PO's escapes are C's, which Python shares. A numbered one stands for a byte."""
    return string.encode().decode("unicode_escape").encode("latin-1", "replace").decode(errors="replace")


def _string_lines(keyword: str, text: str) -> list[str]:
    """A text of several lines is written as gettext writes it, a line for each."""
    quoted = [f'"{line.translate(_ESCAPES)}"' for line in re.findall(r"[^\n]*\n|[^\n]+", text)]
    if len(quoted) == 1:
        return [f"{keyword} {quoted[0]}"]
    return [f'{keyword} ""', *quoted]


def _octal(match: re.Match[str]) -> str:
    return "".join(f"\\{byte:03o}" for byte in match[0].encode())


# ----------------------------------------------------------------------------------------------------------------------
# The catalog as a whole: its header, its plural forms, and the messages to translate.

_LANGUAGE = re.compile(r"^Language:[ \t]*(?P<code>.*)$", re.MULTILINE)
_CHARSET = re.compile(r"(?<=charset=)(?!utf-8\b)[\w.-]+", re.IGNORECASE)
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*(?P<count>[1-9])\s*;\s*plural\s*=(?P<formula>[^;\n]+)")


class Catalog:
    """A catalog that is checked and ready to be translated into `target_lang`."""

    def __init__(self, lines: Iterable[str], name: str, target_lang: str) -> None:
        self._entries = parse_entries(lines, name)
        self._finished = 0  # entries that `translate` has given out
        refuse_keys([entry.strings["msgid"] for entry in self._entries if entry.strings.get("msgid")], name)

        headers = [entry for entry in self._entries if entry.is_header]  # a merge may have left a second, empty one
        header = max(headers, key=lambda entry: len(entry.translations[0]), default=None)
        fields = header.translations[0] if header else ""
        self._form_count, self._singular_form = _plural_forms(fields, name)

        updated = _updated_header(fields, name, target_lang)
        if header and updated != fields:
            header.set_translations([updated])

        if self._form_count is None and any(len(_sources(entry)) == 2 for entry in self._entries):
            logger.warning("%s has no Plural-Forms, so it gets English's. `msginit` adds the language's own.", name)

    def translate(self, translator: TextTranslator, doubts: DoubtLog) -> Iterator[list[str]]:
        """The lines of the new catalog, a block of entries at a time."""
        while self._finished < len(self._entries):
            block = self._entries[self._finished : self._finished + translator.block_size]
            sources = [source for entry in block for source in _sources(entry)]
            translated = dict(zip(sources, translate_messages(translator, sources), strict=True))

            for entry in filter(_sources, block):
                translations = [translated[source] for source in _sources(entry)]
                entry.mark_fuzzy()
                entry.set_translations(self._forms(entry, [translation.text for translation in translations]))
                own_doubts = list(dict.fromkeys(doubt for one in translations for doubt in one.doubts))
                entry.add_comments([f"hf-ka: {doubt}" for doubt in own_doubts])
                confidence = min(one.confidence for one in translations)
                doubts.add(entry.line, Translation(translations[0].text, own_doubts, confidence))

            lines = [line for entry in block for line in entry.lines()]
            self._finished += len(block)
            yield lines

    def remaining_lines(self) -> list[str]:
        """What `translate` has not reached. With these, a catalog that was interrupted is still whole."""
        return [line for entry in self._entries[self._finished :] for line in entry.lines()]

    def _forms(self, entry: Entry, texts: list[str]) -> list[str]:
        """The singular goes in the form for one thing, and the plural in all the others."""
        if len(texts) == 1:
            return texts

        singular, plural = texts
        count = self._form_count or len(entry.translations)
        if count == 1:
            return [plural]
        return [singular if form == self._singular_form else plural for form in range(count)]


def _sources(entry: Entry) -> list[str]:
    """What there is to translate: nothing if the entry has any translation, even a fuzzy one."""
    if not entry.strings.get("msgid") or any(entry.translations):
        return []
    return [entry.strings[keyword] for keyword in ("msgid", "msgid_plural") if keyword in entry.strings]


def _plural_forms(header: str, name: str) -> tuple[int | None, int]:
    """How many forms the header asks for, and which is the one for one thing. In Arabic that is the second."""
    match = _PLURAL_FORMS.search(header)
    if match is None:
        return None, 0

    try:
        return int(match["count"]), gettext.c2py(match["formula"])(1)
    except (ValueError, ZeroDivisionError) as error:
        raise HfKaError(f"The Plural-Forms of {name} is not valid: {error}. Run msgfmt --check on it.") from error


def _updated_header(header: str, name: str, target_lang: str) -> str:
    """It says UTF-8, which is what we write, and names the language. A catalog of another language is refused."""
    language = _LANGUAGE.search(header)
    code = language["code"].strip() if language else ""
    if language_of(code) and not same_language(code, target_lang):
        raise HfKaError(f"{name} is a catalog for {code!r}, and the model writes {target_lang!r}. Check --target-lang.")

    if language and not code:
        locale = language_tag(target_lang).replace("-", "_") if language_of(target_lang) else ""
        header = header[: language.start()] + f"Language: {locale}" + header[language.end() :]
    return _CHARSET.sub("UTF-8", header)
