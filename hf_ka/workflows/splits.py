"""Read and check the text that a run is given, before any long work starts."""

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from datasets import Dataset, concatenate_datasets
from transformers import PretrainedConfig, PreTrainedTokenizerBase

from hf_ka.corpus.building import CorpusSettings, build_corpus
from hf_ka.corpus.given import TextData, is_tokenised, texts_by_name
from hf_ka.corpus.held_out import HeldOut
from hf_ka.corpus.language_check import check_languages
from hf_ka.data import CorpusSource
from hf_ka.data.job import Job
from hf_ka.data.loading import load_pairs_or_sources
from hf_ka.data.pairs import corpus_digest, hold_out, sentences_in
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

_PAIRS_FOR_A_TEST_SET = 1000  # of one language pair. With fewer, the training cannot spare one
_MOST_TEST_IN_DEV = 0.1  # the share of a test set that may be in a dev or keep set by coincidence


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
    left_out: dict[str, int] = field(default_factory=dict)  # lines, by the reason

    def pairs_to_learn(self) -> Texts:
        """By language pair: the training pairs, and then the replayed ones."""
        by_pair: Texts = {}
        for name, text in [*self.train.items(), *self.replay.items()]:
            pair = pair_of(name)
            if "translation" in text.column_names:
                by_pair[pair] = concatenate_datasets([by_pair[pair], text]) if pair in by_pair else text
        return by_pair

    def check_languages(self, trusted: bool) -> None:
        roles = {"training": self.train, "dev": self.dev, "test": self.test, "keep": self.keep, "replayed": self.replay}
        for role, texts in roles.items():
            for name, text in texts.items():
                check_languages(text, name, role, trusted)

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
            return {name: EvalSet.of(codecs[name], text).without_long_pairs(name) for name, text in texts.items()}

        protected = [("dev", name) for name in self.dev if pair_of(name) not in taught_pairs]
        protected += [("keep", name) for name in self.keep]
        if self.train:
            corpus = build_corpus(self.train, config, tokenizer, replace(settings, spelled_only=True))
            corpus = corpus.given_as(self.train_as_given)
        else:
            corpus = build_corpus(self.dev, config, tokenizer, settings).as_stand_in()
        dev, keep, test = map(eval_sets, (self.dev, self.keep, self.test))
        return Inputs(tokenizer, corpus, dev, keep, test, self.held_out, protected, taught_pairs)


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
    """A pair without a dev set, or a large one without a test set, gets one held out from each of its training sets.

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
    test = _apart_from_dev(test, HeldOut.of(dev, keep))
    given_to_score = HeldOut.of(dev, keep, test)
    pairs_with_dev, pairs_with_test = set(map(pair_of, dev)), set(map(pair_of, test))
    for name in as_given:
        if pair_of(name) not in pairs_with_dev:
            train[name], dev[name] = _hold_out(train[name], name, "dev", seed, given_to_score)
        size = sum(len(text) for other, text in as_given.items() if pair_of(other) == pair_of(name))
        if pair_of(name) not in pairs_with_test and size >= _PAIRS_FOR_A_TEST_SET and not first_rules:
            train[name], test[name] = _hold_out(train[name], name, "test", seed, HeldOut.of(dev, keep))

    held_out = HeldOut() if first_rules else HeldOut.of(dev, keep, test)
    lines = sum(map(len, [*train.values(), *replay.values()]))
    train = {name: without_held_out(text, name, "training", held_out) for name, text in train.items()}
    replay = {name: without_held_out(text, name, "replayed", held_out) for name, text in replay.items()}
    lines -= sum(map(len, [*train.values(), *replay.values()]))
    return Splits(train, dev, test, keep, replay, held_out, as_given, {"in a dev, keep or test set": lines})


def _apart_from_dev(test: Texts, deciding: HeldOut) -> Texts:
    """Sentences that choose the model cannot also test it."""
    apart = {}
    for name, text in test.items():
        rest = deciding.without(text, name)
        shared = len(text) - len(rest)
        if shared <= _MOST_TEST_IN_DEV * len(text):
            apart[name] = text
            continue
        logger.warning("%d test sentences of %s are in a dev or keep set, and so do not count as test.", shared, name)
        if len(rest):
            apart[name] = rest
    return apart


def _hold_out(text: Dataset, name: str, split: str, seed: int, scored: HeldOut) -> tuple[Dataset, Dataset]:
    """The rest, and the new set. It shares no sentence with the sets that are `scored` already."""
    rest, drawn = hold_out(text, seed, languages_of(name)[0])
    drawn = without_held_out(drawn, name, "training", scored)
    logger.warning("No %s set was given for %s, so %d of its pairs are held out.", split, name, len(drawn))
    return rest, drawn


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


def without_held_out(text: Dataset, name: str, role: str, held_out: HeldOut) -> Dataset:
    rest = held_out.without(text, name)
    if not len(rest):
        raise HfKaError(
            f"All the {role} text of {name} is in a dev, keep or test set, so none is left. Give other text."
        )
    if len(rest) < len(text):
        left_out = len(text) - len(rest)
        logger.warning("Left out %d %s lines of %s that are in a dev, keep or test set.", left_out, role, name)
    return rest
