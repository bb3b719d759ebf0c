"""Runs of the stage loop for benchmarks.paper, each kept in the work folder under a hash of what it was given."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from benchmarks import small
from benchmarks.cast import STUDENTS, Cast, short
from hf_ka import KATrainingArguments, accumulate
from hf_ka.files import remove
from hf_ka.metrics import bleu_for
from hf_ka.models.directions import Direction
from hf_ka.run import loop

# Dev is decoded at the end of a stage only.
SETTINGS = {"num_train_epochs": 2, "max_tokens": 768, "generation_max_length": 48, "eval_steps": 999}
DEV, TEST = 250, 500
Runs = list[list[dict[str, Any]]]  # by seed, then by student


@dataclass
class Lab:
    cast: Cast

    @property
    def stores(self) -> Path:
        """A store folder serves one run at a time, so each process has its own."""
        return self.cast.work / "stores" / str(os.getpid())

    def _run(self, domain: str, teachers: Sequence[str], folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
        fixed = {"source_lang": "en", "target_lang": "de", "adapt": False, "disable_tqdm": True}
        fixed["store_dir"] = str(self.stores)
        dev, test = (short(self.cast.data, domain, split) for split in ("dev", "test"))
        with mock.patch.object(loop, "write_report"):  # drawing it would take as long as a stage
            history = accumulate(
                self.cast.model(domain, "student"),
                [self.cast.teacher(domain, role) for role in teachers],
                args=KATrainingArguments(str(folder), **fixed, **SETTINGS | settings),
                train_dataset=self.cast.pairs(domain, "student"),
                eval_dataset=dev.take(DEV),
                test_dataset=test.take(TEST),
            ).history
        remove(folder)
        found = history.best.comparisons.get("adapted") or history.best.comparisons.get("previous")
        return {**history.summary(), "p": found["en-de"]["p"] if found else 1.0}

    def runs(self, teachers: Sequence[str], seeds: Sequence[int] = (1,), **settings: Any) -> Runs:
        """The guard is off, as in the paper, unless it is asked for."""

        def one(domain: str, seed: int) -> dict[str, Any]:
            given = {"guard": False, "method": "ckd", "seed": seed} | settings
            key = hashlib.sha256(json.dumps([domain, teachers, given], sort_keys=True).encode()).hexdigest()[:12]
            folder = self.cast.work / "runs" / key
            return small.remembered(folder.with_suffix(".json"), partial(self._run, domain, teachers, folder, given))

        return [[one(domain, seed) for domain in STUDENTS] for seed in seeds]

    def alone(self, domain: str, role: str) -> float:
        """A model's own dev BLEU."""

        def measure() -> float:
            pairs = short(self.cast.data, domain, "dev")[:DEV]["translation"]
            with self.cast.teacher(domain, role).loaded(torch.device("cpu")) as translator:
                outputs = translator.translate(Direction("en", "de"), [pair["en"] for pair in pairs])
            return bleu_for("de").corpus_score(outputs, [[pair["de"] for pair in pairs]]).score

        return small.remembered(self.cast.work / "runs" / f"{domain}-{role}.json", measure)
