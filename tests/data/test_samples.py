"""Small model-written files as CAT tools, shared tasks and people write them. `expected.json` has the right pairs."""

import json
import shutil
from pathlib import Path

import pytest

from tests.data.corpora import SAVINGS, load

FILES = Path(__file__).parent / "files"
CASES = json.loads((FILES / "expected.json").read_text(encoding="utf-8"))


def names_of(case):
    return [case["source"]] if isinstance(case["source"], str) else case["source"]


def read_case(case, folder):
    paths = [folder / name for name in names_of(case)]
    langs = (case["source_lang"], case["target_lang"])
    pairs = load(paths[0] if len(paths) == 1 else paths, langs, **case.get("options", {}))
    return [list(pair) for pair in pairs]


each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: names_of(case)[0])


@each_case
def test_a_sample_gives_its_pairs(case):
    assert read_case(case, FILES) == case["pairs"]


@each_case
def test_a_sample_gives_its_pairs_however_it_was_saved(case):
    kind = names_of(case)[0].split("/")[0]
    shutil.copytree(FILES / kind, kind)
    texts = {path: path.read_text(encoding="utf-8") for path in Path(kind).rglob("*") if path.is_file()}

    for saving, save in SAVINGS.items():
        if saving == "cp1252" and case["target_lang"] == "cs":
            continue  # it cannot spell Czech
        for path, text in texts.items():
            if saving != "cp1252" or "-cs" not in path.name:
                path.write_bytes(save(text))
        assert read_case(case, Path()) == case["pairs"], saving
