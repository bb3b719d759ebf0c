"""What Windows consoles and Google Drive need."""

import io
import os
import sys

import pytest

from hf_ka import files
from hf_ka.cli.main import main


@pytest.mark.parametrize("code_page", ["cp1251", "cp1252"])
def test_output_is_utf8_whatever_the_code_page(tmp_path, monkeypatch, code_page):
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), code_page, write_through=True))
    (tmp_path / "pairs.tsv").write_text("de\tru\nBlüte\tцветок\n", "utf-8")
    languages = ["--source-lang", "de", "--target-lang", "ru"]

    assert main(["inspect", str(tmp_path / "pairs.tsv"), *languages]) == 0
    assert main(["inspect", str(tmp_path / "Blüte-цветок.tsv"), *languages]) == 1
    for stream in (sys.stdout, sys.stderr):
        written = stream.buffer.getvalue().decode("utf-8")
        assert "Blüte" in written and "цветок" in written


@pytest.mark.parametrize("place, left_in_trash", [("drive", b""), ("disk", b"weights")])
def test_a_file_on_drive_is_emptied_before_it_is_deleted(tmp_path, monkeypatch, place, left_in_trash):
    monkeypatch.setattr(files, "_COLAB_DRIVES", [tmp_path.resolve() / "drive"])
    checkpoint = tmp_path / place / "work" / "checkpoint-1"
    checkpoint.mkdir(parents=True)
    (checkpoint / "model").write_bytes(b"weights")
    (tmp_path / "precious").write_bytes(b"kept")
    (checkpoint / "symbolic").symlink_to(tmp_path / "precious")
    os.link(tmp_path / "precious", checkpoint / "hard")

    with open(checkpoint / "model", "rb") as trashed:
        files.remove(checkpoint.parent)
        assert trashed.read() == left_in_trash
    assert not checkpoint.parent.exists() and (tmp_path / "precious").read_bytes() == b"kept"
