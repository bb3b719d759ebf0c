"""Ask every pair source, and add what they make to the user's corpus."""

import logging
from collections import Counter
from typing import NamedTuple

from hf_ka.corpus.building import CorpusBuilder, as_dataset
from hf_ka.corpus.corpus import Corpus
from hf_ka.synthetic.protocol import Materials, PairRequest
from hf_ka.synthetic.table import PAIR_SOURCES

logger = logging.getLogger(__name__)


class ExtendedCorpus(NamedTuple):
    corpus: Corpus
    counts: dict[str, int]  # what became of the teacher's translations


def extend_corpus(request: PairRequest, materials: Materials, max_length: int) -> ExtendedCorpus | None:
    """None if the request asks for no made-up pairs."""
    sources = [source for source in PAIR_SOURCES if source.is_wanted(request)]
    if not sources:
        return None

    builder = CorpusBuilder(materials.student.config, max_length).add_corpus(materials.corpus)
    counts: Counter[str] = Counter()
    used = 0
    test_sources: set[str] = set()
    for part in materials.teacher.parts_taught(materials.corpus):
        made = []
        for source in sources:
            for block in source.make(request, materials, part):
                made += block.pairs
                counts.update(block.counts)

        pairs = [pair for pair in made if not request.held_out.forbids(pair)]
        if len(pairs) < len(made):
            counts["of those left out as dev or keep text"] += len(made) - len(pairs)
        if pairs:
            builder.add_text(part.codec, as_dataset(pairs, part.direction))
        used += len(pairs)
        test_sources |= request.held_out.test_sources_in(source for source, _ in pairs)

    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    logger.info("Using %d of the teacher's translations (%s).", used, outcomes or "it made none")
    if test_sources:
        logger.warning("%d test sources are among them, which may flatter the test scores.", len(test_sources))
    return ExtendedCorpus(builder.finish(), dict(counts))
