import argparse
import logging
import subprocess
import sys

import pytest
from datasets import DatasetDict

from hf_ka.cli.main import main
from hf_ka.cli.reading import add_reading_arguments, read_corpus
from hf_ka.data import load_parallel
from tests.data.corpora import PAIRS, WRITERS, pairs_of, table, write

LANGS = ["--source-lang", "en", "--target-lang", "de"]


@pytest.fixture(autouse=True)
def _logger_as_it_was(monkeypatch):
    logger = logging.getLogger("hf_ka")
    monkeypatch.setattr(logger, "handlers", [])
    level = logger.level
    yield
    logger.setLevel(level)


def shown(capsys, *words):
    assert main(["inspect", *words]) == 0
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_inspect_shows_the_choices_the_counts_and_the_first_pairs(capsys):
    write("c.csv", table([("German", "EN"), *[pair[::-1] for pair in PAIRS], ("", "lone")], delimiter=";"), "utf-16")
    lines = shown(capsys, "c.csv", *LANGS, "--show", "1", "--dev", write("dev.tsv", "Good morning, Anna.\tx\ny\tz"))
    assert {"format csv", "encoding utf-16-le", "delimiter ';'", "columns EN -> German", "kept 4"} <= set(lines)
    assert {"blank target: 1 (line 6)", "dev 2 pairs, 1 with a source that is also in the corpus"} <= set(lines)
    assert lines[-2:] == ["1 en: 'Good morning, Anna.'", "de: 'Guten Morgen, Anna.'"]


def test_inspect_reads_monolingual_text(capsys):
    assert shown(capsys, write("m.txt", "a\tb\n"), "--source-lang", "en")[-1] == "1 en: 'a\\tb'"


@pytest.mark.parametrize("family", ["marian-separate", "nllb"])
def test_a_model_adds_unknown_rates_and_lengths(capsys, family):
    from tests.tiny import save_tiny

    source = WRITERS["tsv"]([("the dog sees the house.", "der Hund 猫"), ("the cat " * 80, "die Katze")])
    lines = shown(capsys, source, *LANGS, "--model", save_tiny("model", family), "--show", "0")
    assert lines[-4] == "en <unk>: 0.00% of tokens, in 0.00% of sentences"
    assert lines[-3].endswith("1 over the model's 64")
    assert lines[-2].endswith("in 50.00% of sentences")


def test_a_spec_names_a_split_or_two_files():
    parser = argparse.ArgumentParser()
    add_reading_arguments(parser)

    def read(spec, *flags, role="train"):
        return pairs_of(read_corpus(spec, "en", "de", parser.parse_args(flags), role))

    whole = load_parallel(WRITERS["aligned"](PAIRS), "en", "de")
    DatasetDict(train=whole, validation=whole.select([1]), extra=whole.select([2])).save_to_disk("saved")
    assert read("saved") == read("c.en,c.de") == PAIRS
    assert read("saved", role="dev") == PAIRS[1:2]
    assert read("saved:extra", role="dev") == PAIRS[2:3]
    assert read(write("a,b.txt", "x\tä\tb"), "--columns", "3,2", "--delimiter", "tab") == [("b", "ä")]


def test_help_imports_nothing_heavy():
    code = "import sys, hf_ka.cli.inspect; print({'datasets', 'torch', 'pyarrow', 'langcodes'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
