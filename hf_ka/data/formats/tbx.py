"""TBX termbases, of 2008 (`martif`) and of 2019 (`tbx`). A concept gives a row for each pair of its synonyms."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import Element

from hf_ka.data import records
from hf_ka.data.formats.xml_units import STAND_IN, units
from hf_ka.data.job import Job, Rows
from hf_ka.data.records import Records
from hf_ka.data.text import DAMAGED

_STATUS_NOTES = ("administrativeStatus", "normativeAuthorization", "usageStatus", "status")
_NOT_TO_BE_USED = ("deprecated", "superseded", "notrecommended", "obsolete", "forbidden")


def read(path: Path, job: Job) -> Rows:
    for place, sides in records.select(_concepts(path, job), job, "languages"):
        terms = [side if isinstance(side, list) else [] for side in sides]
        # A source text may hold a term that is no longer to be used, but a translation must not.
        usable = [term for term, status in terms[-1] if not status.startswith(_NOT_TO_BE_USED)]
        if not usable:
            job.report.drop("has no term that may be used", place)
        for row in product(*([term for term, _ in side] for side in terms[:-1]), usable):
            yield place, row


def _concepts(path: Path, job: Job) -> Records:
    """Each has, by language, its terms with their status. The preferred ones are first."""
    for unit in units(path, job, {"termentry", "conceptentry"}):
        concept: dict[str, list[tuple[str, str]]] = {}
        for section in unit.element:
            if section.tag in ("langset", "langsec"):
                terms = concept.setdefault(section.get("lang", "").strip(), [])
                terms += sorted(_terms_in(section), key=lambda term: not term[1].startswith("preferred"))
        yield unit.line, concept


def _terms_in(language: Element) -> Iterator[tuple[str, str]]:
    for group in language:
        term = group.find(".//term")
        if term is not None:
            notes = [note for note in group.iter("termnote") if note.get("type") in _STATUS_NOTES]
            status = "".join(notes[0].itertext()).lower().replace(" ", "").strip() if notes else ""
            yield " ".join("".join(term.itertext()).split()).replace(STAND_IN, DAMAGED), status
