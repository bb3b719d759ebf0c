"""Prefixes, folders, Datasets and lists."""

import gzip
import os
from pathlib import Path

import pytest
from datasets import Dataset, DatasetDict, Translation

from hf_ka.data import load_parallel
from tests.data.corpora import PAIRS, WRITERS, load, pairs_of, places, reading, refusal, table, write


@pytest.mark.parametrize(
    "names",
    [
        ("t.en", "t.de.gz"),
        ("t.EN", "t.deu_Latn"),
        ("t_en.txt", "t_de.txt"),
        ("t.src", "t.tgt"),
        ("t.English", "t.German"),
    ],
)
def test_a_prefix_finds_its_two_files(names):
    for name, text in zip((*names, "t.fr", "t2.de", "t.de.bak"), b"abxyz", strict=True):
        write(f"data/{name}", gzip.compress(bytes([text])) if name.endswith(".gz") else bytes([text]))
    assert load("data/t") == load(Path("data/t")) == load(tuple(f"data/{name}" for name in names)) == [("a", "b")]


def test_mistaken_paths_are_explained():
    WRITERS["aligned"](PAIRS)
    assert "'c.de', 'c.en'" in refusal("c", ("en", "fr"))
    assert "Name the prefix c" in refusal("c.en")
    assert "source first" in refusal(("c.de", "c.en"))
    assert "gone.de cannot be read" in refusal(("c.en", "gone.de"))
    assert "No file is named gone.tsv" in refusal("gone.tsv")
    assert "has no splits" in refusal("c", split="test")
    assert "Both languages" in refusal("c", ("en", "en"))
    assert "is not a format" in refusal("c.en", format="docx")
    assert "is not a corpus" in refusal({"en": ["a"], "de": ["b"]})
    os.mkdir("empty")
    assert "Name a file in it" in refusal("empty")


def test_the_column_is_keyed_by_the_languages_as_given():
    dataset = load_parallel(WRITERS["csv"](PAIRS), "German", "eng_Latn")
    assert dataset.features == {"translation": Translation(["German", "eng_Latn"])}
    assert dataset[0] == {"translation": {"German": PAIRS[0][1], "eng_Latn": PAIRS[0][0]}}


def test_a_changed_file_is_read_again_even_with_the_same_size_and_time():
    stamp = os.stat(write("c.tsv", "a\tb\n"))
    first = load_parallel("c.tsv", "en", "de")
    os.utime(write("c.tsv", "a\tc\n"), ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert (pairs_of(first), load("c.tsv")) == ([("a", "b")], [("a", "c")])


def test_a_loaded_corpus_passes_through_untouched_and_silently(caplog):
    dataset = load_parallel(PAIRS, "en", "de")
    for given in dataset, dataset.select([2, 0]):
        assert load_parallel(given, "en", "de") is given
    assert not caplog.messages


@pytest.mark.parametrize("row", [None, {"en": " ", "de": "b"}, {"en": "a", "de": None}])
def test_a_dataset_that_only_looks_loaded_is_checked(row):
    features = load_parallel(PAIRS, "en", "de").features
    pairs, report = reading(Dataset.from_dict({"translation": [{"en": "a", "de": "b"}, row]}, features))
    assert (pairs, list(places(report.drops).values())) == ([("a", "b")], [[2]])


def test_datasets_and_lists_of_every_shape():
    dicts = [{"id": 1, "de-DE": target, "English": source} for source, target in PAIRS]
    nested = Dataset.from_list([{"translation": {"fr": "x", "de": t, "en": s}} for s, t in PAIRS])
    varying = Dataset.from_list([{"translation": {"language": ["de", "en"], "translation": [t, s]}} for s, t in PAIRS])
    for source in PAIRS, iter(PAIRS), dicts, Dataset.from_list(dicts), nested, varying, nested.to_iterable_dataset():
        assert load(source) == PAIRS
    assert load(nested.select([3, 1]).with_format("numpy")) == [PAIRS[3], PAIRS[1]]
    assert load(PAIRS[:2]) == PAIRS[:2]
    assert "'fr', 'de', 'en'" in refusal(nested, ("en", "ru"))
    assert "empty" in refusal([])
    assert "empty" in refusal(nested.select([]))


def test_splits_of_a_saved_dataset():
    whole = load_parallel(PAIRS, "en", "de")
    splits = DatasetDict(train=whole.select([0, 1]), validation=whole.select([2]))
    splits.save_to_disk("saved")
    for source in splits, "saved":
        assert load(source) == PAIRS[:2]
        assert load(source, role="dev") == load(source, split="dev") == PAIRS[2:3]
        assert "'train', 'validation'" in refusal(source, role="test")
    assert load("saved/validation") == PAIRS[2:3]


def test_a_folder_of_splits():
    write("data/train.en", "a\n")
    write("data/train.de", "b\n")
    write("data/dev.csv", table([("en", "de"), *PAIRS]))
    assert load("data") == [("a", "b")]
    assert load("data", role="dev") == PAIRS
    assert "no split 'test'" in refusal("data", role="test")


def test_a_copy_of_a_repository_is_read_by_config_and_not_retyped():
    configs = "".join(f"- config_name: {name}\n  data_dir: {name}\n" for name in ("de-en", "en-fr"))
    write("repo/README.md", f"---\nconfigs:\n{configs}---\n")
    write("repo/de-en/train-0.csv", "en,de\nzero,null\n")
    write("repo/de-en/train-1.csv", "en,de\n007,007\nx,\n")
    write("repo/en-fr/train.csv", "en,fr\nzero,zéro\n")
    pairs, report = reading("repo")
    assert pairs == [("zero", "null"), ("007", "007")]
    assert report.drops["blank target"].places == ["train-1.csv:3"]
    assert load("repo", ("en", "fr"), config="en-fr") == [("zero", "zéro")]
    assert "--dataset-config" in refusal("repo", ("en", "ru"))


def test_shards_in_a_folder():
    for number, pair in enumerate(PAIRS):
        write(f"data/train-0000{number}-of-00004.csv", table([("en", "de"), pair]))
    assert load("data") == PAIRS


@pytest.mark.parametrize("names", [("a.csv", "b.csv", "c.tmx"), ("news.en.txt", "news.de.txt")])
def test_a_folder_of_mixed_files_is_not_read_in_part(names):
    for name in names:
        write(f"data/{name}", "en,de\na,b\n")
    assert "Name one of them" in refusal("data")
