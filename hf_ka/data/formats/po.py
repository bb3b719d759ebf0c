"""gettext catalogs."""

import re
from collections.abc import Iterator
from pathlib import Path

import polib

from hf_ka.data.job import Job, Rows, option
from hf_ka.data.labels import fit, no_match, pick
from hf_ka.data.text import job_lines
from hf_ka.errors import HfKaError
from hf_ka.languages import language_of

_CHUNK_LINES = 5000
# polib splits with str.splitlines, so the characters at which only that splits are hidden from it.
_HIDE = {ord(letter): 0xD800 + index for index, letter in enumerate("\r\v\f\x1c\x1d\x1e\x85\u2028\u2029")}
_SHOW = {hidden: letter for letter, hidden in _HIDE.items()}
_STRING = re.compile(r'(?:msg\S+\s+)?"(?:[^"\\]++|\\.)*+"')


def _chunks(path: Path, job: Job) -> Iterator[tuple[int, list[str]]]:
    """Runs of whole entries, each with the number of lines before it: polib holds all that it reads in memory."""
    chunk: list[str] = []
    offset, in_translation = 0, False
    for number, line in enumerate(job_lines(path, job), 1):
        line = line.strip()
        # polib would take a string's last letter for the missing quote.
        if line and not line.startswith("#") and not _STRING.fullmatch(line):
            raise HfKaError(f"{path}, line {number} is not valid in a PO file. Check its quotes, or run msgfmt on it.")
        if line.startswith(("#", "msg")):
            if in_translation and not line.startswith("msgstr") and len(chunk) >= _CHUNK_LINES:
                yield offset, chunk
                offset, chunk = number - 1, []
            in_translation = line.startswith("msgstr")
        chunk.append(re.sub(r"^#(?=[^\s:,.|~])", "# ", line))
    yield offset, chunk


def _order(metadata: dict[str, str], job: Job) -> list[int]:
    """Which of msgid and msgstr is each language."""
    sides = ["msgid", "msgstr"]
    translated, original = metadata.get("Language", ""), metadata.get("X-Source-Language", "")
    if job.columns:
        if (picks := pick(sides, job)) is None:
            raise no_match(sides, job)
        return picks
    named = [bool(translated) and fit(translated, lang, None) is not None for lang in job.langs]
    if len(job.langs) == 1:
        return [int(named[0] or language_of(job.langs[0]) != "en")]
    if language_of(translated) and not any(named):
        raise HfKaError(
            f"{job.report.name} translates into {translated!r}, which is neither {job.langs[0]!r} nor "
            f"{job.langs[1]!r}. Check the languages, or set {option('columns')} to msgid,msgstr."
        )
    if not any(named) and language_of(job.langs[1]) == "en":
        raise HfKaError(
            f"{job.report.name} does not name its language, and msgid is usually the English side. "
            f"Set {option('columns')} to msgstr,msgid or to msgid,msgstr."
        )
    order = [1, 0] if named == [True, False] else [0, 1]
    if fit(original or "en", lang := job.langs[order.index(0)], None) is None:
        note = f"msgid is read as {lang!r}, though it is {original or 'usually English'}"
        job.report.notes += [note] * (note not in job.report.notes)
    return order


def _fault(entry: polib.POEntry) -> str | None:
    if entry.obsolete:
        return "obsolete"
    if entry.fuzzy:
        return "fuzzy"
    if entry.msgid_plural:
        return "plural"
    return None if entry.msgstr else "untranslated"


def read(path: Path, job: Job) -> Rows:
    order = None
    for offset, lines in _chunks(path, job):
        # A last entry of our own, because polib loses the last one if some kinds of comment follow it.
        text = "\n".join([*lines, 'msgid "end"', 'msgstr ""']).translate(_HIDE)
        try:
            catalog = polib.pofile(text, encoding="utf-8")
        except OSError as error:
            line = offset + min(len(lines), int(found[1]) if (found := re.search(r"line (\d+)", str(error))) else 1)
            raise HfKaError(f"{path}, line {line} is out of place in a PO file. Run msgfmt on it.") from error
        if order is None:
            order = _order(catalog.metadata, job)
            job.report.choose("columns", " -> ".join(("msgid", "msgstr")[index] for index in order))
        for entry in catalog[:-1]:
            line = offset + max(entry.linenum or 1, 1)
            if fault := _fault(entry):
                job.report.drop(fault, line)
            else:
                yield line, [(entry.msgid, entry.msgstr)[index].translate(_SHOW) for index in order]
