"""A model's scores on dev or test sets, as values that can also be read by key: `scores.bleu` or `scores["bleu"]`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from statistics import fmean
from typing import Self, cast

from hf_ka.files import JsonObject
from hf_ka.history.records import TermCount


@dataclass(frozen=True, eq=False)
class _Record(dict[str, object]):
    """A dataclass that is a dict of its fields too, as transformers' model outputs are. So JSON can write it."""

    def __post_init__(self) -> None:
        self.update({item.name: getattr(self, item.name) for item in fields(self)})

    @classmethod
    def _of_known_keys(cls, record: Mapping[str, object]) -> Self:
        """A later release may add keys without raising the format's version."""
        return cls(**{item.name: record[item.name] for item in fields(cls) if item.name in record})


@dataclass(frozen=True, eq=False)
class SetScores(_Record):
    """On one set of sentences."""

    score: float  # Q, the metric that decides
    bleu: float
    bleu_signature: str
    chrf: float
    chrf_signature: str
    sentences: int
    at_limit: int = 0  # outputs that reached the length limit
    truncated: int = 0  # sources that were cut to the model's positions
    terms: TermCount | None = None  # with a glossary

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.terms is None:  # as in history.json
            del self["terms"]

    def of_metric(self, name: str) -> float:
        """`name` is score, bleu or chrf."""
        return {"score": self.score, "bleu": self.bleu, "chrf": self.chrf}[name]


@dataclass(frozen=True, eq=False)
class Scores(_Record):
    """The means over several sets, and each set's own under `pairs`."""

    score: float
    bleu: float
    chrf: float
    pairs: dict[str, SetScores]

    @classmethod
    def mean_of(cls, pairs: dict[str, SetScores]) -> "Scores":
        return cls(
            score=fmean(one.score for one in pairs.values()),
            bleu=fmean(one.bleu for one in pairs.values()),
            chrf=fmean(one.chrf for one in pairs.values()),
            pairs=pairs,
        )

    @classmethod
    def from_dict(cls, record: JsonObject) -> "Scores":
        stored = cast(dict[str, JsonObject], record["pairs"])
        pairs = {name: SetScores._of_known_keys(one) for name, one in stored.items()}
        return cls._of_known_keys({**record, "pairs": pairs})

    def by_set(self) -> dict[str, float]:
        """Q on each set."""
        return {name: one.score for name, one in self.pairs.items()}


@dataclass(frozen=True, eq=False)
class ControlScores(_Record):
    """Of a stage's control: the same training without the teacher."""

    dev: Scores
    test: Scores | None
    steps: int

    def scores_on(self, split: str) -> Scores | None:
        return {"dev": self.dev, "test": self.test}.get(split)

    @classmethod
    def from_dict(cls, record: JsonObject) -> "ControlScores":
        dev, test = cast(JsonObject, record["dev"]), cast(JsonObject | None, record["test"])
        return cls(Scores.from_dict(dev), Scores.from_dict(test) if test else None, cast(int, record["steps"]))
