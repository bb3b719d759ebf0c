"""A round's text: as the user gave it, read and checked. `domains.py` then splits it, and `recall.py` adds to it."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from datasets import Dataset, concatenate_datasets

from hf_ka.corpus.given import TextData, is_tokenised, texts_by_name
from hf_ka.corpus.language_check import check_language, check_languages
from hf_ka.data import CorpusSource, load_monolingual
from hf_ka.data.building import dataset_of_pairs
from hf_ka.data.glossary import GlossarySource, TermRow
from hf_ka.data.job import Job
from hf_ka.data.loading import load_pairs_or_sources, reading_of
from hf_ka.data.pairs import HeldOut, corpus_digest, iter_pairs, sentences_in
from hf_ka.errors import HfKaError
from hf_ka.files import JsonObject
from hf_ka.history.run import RunKind
from hf_ka.languages import languages_of, pair_of
from hf_ka.metrics import bleu_for
from hf_ka.run.glossaries import read_glossaries
from hf_ka.run.memory import Row

GLOSSARY = "glossary"  # its key among the digests, and its name for `forget`

Sets = dict[str, Dataset]  # by name: a pair, such as en-de, or one of several sets of a pair, such as en-de/news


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
    glossary: GlossarySource | None = None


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
    new_pairs: Collection[str] = ()  # that an extension adds
    coded: dict[Row, Row] = field(default_factory=dict)  # for each pair that had inline codes, the same with them
    glossaries: dict[str, list[TermRow]] = field(default_factory=dict)  # by pair
    shrinks: bool = False  # it is for making the model smaller
    # Set by `recall.texts_of`.
    remembered: Sets = field(default_factory=dict)  # pairs that earlier rounds have learned
    taught_sets: Collection[str] = ()  # the dev and test sets that stand for the new text
    has_new_pairs: bool = True
    held_out: HeldOut = field(default_factory=HeldOut)
    train_as_given: Sets = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)  # lines, by the reason

    @property
    def kind(self) -> RunKind:
        if self.shrinks:
            return RunKind.SHRINKING
        return RunKind.EXTENSION if self.new_pairs else RunKind.ACCUMULATION

    @property
    def is_empty(self) -> bool:
        sets = (self.train, self.dev, self.test, self.keep, self.replay)
        return not any((*sets, self.unlabelled, self.targets, self.glossaries))

    def digests(self) -> JsonObject:
        """By these a command is known as the one that began a round. Unlabelled text beside pairs may change."""
        roles = {"training": self.train, "dev": self.dev, "test": self.test, "keep": self.keep, "replayed": self.replay}
        digests: JsonObject = {
            f"{role} data": {name: text_digest(text, name) for name, text in sets.items()}
            for role, sets in roles.items()
        }
        digests["text to back-translate"] = text_digest(self.targets, "") if self.targets else None
        if not self.train:
            digests["monolingual text"] = text_digest(self.unlabelled, "") if self.unlabelled else None
        if self.glossaries:
            digests[GLOSSARY] = hashlib.sha256(repr(self.glossaries).encode()).hexdigest()[:32]
        return digests

    def pairs_to_learn(self) -> Sets:
        """By language pair: the training pairs, and then the replayed and the remembered ones."""
        by_pair: Sets = {}
        for name, text in [*self.train.items(), *self.replay.items(), *self.remembered.items()]:
            pair = pair_of(name)
            if "translation" in text.column_names:
                by_pair[pair] = concatenate_datasets([by_pair[pair], text]) if pair in by_pair else text
        return by_pair

    def with_codes(self, show: Callable[[str, Row, Row], Row]) -> "Texts":
        """`show` takes a set's name and a pair without and with its inline codes, and gives the pair to learn."""

        def changed(sets: Sets) -> Sets:
            found = dict(sets)
            for name, text in sets.items():
                if self.coded and any(row in self.coded for row in rows_in(text, name)):
                    rows = (
                        show(name, row, self.coded[row]) if row in self.coded else row for row in rows_in(text, name)
                    )
                    found[name] = dataset_of_pairs(rows, *languages_of(name))
            return found

        return replace(
            self,
            train=changed(self.train),
            replay=changed(self.replay),
            remembered=changed(self.remembered),
            train_as_given=changed(self.train_as_given),
        )


def rows_in(text: Dataset, name: str) -> Iterator[Row]:
    source_lang, target_lang = languages_of(name)
    if "text" in text.column_names:
        return ((source, "") for source in sentences_in(text, source_lang))
    return (row for block in iter_pairs(text, source_lang, target_lang) for row in zip(*block, strict=True))


def selected(text: Dataset, is_wanted: np.ndarray) -> Dataset:
    return text if is_wanted.all() else text.select(np.flatnonzero(is_wanted), keep_in_memory=True)


def spread_sample(text: Dataset, most: int) -> Dataset:
    """Evenly spaced rows, since a file's first ones may all be of one topic."""
    return text.select(range(0, len(text), len(text) // most + 1), keep_in_memory=True)


def dataset_of(rows: list[Row], name: str) -> Dataset:
    if all(target for _, target in rows):
        return dataset_of_pairs(rows, *languages_of(name))
    return Dataset.from_dict({"text": [source for source, _ in rows]})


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

    taught_pairs = list(new_pairs or dict.fromkeys(map(pair_of, train or dev)) or filter(None, [default_pair]))
    unlabelled = _read_unlabelled(given.monolingual, taught_pairs, trusted)
    targets = _read_targets(given.target_monolingual, taught_pairs, trusted)
    glossaries = read_glossaries(given.glossary, taught_pairs)
    reports = filter(None, map(reading_of, [*train.values(), *replay.values()]))
    coded = {plain: with_codes for report in reports for plain, with_codes in report.coded.items()}
    return Texts(train, dev, test, keep, replay, taught_pairs, unlabelled, targets, new_pairs, coded, glossaries)


def _read_scored(data: TextData | None, default_pair: str | None) -> Sets:
    sets = {} if data is None else texts_by_name(data, default_pair)
    for name in sets:
        _, target_lang = languages_of(name)
        bleu_for(target_lang)  # fails now if the language's tokenizer is not installed
    return sets


def _read_replay(source: CorpusSource, job: Job) -> Dataset:
    text = load_pairs_or_sources(source, job)

    is_list_of_sentences = "text" in text.column_names and isinstance(source, list | tuple)
    if is_list_of_sentences and all(map(os.path.isfile, sentences_in(text, ""))):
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
