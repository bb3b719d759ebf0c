"""Random pairs come back as they were written, in every format and however the file was saved."""

import random
from contextlib import suppress
from pathlib import Path

import pytest

from hf_ka.errors import HfKaError
from tests.data.corpora import PAIRS, SAVINGS, TEXT_FORMATS, WRITERS, load, refusal

WORDS = [
    *["dog", "Straße", "null", "None", "NA", "N/A", "007", "1e5", "true"],
    *["кошка", "猫", "ខ្មែរ", "שלום", "👩\u200d💻", "é", "msgid"],
    *['"', '""', '"so"', "'", ",", ";", "|", "\\", "\\n", "<b>", "&amp;", "]]>", "{", "}", "[", "#", "%s"],
    *["a\u2028b", "a\u2029b", "a\x85b", "a\xa0b", "a  b"],
]
BREAKS = {"aligned": ["a\tb", "a\rb"], "tsv": ["a\rb"]}


def random_pairs(seed, name):
    rng = random.Random(seed)
    words = WORDS + BREAKS.get(name, ["a\tb", "a\nb"])
    return [tuple(" ".join(rng.choices(words, k=rng.randint(1, 7))) for _ in "st") for _ in range(rng.randint(5, 40))]


@pytest.mark.parametrize("name", WRITERS)
def test_random_pairs_come_back(name):
    for seed in range(25):
        pairs = sorted(random_pairs(seed, name), key=lambda pair: pair[0].startswith("# "))  # at the top, a comment
        assert load(WRITERS[name](pairs)) == pairs, seed


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_every_way_of_saving_reads_like_the_clean_file(name):
    for saving, save in SAVINGS.items():
        source = WRITERS[name](PAIRS)
        for path in Path().glob("c.*"):
            path.write_bytes(save(path.read_text(encoding="utf-8")))
        assert load(source) == PAIRS, saving


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("aligned", "csv", "semicolons")])
def test_the_format_is_found_without_its_ending(name):
    Path(WRITERS[name](PAIRS)).rename("download")
    assert load("download") == PAIRS


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_files_are_read_or_refused_but_never_crash(name):
    rng = random.Random(0)
    source = WRITERS[name](PAIRS)
    path = sorted(Path().glob("c.*"))[0]
    sound = path.read_bytes()
    for _ in range(60):
        start = rng.randrange(len(sound))
        rest = sound[start + rng.choice([0, 1, 5, len(sound)]) :]
        path.write_bytes(sound[:start] + rng.choice([b"", b'"', b"\n", b"\0", b"[", rng.randbytes(3)]) + rest)
        with suppress(HfKaError):
            assert all(source and target for source, target in load(source))


@pytest.mark.parametrize("name", WRITERS)
def test_an_empty_file_is_refused_by_name(name):
    source = WRITERS[name](PAIRS)
    for path in Path().glob("c.*"):
        path.write_bytes(b"")
    assert source in refusal(source)


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_mixed_line_ends_and_an_end_of_file_byte_change_nothing(name):
    source = WRITERS[name](PAIRS)
    for path in Path().glob("c.*"):
        text = path.read_text(encoding="utf-8").rstrip("\n").replace("\n", "\r\n", 2)
        path.write_bytes(text.encode() + b"\r\n\x1a")
    assert load(source) == PAIRS
