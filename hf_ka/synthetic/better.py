"""The teacher's translations of the training sources, where they are closer to the reference than the student's."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress

from hf_ka.corpus.corpus import Part
from hf_ka.progress import progress
from hf_ka.synthetic.filters import beats
from hf_ka.synthetic.protocol import MadePairs, Materials, PairRequest, PairSource


class BetterTranslations(PairSource):
    def is_wanted(self, request: PairRequest) -> bool:
        return request.better_translations

    def make(self, request: PairRequest, materials: Materials, part: Part) -> Iterator[MadePairs]:
        if part.stands_in:
            return

        with progress(desc="Comparing translations", total=len(part.rows), unit="pair") as bar:
            for block in materials.corpus.texts(part):
                theirs = materials.teacher_translations(part, block.sources)
                ours = materials.student_translations(part, block.sources)

                better = beats(theirs, ours, block.targets)
                pairs = list(compress(zip(block.sources, theirs, strict=True), better))
                yield MadePairs(pairs, Counter({"better": better.count(True), "not better": better.count(False)}))
                bar.update(len(block.rows))
