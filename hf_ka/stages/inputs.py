"""A run's text, as its student reads it."""

from dataclasses import dataclass

from transformers import PreTrainedTokenizerBase

from hf_ka.corpus.corpus import Corpus
from hf_ka.evaluation.eval_set import EvalSet


@dataclass(frozen=True)
class Inputs:
    tokenizer: PreTrainedTokenizerBase
    corpus: Corpus
    dev: dict[str, EvalSet]
    test: dict[str, EvalSet]
