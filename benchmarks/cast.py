"""The students and teachers of benchmarks.paper: very small models with one vocabulary, on short sentences."""

from functools import cache
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset, concatenate_datasets

from benchmarks import small
from benchmarks.recurrent import Recurrent, train_recurrent
from hf_ka import Teacher, load_parallel
from hf_ka.files import atomic
from hf_ka.models.loading import load_model, load_tokenizer, save_model

STUDENTS, ELSEWHERE = ("captions", "software"), ("news", "talks", "everyday")
LONGEST, PIECES = 70, 1000  # characters a side; pieces a side
BASE, BIG = (64, 128, (1, 1)), (96, 192, (1, 1))
# Name: the rows of the domain's training pairs that it sees, its shape, and its epochs.
ROLES = {
    "student": (range(2000), BASE, 80),  # until more epochs no longer raise dev, as in the paper
    "strong": (range(2000, 10000), BASE, 12),
    "second": (range(4000, 12000), BASE, 12),
    "big": (range(2000, 10000), BIG, 8),
    "weak": (range(2000, 2300), BASE, 50),
    "recurrent": (range(2000, 10000), None, 6),
}


@cache
def short(data: Path, domain: str, split: str) -> Dataset:
    pairs = load_parallel(data / domain / split, "en", "de").shuffle(0, keep_in_memory=True)
    rows = [row for row, pair in enumerate(pairs["translation"]) if max(map(len, pair.values())) <= LONGEST]
    return pairs.select(rows, keep_in_memory=True).flatten_indices(keep_in_memory=True)


class Cast:
    def __init__(self, data: Path, work: Path) -> None:
        self.data, self.work = data, work
        if not (work / "tokenizer").is_dir():
            shares = dict.fromkeys(STUDENTS, 9000) | dict.fromkeys(ELSEWHERE, 1000)
            pairs = [p for domain, n in shares.items() for p in short(data, domain, "train")[:n]["translation"]]
            sides = ([pair[lang] for pair in pairs] for lang in ("en", "de"))
            with atomic(work / "tokenizer") as draft:
                small.marian_tokenizer(*sides, PIECES, source_lang="en", target_lang="de").save_pretrained(draft)
        self.tokenizer = load_tokenizer(work / "tokenizer")

    def pairs(self, domain: str, role: str) -> Dataset:
        return short(self.data, domain, "train").select(ROLES[role][0])

    def _marian(self, name: str, pairs: Dataset | None, shape: Any, epochs: int) -> str:
        if not (folder := self.work / name).is_dir():
            model = small.marian_model(self.tokenizer, *shape, dropout=0.1)
            if pairs is None:
                save_model(model, self.tokenizer, folder)
            else:
                small.train_from_nothing(folder, model, self.tokenizer, {"en-de": pairs}, epochs, 6e-3 * 64 / shape[0])
        return str(folder)

    def _recurrent(self, domain: str) -> Recurrent:
        torch.manual_seed(0)
        model, file = Recurrent(len(self.tokenizer), 64), self.work / f"{domain}-recurrent.pt"
        if not file.is_file():
            config = load_model(self.model(domain, "student")).config
            train_recurrent(model, config, self.tokenizer, self.pairs(domain, "recurrent"), ROLES["recurrent"][2])
            with atomic(file) as draft:
                torch.save(model.state_dict(), draft)
        model.load_state_dict(torch.load(file))
        return model

    def model(self, domain: str, role: str) -> Any:
        if role == "out-of-domain":
            mixed = concatenate_datasets([short(self.data, other, "train").take(2000) for other in ELSEWHERE])
            return self._marian(role, mixed, BASE, 10)
        if role == "random":
            return self._marian(role, None, BASE, 0)
        if role == "recurrent":
            return self._recurrent(domain)
        return self._marian(f"{domain}-{role}", self.pairs(domain, role), *ROLES[role][1:])

    def teacher(self, domain: str, role: str) -> Teacher:
        """`malicious X` is X with its outputs shuffled within each batch."""
        honest = role.removeprefix("malicious ")
        return Teacher(self.model(domain, honest), self.tokenizer, name=role, shuffle=honest != role)
