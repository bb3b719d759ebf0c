"""Read and check everything that a run is given, before any long work starts."""

import copy
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from datasets import Dataset

from hf_ka.data.pairs import corpus_digest, count_overlap, hold_out
from hf_ka.errors import HfKaError
from hf_ka.history.history import History
from hf_ka.languages import split_pair
from hf_ka.metrics import bleu_for, quality_name
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.trainers.arguments import KATrainingArguments
from hf_ka.trainers.corpus import Corpus, build_corpus, by_pair, is_tokenised, student_codecs
from hf_ka.trainers.scoring import EvalSet, length_limit
from hf_ka.trainers.teacher import Teacher


@dataclass(frozen=True)
class Splits:
    """Text by pair."""

    train: dict[str, Dataset]
    dev: dict[str, Dataset]
    test: dict[str, Dataset]

    def digests(self) -> dict[str, dict[str, str]]:
        named = {"training data": self.train, "dev data": self.dev, "test data": self.test}
        return {
            name: {p: corpus_digest(text, *split_pair(p)) for p, text in split.items()} for name, split in named.items()
        }


def read_splits(args: KATrainingArguments, train: Any, dev: Any, test: Any) -> Splits:
    """A pair without a dev set gets one, held out from its training data."""
    if any(map(is_tokenised, (train, dev, test))):
        raise HfKaError("The stage loop scores text, so give it untokenised corpora. KATrainer takes tokenised ones.")
    trains = by_pair(train, args)

    def read(data: Any, name: str) -> dict[str, Dataset]:
        if data is None:
            return {}
        lone = len(trains) == 1 and args.source_lang is None and type(data) is not dict
        texts = by_pair({next(iter(trains)): data} if lone else data, args)
        for pair, text in texts.items():
            bleu_for(split_pair(pair)[1])
            if pair in trains:
                count_overlap(trains[pair], text, *split_pair(pair), name)
        return texts

    devs, tests = read(dev, "dev"), read(test, "test")
    for pair in [pair for pair in trains if pair not in devs]:
        trains[pair], devs[pair] = hold_out(trains[pair], args.seed, split_pair(pair)[0])
    return Splits(trains, devs, tests)


@dataclass(frozen=True)
class Inputs:
    """The splits as one student reads them."""

    splits: Splits
    tokenizer: Any
    corpus: Corpus
    dev: dict[str, EvalSet]
    test: dict[str, EvalSet]

    @classmethod
    def of(cls, splits: Splits, config: Any, tokenizer: Any, args: KATrainingArguments) -> "Inputs":
        codecs = student_codecs(config, tokenizer, list(splits.dev | splits.test), args)
        dev, test = (
            {pair: EvalSet.of(codecs[pair], text) for pair, text in s.items()} for s in (splits.dev, splits.test)
        )
        return cls(splits, tokenizer, build_corpus(splits.train, config, tokenizer, args), dev, test)

    def history(self, kind: str, model: Any, args: KATrainingArguments) -> History:
        """The frame of a new run. The length limit comes from dev alone."""
        limit = length_limit(model, self.dev, args.generation_max_length)
        return History(
            kind,
            directions={pair: asdict(one.codec.direction) for pair, one in (self.dev | self.test).items()},
            metric=quality_name(args.metric),
            decoding={"num_beams": args.generation_num_beams or 1, "max_length": limit},
            setup={
                **self.splits.digests(),
                "settings": {**args.decisive_settings(), "metric": quality_name(args.metric)},
            },
        )


def read_inputs(model: Any, tokenizer: Any, args: KATrainingArguments, train: Any, dev: Any, test: Any) -> Inputs:
    return Inputs.of(read_splits(args, train, dev, test), model.config, tokenizer, args)


def load_student(student: Any, tokenizer: Any, args: KATrainingArguments) -> tuple[Any, Any]:
    """A plain float32 model of our own; the caller's is never changed. LoRA adapters are merged in."""
    model, tokenizer = model_and_tokenizer(student, tokenizer, args.trust_remote_code)
    if model is student:
        model = copy.deepcopy(model)
    if hasattr(model, "merge_and_unload"):
        model = model.merge_and_unload()
    if not model.config.is_encoder_decoder:
        raise HfKaError(
            f"The student is a {model.config.model_type} model. Use an encoder-decoder, such as Marian or T5."
        )
    return model.float().eval(), tokenizer


def teacher_list(teachers: Any, args: KATrainingArguments) -> list[Teacher]:
    """One teacher or several, each a name, a model, a `Teacher`, or a mapping of a `Teacher`'s arguments."""
    one = isinstance(teachers, str | os.PathLike | Teacher | Mapping) or hasattr(teachers, "state_dict")
    given = [] if teachers is None else [teachers] if one else list(teachers)
    return [Teacher.of(teacher, args.trust_remote_code) for teacher in given]
