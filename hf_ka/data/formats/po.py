"""gettext catalogs."""

import gettext
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import polib

from hf_ka.data.job import Job, Rows
from hf_ka.data.labels import means, no_match, pick
from hf_ka.data.report import option
from hf_ka.data.text import job_lines
from hf_ka.errors import HfKaError
from hf_ka.languages import language_of

_FIELDS = ("msgid", "msgstr")
_CHUNK_LINES = 5000
_STRING_LINE = re.compile(r'(?:msg\S+\s+)?"(?:[^"\\]++|\\.)*+"')

# polib splits with str.splitlines, so the characters at which only that splits are hidden from it.
_HIDE = {ord(letter): 0xD800 + index for index, letter in enumerate("\r\v\f\x1c\x1d\x1e\x85\u2028\u2029")}
_SHOW = {hidden: letter for letter, hidden in _HIDE.items()}

_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*(\d{1,3})\s*;\s*plural\s*=([^;]+)")
_COUNTS = range(2, 200)  # the rules of nearly all languages repeat after 100

# Such as menu.file.open, BTN_SAVE_AS or errors:notFound.
_KEY = re.compile(r"[A-Za-z][A-Za-z0-9-]+(?:[._:]+[A-Za-z0-9][A-Za-z0-9-]+)+")
# Such as checkout-button-label or menuFileOpen. One of these alone may well be a word or a name.
_LOOSE_KEY = re.compile(r"[a-z][a-z0-9]*(?:(?:-[a-z0-9]+){2,}|(?:[A-Z][a-z0-9]+)+)")
_FEWEST_KEYS = 2


def is_key(text: str) -> bool:
    """Whether it is the name of a message, and not its text."""
    return _KEY.fullmatch(text) is not None


def read(path: Path, job: Job) -> Rows:
    fields = None
    plural_forms = ""

    for lines_before, lines in _chunks(path, job):
        catalog = _parse(lines, lines_before, path)
        if any(not entry.msgid and not entry.msgctxt and not entry.obsolete for entry in catalog):
            raise HfKaError(f'{path} has a second header, an entry with msgid "". Delete the one that is wrong.')
        if fields is None:
            fields = _fields_to_read(catalog.metadata, job)
            plural_forms = catalog.metadata.get("Plural-Forms", "")
            job.report.choose("columns", " -> ".join(fields))
            if "msgid" in fields:
                refuse_keys([entry.msgid for entry in catalog if not entry.obsolete], str(path))

        for entry in catalog:
            line = lines_before + max(entry.linenum or 1, 1)
            reason = _reason_to_drop(entry)
            if reason:
                job.report.drop(reason, line)
                continue

            for original, translation in _pairs_of(entry, plural_forms):
                if not translation:
                    job.report.drop("untranslated", line)
                elif original is None:
                    job.report.drop("a further plural form", line)
                else:
                    texts = {"msgid": original, "msgstr": translation}
                    yield line, [texts[field].translate(_SHOW) for field in fields]


def refuse_keys(msgids: Sequence[str], name: str) -> None:
    keys = [msgid for msgid in msgids if is_key(msgid) or _LOOSE_KEY.fullmatch(msgid)]
    if len(keys) >= _FEWEST_KEYS and len(keys) > len(msgids) / 2:
        raise HfKaError(
            f"{name} is a catalog of keys, such as {keys[0][:60]!r}, and does not hold the source texts. "
            "Export it together with the source language's catalog, as XLIFF or as two JSON files."
        )


def _pairs_of(entry: polib.POEntry, plural_forms: str) -> list[tuple[str | None, str]]:
    """Each translation in an entry, after its original. That is None for a plural form that English does not have."""
    if not entry.msgid_plural:
        return [(entry.msgid, entry.msgstr)]

    forms = dict(entry.msgstr_plural)
    singular, plural = _singular_and_plural(plural_forms, len(forms))

    pairs: list[tuple[str | None, str]] = []
    if singular is not None:
        pairs.append((entry.msgid, forms.pop(singular, "")))
    pairs.append((entry.msgid_plural, forms.pop(plural, "")))
    return pairs + [(None, form) for form in forms.values()]


def _reason_to_drop(entry: polib.POEntry) -> str | None:
    if entry.obsolete:
        return "obsolete"
    if entry.fuzzy:
        return "fuzzy"
    if not entry.msgstr and not any(entry.msgstr_plural.values()):
        return "untranslated"
    return None


def _chunks(path: Path, job: Job) -> Iterator[tuple[int, list[str]]]:
    """Runs of whole entries, each with the number of lines before it: polib holds all that it reads in memory."""
    chunk: list[str] = []
    lines_before = 0
    in_translation = False

    for number, line in enumerate(job_lines(path, job), 1):
        line = line.strip()
        # polib would take a string's last letter for the missing quote.
        if line and not line.startswith("#") and not _STRING_LINE.fullmatch(line):
            raise HfKaError(f"{path}, line {number} is not valid in a PO file. Check its quotes, or run msgfmt on it.")

        if line.startswith(("#", "msg")):
            begins_entry = in_translation and not line.startswith("msgstr")
            if begins_entry and len(chunk) >= _CHUNK_LINES:
                yield lines_before, chunk
                chunk = []
                lines_before = number - 1
            in_translation = line.startswith("msgstr")

        # polib wants a space after the sign that opens a plain comment.
        chunk.append(re.sub(r"^#(?=[^\s:,.|~])", "# ", line))

    yield lines_before, chunk


def _parse(lines: list[str], lines_before: int, path: Path) -> polib.POFile:
    # A last entry of our own, because polib loses the last one if some kinds of comment follow it.
    text = "\n".join([*lines, 'msgid "end"', 'msgstr ""'])
    try:
        catalog = polib.pofile(text.translate(_HIDE), encoding="utf-8")
    except OSError as error:
        found = re.search(r"line (\d+)", str(error))
        line_in_chunk = int(found[1]) if found else 1
        line = lines_before + min(line_in_chunk, len(lines))
        raise HfKaError(f"{path}, line {line} is out of place in a PO file. Run msgfmt on it.") from error

    del catalog[-1:]
    return catalog


def _fields_to_read(header: dict[str, str], job: Job) -> list[str]:
    """Which of msgid and msgstr is each of the job's languages."""
    if job.columns:
        picks = pick(_FIELDS, job)
        if picks is None:
            raise no_match(_FIELDS, job)
        return [_FIELDS[index] for index in picks]

    translated_into = header.get("Language", "")
    if not job.is_parallel:
        (lang,) = job.langs
        is_original = language_of(lang) == "en" and not means(translated_into, lang)
        return ["msgid" if is_original else "msgstr"]

    fields = _direction(translated_into, job)

    original = header.get("X-Source-Language", "")
    msgid_lang = job.langs[fields.index("msgid")]
    if not means(original or "en", msgid_lang):
        job.report.note(f"msgid is read as {msgid_lang!r}, though it is {original or 'usually English'}")
    return fields


def _direction(translated_into: str, job: Job) -> list[str]:
    source_lang, target_lang = job.langs
    if means(translated_into, target_lang):
        return ["msgid", "msgstr"]
    if means(translated_into, source_lang):
        return ["msgstr", "msgid"]

    if language_of(translated_into):
        raise HfKaError(
            f"{job.report.name} translates into {translated_into!r}, which is neither {source_lang!r} nor "
            f"{target_lang!r}. Check the languages, or set {option('columns')} to msgid,msgstr."
        )
    if language_of(target_lang) == "en":
        raise HfKaError(
            f"{job.report.name} does not name its language, and msgid is usually the English side. "
            f"Set {option('columns')} to msgstr,msgid or to msgid,msgstr."
        )
    return ["msgid", "msgstr"]


@lru_cache(maxsize=64)
def _singular_and_plural(plural_forms: str, form_count: int) -> tuple[int | None, int]:
    """The index of each of the two, in an entry with `form_count` forms under the header `plural_forms`.

    The singular is the form for 1, and the plural is the form that most other numbers take. The forms for 0 or 2, as
    in Arabic, often spell the number out. A language with a single form has no singular.
    """
    if form_count <= 1:
        return None, 0

    by_position = 0, form_count - 1
    header = _PLURAL_FORMS.search(plural_forms)
    if header is None or int(header[1]) != form_count:
        return by_position

    try:
        form_for = gettext.c2py(header[2].strip())
        singular = form_for(1)
        other_forms = Counter(form for form in map(form_for, _COUNTS) if form != singular)
    except (ValueError, SyntaxError, ArithmeticError):
        return by_position

    if not other_forms:
        return by_position
    plural, _ = other_forms.most_common(1)[0]
    return singular, plural
