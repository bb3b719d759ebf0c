"""What substituting five languages into t5-small costs the old ones and saves the new ones.

The surgery sees the first 1,500 NTREX lines and is measured on the last 497 and on news/test. With --tune it sees
1,200 lines and is measured on the next 300, BLEU included: make every design choice there.
"""

import argparse
import gzip
import json
import random
import tempfile
from pathlib import Path
from statistics import fmean

import sacrebleu
import torch
from datasets import Dataset
from transformers import Adafactor, AutoTokenizer

from hf_ka.models.codec import Codec
from hf_ka.models.decoding import translate
from hf_ka.models.directions import resolve_direction
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.tokenization import substitute_vocabulary
from hf_ka.tokenization.request import INITS
from hf_ka.tokenization.respelling import forward, min_cost

MODEL = "google-t5/t5-small"
OLD, NEW = ("en", "de", "fr", "ro"), ("ru", "ta", "km", "ja", "pl")
MORE = ("is", "ps", "ha")  # the rest of NTREX's twelve
STEPS, BATCH = 30, 4


def read(path):
    return [line.strip() for line in gzip.decompress(path.read_bytes()).decode().removesuffix("\n").split("\n")]


def surgery(model, tokenizer, train, *, with_old=True, languages=NEW, **options):
    def corpus(lang):
        return Dataset.from_dict(
            {"translation": [{"en": s, lang: t} for s, t in zip(train["en"], train[lang], strict=True)]}
        )

    old = {f"en-{lang}": corpus(lang) for lang in OLD[1:]} if with_old else None
    new = {f"en-{lang}": corpus(lang) for lang in languages}
    return substitute_vocabulary(model, tokenizer, old=old, new=new, **options)


def pooled(lines, languages):
    return [line for lang in languages for line in lines[lang]]


def segmentation(before, after, held_out):
    """Lengths include </s>. A sentence is unchanged only if its ids and the pieces they stand for are."""
    old, new = pooled(held_out, OLD), after(pooled(held_out, NEW))["input_ids"]
    same = sum(
        a == b and before.convert_ids_to_tokens(a) == after.convert_ids_to_tokens(b)
        for a, b in zip(before(old)["input_ids"], after(old)["input_ids"], strict=True)
    )
    tokens = sum(map(len, new))
    return same / len(old), tokens / len(new), sum(row.count(after.unk_token_id) for row in new) / tokens


def distance_from_minimum(tokenizer, lines):
    """Tokens a sentence: the saved tokenizer's, and those of each respelling run over whole words."""
    vocabulary, rows = tokenizer.get_vocab(), tokenizer(lines, add_special_tokens=False)["input_ids"]
    rows = [tokenizer.convert_ids_to_tokens(row) for row in rows if tokenizer.unk_token_id not in row]
    words = [word for row in rows for word in "".join(row).replace("▁", " ▁").split()]
    respelled = [sum(len(spell(word, vocabulary)) for word in words) for spell in (min_cost, forward)]
    return [total / len(rows) for total in (sum(map(len, rows)), *respelled)]


def codec(model, tokenizer, target):
    return Codec(model.config, tokenizer, resolve_direction(model.config, tokenizer, "en", target))


class IdCodec(Codec):
    """Leaves outputs as ids, which show whether they hold an evicted piece."""

    def decode_targets(self, rows):
        return [list(row) for row in rows]


def german_ids(model, tokenizer, sources):
    direction = codec(model, tokenizer, "de").direction
    return translate(model, IdCodec(model.config, tokenizer, direction), sources).texts


def outputs_before(model, tokenizer, sources, split, cache):
    cached = json.loads(cache.read_text()) if cache and cache.exists() else {}
    if split not in cached:
        cached[split] = german_ids(model, tokenizer, sources)
        if cache:
            cache.write_text(json.dumps(cached))
    return cached[split]


def outputs_after(model, before, after, sources, old_outputs):
    """Greedy search writes no new piece where it wrote a kept one, so only the other sentences are decoded again."""
    kept = after.get_vocab()
    rows = [
        row
        for row, (source, output) in enumerate(zip(sources, old_outputs, strict=True))
        if before.tokenize(source) != after.tokenize(source)
        or not all(piece in kept for piece in before.convert_ids_to_tokens(output))
    ]
    print(f"{len(rows)} of {len(sources)} sentences are decoded again")
    again = dict(zip(rows, german_ids(model, after, [sources[row] for row in rows]), strict=True))
    return [again.get(row, output) for row, output in enumerate(old_outputs)]


def bleu(model, tokenizer, outputs, references):
    return sacrebleu.corpus_bleu(codec(model, tokenizer, "de").decode_targets(outputs), [references]).score


def headline(model, tokenizer, train, held_out, options):
    new_model, new_tokenizer, report = surgery(model, tokenizer, train, max_swaps=options.max_swaps)
    print(report, end="\n\n")
    same, length, unk = segmentation(tokenizer, new_tokenizer, held_out)
    for name, languages in (("old", OLD), ("new", NEW)):
        stock, fewest, greedy = distance_from_minimum(new_tokenizer, pooled(held_out, languages))
        print(f"{name} languages, tokens a sentence: saved {stock:.2f}, minimum {fewest:.2f}, forward {greedy:.2f}")
    split = "the tuning lines" if options.tune else "news/test"
    sources, references = (
        held_out[lang] if options.tune else read(options.data / f"news/test.{lang}.gz") for lang in ("en", "de")
    )
    old_outputs = outputs_before(model, tokenizer, sources, split, options.cache)
    new_outputs = outputs_after(new_model, tokenizer, new_tokenizer, sources, old_outputs)
    before, after = (
        bleu(model, tokenizer, old_outputs, references),
        bleu(new_model, new_tokenizer, new_outputs, references),
    )
    sizes = [(len(t), len(m.shared.weight)) for m, t in ((model, tokenizer), (new_model, new_tokenizer))]
    print(f"pieces and rows: {sizes[0]} -> {sizes[1]}")
    print(f"old sentences that keep their ids: {same:.1%}")
    print(f"tokens a new sentence: {length:.1f}")
    print(f"<unk> in new languages: {unk:.3%}")
    print(f"en-de BLEU on {split}: {before:.2f} -> {after:.2f}")


def trade(model, tokenizer, train, held_out, options):
    print("| Setting | Added | Old sentences unchanged | Tokens a new sentence | `<unk>` |\n|---|---|---|---|---|")
    for setting in ({"max_swaps": 2500}, {"max_swaps": 7000}, {"with_old": False}, {"strategy": "entropy"}):
        _, new_tokenizer, report = surgery(model, tokenizer, train, **setting)
        same, length, unk = segmentation(tokenizer, new_tokenizer, held_out)
        print(f"| {setting} | {report.added:,} | {same:.1%} | {length:.1f} | {unk:.2%} |", flush=True)


def round_trip(model, tokenizer, train, held_out, options):
    """The report's figures for all twelve languages, beside what a stock reload makes of the held-out lines."""
    with tempfile.TemporaryDirectory() as folder:
        report = surgery(model, tokenizer, train, languages=NEW + MORE, output_dir=f"{folder}/model")[2]
        reloaded = AutoTokenizer.from_pretrained(f"{folder}/model")
    print(*report.notes, sep="\n")

    print("| Language | Come back before | After | Held out | Same ids | Held out |\n|---|---|---|---|---|---|")
    for row in report.languages:
        lines = held_out[row.language]
        ids = reloaded(lines)["input_ids"]
        decoded = reloaded.batch_decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        exact = fmean(line == text for line, text in zip(lines, decoded, strict=True))
        same = fmean(tokenizer.tokenize(line) == reloaded.tokenize(line) for line in lines)
        figures = (row.round_trip_before, row.round_trip_after, exact, row.unchanged, same)
        print(f"| {row.language} |", " | ".join(f"{figure:.0%}" for figure in figures), "|")


def loss(model, tokenizer, lang, sources, targets):
    prefix = codec(model, tokenizer, lang).direction.prefix
    batch = tokenizer([prefix + line for line in sources], text_target=targets, padding=True, return_tensors="pt")
    batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
    return model(**batch).loss


@torch.no_grad()
def held_out_loss(model, tokenizer, held_out, languages):
    losses = [loss(model, tokenizer, lang, held_out["en"][::20], held_out[lang][::20]) for lang in languages]
    return float(sum(losses) / len(losses))


def initialisation(model, tokenizer, train, held_out, options):
    print(f"| `init` | German loss | New-language loss | After {STEPS} steps |\n|---|---|---|---|")
    print(f"| no surgery | {held_out_loss(model, tokenizer, held_out, ['de']):.2f} | | |")
    short = [row for row, line in enumerate(train["en"]) if len(line.split()) <= 15]
    for init in INITS:
        student, pieces, _ = surgery(model, tokenizer, train, init=init, hold_back=False)
        figures = [held_out_loss(student, pieces, held_out, languages) for languages in (["de"], NEW)]
        # T5's own optimiser. It scales its steps to the embeddings, whose entries are near 20.
        optimiser, draws = Adafactor(student.parameters(), lr=1e-2, relative_step=False), random.Random(0)
        for step in range(STEPS):
            lang, rows = NEW[step % len(NEW)], draws.sample(short, BATCH)
            loss(student, pieces, lang, *([train[side][row] for row in rows] for side in ("en", lang))).backward()
            optimiser.step()
            optimiser.zero_grad()
        figures.append(held_out_loss(student, pieces, held_out, NEW))
        print(f"| {init} |", " | ".join(f"{figure:.2f}" for figure in figures), "|", flush=True)


def main():
    parts = {"headline": headline, "trade": trade, "init": initialisation, "round-trip": round_trip}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, default="headline")
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds ntrex/ and news/")
    parser.add_argument("--tune", action="store_true", help="leave the held-out lines and news/test unread")
    parser.add_argument("--max-swaps", type=int, help="of the headline, in the place of the default rule")
    parser.add_argument("--cache", type=Path, help="a file that keeps the outputs of the unchanged model between runs")
    options = parser.parse_args()
    lines = {lang: read(options.data / "ntrex" / f"news.{lang}.gz") for lang in OLD + NEW + MORE}
    cut, end = (1200, 1500) if options.tune else (1500, None)
    train, held_out = ({lang: lines[lang][span] for lang in lines} for span in (slice(cut), slice(cut, end)))
    parts[options.part](*model_and_tokenizer(MODEL), train, held_out, options)


if __name__ == "__main__":
    main()
