"""A run's glossaries, one for each language pair: as a command gives them, and as the run remembers them."""

from collections.abc import Sequence
from pathlib import Path

from hf_ka.data.glossary import GlossarySource, TermRow
from hf_ka.errors import HfKaError
from hf_ka.history.history import FILENAME, History
from hf_ka.languages import languages_of, same_language
from hf_ka.run.memory import Memory
from hf_ka.terminal import get_logger
from hf_ka.translation.glossary_files import load_term_rows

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


def remembered_terms(run: Path, pair: str) -> list[TermRow]:
    """A run that was copied without its memory, or is from an earlier release, has none."""
    history = History.load(run / FILENAME)
    if not history.stages or not Memory.is_in(run, history.round.number):
        return []
    for own_pair, rows in Memory.load(run, history.round.number).glossaries.items():
        if all(map(same_language, languages_of(own_pair), languages_of(pair))):
            return rows
    return []
