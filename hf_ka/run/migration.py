"""What a round of format 1 or 2 needs once its text is at hand. `history/migration.py` has upgraded its records."""

from pathlib import Path
from typing import cast

import numpy as np
from datasets import Dataset

from hf_ka.data.pairs import hold_out, sentences_in
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.history.examples import read_examples
from hf_ka.history.history import History
from hf_ka.history.migration import TEXT_BEFORE_MIGRATION
from hf_ka.history.scores import SetScores
from hf_ka.history.stage import SPLITS
from hf_ka.languages import languages_of, pair_of
from hf_ka.metrics import bleu_for
from hf_ka.run.domains import Intake
from hf_ka.run.memory import Memory, TrainedSentences
from hf_ka.run.recall import texts_of
from hf_ka.run.run import Run
from hf_ka.run.texts import Texts, rows_in, text_digest
from hf_ka.trainers.arguments import KATrainingArguments


def is_text_of_migrated_round(history: History, given: Texts, seed: int, names_first_student: bool) -> bool:
    """Whether this is the text that the round began with. Its hashes are of the text as its release had split it."""
    stored = cast(dict[str, dict[str, str]], history.setup.get(TEXT_BEFORE_MIGRATION, {}))
    if not stored or stored["training data"].keys() != given.train.keys():
        return False
    if history.round.migrated_from == 1 and names_first_student:
        # Format 1 read some files otherwise, so a hash may differ for the same text. A next round names no student.
        return True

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


def remember_migrated_round(
    history: History, given: Texts, trained: TrainedSentences, args: KATrainingArguments
) -> Memory:
    """With its text at hand again, the round gets the memory that it would have today."""
    intake = Intake(Memory(), TrainedSentences(), history, given, number=1)
    memory = intake.admit(args.seed, learns_all=True, is_trained_already=True)
    texts = texts_of(memory, given, history, 1, args)
    for name, text in texts.pairs_to_learn().items():
        trained.add(rows_in(text, name), pair_of(name))

    history.titles |= intake.titles
    history.round.sizes = {name: len(text) for name, text in texts.train.items()}
    return memory


def memory_of(run: Path, history: History) -> Memory:
    """Of a migrated round whose text has not been given again, only the report's dev and keep sentences are known."""
    if TEXT_BEFORE_MIGRATION not in history.setup:
        return Memory.load(run, history.round.number) if history.stages else Memory()

    memory = Memory()
    for examples in read_examples(run).values():
        for role, sentences in examples.get("samples", {}).items():
            for name in {sentence["pair"] for sentence in sentences}:
                own = [sentence for sentence in sentences if sentence["pair"] == name]
                memory.sets[role][name] = [(sentence["source"], sentence["reference"]) for sentence in own]
    return memory


def adopt_scores(run: Run) -> None:
    """The stored scores count as this round's where they are of the same sets, decoded and tokenised alike."""
    if run.history.decoding["num_beams"] != run.scorer.num_beams:
        return
    for stage in run.history.stages:
        scored = {
            (split, name): set_scores
            for split in SPLITS
            for scores in [stage.scores_on(split)]
            for name, set_scores in (scores.pairs.items() if scores else ())
        }
        sets = run.inputs.sets
        if all(key in sets and _could_be_of(sets[key], set_scores) for key, set_scores in scored.items()):
            stage.scored_on = run.scored_on


def _could_be_of(eval_set: EvalSet, scores: SetScores) -> bool:
    tokenizer = bleu_for(eval_set.direction.target_lang).tokenizer_signature  # Korean's was once 13a
    return len(eval_set.sources) == scores.sentences and f"tok:{tokenizer}" in scores.bleu_signature


def _words(text: str) -> str:
    return " ".join(text.casefold().split())


def _without(text: Dataset, name: str, sources: set[str]) -> Dataset:
    sides = zip(*(sentences_in(text, language) for language in languages_of(name)), strict=True)
    return text.select(np.flatnonzero([sources.isdisjoint(map(_words, pair)) for pair in sides]), keep_in_memory=True)
