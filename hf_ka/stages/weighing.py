"""Weigh teachers against the student on a sample of dev, where neither has seen the answers."""

from collections.abc import Collection
from itertools import compress

import numpy as np
from transformers import PreTrainedModel

from hf_ka.corpus.building import CorpusBuilder, as_dataset
from hf_ka.corpus.corpus import Corpus
from hf_ka.models.codec import max_positions
from hf_ka.soft_targets.alignment import align_teacher
from hf_ka.soft_targets.outputs import teacher_outputs
from hf_ka.soft_targets.probe import gold_log_ratios
from hf_ka.stages.inputs import Inputs
from hf_ka.teachers.loaded import LoadedTeacher

_SENTENCES = 256  # of each pair: a few thousand tokens, for a handful of weights
_MOST_TOKENS = 512  # a side


def dev_sample(inputs: Inputs, pairs: Collection[str]) -> Corpus | None:
    """None if every sentence is too long for the student."""
    config = inputs.corpus.parts[0].codec.config
    most_tokens = min(_MOST_TOKENS, max_positions(config) or _MOST_TOKENS)

    builder = CorpusBuilder(config, most_tokens)
    is_empty = True
    for pair in pairs:
        dev = inputs.joined_dev(pair).sample(_SENTENCES, seed=0)
        ids = zip(dev.codec.encode_sources(dev.sources), dev.codec.encode_targets(dev.references), strict=True)
        fits = [max(len(source), len(target)) <= most_tokens for source, target in ids]
        if any(fits):
            sentences = compress(zip(dev.sources, dev.references, strict=True), fits)
            builder.add_text(dev.codec, as_dataset(sentences, dev.direction))
            is_empty = False
    return None if is_empty else builder.finish()


def log_ratios_on(sample: Corpus, teacher: LoadedTeacher, student: PreTrainedModel) -> np.ndarray:
    """What `fit_mixture` needs of a teacher that gives distributions."""
    alignment = align_teacher(teacher, sample, student)
    return gold_log_ratios(teacher_outputs(teacher, alignment, student.device), student)
