import pytest

from hf_ka import HfKaError
from hf_ka.data.job import Job
from hf_ka.data.loading import load_pairs_or_sources

SOURCES = ["Yes, please.", "No, thanks.", "Well, why not?"]
TARGETS = ["Ja, bitte.", "Nein, danke.", "Nun, warum nicht?"]
TABLE = "".join(f"{source}\t{target}\n" for source, target in zip(SOURCES, TARGETS, strict=True))


def load(source):
    return load_pairs_or_sources(source, Job(("en", "de")))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("file, name", [("old.txt", "old.txt"), ("old.en", "old.en"), ("old.en", "old")])
def test_lines_are_sources_whatever_their_commas(tmp_path, file, name, encoding):
    (tmp_path / file).write_text("\n".join(SOURCES), encoding, newline="\r\n")
    assert list(load(tmp_path / name)["text"]) == SOURCES == list(load(SOURCES)["text"])


@pytest.mark.parametrize("name", ["old.tsv", "old.txt"])
def test_a_table_gives_pairs(tmp_path, name):
    (tmp_path / name).write_text(TABLE)
    assert [pair["de"] for pair in load(tmp_path / name)["translation"]] == TARGETS


def test_two_files_that_do_not_line_up_are_an_error_and_not_sources(tmp_path):
    (tmp_path / "old.en").write_text("\n".join(SOURCES))
    (tmp_path / "old.de").write_text("\n".join(TARGETS[:2]))
    for source in (tmp_path / "old", (tmp_path / "old.en", tmp_path / "old.de")):
        with pytest.raises(HfKaError, match="old.de"):
            load(source)
