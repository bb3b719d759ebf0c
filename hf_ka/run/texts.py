"""A round's text: read it as the user gave it, check it, and set aside what is to be scored."""

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from datasets import Dataset, concatenate_datasets

from hf_ka.corpus.corpus import PairOrigin
from hf_ka.corpus.given import TextData, is_tokenised, texts_by_name
from hf_ka.corpus.language_check import check_language, check_languages
from hf_ka.data import CorpusSource, load_monolingual
from hf_ka.data.job import Job
from hf_ka.data.loading import load_pairs_or_sources
from hf_ka.data.pairs import HeldOut, corpus_digest, hold_out, sentences_in
from hf_ka.errors import HfKaError
from hf_ka.files import JsonObject
from hf_ka.languages import languages_of, pair_of
from hf_ka.metrics import bleu_for
from hf_ka.pairs.filters import SCORED, FilterChain
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

Sets = dict[str, Dataset]  # by name: a pair, such as en-de, or one of several sets of a pair, such as en-de/news

_PAIRS_FOR_A_TEST_SET = 1000  # of one language pair. With fewer, the training cannot spare one
_MOST_TEST_IN_DEV = 0.1  # the share of a test set that may be in a dev or keep set by coincidence


@dataclass(frozen=True)
class GivenText:
    """As a workflow was called with it."""

    train: TextData | None
    dev: TextData | None = None
    test: TextData | None = None
    keep: TextData | None = None
    replay: TextData | None = None
    monolingual: CorpusSource | None = None
    target_monolingual: CorpusSource | None = None


@dataclass(frozen=True)
class Texts:
    train: Sets
    dev: Sets
    test: Sets
    keep: Sets
    replay: Sets  # pairs, or sources alone in a `text` column
    taught_pairs: list[str]
    unlabelled: Dataset | None = None  # sources for the teachers to translate
    targets: Dataset | None = None  # to back-translate
    # Set by `split`.
    held_out: HeldOut = field(default_factory=HeldOut)
    train_as_given: Sets = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)  # lines, by the reason

    def digests(self) -> JsonObject:
        """By these a command is known as the one that began a round. The unlabelled text may change meanwhile."""
        roles = {"training": self.train, "dev": self.dev, "test": self.test, "keep": self.keep, "replayed": self.replay}
        digests: JsonObject = {
            f"{role} data": {name: text_digest(text, name) for name, text in sets.items()}
            for role, sets in roles.items()
        }
        digests["text to back-translate"] = text_digest(self.targets, self.taught_pairs[0]) if self.targets else None
        return digests

    def pairs_to_learn(self) -> Sets:
        """By language pair: the training pairs, and then the replayed ones."""
        by_pair: Sets = {}
        for name, text in [*self.train.items(), *self.replay.items()]:
            pair = pair_of(name)
            if "translation" in text.column_names:
                by_pair[pair] = concatenate_datasets([by_pair[pair], text]) if pair in by_pair else text
        return by_pair


def text_digest(text: Dataset, name: str) -> str:
    if "text" not in text.column_names:
        return corpus_digest(text, *languages_of(name))

    digest = hashlib.sha256()
    for sentence in sentences_in(text, ""):
        digest.update(sentence.encode() + b"\xff")
    return digest.hexdigest()[:32]


def read_texts(given: GivenText, default_pair: str | None, trusted: bool, new_pairs: Collection[str] = ()) -> Texts:
    """An extension teaches its `new_pairs` alone. With `trusted`, text may look like another language."""
    if any(map(is_tokenised, vars(given).values())):
        raise HfKaError("A run scores text, so give it untokenised corpora. KATrainer takes tokenised ones.")

    train = {} if given.train is None else texts_by_name(given.train, default_pair)
    if default_pair is None and len(set(map(pair_of, train))) == 1:
        default_pair = pair_of(next(iter(train)))
    dev, test, keep = (_read_scored(data, default_pair) for data in (given.dev, given.test, given.keep))
    replay = {} if given.replay is None else texts_by_name(given.replay, default_pair, _read_replay)

    for role, sets in {"training": train, "dev": dev, "test": test, "keep": keep, "replayed": replay}.items():
        for name, text in sets.items():
            check_languages(text, name, role, trusted)

    taught_pairs = list(new_pairs or dict.fromkeys(map(pair_of, train or dev)))
    unlabelled = _read_unlabelled(given.monolingual, taught_pairs, trusted)
    targets = _read_targets(given.target_monolingual, taught_pairs, trusted)
    return Texts(train, dev, test, keep, replay, taught_pairs, unlabelled, targets)


def _read_scored(data: TextData | None, default_pair: str | None) -> Sets:
    sets = {} if data is None else texts_by_name(data, default_pair)
    for name in sets:
        _, target_lang = languages_of(name)
        bleu_for(target_lang)  # fails now if the language's tokenizer is not installed
    return sets


def _read_replay(source: CorpusSource, source_lang: str, target_lang: str) -> Dataset:
    text = load_pairs_or_sources(source, Job((source_lang, target_lang)))

    is_list_of_sentences = "text" in text.column_names and isinstance(source, list | tuple)
    if is_list_of_sentences and all(map(os.path.isfile, sentences_in(text, source_lang))):
        raise HfKaError(
            "`replay` is a list of file names, which would be taken for sentences. Give one path, or a name to each: "
            '{"en-de/news": ..., "en-de/legal": ...}.'
        )
    return text


def _read_unlabelled(source: CorpusSource | None, pairs: list[str], trusted: bool) -> Dataset | None:
    if source is None:
        return None
    languages = sorted({languages_of(pair)[0] for pair in pairs})
    if len(languages) != 1:
        raise HfKaError(f"Monolingual text needs one source language, and the run has {', '.join(languages)}.")

    text = load_monolingual(source, languages[0])
    check_language(text, languages[0], "monolingual text", trusted)
    return text


def _read_targets(source: CorpusSource | None, pairs: list[str], trusted: bool) -> Dataset | None:
    if source is None:
        return None
    if len(pairs) != 1:
        raise HfKaError(f"Back-translation needs a run of one pair, and this has {', '.join(pairs)}.")
    source_lang, target_lang = languages_of(pairs[0])
    bleu_for(source_lang)  # a reverse model is scored in it; this fails now if its tokenizer is missing

    text = load_monolingual(source, target_lang)
    check_language(text, target_lang, "text to back-translate", trusted)
    return text


def split(given: Texts, seed: int, was_all_trained_on: bool = False) -> Texts:
    """Hold out a dev set for each pair without one, and for a large pair a test set. Nothing scored is trained on.

    A round that an earlier release began `was_all_trained_on`, but for its dev and keep sets: none of it can test.
    """
    train, dev = dict(given.train), dict(given.dev)
    test = _apart_from_dev(given.test, HeldOut.of(given.dev, given.keep))
    if was_all_trained_on:
        test = _without(test, HeldOut.of(given.train, given.replay))

    given_to_score = HeldOut.of(given.dev, given.keep, test)
    for name in train:
        pair = pair_of(name)
        if pair not in map(pair_of, given.dev):
            train[name], dev[name] = _hold_out(train[name], name, "dev", seed, given_to_score)
        size = sum(len(text) for other, text in given.train.items() if pair_of(other) == pair)
        is_tested = any(pair_of(other) == pair and other in given.test for other in test)
        if not is_tested and size >= _PAIRS_FOR_A_TEST_SET and not was_all_trained_on:
            train[name], test[name] = _hold_out(train[name], name, "test", seed, HeldOut.of(dev, given.keep))

    chain = FilterChain(HeldOut.of(dev, given.keep, test))
    train = {name: _filtered(text, name, "training", chain) for name, text in train.items()}
    replay = {name: _filtered(text, name, "replayed", chain) for name, text in given.replay.items()}
    pair = given.taught_pairs[0]
    unlabelled = given.unlabelled and _filtered(given.unlabelled, pair, "monolingual", chain, is_needed=not train)
    targets = given.targets and _filtered(given.targets, pair, "target-language", chain)
    return replace(
        given,
        train=train,
        dev=dev,
        test=test,
        replay=replay,
        unlabelled=unlabelled or None,
        targets=targets,
        held_out=chain.held_out,
        train_as_given=given.train,
        left_out={SCORED: chain.counts[SCORED]},
    )


def _apart_from_dev(test: Sets, deciding: HeldOut) -> Sets:
    """Sentences that choose the model cannot also test it."""
    apart: Sets = {}
    for name, text in test.items():
        shared = len(text) - len(deciding.without(text, name))
        if shared > _MOST_TEST_IN_DEV * len(text):
            logger.warning("%d test sentences of %s are in a dev or keep set, and do not count as test.", shared, name)
            apart |= _without({name: text}, deciding)
        else:
            apart[name] = text
    return apart


def _without(sets: Sets, sentences: HeldOut) -> Sets:
    """A set of which nothing is left is dropped."""
    rests = {name: sentences.without(text, name) for name, text in sets.items()}
    return {name: rest for name, rest in rests.items() if len(rest)}


def _hold_out(text: Dataset, name: str, role: str, seed: int, scored: HeldOut) -> tuple[Dataset, Dataset]:
    """The rest, and the new set. It shares no sentence with the sets that are `scored` already."""
    rest, drawn = hold_out(text, seed, languages_of(name)[0])
    drawn = scored.without(drawn, name)
    if not len(drawn):
        raise HfKaError(f"All the training text of {name} is in a dev, keep or test set. Give other text.")
    logger.warning("No %s set was given for %s, so %d of its pairs are held out.", role, name, len(drawn))
    return rest, drawn


def _filtered(text: Dataset, name: str, role: str, chain: FilterChain, is_needed: bool = True) -> Dataset:
    rest = chain.passing_rows(text, name, PairOrigin.GIVEN if role == "training" else PairOrigin.REPLAYED)
    if is_needed and not len(rest):
        raise HfKaError(f"All the {role} text of {name} is {SCORED}, so none is left. Give other text.")
    if len(rest) < len(text):
        logger.warning("Left out %d %s lines of %s that are %s.", len(text) - len(rest), role, name, SCORED)
    return rest
