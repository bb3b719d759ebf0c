"""The flags that say how to read a corpus, shared by every command that takes one."""

import argparse
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from datasets import Dataset

    from hf_ka.data.job import Job

_CORPORA = """\
A CORPUS is a file, a prefix (data/train for train.en and train.de), two
files joined by a comma, a dataset folder or a Hub id. Name a split after a
colon, as in me/corpus:validation. By default all of the following are worked
out, so give one only where a message asks for it or `hf-ka inspect` shows a
misreading."""


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    reading = parser.add_argument_group("reading files", _CORPORA)
    reading.add_argument(
        "--data-format",
        metavar="NAME",
        help="One of text, tsv, csv, xlsx, json, jsonl, parquet, tmx, tbx, xliff, po or wmt.",
    )
    reading.add_argument("--encoding", metavar="NAME", help="The files' encoding, such as cp1252 or shift_jis.")
    reading.add_argument("--delimiter", metavar="CHAR", help="What parts the columns of a table, such as ';' or tab.")
    reading.add_argument(
        "--columns",
        metavar="SOURCE,TARGET",
        help="The two columns to read: their names, or numbers from 1 for a table that has no header.",
    )
    reading.add_argument("--sheet", metavar="NAME", help="A workbook's sheet: its name, or its number from 1.")
    reading.add_argument("--dataset-config", metavar="NAME", help="A Hub dataset's configuration, such as de-en.")


@dataclass(frozen=True)
class CorpusSpec:
    """A corpus as the command line names it: `NAME`, `NAME:SPLIT` or `FILE,FILE`."""

    source: str | tuple[str, ...]
    split: str | None = None

    @classmethod
    def parse(cls, spec: str) -> "CorpusSpec":
        spec = os.path.expanduser(spec)
        if os.path.exists(spec):
            return cls(spec)

        files = tuple(os.path.expanduser(name) for name in spec.split(","))
        if len(files) == 2 and any(os.path.isfile(file) for file in files):
            return cls(files)

        # A Windows drive or a URL has a colon too.
        name, _, split = spec.partition(":")
        if len(name) > 1 and split and "/" not in split and "\\" not in split:
            return cls(name, split)
        return cls(spec)


def job_for(corpus: CorpusSpec, langs: tuple[str, ...], options: argparse.Namespace, role: str = "train") -> "Job":
    """The reading that the flags ask for. A flag that the command lacks counts as unset."""
    from hf_ka.data.job import Job

    flags = vars(options)
    return Job(
        langs,
        split=corpus.split,
        config=flags.get("dataset_config"),
        format=flags.get("data_format"),
        encoding=flags.get("encoding"),
        delimiter=flags.get("delimiter"),
        columns=flags.get("columns"),
        sheet=flags.get("sheet"),
        role=role,
    )


def read_corpus(
    spec: str, source_lang: str, target_lang: str, options: argparse.Namespace, role: str = "train"
) -> "Dataset":
    """A parallel corpus. `role` is train, dev or test, and picks the split where `spec` has several and names none."""
    from hf_ka.data.loading import load

    corpus = CorpusSpec.parse(spec)
    return load(corpus.source, job_for(corpus, (source_lang, target_lang), options, role))


def read_monolingual(spec: str, lang: str, options: argparse.Namespace) -> "Dataset":
    """Text in one language. Of the flags only --encoding applies: the rest describe the parallel corpora."""
    from hf_ka.data import load_monolingual

    corpus = CorpusSpec.parse(spec)
    return load_monolingual(corpus.source, lang, encoding=getattr(options, "encoding", None), split=corpus.split)
