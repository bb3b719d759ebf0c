"""A run's text, as its student reads it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from transformers import PretrainedConfig, PreTrainedTokenizerBase

from hf_ka.corpus.corpus import Corpus
from hf_ka.corpus.held_out import HeldOut
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.models.codec import Codec


@dataclass(frozen=True)
class Inputs:
    """The sets are by name: a pair, such as en-de, or one of several sets of a pair, such as en-de/news."""

    tokenizer: PreTrainedTokenizerBase
    corpus: Corpus  # the user's training pairs
    dev: dict[str, EvalSet]
    keep: dict[str, EvalSet]
    test: dict[str, EvalSet]
    held_out: HeldOut = field(default_factory=HeldOut)
    protected: Collection[tuple[str, str]] = ()  # the split and name of each set that is held to the model as it came
    taught_pairs: Collection[str] = ()
    widened_corpus: Corpus | None = None  # those, and then replayed or back-translated ones

    @property
    def training_corpus(self) -> Corpus:
        return self.widened_corpus or self.corpus

    @property
    def sets(self) -> dict[str, dict[str, EvalSet]]:
        """By split."""
        return {"dev": self.dev, "keep": self.keep, "test": self.test}

    @property
    def deciding(self) -> list[EvalSet]:
        return [*self.dev.values(), *self.keep.values()]

    def as_read_by(self, config: PretrainedConfig, tokenizer: PreTrainedTokenizerBase) -> "Inputs":
        """With the sets to score in the ids of a student that has other characters."""

        def read(sets: dict[str, EvalSet]) -> dict[str, EvalSet]:
            return {name: replace(one, codec=Codec(config, tokenizer, one.direction)) for name, one in sets.items()}

        return replace(self, dev=read(self.dev), keep=read(self.keep), test=read(self.test))

    def dev_of(self, pair: str) -> dict[str, EvalSet]:
        return {name: dev for name, dev in self.dev.items() if dev.direction.pair == pair}

    def joined_dev(self, pair: str) -> EvalSet:
        """The dev sets of one pair, as one."""
        sets = list(self.dev_of(pair).values())
        sources = [source for dev in sets for source in dev.sources]
        references = [reference for dev in sets for reference in dev.references]
        return EvalSet(sets[0].codec, sources, references)
