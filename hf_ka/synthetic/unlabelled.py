"""The teacher's translations of the user's unlabelled source text."""

from collections.abc import Iterator

from hf_ka.corpus.corpus import Part
from hf_ka.progress import progress
from hf_ka.synthetic.filters import usual_length_ratio, without_flaws
from hf_ka.synthetic.protocol import MadePairs, Materials, PairRequest, PairSource

_BLOCK_ROWS = 2000


class UnlabelledText(PairSource):
    def is_wanted(self, request: PairRequest) -> bool:
        return bool(request.unlabelled) and request.trusts_any_pair

    def make(self, request: PairRequest, materials: Materials, part: Part) -> Iterator[MadePairs]:
        if request.unlabelled is None or not request.trusts(part.pair):
            return
        if part is not next(one for one in materials.corpus.parts if one.pair == part.pair):
            return  # once for a pair, however many sets it has

        usual_ratio = usual_length_ratio(materials.corpus, part)
        with progress(desc="Translating unlabelled text", total=len(request.unlabelled), unit="sentence") as bar:
            for block in request.unlabelled.iter(_BLOCK_ROWS):
                sources = block["text"]
                yield without_flaws(sources, materials.new_translations(part, sources), usual_ratio, "unlabelled")
                bar.update(len(sources))
