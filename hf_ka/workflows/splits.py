"""Read and check the text that a run is given, before any long work starts."""

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from datasets import Dataset
from transformers import PretrainedConfig, PreTrainedTokenizerBase

from hf_ka.corpus.building import CorpusSettings, build_corpus
from hf_ka.corpus.given import TextData, is_tokenised, texts_by_name
from hf_ka.corpus.held_out import HeldOut
from hf_ka.data import CorpusSource
from hf_ka.data.job import Job
from hf_ka.data.pairs import corpus_digest, count_overlap, hold_out, sentence_key, sentences_in
from hf_ka.data.pairs_or_sources import load_pairs_or_sources
from hf_ka.errors import HfKaError
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.files import JsonObject
from hf_ka.languages import languages_of, pair_of
from hf_ka.metrics import bleu_for
from hf_ka.models.codec import codecs_for
from hf_ka.stages.inputs import Inputs
from hf_ka.terminal import get_logger

logger = get_logger(__name__)
Texts = dict[str, Dataset]  # by the name of the set


@dataclass(frozen=True)
class GivenText:
    """As the user gave it."""

    train: TextData | None
    dev: TextData | None = None
    test: TextData | None = None
    keep: TextData | None = None
    replay: TextData | None = None


@dataclass(frozen=True)
class Splits:
    train: Texts
    dev: Texts
    test: Texts
    keep: Texts
    replay: Texts  # pairs, or sources alone in a `text` column
    held_out: HeldOut = field(default_factory=HeldOut)
    train_as_given: Texts = field(default_factory=dict)  # before anything was held out

    def digests(self) -> JsonObject:
        """For the run's setup."""
        return {
            "training data": _digests(self.train),
            "dev data": _digests(self.dev),
            "test data": _digests(self.test),
            "keep data": _digests(self.keep),
            "replayed data": _digests(self.replay),
        }

    def tokenised(
        self,
        config: PretrainedConfig,
        tokenizer: PreTrainedTokenizerBase,
        settings: CorpusSettings,
        taught_pairs: Collection[str] | None = None,
    ) -> Inputs:
        """By default every pair that has training text is taught. The dev sets of the others are protected."""
        taught_pairs = taught_pairs or set(map(pair_of, self.train or self.dev))
        codecs = codecs_for(config, tokenizer, self.dev | self.keep | self.test, settings.markers)

        def eval_sets(texts: Texts) -> dict[str, EvalSet]:
            return {name: EvalSet.of(codecs[name], text) for name, text in texts.items()}

        protected = [("dev", name) for name in self.dev if pair_of(name) not in taught_pairs]
        protected += [("keep", name) for name in self.keep]
        if self.train:
            corpus = build_corpus(self.train, config, tokenizer, settings).given_as(self.train_as_given)
        else:
            corpus = build_corpus(self.dev, config, tokenizer, settings).as_stand_in()
        return Inputs(
            tokenizer, corpus, eval_sets(self.dev), eval_sets(self.keep), eval_sets(self.test), self.held_out, protected
        )


def _digests(texts: Texts) -> dict[str, str]:
    return {name: text_digest(text, *languages_of(name)) for name, text in texts.items()}


def text_digest(text: Dataset, source_lang: str, target_lang: str) -> str:
    if "text" not in text.column_names:
        return corpus_digest(text, source_lang, target_lang)

    digest = hashlib.sha256()
    for sentence in sentences_in(text, source_lang):
        digest.update(sentence.encode() + b"\xff")
    return digest.hexdigest()[:32]


def read_splits(given: GivenText, default_pair: str | None, seed: int, first_rules: bool = False) -> Splits:
    """A pair without a dev set gets one, held out from each of its training sets.

    A run under the `first_rules` goes on with the pairs that it began with, dev sentences included.
    """
    if any(map(is_tokenised, vars(given).values())):
        raise HfKaError("The stage loop scores text, so give it untokenised corpora. KATrainer takes tokenised ones.")
    if first_rules and (given.keep is not None or given.replay is not None):
        raise HfKaError(
            "This run began before there were keep sets and replay, and goes on as it began. To use them, name a new "
            "output directory; with this run's model as the student its history carries over."
        )

    as_given = {} if given.train is None else texts_by_name(given.train, default_pair)
    pairs = set(map(pair_of, as_given))
    if default_pair is None and len(pairs) == 1:
        (default_pair,) = pairs
    dev, keep, test = (_read_scored(data, default_pair) for data in (given.dev, given.keep, given.test))
    replay = {} if given.replay is None else texts_by_name(given.replay, default_pair, _read_replay)

    train = dict(as_given)
    pairs_with_dev = set(map(pair_of, dev))
    for name, text in as_given.items():
        if pair_of(name) not in pairs_with_dev:
            source_lang, _ = languages_of(name)
            train[name], dev[name] = hold_out(text, seed, source_lang)

    held_out = HeldOut(test=_source_keys(test))
    if first_rules:
        _count_overlap(train, dev, "dev")
    else:
        held_out = HeldOut(_source_keys(dev) | _source_keys(keep), held_out.test)
        train = {name: _without_held_out(text, name, "training", held_out) for name, text in train.items()}
        replay = {name: _without_held_out(text, name, "replayed", held_out) for name, text in replay.items()}
    _count_overlap(as_given, test, "test")
    for name, text in replay.items():
        warn_of_test_sources(held_out, text, name, "replayed text")
    return Splits(train, dev, test, keep, replay, held_out, as_given)


def _read_scored(data: TextData | None, default_pair: str | None) -> Texts:
    texts = {} if data is None else texts_by_name(data, default_pair)
    for name in texts:
        _, target_lang = languages_of(name)
        bleu_for(target_lang)  # fails now if the language's tokenizer is not installed
    return texts


def _read_replay(source: CorpusSource, source_lang: str, target_lang: str) -> Dataset:
    text = load_pairs_or_sources(source, Job((source_lang, target_lang)))

    is_list_of_sentences = "text" in text.column_names and isinstance(source, list | tuple)
    if is_list_of_sentences and all(map(os.path.isfile, sentences_in(text, source_lang))):
        raise HfKaError(
            "`replay` is a list of file names, which would be taken for sentences. Give one path, or a name to each: "
            '{"en-de/news": ..., "en-de/legal": ...}.'
        )
    return text


def _source_keys(texts: Texts) -> frozenset[str]:
    keys: set[str] = set()
    for name, text in texts.items():
        source_lang, _ = languages_of(name)
        keys.update(map(sentence_key, sentences_in(text, source_lang)))
    return frozenset(keys)


def _without_held_out(text: Dataset, name: str, role: str, held_out: HeldOut) -> Dataset:
    sides = [sentences_in(text, language) for language in languages_of(name)]
    forbidden = np.fromiter(map(held_out.forbids, zip(*sides, strict=True)), bool, len(text))
    if forbidden.all():
        raise HfKaError(f"All the {role} text of {name} is in a dev or keep set, so none is left. Give other text.")
    if not forbidden.any():
        return text

    logger.warning("Left out %d %s lines of %s that hold a dev or keep source.", forbidden.sum(), role, name)
    return text.select(np.flatnonzero(~forbidden), keep_in_memory=True)


def _count_overlap(train: Texts, scored: Texts, split: str) -> None:
    """Through any pair that has the scored set's source language on either side."""
    for name, text in scored.items():
        source_lang, target_lang = languages_of(name)
        for train_name, train_text in train.items():
            if source_lang in languages_of(train_name):
                count_overlap(train_text, text, source_lang, target_lang, split)


def warn_of_test_sources(held_out: HeldOut, text: Dataset, name: str, what: str) -> None:
    source_lang, _ = languages_of(name)
    seen = len(held_out.test_sources_in(sentences_in(text, source_lang)))
    if seen:
        logger.warning("%d test sources are in the %s, which may flatter the test scores.", seen, what)
