"""Read and check the text that a run is given, before any long work starts."""

import logging
from dataclasses import dataclass

from datasets import Dataset
from transformers import PretrainedConfig, PreTrainedTokenizerBase

from hf_ka.corpus.building import CorpusSettings, build_corpus
from hf_ka.corpus.given import TextData, is_tokenised, texts_by_pair
from hf_ka.data import CorpusSource, load_monolingual
from hf_ka.data.pairs import corpus_digest, count_overlap, hold_out
from hf_ka.errors import HfKaError
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.files import JsonObject
from hf_ka.languages import split_pair
from hf_ka.metrics import bleu_for
from hf_ka.models.markers import codecs_for
from hf_ka.stages.inputs import Inputs

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Splits:
    """Text by pair."""

    train: dict[str, Dataset]
    dev: dict[str, Dataset]
    test: dict[str, Dataset]

    def digests(self) -> JsonObject:
        """For the run's setup."""
        return {
            "training data": _digests(self.train),
            "dev data": _digests(self.dev),
            "test data": _digests(self.test),
        }

    def tokenised(
        self, config: PretrainedConfig, tokenizer: PreTrainedTokenizerBase, settings: CorpusSettings
    ) -> Inputs:
        codecs = codecs_for(config, tokenizer, self.dev | self.test, settings.markers)
        return Inputs(
            tokenizer=tokenizer,
            corpus=build_corpus(self.train, config, tokenizer, settings),
            dev={pair: EvalSet.of(codecs[pair], text) for pair, text in self.dev.items()},
            test={pair: EvalSet.of(codecs[pair], text) for pair, text in self.test.items()},
        )


def _digests(texts: dict[str, Dataset]) -> dict[str, str]:
    return {pair: corpus_digest(text, *split_pair(pair)) for pair, text in texts.items()}


def read_splits(
    train: TextData, dev: TextData | None, test: TextData | None, default_pair: str | None, seed: int
) -> Splits:
    """A pair without a dev set gets one, held out from its training data."""
    if any(map(is_tokenised, (train, dev, test))):
        raise HfKaError("The stage loop scores text, so give it untokenised corpora. KATrainer takes tokenised ones.")

    train_texts = texts_by_pair(train, default_pair)
    if default_pair is None and len(train_texts) == 1:
        (default_pair,) = train_texts
    dev_texts = _read_scored(dev, "dev", default_pair, train_texts)
    test_texts = _read_scored(test, "test", default_pair, train_texts)

    for pair, text in train_texts.items():
        if pair not in dev_texts:
            source_lang, _ = split_pair(pair)
            train_texts[pair], dev_texts[pair] = hold_out(text, seed, source_lang)
    return Splits(train_texts, dev_texts, test_texts)


def _read_scored(
    data: TextData | None, role: str, default_pair: str | None, train: dict[str, Dataset]
) -> dict[str, Dataset]:
    if data is None:
        return {}

    texts = texts_by_pair(data, default_pair)
    for pair, text in texts.items():
        source_lang, target_lang = split_pair(pair)
        bleu_for(target_lang)  # fails now if the language's tokenizer is not installed
        if pair in train:
            count_overlap(train[pair], text, source_lang, target_lang, role)
    return texts


def read_unlabelled(source: CorpusSource | None, inputs: Inputs) -> Dataset | None:
    """Source text for the teachers to translate, less what is also in dev."""
    if source is None:
        return None
    languages = sorted({part.direction.source_lang for part in inputs.corpus.parts})
    if len(languages) > 1:
        raise HfKaError(f"Monolingual text needs one source language, and the run has {', '.join(languages)}.")
    texts = load_monolingual(source, languages[0])

    in_dev = {source for dev in inputs.dev.values() for source in dev.sources}
    rows = [row for row, text in enumerate(texts["text"]) if text not in in_dev]
    if len(rows) < len(texts):
        logger.warning("Left out %d monolingual sentences that are also in dev.", len(texts) - len(rows))

    # Only counted: leaving them out would make the training depend on the test set.
    in_test = {source for test in inputs.test.values() for source in test.sources}
    seen = len(in_test.intersection(texts["text"]))
    if seen:
        logger.warning("%d test sources are in the monolingual text, which may flatter the test scores.", seen)
    return texts.select(rows, keep_in_memory=True)
