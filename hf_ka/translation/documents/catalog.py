"""Fill in the untranslated messages of a gettext catalog, and leave all else in it as it is."""

import gettext
import re
from collections.abc import Iterable, Iterator

from hf_ka.errors import HfKaError
from hf_ka.languages import language_of, same_language
from hf_ka.terminal import get_logger
from hf_ka.translation.documents.entries import Entry, parse_entries
from hf_ka.translation.problems import ProblemLog
from hf_ka.translation.translator import TextTranslator

logger = get_logger(__name__)

_LANGUAGE = re.compile(r"^Language:[ \t]*(?P<code>.*)$", re.MULTILINE)
_CHARSET = re.compile(r"(?<=charset=)(?!utf-8\b)[\w.-]+", re.IGNORECASE)
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*(?P<count>[1-9])\s*;\s*plural\s*=(?P<formula>[^;\n]+)")


class Catalog:
    """A catalog that is checked and ready to be translated into `target_lang`."""

    def __init__(self, lines: Iterable[str], name: str, target_lang: str) -> None:
        self._entries = parse_entries(lines, name)
        self._finished = 0  # entries that `translate` has given out

        header = next((entry for entry in self._entries if entry.is_header), None)
        fields = header.translations[0] if header else ""
        self._form_count, self._singular_form = _plural_forms(fields, name)

        updated = _updated_header(fields, name, target_lang)
        if header and updated != fields:
            header.set_translations([updated])

        if self._form_count is None and any(len(_sources(entry)) == 2 for entry in self._entries):
            logger.warning("%s has no Plural-Forms, so it gets English's. `msginit` adds the language's own.", name)

    def translate(self, translator: TextTranslator, problems: ProblemLog) -> Iterator[list[str]]:
        """The lines of the new catalog, a block of entries at a time."""
        while self._finished < len(self._entries):
            block = self._entries[self._finished : self._finished + translator.block_size]
            sources = [source for entry in block for source in _sources(entry)]
            translated = dict(zip(sources, translator.translate(sources), strict=True))

            for entry in filter(_sources, block):
                translations = [translated[source] for source in _sources(entry)]
                entry.mark_fuzzy()
                entry.set_translations(self._forms(entry, [translation.text for translation in translations]))
                problems.add(entry.line, {problem for one in translations for problem in one.problems})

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
        is_code = target_lang[:2].islower() and len(re.split("[-_]", target_lang)[0]) == 2
        locale = target_lang.replace("-", "_") if is_code else language_of(target_lang) or ""
        header = header[: language.start()] + f"Language: {locale}" + header[language.end() :]
    return _CHARSET.sub("UTF-8", header)
