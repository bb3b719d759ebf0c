"""Read a glossary's rows from anything that a corpus can be read from. Unlike a pair, a term may lack its target."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from datasets import Dataset

from hf_ka.data.building import INVISIBLE
from hf_ka.data.formats import arrow, ending, json_
from hf_ka.data.job import Job, Rows
from hf_ka.data.labels import fits
from hf_ka.data.sources import CorpusSource, open_source
from hf_ka.data.text import DAMAGED
from hf_ka.errors import HfKaError

GlossarySource: TypeAlias = CorpusSource | Mapping[str, str | list[str] | None]
TermRow: TypeAlias = tuple[str, str]  # a term and one of its targets, which is empty if it is not translated

_BETWEEN_TARGETS = re.compile(r"[;|；\n]| / ")
_NO_TARGET = re.compile(r"[-–—]*|\(?(?:do not|don't) translate\)?|dnt", re.IGNORECASE)
_LONGEST_TERM = 200  # characters
_NO_CONCERN = ("blank", "a comment", "above the header")


def read_term_rows(source: GlossarySource, job: Job) -> list[TermRow]:
    """In the order of the file. Rows that cannot be used are counted in a warning."""
    rows = list(dict.fromkeys(_usable(_rows_of(source, job), job)))

    for reason in _NO_CONCERN:
        job.report.drops.pop(reason, None)
    if not rows:
        reasons = "".join(f" Dropped: {reason}." for reason in job.report.describe(job.report.drops))
        raise HfKaError(
            f"The glossary is empty: {job.report.name} has no term for {' and '.join(job.langs)}.{reasons} "
            "Give a term and its translation in each row."
        )
    job.report.kept = len(rows)
    job.report.warn()
    return rows


def _rows_of(source: GlossarySource, job: Job) -> Rows:
    mapping: object = source
    if isinstance(source, str | Path) and ending(Path(source)) == "json" and Path(source).is_file():
        job.report.name = str(source)
        mapping = json_.load_whole(Path(source), job.langs[0], job, "json")
    if isinstance(mapping, Mapping) and _maps_terms_to_targets(mapping, job):
        job.report.unit = "item"
        return enumerate(mapping.items(), 1)

    found = open_source(source, job)
    return arrow.read_dataset(found, job) if isinstance(found, Dataset) else found


def _maps_terms_to_targets(mapping: Mapping[object, object], job: Job) -> bool:
    """As `{"valve": "Ventil"}` does, and `{"en": "valve", "de": "Ventil"}` does not."""
    are_texts = all(isinstance(target, str | None) for value in mapping.values() for target in _listed(value))
    return are_texts and not _is_a_table(mapping, job)


def _is_a_table(mapping: Mapping[object, object], job: Job) -> bool:
    """Whether its keys head columns. Among other terms, "source" and "English" are terms too."""
    labels = [key for key in mapping if any(rank is not None for rank in fits(str(key), job))]
    lengths = {len(_listed(value)) for value in mapping.values()}
    has_columns = len(lengths) == 1 and min(lengths) > 1
    return len(labels) >= 2 and (has_columns or 2 * len(labels) >= len(mapping))


def _listed(cell: object) -> Sequence[object]:
    return cell if isinstance(cell, list | tuple) else [cell]


def _usable(rows: Rows, job: Job) -> Iterator[TermRow]:
    for place, (term_cell, target_cell) in rows:
        term = _text_of(term_cell)
        cells = [_text_of(cell) for cell in _listed(target_cell)]
        if not _BETWEEN_TARGETS.search(term):
            cells = [part.strip() for cell in cells for part in _BETWEEN_TARGETS.split(cell)]
        targets = [cell for cell in cells if not _NO_TARGET.fullmatch(cell)]

        if term.startswith("#") and not targets:
            job.report.drop("a comment", place)
        elif any(isinstance(cell, Exception | Mapping) for cell in (term_cell, target_cell)):  # such as Excel's #N/A
            job.report.drop("not text", place)
        elif not any(map(str.isalnum, term)):
            job.report.drop("no term" if term or targets else "blank", place)
        elif any(DAMAGED in text or "\0" in text for text in (term, *targets)):
            job.report.drop("bytes that do not decode", place)
        elif any(len(text) > _LONGEST_TERM for text in (term, *targets)):
            job.report.drop("too long for a term", place)
        else:
            yield from ((term, target) for target in targets or [""])


def _text_of(cell: object) -> str:
    """A spreadsheet takes a name such as 365 for a number."""
    if isinstance(cell, float) and cell != cell:  # pandas' empty cell
        return ""
    return "" if cell is None else str(cell).strip().strip(INVISIBLE + "\0").strip()
