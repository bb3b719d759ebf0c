"""`hf-ka inspect`: show how a corpus is read."""

import argparse
import random
import statistics
import sys
from typing import TYPE_CHECKING

from hf_ka.cli.reading import add_reading_arguments, corpus_arguments, read_corpus
from hf_ka.errors import HfKaError

if TYPE_CHECKING:
    from datasets import Dataset

_SAMPLE = 10_000  # rows that are tokenised


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", help="anything that --train takes")
    parser.add_argument("--source-lang", required=True, metavar="LANG")
    parser.add_argument("--target-lang", metavar="LANG", help="leave it out for monolingual text")
    parser.add_argument("--dev", metavar="CORPUS", help="count its sentences that are also in the corpus")
    parser.add_argument("--test", metavar="CORPUS", help="the same for a test set")
    parser.add_argument("--model", help="a Hub id or a folder: show its tokenizer's <unk> rate and lengths")
    parser.add_argument("--show", type=int, default=5, metavar="N", help="how many pairs to print (default: 5)")
    add_reading_arguments(parser)


def _say(label: str, *lines: str) -> None:
    for line in lines:
        # A console in a Windows code page cannot show every script.
        encoding = sys.stdout.encoding or "utf-8"
        print(f"{label:<10} {line}".encode(encoding, "backslashreplace").decode(encoding))
        label = ""


def _sides(dataset: "Dataset", langs: tuple[str, ...]) -> list[list[str]]:
    rows = dataset[:]
    return [rows["text"]] if len(langs) == 1 else [[pair[lang] for pair in rows["translation"]] for lang in langs]


def _show_tokens(name: str, dataset: "Dataset", langs: tuple[str, ...]) -> None:
    from transformers import AutoConfig

    from hf_ka.models.codec import Codec, max_positions
    from hf_ka.models.directions import Direction, UnknownPair, resolve_direction
    from hf_ka.models.loading import load_tokenizer
    from hf_ka.models.locating import locate

    tokenizer = load_tokenizer(name)
    config = AutoConfig.from_pretrained(locate(name), trust_remote_code=False)
    rows = sorted(random.Random(0).sample(range(len(dataset)), min(len(dataset), _SAMPLE)))
    _say("model", name + (f", on a sample of {len(rows):,}" if len(rows) < len(dataset) else ""))
    direction = Direction(langs[0], langs[-1])
    try:
        if len(langs) == 2:
            direction = resolve_direction(config, tokenizer, langs[0], langs[1], check=True)
    except UnknownPair as error:  # the rates matter most for a language that the model lacks
        _say("note", str(error))
    codec, limit = Codec(config, tokenizer, direction), max_positions(config)
    sides = _sides(dataset.select(rows, keep_in_memory=True), langs)
    unknown_ids = [tokenizer.unk_token_id] * 2
    if getattr(tokenizer, "separate_vocabs", False):
        unknown_ids[1] = tokenizer.target_encoder[tokenizer.unk_token]
    encoders = (codec.encode_sources, codec.encode_targets)
    for lang, texts, encode, unknown_id in zip(langs, sides, encoders, unknown_ids, strict=False):
        encoded = encode(texts)
        lengths = sorted(map(len, encoded))
        unknown = [row.count(unknown_id) for row in encoded]
        over = f"; {sum(length > limit for length in lengths):,} over the model's {limit:,}" if limit else ""
        _say(
            lang,
            f"<unk>: {sum(unknown) / max(sum(lengths), 1):.2%} of tokens, "
            f"in {sum(map(bool, unknown)) / len(texts):.2%} of sentences",
            f"tokens: mean {statistics.fmean(lengths):.1f}, median {lengths[len(lengths) // 2]}, "
            f"99th percentile {lengths[len(lengths) * 99 // 100]}, longest {lengths[-1]}{over}",
        )


def run(options: argparse.Namespace) -> int:
    from hf_ka.data.job import Job
    from hf_ka.data.loading import read
    from hf_ka.data.pairs import count_overlap

    langs = (options.source_lang, options.target_lang) if options.target_lang else (options.source_lang,)
    others = {role: spec for role in ("dev", "test") if (spec := getattr(options, role))}
    if others and len(langs) == 1:
        raise HfKaError("--dev and --test are parallel corpora, so give --target-lang too.")
    source, keywords = corpus_arguments(options.corpus, options)
    job = Job(langs, **keywords)
    dataset, report = read(source, job), job.report
    _say("corpus", report.name)
    for what, chosen in report.choices.items():
        _say(what, ", ".join(chosen))
    _say("kept", f"{report.kept:,}")
    _say("dropped", f"{report.dropped:,}", *report.describe(report.drops))
    _say("note", *report.describe(report.remarks), *report.notes)
    for role, spec in others.items():
        other = read_corpus(spec, langs[0], langs[-1], options, role)
        shared = count_overlap(dataset, other, langs[0], langs[-1], role)
        _say(role, f"{len(other):,} pairs, {shared:,} with a source that is also in the corpus")
    if options.model:
        _show_tokens(options.model, dataset, langs)
    if options.show > 0:
        print()
        first = _sides(dataset.select(range(min(options.show, len(dataset)))), langs)
        for number, texts in enumerate(zip(*first, strict=True), 1):
            _say(str(number), *(f"{lang}: {text!r}" for lang, text in zip(langs, texts, strict=True)))
    return 0
