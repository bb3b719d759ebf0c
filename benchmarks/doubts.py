"""Does low confidence find the worst lines, are good translations left in peace, and what does checking cost?

python -m benchmarks.doubts ranking --data DATA      # against ranking by length and by mean log-probability
python -m benchmarks.doubts references --data DATA   # the share of human translations that would get a reason
python -m benchmarks.doubts cost --data DATA         # CPU time, against the model's search alone

DATA holds news, software and terms, each with SPLIT.en.gz and SPLIT.de.gz.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import sacrebleu
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import hf_ka
from benchmarks.real_text import MODEL, PREFIX, read
from hf_ka.models import decoding
from hf_ka.models.codec import codec_for
from hf_ka.translation.checks import check
from hf_ka.translation.sentences import lay_out
from hf_ka.translation.translator import TextTranslator, load_on_device

CORPORA = ("news", "software", "terms")


def corpora(options: argparse.Namespace) -> Iterator[tuple[str, list[str], list[str]]]:
    for name in options.corpus or CORPORA:
        files = (options.data / name / f"{options.split}.{lang}.gz" for lang in ("en", "de"))
        sources, references = (read(file)[: options.lines] for file in files)
        yield name, sources, references


@torch.inference_mode()
def mean_log_probabilities(sources: list[str], translations: list[str]) -> list[float]:
    """Of each translation's tokens, by stock transformers."""
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)
    means = {}
    by_length = sorted(range(len(sources)), key=lambda row: len(sources[row]))
    for start in range(0, len(sources), 16):
        rows = by_length[start : start + 16]
        prefixed, targets = [PREFIX + sources[row] for row in rows], [translations[row] for row in rows]
        batch = tokenizer(prefixed, text_target=targets, padding=True, return_tensors="pt")
        chosen = model(**batch).logits.log_softmax(2).gather(2, batch["labels"][..., None])[..., 0]
        is_token = batch["labels"] != tokenizer.pad_token_id
        means.update(zip(rows, ((chosen * is_token).sum(1) / is_token.sum(1)).tolist(), strict=True))
    return [means[row] for row in range(len(sources))]


def lowest(values: Sequence[float], share: float) -> set[int]:
    return set(sorted(range(len(values)), key=values.__getitem__)[: round(share * len(values))])


def ranking(options: argparse.Namespace) -> None:
    """How much of the worst tenth by chrF is in the fifth that each ranking puts first. Chance gives 20%."""
    for name, sources, references in corpora(options):
        records = []
        translations = hf_ka.translate(MODEL, sources, source_lang="en", target_lang="de", doubts=records)
        pairs = zip(translations, references, strict=True)
        worst = lowest([sacrebleu.sentence_chrf(one, [reference]).score for one, reference in pairs], 0.1)

        rankings = {
            "confidence": [record["confidence"] for record in records],
            "shortest": [len(source) for source in sources],
            "longest": [-len(source) for source in sources],
            "log-probability": mean_log_probabilities(sources, translations),
        }
        found = [f"{title} {len(lowest(values, 0.2) & worst) / len(worst):.0%}" for title, values in rankings.items()]
        doubted = sum(bool(record["reasons"]) for record in records)
        print(f"{name}: of the worst {len(worst)} lines, {', '.join(found)}; {doubted} lines have a reason", flush=True)


def references(options: argparse.Namespace) -> None:
    """By the checks that read a finished translation. The other reasons tell what happened while it was made."""
    for name, sources, targets in corpora(options):
        doubts = [check(source, target, "en", "de") for source, target in zip(sources, targets, strict=True)]
        kinds = Counter(doubt.problem.name.lower() for own in doubts for doubt in own)
        doubted = sum(map(bool, doubts))
        print(f"{name}: {doubted} of {len(doubts)} ({doubted / len(doubts):.1%}) get a reason: {dict(kinds)}")


def cost(options: argparse.Namespace) -> None:
    """The two take turns, block by block. The search alone gets its sentences split for free, and checks nothing."""
    model, tokenizer = load_on_device(MODEL)
    codec = codec_for(model.config, tokenizer, "en-de")
    translator = TextTranslator(model, codec)
    decoding.translate(model, codec, ["The first call is slower."])

    for name, sources, _ in corpora(options):
        alone = whole = 0.0
        for start in range(0, len(sources), translator.block_size):
            block = sources[start : start + translator.block_size]
            sentences = [one for line in block for one in lay_out(line, "en", fits=bool).sentences]
            started = time.process_time()
            decoding.translate(model, codec, sentences)
            between = time.process_time()
            translator.translate(block)
            alone += between - started
            whole += time.process_time() - between
        print(f"{name}: the search alone {alone:.1f} s, translate {whole:.1f} s ({whole / alone - 1:+.0%})", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (ranking, references, cost)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--corpus", action="append", help="May be repeated. Default: news, software and terms.")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--lines", type=int, help="Use only the first so many.")
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
