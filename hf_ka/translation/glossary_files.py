"""Load the glossary of a direction, and see that it is in those languages."""

from hf_ka.corpus.language_check import other_language_of
from hf_ka.data.glossary import GlossarySource, TermRow, read_term_rows
from hf_ka.data.job import Job
from hf_ka.errors import HfKaError
from hf_ka.languages import english_name, languages_of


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
