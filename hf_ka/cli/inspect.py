"""`hf-ka inspect`: show how a corpus is read."""

import argparse
import random
import statistics
import sys
from typing import TYPE_CHECKING

from hf_ka.cli.reading import CorpusSpec, add_reading_arguments, job_for, read_corpus
from hf_ka.errors import HfKaError
from hf_ka.terminal import printable

if TYPE_CHECKING:
    from datasets import Dataset
    from transformers import PreTrainedConfig, PreTrainedTokenizerBase

    from hf_ka.data.report import Report
    from hf_ka.models.directions import Direction

_SAMPLE_ROWS = 10_000  # that are tokenised

_DESCRIPTION = """\
Show how a corpus is read: what is kept, what is dropped and why, and its first
pairs.

example:
  hf-ka inspect data/train --source-lang en --target-lang de"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CORPUS --source-lang LANG [FLAGS]"
    parser.description = _DESCRIPTION

    main = parser.add_argument_group("main flags")
    main.add_argument("corpus", metavar="CORPUS", help="Such as data/train, for data/train.en and data/train.de.")
    main.add_argument("--source-lang", required=True, metavar="LANG", help="The source language, such as en.")
    main.add_argument(
        "--target-lang", metavar="LANG", help="The target language, such as de. Leave it out for text in one language."
    )
    main.add_argument("--show", type=int, default=5, metavar="N", help="How many pairs to print. Default: 5.")

    checks = parser.add_argument_group("further checks")
    checks.add_argument("--dev", metavar="CORPUS", help="A dev set: count its sources that are also in the corpus.")
    checks.add_argument("--test", metavar="CORPUS", help="The same for a test set.")
    checks.add_argument(
        "--model",
        help="A Hub id or a folder: show what a run would clean away, how much of the text its tokenizer cannot spell, "
        "and the lengths in tokens.",
    )

    add_reading_arguments(parser)


def run(options: argparse.Namespace) -> int:
    from hf_ka.data.loading import read

    if (options.dev or options.test) and not options.target_lang:
        raise HfKaError("--dev and --test are parallel corpora, so give --target-lang too.")

    langs = (options.source_lang, options.target_lang) if options.target_lang else (options.source_lang,)
    corpus = CorpusSpec.parse(options.corpus)
    job = job_for(corpus, langs, options)
    job.for_a_run = bool(options.model)
    dataset = read(corpus.source, job)

    _show_report(job.report)
    if options.dev:
        _show_overlap(dataset, options.dev, "dev", options)
    if options.test:
        _show_overlap(dataset, options.test, "test", options)
    if options.model and options.target_lang:
        _show_dirt(options.model, dataset, *langs)
    if options.model:
        _show_tokens(options.model, dataset, langs)
    if options.show > 0:
        _show_first_rows(dataset, langs, options.show)
    return 0


def _show(label: str, *lines: str) -> None:
    """Print lines in a column, with the label beside the first."""
    # A console in a Windows code page cannot show every script.
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        text = printable(f"{label:<10} {line}")
        print(text.encode(encoding, "backslashreplace").decode(encoding))
        label = ""


def _show_report(report: "Report") -> None:
    _show("corpus", report.name)
    for what, chosen in report.choices.items():
        _show(what, ", ".join(chosen))
    _show("kept", f"{report.kept:,}")
    _show("dropped", f"{report.dropped:,}", *report.describe(report.drops))
    _show("note", *report.describe(report.remarks), *report.notes)


def _show_overlap(dataset: "Dataset", spec: str, role: str, options: argparse.Namespace) -> None:
    from hf_ka.data.pairs import count_overlap

    other = read_corpus(spec, options.source_lang, options.target_lang, options, role)
    shared = count_overlap(dataset, other, options.source_lang, options.target_lang, role)
    _show(role, f"{len(other):,} pairs, {shared:,} with a source that is also in the corpus")


def _show_first_rows(dataset: "Dataset", langs: tuple[str, ...], count: int) -> None:
    first_rows = dataset.select(range(min(count, len(dataset))))
    sides = [_texts(first_rows, lang) for lang in langs]

    print()
    for number, texts in enumerate(zip(*sides, strict=True), 1):
        lines = [f"{lang}: {text!r}" for lang, text in zip(langs, texts, strict=True)]
        _show(str(number), *lines)


def _texts(dataset: "Dataset", lang: str) -> list[str]:
    columns = dataset[:]
    if "text" in columns:
        return columns["text"]
    return [pair[lang] for pair in columns["translation"]]


def _show_dirt(model_name: str, dataset: "Dataset", source_lang: str, target_lang: str) -> None:
    from hf_ka.data.pairs import PairList
    from hf_ka.languages import pair_name
    from hf_ka.pairs.cleaning import find_dirt
    from hf_ka.pairs.misaligned import source_use_for
    from hf_ka.run.dirt import account_of, dropped_pairs, examples_of, is_most, remedy_for
    from hf_ka.translation.translator import load_on_device

    pair = pair_name(source_lang, target_lang)
    try:
        source_use = source_use_for(*load_on_device(model_name), pair)
    except HfKaError as error:  # a tokenizer and a config are enough for the rest
        _show("note", f"Cleaning goes by its rules alone. {error}")
        source_use = None

    rows = PairList(dataset, source_lang, target_lang)
    dropped = dropped_pairs(pair, dataset, rows, find_dirt(rows, (source_lang, target_lang), source_use))
    if not dropped:
        _show("cleaning", "A run would drop nothing.")
        return

    examples = [
        f"{one['reason']}, line {one['line']}: {one['source']!r} / {one['target']!r}" for one in examples_of(dropped)
    ]
    _show("cleaning", f"A run would drop {len(dropped):,} of {len(rows):,}: {account_of(dropped)}", *examples)
    if is_most(dropped, len(rows)):
        _show("note", f"That is most of it, so a run would stop. {remedy_for(dropped)}")


def _show_tokens(model: str, dataset: "Dataset", langs: tuple[str, ...]) -> None:
    from transformers import AutoConfig

    from hf_ka.models.codec import Codec, max_positions
    from hf_ka.models.loading import load_tokenizer
    from hf_ka.models.locating import locate

    tokenizer = load_tokenizer(model)
    config = AutoConfig.from_pretrained(locate(model), trust_remote_code=False)

    rows = random.Random(0).sample(range(len(dataset)), min(len(dataset), _SAMPLE_ROWS))
    sample = dataset.select(sorted(rows), keep_in_memory=True)
    _show("model", f"{model}, on a sample of {len(sample):,}" if len(sample) < len(dataset) else model)

    codec = Codec(config, tokenizer, _direction(config, tokenizer, langs))
    limit = max_positions(config)

    sources = codec.encode_sources(_texts(sample, langs[0]))
    _show_token_counts(langs[0], sources, tokenizer.unk_token_id, limit)
    if len(langs) == 2:
        targets = codec.encode_targets(_texts(sample, langs[1]))
        _show_token_counts(langs[1], targets, _target_unknown_id(tokenizer), limit)


def _direction(config: "PreTrainedConfig", tokenizer: "PreTrainedTokenizerBase", langs: tuple[str, ...]) -> "Direction":
    from hf_ka.models.directions import Direction, UnknownPair, resolve_direction

    if len(langs) == 2:
        try:
            return resolve_direction(config, tokenizer, langs[0], langs[1], check=True)
        except UnknownPair as error:  # the rates matter most for a language that the model lacks
            _show("note", str(error))
    return Direction(langs[0], langs[-1])


def _target_unknown_id(tokenizer: "PreTrainedTokenizerBase") -> int | None:
    if getattr(tokenizer, "separate_vocabs", False):
        return tokenizer.target_encoder[tokenizer.unk_token]
    return tokenizer.unk_token_id


def _show_token_counts(lang: str, sentences: list[list[int]], unknown_id: int | None, limit: int | None) -> None:
    lengths = sorted(len(ids) for ids in sentences)
    unknown_tokens = 0 if unknown_id is None else sum(ids.count(unknown_id) for ids in sentences)
    with_unknown = [ids for ids in sentences if unknown_id in ids]

    token_share = unknown_tokens / max(sum(lengths), 1)
    sentence_share = len(with_unknown) / len(sentences)
    unknown_line = f"<unk>: {token_share:.2%} of tokens, in {sentence_share:.2%} of sentences"

    length_line = (
        f"tokens: mean {statistics.fmean(lengths):.1f}, median {lengths[len(lengths) // 2]}, "
        f"99th percentile {lengths[len(lengths) * 99 // 100]}, longest {lengths[-1]}"
    )
    if limit:
        too_long = [length for length in lengths if length > limit]
        length_line += f"; {len(too_long):,} over the model's {limit:,}"

    _show(lang, unknown_line, length_line)
