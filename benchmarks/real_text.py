"""Do placeholders come through `hf_ka.translate`, and do lines of several sentences score as single ones do?

    python -m benchmarks.real_text placeholders --data DATA [--corpus software]
    python -m benchmarks.real_text sentences --data DATA [--corpus captions] [--also-unsplit]

DATA/CORPUS holds test.en.gz and test.de.gz. The bare model is run with stock transformers, and placeholders are counted
with a pattern of this file's own, so neither depends on the code that is measured.
"""

import argparse
import gzip
import re
from collections import Counter
from pathlib import Path

import sacrebleu
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import hf_ka

MODEL = "google-t5/t5-small"
PREFIX = "translate English to German: "
SENTENCES_A_LINE = 5
# printf, braces, shell variables, and anything in angle brackets.
PLACEHOLDER = re.compile(r"%(?:\d+\$|\(\w+\))?[-+#0-9.*']*[hlLzjt]*[a-zA-Z%]|\{\w*\}|\$[A-Za-z_]\w*|<[^<>\s][^<>]*>")


def read(path: Path) -> list[str]:
    return gzip.decompress(path.read_bytes()).decode().removesuffix("\n").split("\n")


def bare(sources: list[str]) -> list[str]:
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)
    by_length = sorted(set(sources), key=lambda source: (len(source), source))

    outputs = {}
    for start in range(0, len(by_length), 32):
        batch = by_length[start : start + 32]
        inputs = tokenizer([PREFIX + source for source in batch], return_tensors="pt", padding=True)
        ids = model.generate(**inputs, max_length=max(128, 2 * inputs["input_ids"].shape[1]), num_beams=1)
        texts = tokenizer.batch_decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        outputs.update(zip(batch, texts, strict=True))
    return [outputs[source] for source in sources]


def ours(sources: list[str], split: bool = True) -> list[str]:
    return hf_ka.translate(MODEL, sources, source_lang="en", target_lang="de", split=split)


def joined(lines: list[str]) -> list[str]:
    return [" ".join(lines[start : start + SENTENCES_A_LINE]) for start in range(0, len(lines), SENTENCES_A_LINE)]


def scores(hypotheses: list[str], references: list[str]) -> str:
    bleu = sacrebleu.corpus_bleu(hypotheses, [references]).score
    chrf = sacrebleu.corpus_chrf(hypotheses, [references]).score
    return f"BLEU {bleu:.2f}  chrF {chrf:.2f}"


def placeholders(sources: list[str], references: list[str]) -> None:
    wanted = [Counter(PLACEHOLDER.findall(source)) for source in sources]
    total = sum(counts.total() for counts in wanted)

    for name, translate in (("bare", bare), ("hf_ka.translate", ours)):
        hypotheses = translate(sources)
        found = [Counter(PLACEHOLDER.findall(hypothesis)) for hypothesis in hypotheses]
        kept = sum((one & other).total() for one, other in zip(wanted, found, strict=True))
        print(f"{name:<16} {scores(hypotheses, references)}  kept {kept} of {total} ({kept / total:.1%})", flush=True)


def sentences(sources: list[str], references: list[str], also_unsplit: bool) -> None:
    """All are scored on the joined lines, so that they have the same n-grams to match."""
    references = joined(references)
    print("one to a line, then joined ", scores(joined(ours(sources)), references), flush=True)
    print("five to a line             ", scores(ours(joined(sources)), references), flush=True)
    if also_unsplit:
        print("five to a line, --no-split ", scores(ours(joined(sources), split=False), references))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("question", choices=["placeholders", "sentences"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--corpus")
    parser.add_argument("--also-unsplit", action="store_true")
    options = parser.parse_args()

    default_corpus = "software" if options.question == "placeholders" else "captions"
    folder = options.data / (options.corpus or default_corpus)
    sources, references = read(folder / "test.en.gz"), read(folder / "test.de.gz")

    if options.question == "placeholders":
        placeholders(sources, references)
    else:
        sentences(sources, references, options.also_unsplit)


if __name__ == "__main__":
    main()
