"""Give a round its training and scored sets: from the text that it was given, and from the run's memory."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from datasets import Dataset, concatenate_datasets

from hf_ka.corpus.corpus import PairOrigin
from hf_ka.data.pairs import sentences_in
from hf_ka.errors import HfKaError
from hf_ka.history.history import History
from hf_ka.history.run import RoundFate
from hf_ka.languages import pair_of
from hf_ka.pairs.filters import SCORED, FilterChain
from hf_ka.run.domains import fate_of
from hf_ka.run.memory import Memory, pair_hashes
from hf_ka.run.texts import Texts, dataset_of, rows_in, selected
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments

logger = get_logger(__name__)


def texts_of(memory: Memory, given: Texts, history: History, number: int, args: KATrainingArguments) -> Texts:
    """The text of round `number`. Whatever of it is not `given` again is taken from the memory.

    `given` is not cleaned: the memory knows which of its pairs the round has taken in.
    """
    allow_forgetting = args.allow_forgetting
    chain = FilterChain(memory.held_out())
    train, as_given, remembered = {}, {}, {}
    for domain, pairs in memory.pairs.items():
        texts = [text for name, text in given.train.items() if memory.domain_of.get(name) == domain]
        ours = _of_round(memory, domain, texts, number, args.clean)
        ours = _filtered(ours, domain, "training", chain, is_needed=domain not in memory.sets["dev"] or number == 1)

        learned = [row[:2] for row in pairs if row[2] != number and fate_of(history, row[2]) == RoundFate.LEARNED]
        learned = list(FilterChain(chain.held_out).passing(learned, PairOrigin.REMEMBERED))
        if len(ours):
            train[domain] = ours
        if learned and not allow_forgetting:
            remembered[domain] = dataset_of(learned, domain)
        if len(texts) == 1:
            as_given[domain] = texts[0]

    has_new_pairs = bool(train)
    if not train and (given.unlabelled is None or remembered):  # a teacher can still teach on what is remembered
        train = {name: remembered.pop(name) for name in memory.taught if name in remembered}

    def is_scored(role: str, name: str) -> bool:
        return not allow_forgetting or role == "keep" or name in memory.taught or (role, name) in memory.given

    dev, keep, test = (
        {name: dataset_of(rows, name) for name, rows in memory.sets[role].items() if is_scored(role, name)}
        for role in ("dev", "keep", "test")
    )
    replay = {name: _filtered(text, name, "replayed", chain) for name, text in _replay(memory, given, args.clean)}
    taught_pairs = list(given.new_pairs or dict.fromkeys(map(pair_of, train or memory.taught)))
    return replace(
        given,
        train=train,
        dev=dev,
        test=test,
        keep=keep,
        replay=replay,
        taught_pairs=taught_pairs,
        unlabelled=_filtered_lines(given.unlabelled, "monolingual", chain, is_needed=not train),
        targets=_filtered_lines(given.targets, "target-language", chain),
        coded=memory.coded | given.coded,
        glossaries=memory.glossaries,
        remembered=remembered,
        taught_sets=[name for name in memory.taught if pair_of(name) in taught_pairs],
        has_new_pairs=has_new_pairs,
        held_out=chain.held_out,
        train_as_given=as_given,
        left_out={SCORED: chain.counts[SCORED]},
    )


def _of_round(memory: Memory, domain: str, given: list[Dataset], number: int, clean: bool) -> Dataset:
    """The domain's pairs that the round is to learn: those that are given, and then those that are only remembered."""
    stored = dataset_of([row[:2] for row in memory.pairs[domain] if row[2] == number], domain)
    text = concatenate_datasets([*given, stored])
    hashes, seen = pair_hashes(rows_in(text, domain)), memory.seen[domain]

    is_stored = np.arange(len(text)) >= len(text) - len(stored)
    is_wanted = np.isin(hashes, seen["pair"][seen["round"] == number]) | is_stored
    return selected(text, is_wanted & (_are_first(hashes) | (~is_stored & (not clean))))


def _replay(memory: Memory, given: Texts, clean: bool) -> Iterator[tuple[str, Dataset]]:
    """A set that is at hand is used whole, and not by its remembered sample."""
    whole = [(text, pair_hashes(rows_in(text, name))) for name, text in given.replay.items()]
    for name, sample in memory.sets["replay"].items():
        text, hashes = next((one for one in whole if np.isin(pair_hashes(sample), one[1]).all()), (None, np.zeros(0)))
        if text is None:
            yield name, dataset_of(sample, name)
        else:
            yield name, selected(text, _are_first(hashes) & ~np.isin(hashes, memory.dropped)) if clean else text


def _are_first(hashes: np.ndarray) -> np.ndarray:
    return np.isin(np.arange(len(hashes)), np.unique(hashes, return_index=True)[1])


def _filtered(text: Dataset, name: str, role: str, chain: FilterChain, is_needed: bool = True) -> Dataset:
    origin = PairOrigin.GIVEN if role == "training" else PairOrigin.REPLAYED
    passed = np.fromiter((chain.passes(*row, origin) for row in rows_in(text, name)), bool)
    if is_needed and len(text) and not passed.any():
        raise HfKaError(f"All the {role} text of {name} is {SCORED}, so none is left. Give other text.")
    if not passed.all():
        logger.warning("Left out %d %s lines of %s that are %s.", (~passed).sum(), role, name, SCORED)
    return selected(text, passed)


def _filtered_lines(text: Dataset | None, role: str, chain: FilterChain, is_needed: bool = True) -> Dataset | None:
    """Text in one language may be far larger than the memory, so it is not read whole."""
    if text is None:
        return None
    passed = [chain.passes(line, "", PairOrigin.GIVEN) for line in sentences_in(text, "")]
    if is_needed and not any(passed):
        raise HfKaError(f"All the {role} text is {SCORED}, so none is left. Give other text.")
    if not all(passed):
        logger.warning("Left out %d %s lines that are %s.", passed.count(False), role, SCORED)
    return text.select(np.flatnonzero(passed), keep_in_memory=True) if any(passed) else None
