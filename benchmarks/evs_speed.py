"""How fast the surgery counts and selects, and whether counting needs more memory for more text.

Times are CPU seconds on one thread, the best of three.
"""

import argparse
import gzip
import json
import os
import random
import tempfile
import time
import warnings
from pathlib import Path

os.environ["RAYON_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import psutil
import transformers
from datasets import Dataset

from hf_ka.models.loading import load_tokenizer
from hf_ka.tokenization import substitute_vocabulary
from hf_ka.tokenization.segmenters import count_pieces
from hf_ka.tokenization.selection import match, rank_by_counts
from hf_ka.tokenization.tables import Table, read_tables
from hf_ka.tokenization.texts import BATCH

UNION, NEWCOMERS, LANGUAGES = 300_000, 50_000, 10


def read(path):
    return [line.strip() for line in gzip.decompress(path.read_bytes()).decode().removesuffix("\n").split("\n")]


def seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def small_model(rows):
    shape = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 1}
    return transformers.T5ForConditionalGeneration(transformers.T5Config(vocab_size=rows, **shape))


def peak_memory(segmenter, batches, copies):
    """The process's largest resident size in MB. Each copy of the corpus has words of its own, to fill any cache."""
    process, sizes = psutil.Process(), []

    def stream():
        for copy in range(copies):
            for batch in batches:
                yield [line.replace(" ", f"{copy} ", 3) for line in batch]
                sizes.append(process.memory_info().rss)

    count_pieces(segmenter, stream())
    return max(sizes) / 1e6


def counting(name, lines):
    tokenizer = load_tokenizer(name)
    segmenter = next(iter(read_tables(small_model(8), tokenizer)[0].segmenters.values()))
    batches = [lines[start : start + BATCH] for start in range(0, len(lines), BATCH)]
    once, tenfold = peak_memory(segmenter, batches, 1), peak_memory(segmenter, batches, 10)
    stock = seconds(lambda: [len(tokenizer(batch, return_attention_mask=False, verbose=False)) for batch in batches])
    ours = seconds(lambda: count_pieces(segmenter, batches))
    print(f"{name}: counting {ours:.2f} s, batch encoding {stock:.2f} s, ratio {ours / stock:.2f}")
    print(f"{name}: {once:.0f} MB at {len(lines):,} lines, {tenfold:.0f} MB at ten times as many", flush=True)


def made_up_pieces(count, draw, taken=()):
    pieces = set()
    while len(pieces) < count:
        piece = "".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=draw.randint(3, 10)))
        if piece not in taken:
            pieces.add(piece)
    return sorted(pieces)


def selecting():
    draw = random.Random(0)
    pieces = made_up_pieces(UNION, draw)
    draw.shuffle(pieces)
    table = Table({piece: index for index, piece in enumerate(pieces[NEWCOMERS:])}, {}, set())
    counts = [{p: int(draw.paretovariate(1)) for p in draw.sample(pieces, UNION // 5)} for _ in range(LANGUAGES)]
    scores = {piece: draw.random() for piece in table.ids}
    took = seconds(lambda: match(table, [], rank_by_counts(counts, scores, by_entropy=True), []))
    print(f"Eq. 4 and selection, {UNION:,} pieces in {LANGUAGES} languages: {took:.1f} s")


def whole_surgery(data):
    """t5-small's tokenizer, padded with made-up pieces until the union is as large, gains Russian from NTREX."""
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = load_tokenizer("google-t5/t5-small")
        tokenizer.save_pretrained(folder)
        path = Path(folder, "tokenizer.json")
        state = json.loads(path.read_text(encoding="utf-8"))
        padding = made_up_pieces(UNION - 4000 - len(tokenizer), random.Random(0), tokenizer.get_vocab())
        state["model"]["vocab"] += [[piece, -16.0] for piece in padding]
        path.write_text(json.dumps(state), encoding="utf-8")
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    lines = {lang: read(data / f"ntrex/news.{lang}.gz")[:1500] for lang in ("en", "de", "ru")}
    old, new = (
        {f"en-{t}": Dataset.from_dict({"translation": [{"en": lines["en"][i], t: lines[t][i]} for i in range(1500)]})}
        for t in ("de", "ru")
    )
    took = seconds(lambda: substitute_vocabulary(small_model(len(tokenizer)), tokenizer, old=old, new=new), 1)
    print(f"the whole default surgery on {len(tokenizer):,} pieces: {took:.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds news/ and ntrex/")
    parser.add_argument("--tokenizers", nargs="+", default=["google-t5/t5-small", "facebook/bart-large-cnn"])
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")
    lines = read(options.data / "news/train.en.gz")[:10_000]
    for name in options.tokenizers:
        counting(name, lines)
    selecting()
    whole_surgery(options.data)


if __name__ == "__main__":
    main()
