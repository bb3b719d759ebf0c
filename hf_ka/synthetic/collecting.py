"""Ask every pair source, and add what they make to the user's corpus."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from hf_ka.corpus.building import CorpusBuilder, as_dataset
from hf_ka.corpus.corpus import Corpus, Part
from hf_ka.errors import TeacherError
from hf_ka.synthetic.protocol import Materials, PairRequest, PairSource
from hf_ka.synthetic.table import PAIR_SOURCES
from hf_ka.terminal import get_logger

logger = get_logger(__name__)


class ExtendedCorpus(NamedTuple):
    corpus: Corpus
    counts: dict[str, int]  # what became of the teacher's translations


def extend_corpus(request: PairRequest, materials: Materials, max_length: int) -> ExtendedCorpus | None:
    """None if the request asks for no made-up pairs."""
    sources = [source for source in PAIR_SOURCES if source.is_wanted(request)]
    if not sources:
        return None

    own_parts = [part for part in materials.corpus.parts if not part.stands_in]
    builder = CorpusBuilder(materials.student.config, max_length).add_corpus(replace(materials.corpus, parts=own_parts))
    counts: Counter[str] = Counter()
    used = 0
    for part in materials.teacher.parts_taught(materials.corpus):
        text = as_dataset(_made_pairs(sources, request, materials, part, counts), part.direction)
        if len(text):
            builder.add_text(part.codec, text, spelled_only=True)
        used += len(text)

    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    if materials.corpus.stands_in and not used:
        raise TeacherError(f"No translation by {materials.teacher.name} is fit to learn from ({outcomes}).")
    logger.info("Using %d made-up pairs. All translations, used or dropped: %s.", used, outcomes or "none was made")
    return ExtendedCorpus(builder.finish(), dict(counts))


def _made_pairs(
    sources: Sequence[PairSource], request: PairRequest, materials: Materials, part: Part, counts: Counter[str]
) -> Iterator[tuple[str, str]]:
    """One at a time, since there may be more than the memory holds. What became of them is added to `counts`."""
    for source in sources:
        for block in source.make(request, materials, part):
            counts.update(block.counts)
            for pair in block.pairs:
                if request.held_out.forbids(pair):
                    counts["of those left out as scored text"] += 1
                else:
                    yield pair
