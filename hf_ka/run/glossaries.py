"""A run's glossaries, one for each language pair: as a command gives them, and as the run remembers them."""

from collections.abc import Sequence
from pathlib import Path

from hf_ka.corpus.language_check import other_language_of
from hf_ka.data.glossary import GlossarySource, TermRow, read_term_rows
from hf_ka.data.job import Job
from hf_ka.errors import HfKaError
from hf_ka.history.history import FILENAME, History
from hf_ka.languages import english_name, languages_of
from hf_ka.models.varieties import same_writing
from hf_ka.run.memory import Memory
from hf_ka.terminal import get_logger

logger = get_logger(__name__)


def read_glossaries(source: GlossarySource | None, pairs: Sequence[str]) -> dict[str, list[TermRow]]:
    """By pair. A termbase need not have every language of the run."""
    if source is None:
        return {}
    if not pairs:
        raise HfKaError("Which languages is the glossary for? Give --source-lang and --target-lang.")

    found, refusals = {}, {}
    for pair in pairs:
        try:
            found[pair] = load_term_rows(source, pair, needs_header=len(pairs) > 1)
        except HfKaError as error:
            refusals[pair] = error
    if not found:
        raise refusals[pairs[0]]
    for pair, refusal in refusals.items():
        logger.warning("The glossary is not used for %s. %s", pair, refusal)
    return found


def load_term_rows(source: GlossarySource, pair: str, needs_header: bool = False) -> list[TermRow]:
    """With `needs_header`, the glossary is offered to several pairs, and so has to say which it is for."""
    job = Job(languages_of(pair), is_glossary=True)
    rows = read_term_rows(source, job)
    if job.report.names_languages:
        return rows

    if needs_header:
        raise HfKaError(f"{job.report.name} does not say which languages it is in. Begin it with a row such as en, de.")
    # A name, or a word that is the same on both sides, says nothing about either.
    translated = [(term, target) for term, target in rows if target and target.casefold() != term.casefold()]
    for side, (lang, what) in enumerate(zip(job.langs, ("terms", "translations"), strict=True)):
        found = other_language_of([row[side] for row in translated], lang)
        if found:
            raise HfKaError(
                f"The {what} in {job.report.name}, such as {translated[0][side]!r}, look {english_name(found)} and not "
                f"{english_name(lang)}. Check the glossary and the order of its columns. If they are right, begin it "
                f"with a row that names its languages: {', '.join(job.langs)}."
            )
    return rows


def remembered_terms(run: Path, pair: str) -> list[TermRow]:
    """A run that was copied without its memory, or is from an earlier release, has none."""
    history = History.load(run / FILENAME)
    if not history.stages or not Memory.is_in(run, history.round.number):
        return []
    glossaries = Memory.load(run, history.round.number).glossaries
    if pair in glossaries:  # pt_BR and pt_PT may each have their own
        return glossaries[pair]
    for own_pair, rows in glossaries.items():
        if all(map(same_writing, languages_of(own_pair), languages_of(pair))):
            return rows
    return []
