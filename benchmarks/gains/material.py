"""The suite's text, and the models that are given or else trained from public data."""

from functools import cached_property
from pathlib import Path

import torch

from benchmarks import small
from benchmarks.cast import Cast, short
from hf_ka import load_parallel
from hf_ka.data import load_monolingual
from hf_ka.models.loading import load_tokenizer

STUDENT_PAIRS = 6000
EQUALS = 4
_PIECES = 2000  # a side
_SHAPE = (128, 384, (2, 2))
_EPOCHS = 30
_RATE = 4e-3


class Material:
    def __init__(self, data: Path, models: Path | None, work: Path) -> None:
        self._data, self._given, self._work = data, models, work

    def pairs(self, corpus: str, split: str, most: int | None = None):
        """`most` takes a seeded sample."""
        if corpus.startswith("short-"):
            domain = corpus.removeprefix("short-")
            return self._small.pairs(domain, "student") if split == "train" else short(self._data, domain, split)
        pairs = load_parallel(self._data / corpus / split, "en", "de")
        return pairs.shuffle(0, keep_in_memory=True).take(most) if most else pairs

    def english(self, most: int) -> list[str]:
        return list(load_monolingual(self._data / "captions/monolingual.en.gz", "en")["text"][:most])

    def german(self, most: int) -> list[str]:
        return [pair["de"] for pair in self._unseen[:most]["translation"]]

    def model(self, name: str) -> str:
        if "/" in name:
            return name
        if name.startswith("small-"):
            _, domain, role = name.split("-")
            return self._small.model(domain, role)
        if self._given and (self._given / name).is_dir():
            return str(self._given / name)
        if not (self._work / name).is_dir():
            self._train(name)
        return str(self._work / name)

    @cached_property
    def _small(self) -> Cast:
        return Cast(self._data, self._work / "small")

    @cached_property
    def _unseen(self):
        """The captions that the student was not trained on."""
        known = {pair["en"] for pair in self.pairs("captions", "student-train")["translation"]}
        everything = self.pairs("captions", "train")
        return everything.filter(lambda row: row["translation"]["en"] not in known, keep_in_memory=True)

    def _train(self, name: str) -> None:
        if name == "captions-student":
            everything = self.pairs("captions", "train")["translation"]
            sides = ([pair[lang] for pair in everything] for lang in ("en", "de"))
            tokenizer = small.marian_tokenizer(*sides, _PIECES, source_lang="en", target_lang="de")
        else:
            tokenizer = load_tokenizer(self.model("captions-student"))

        seed = int(name.removeprefix("equal-")) if name.startswith("equal-") else 0
        model = small.marian_model(tokenizer, *_SHAPE, dropout=0.2)
        torch.manual_seed(seed)
        model = type(model)(model.config)
        small.train_from_nothing(self._work / name, model, tokenizer, {"en-de": self._text_of(name)}, _EPOCHS, _RATE)

    def _text_of(self, name: str):
        if name == "captions-student":
            return self.pairs("captions", "student-train")
        if name == "captions-teacher":
            return self._unseen

        # Four times the student's pairs are a few more than there are, so neighbours share some.
        unseen = self._unseen.shuffle(0, keep_in_memory=True)
        first = (int(name.removeprefix("equal-")) - 1) * (len(unseen) - STUDENT_PAIRS) // (EQUALS - 1)
        return unseen.select(range(first, first + STUDENT_PAIRS))
