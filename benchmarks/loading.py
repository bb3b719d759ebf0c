"""Time and peak memory of `load_parallel` on 200,000 and 2,000,000 pairs, each in a process of its own.

    python benchmarks/loading.py [--format aligned|tsv|csv|jsonl|tmx] [--pairs 200000 2000000]

The pairs are seeded random words, 22 to a side on average, about the length of news sentences. The time leaves
out imports; the memory includes them. Needs Linux or macOS.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

UNIT = '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>\n'
# The start of the file, one pair, and the end.
LAYOUTS = {
    "tsv": ("", "{}\t{}\n", ""),
    "csv": ("en,de\n", '"{}","{}"\n', ""),
    "jsonl": ("", '{{"translation": {{"en": "{}", "de": "{}"}}}}\n', ""),
    "tmx": ("<tmx><body>\n", UNIT, "</body></tmx>\n"),
}


def sentences(count: int, letters: str) -> Iterator[str]:
    rng = random.Random(letters)
    words = ["".join(rng.choices(letters, k=rng.randint(2, 8))) for _ in range(5000)]
    phrases = [" ".join(rng.choices(words, k=rng.randint(2, 19))) for _ in range(20_000)]
    return (f"{rng.choice(phrases)} {number} {rng.choice(phrases)}." for number in range(count))


def write_corpus(prefix: Path, count: int, kind: str) -> Path:
    sides = {"en": sentences(count, "etaoinshrdlu"), "de": sentences(count, "enisratdhulcgmü")}
    if kind == "aligned":
        for lang, lines in sides.items():
            with open(prefix.with_suffix(f".{lang}"), "w", encoding="utf-8") as file:
                file.writelines(line + "\n" for line in lines)
        return prefix

    start, pair, end = LAYOUTS[kind]
    path = prefix.with_suffix(f".{kind}")
    with open(path, "w", encoding="utf-8") as file:
        file.write(start)
        file.writelines(map(pair.format, *sides.values()))
        file.write(end)
    return path


def measure(source: str) -> None:
    from hf_ka.data import load_parallel

    start = time.perf_counter()
    dataset = load_parallel(source, "en", "de")
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({"pairs": len(dataset), "seconds": seconds, "peak": peak, "size": dataset.data.nbytes}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--format", choices=["aligned", *LAYOUTS], default="aligned")
    parser.add_argument("--pairs", type=int, nargs="+", default=[200_000, 2_000_000])
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(options.measure)
        return

    print(f"{'pairs':>10} {'Arrow MB':>9} {'peak RSS MB':>12} {'seconds':>8} {'time ratio':>11}")
    first = None
    for count in options.pairs:
        with tempfile.TemporaryDirectory() as folder:
            source = write_corpus(Path(folder) / "train", count, options.format)
            command = [sys.executable, __file__, "--measure", str(source)]
            result = json.loads(subprocess.check_output(command, env={**os.environ, "HF_DATASETS_CACHE": folder}))
        if result["pairs"] != count:
            raise SystemExit(f"{count:,} pairs were written and {result['pairs']:,} read.")

        first = first or result["seconds"]
        print(
            f"{count:>10,} {result['size'] / 1e6:>9.0f} {result['peak'] / 1e6:>12.0f} "
            f"{result['seconds']:>8.2f} {result['seconds'] / first:>11.1f}"
        )


if __name__ == "__main__":
    main()
