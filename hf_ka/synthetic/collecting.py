"""Ask every pair source, and add what they make to the user's corpus."""

import logging
from collections import Counter
from typing import NamedTuple

from datasets import Dataset

from hf_ka.corpus.building import CorpusBuilder
from hf_ka.corpus.corpus import Corpus
from hf_ka.models.directions import Direction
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
    for part in materials.teacher.parts_taught(materials.corpus):
        pairs = []
        for source in sources:
            for made in source.make(request, materials, part):
                pairs += made.pairs
                counts.update(made.counts)
        if pairs:
            builder.add_text(part.codec, _as_dataset(pairs, part.direction))
        used += len(pairs)

    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
    logger.info("Using %d of the teacher's translations (%s).", used, outcomes or "it made none")
    return ExtendedCorpus(builder.finish(), dict(counts))


def _as_dataset(pairs: list[tuple[str, str]], direction: Direction) -> Dataset:
    rows = [{direction.source_lang: source, direction.target_lang: target} for source, target in pairs]
    return Dataset.from_dict({"translation": rows})
