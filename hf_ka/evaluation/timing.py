"""How fast models translate, side by side."""

import math
import time
from collections.abc import Collection, Sequence

from transformers import PreTrainedModel

from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.models.decoding import translate

_TIMED_SENTENCES = 128
_MOST_PASSES = 3
_STEADY_SECONDS = 2.0  # a shorter timing is at the mercy of other processes, so it is repeated


def sentences_a_second(model: PreTrainedModel, sets: Collection[EvalSet], num_beams: int, max_length: int) -> float:
    """On a sample of the sets that is the same for every model, tokenising included."""
    samples = [one.sample(math.ceil(_TIMED_SENTENCES / len(sets)), seed=0) for one in sets]

    def run(sample: EvalSet, sources: Sequence[str]) -> None:
        translate(model, sample.codec, sources, num_beams=num_beams, max_length=max_length)

    run(samples[0], samples[0].sources[:1])  # a first call pays for setting up
    passes: list[float] = []
    while len(passes) < _MOST_PASSES and sum(passes) < _STEADY_SECONDS:
        started = time.perf_counter()
        for sample in samples:
            run(sample, sample.sources)
        passes.append(time.perf_counter() - started)
    return sum(len(sample.sources) for sample in samples) / min(passes)
