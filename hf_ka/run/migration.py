"""What a round of format 1 or 2 needs once its text is at hand. `history/migration.py` has upgraded its records."""

from typing import cast

import numpy as np
from datasets import Dataset

from hf_ka.data.pairs import hold_out, sentences_in
from hf_ka.history.history import History
from hf_ka.history.migration import TEXT_BEFORE_MIGRATION
from hf_ka.history.stage import SPLITS
from hf_ka.languages import languages_of, pair_of
from hf_ka.run.run import Run
from hf_ka.run.texts import Texts, text_digest


def is_text_of_migrated_round(history: History, given: Texts, seed: int) -> bool:
    """Whether this is the text that the round began with. Its hashes are of the text as its release had split it."""
    stored = cast(dict[str, dict[str, str]], history.setup.get(TEXT_BEFORE_MIGRATION, {}))
    if not stored or stored["training data"].keys() != given.train.keys():
        return False

    train, dev = dict(given.train), dict(given.dev)
    for name in train:
        if pair_of(name) not in map(pair_of, given.dev):
            train[name], dev[name] = hold_out(train[name], seed, languages_of(name)[0])
    if history.round.migrated_from == 2:
        scored = [*dev.items(), *given.keep.items()]
        sources = {_words(line) for name, text in scored for line in sentences_in(text, languages_of(name)[0])}
        train = {name: _without(text, name, sources) for name, text in train.items()}

    return all(
        stored[role] == {name: text_digest(text, name) for name, text in sets.items()}
        for role, sets in (("training data", train), ("dev data", dev), ("test data", given.test))
    )


def adopt_scores(run: Run) -> None:
    """The stored scores count as this round's where they are of the same sets, decoded in the same way."""
    if run.history.decoding["num_beams"] != run.scorer.num_beams:
        return
    for stage in run.history.stages:
        scored = {
            (split, name): set_scores.sentences
            for split in SPLITS
            for scores in [stage.scores_on(split)]
            for name, set_scores in (scores.pairs.items() if scores else ())
        }
        sets = run.inputs.sets
        if all(key in sets and len(sets[key].sources) == sentences for key, sentences in scored.items()):
            stage.scored_on = run.scored_on


def _words(text: str) -> str:
    return " ".join(text.casefold().split())


def _without(text: Dataset, name: str, sources: set[str]) -> Dataset:
    sides = zip(*(sentences_in(text, language) for language in languages_of(name)), strict=True)
    return text.select(np.flatnonzero([sources.isdisjoint(map(_words, pair)) for pair in sides]), keep_in_memory=True)
