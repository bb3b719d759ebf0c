"""The flags that say how to read a corpus, shared by every command that takes one."""

import argparse
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from datasets import Dataset

MANY: dict[str, Any] = {"action": "extend", "nargs": "+"}  # a flag that takes several values, and may be repeated


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "reading corpora",
        "A corpus is a file, a prefix (data/train for train.en and train.de), two files joined by a comma, "
        "a dataset folder or a Hub id. Name a split after a colon, as in me/corpus:validation. "
        "These flags are needed only where a message asks for them.",
    )
    group.add_argument(
        "--data-format", metavar="NAME", help="text, tsv, csv, xlsx, json, jsonl, parquet, tmx, xliff or po"
    )
    group.add_argument("--encoding", metavar="NAME", help="such as cp1252 or shift_jis")
    group.add_argument("--delimiter", metavar="CHAR", help="between the columns of a table, such as ';' or tab")
    group.add_argument(
        "--columns", metavar="SOURCE,TARGET", help="names; or numbers from 1, for a table that has no header"
    )
    group.add_argument("--sheet", metavar="NAME", help="of a workbook: its name, or its number from 1")
    group.add_argument("--dataset-config", metavar="NAME", help="of a Hub dataset, such as de-en")


def corpus_arguments(spec: str, options: argparse.Namespace) -> tuple[str | tuple[str, ...], dict[str, Any]]:
    """The source and the keyword options that a command line means."""
    flags = {"format": "data_format", "config": "dataset_config"}
    names = ("format", "config", "encoding", "delimiter", "columns", "sheet")
    keywords = {name: getattr(options, flags.get(name, name), None) for name in names}
    spec = os.path.expanduser(spec)
    if os.path.exists(spec):
        return spec, keywords
    files = tuple(map(os.path.expanduser, spec.split(",")))
    if len(files) == 2 and any(map(os.path.isfile, files)):
        return files, keywords
    name, _, split = spec.partition(":")
    # A Windows drive or a URL has a colon too.
    if len(name) > 1 and split and not set(split) & set("/\\"):
        return name, {**keywords, "split": split}
    return spec, keywords


def read_corpus(
    spec: str, source_lang: str, target_lang: str, options: argparse.Namespace, role: str = "train"
) -> "Dataset":
    """`role` is train, dev or test, and picks the split where `spec` has several and names none."""
    from hf_ka.data.job import Job
    from hf_ka.data.loading import load

    source, keywords = corpus_arguments(spec, options)
    return load(source, Job((source_lang, target_lang), role=role, **keywords))


def read_monolingual(spec: str, lang: str, options: argparse.Namespace) -> "Dataset":
    """Text in one language. Of the flags only --encoding applies: the rest describe the parallel corpora."""
    from hf_ka.data import load_monolingual

    source, keywords = corpus_arguments(spec, options)
    return load_monolingual(source, lang, encoding=keywords["encoding"], split=keywords.get("split"))
