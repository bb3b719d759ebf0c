"""A round's text, as its student reads it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from datasets import Dataset
from transformers import PretrainedConfig, PreTrainedTokenizerBase

from hf_ka.corpus.building import CorpusBuilder, CorpusSettings, as_dataset, build_corpus, without_long_lines
from hf_ka.corpus.corpus import Corpus
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.history.stage import SPLITS
from hf_ka.languages import pair_of
from hf_ka.models.codec import Markers, codec_for, codecs_for, longest_side
from hf_ka.run.texts import Texts

SetKey: TypeAlias = tuple[str, str]  # a set's split and its name, such as ("dev", "en-de/news")

_SAMPLE_SENTENCES = 256  # of each pair: a few thousand tokens, for a handful of figures
_SAMPLE_TOKENS = 512  # a side


@dataclass(frozen=True)
class Inputs:
    texts: Texts  # as the student is shown them, with their inline codes
    corpus: Corpus  # the user's training pairs
    sets: dict[SetKey, EvalSet]  # all that is scored
    old_dev: Collection[str] = ()  # the dev sets of earlier domains in the pairs that are trained
    unlabelled: Dataset | None = None
    targets: Dataset | None = None

    @classmethod
    def of(
        cls, texts: Texts, config: PretrainedConfig, tokenizer: PreTrainedTokenizerBase, settings: CorpusSettings
    ) -> "Inputs":
        codecs = codecs_for(config, tokenizer, texts.dev | texts.keep | texts.test, settings.markers)
        sets = {
            (split, name): EvalSet.of(codecs[name], text).without_long_pairs(name)
            for split in SPLITS
            for name, text in getattr(texts, split).items()
        }

        if texts.train:
            corpus = build_corpus(texts.train, config, tokenizer, settings).given_as(texts.train_as_given)
        else:
            dev = {name: text for name, text in texts.dev.items() if name in texts.taught_sets}
            corpus = build_corpus(dev, config, tokenizer, replace(settings, spelled_only=False)).as_stand_in()

        codec = codec_for(config, tokenizer, texts.taught_pairs[0], settings.markers)
        limit = longest_side(config)
        unlabelled = texts.unlabelled and without_long_lines(texts.unlabelled, codec.encode_sources, limit)
        targets = texts.targets and without_long_lines(texts.targets, codec.encode_targets, limit)
        of_taught_pairs = [name for name in texts.dev if pair_of(name) in texts.taught_pairs]
        return cls(
            texts,
            corpus,
            sets,
            [name for name in of_taught_pairs if name not in texts.taught_sets],
            unlabelled,
            targets,
        )

    @property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return self.corpus.parts[0].codec.tokenizer

    @property
    def deciding(self) -> list[EvalSet]:
        """The dev and keep sets. A test set decides nothing."""
        return [eval_set for (split, _), eval_set in self.sets.items() if split != "test"]

    def of_split(self, split: str) -> dict[str, EvalSet]:
        return {name: eval_set for (own_split, name), eval_set in self.sets.items() if own_split == split}

    def dev_of(self, pair: str) -> dict[str, EvalSet]:
        """Those that stand for the round's own text."""
        sets = self.of_split("dev")
        return {name: dev for name, dev in sets.items() if dev.direction.pair == pair and name not in self.old_dev}

    def joined_dev(self, pair: str) -> EvalSet:
        """The dev sets of one pair, as one."""
        sets = list(self.dev_of(pair).values())
        sources = [source for dev in sets for source in dev.sources]
        references = [reference for dev in sets for reference in dev.references]
        return EvalSet(sets[0].codec, sources, references)

    def dev_sample(self, pairs: Collection[str]) -> Corpus | None:
        """Sentences whose answers no model has seen. None if every one is too long."""
        builder = CorpusBuilder(self.corpus.parts[0].codec.config, _SAMPLE_TOKENS)
        for pair in pairs:
            dev = self.joined_dev(pair).sample(_SAMPLE_SENTENCES, seed=0)
            too_long = dev.long_pairs(_SAMPLE_TOKENS)
            rows = [row for row in range(len(dev.sources)) if row not in too_long]
            if rows:
                sentences = [(dev.sources[row], dev.references[row]) for row in rows]
                builder.add_text(dev.codec, as_dataset(sentences, dev.direction))
        return None if builder.is_empty else builder.finish()


def as_read_by(
    sets: Mapping[SetKey, EvalSet], config: PretrainedConfig, tokenizer: PreTrainedTokenizerBase, markers: Markers
) -> dict[SetKey, EvalSet]:
    """The same sentences in the ids of another student, which may have other pieces."""
    return {key: replace(one, codec=codec_for(config, tokenizer, key[1], markers)) for key, one in sets.items()}
