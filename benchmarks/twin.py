"""A twin of captions-teacher: the same shape and the same 23,000 pairs, with a tokenizer of its own (BPE)."""

import random
from pathlib import Path

from benchmarks.small import marian_model, marian_tokenizer, train_from_nothing
from hf_ka import load_parallel


def twin_teacher(data: Path, folder: Path) -> str:
    if folder.is_dir():
        return str(folder)
    everything = load_parallel(data / "captions/train", "en", "de")
    order = list(range(len(everything)))
    random.Random(0).shuffle(order)  # the student has the first 6,000
    pairs = everything.select(order[6000:])
    sides = ([pair[lang] for pair in pairs["translation"]] for lang in ("en", "de"))
    tokenizer = marian_tokenizer(*sides, 2000, "bpe", source_lang="en", target_lang="de")
    model = marian_model(tokenizer, 128, 384, (2, 2), dropout=0.1)
    return train_from_nothing(folder, model, tokenizer, {"en-de": pairs}, epochs=12, rate=2e-3)
