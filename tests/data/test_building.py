import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from hf_ka.data import building, load_parallel
from tests.data.corpora import PAIRS, WRITERS, pairs_of, refusal, write

HOLDER = """
import sys
from hf_ka.data import building, load_parallel
building.IN_MEMORY = 0
dataset = load_parallel("c", "en", "de")
assert not {"torch", "transformers"} & set(sys.modules)
print(dataset.cache_files[0]["filename"], flush=True)
input()
"""


@pytest.fixture(autouse=True)
def _every_corpus_is_large(monkeypatch):
    monkeypatch.setattr(building, "IN_MEMORY", 0)


def stored():
    return sorted(path for path in Path("cache").rglob("*") if path.is_file() and path.suffix != ".lock")


def test_a_large_corpus_is_mapped_and_takes_its_room_once():
    pairs = [(f"a{number}", f"b{number}") for number in range(25_000)]
    source = WRITERS["aligned"](pairs)
    first, second = load_parallel(source, "en", "de"), load_parallel(source, "en", "de")
    assert pairs_of(first) == pairs_of(pickle.loads(pickle.dumps(second))) == pairs
    assert [str(path.absolute()) for path in stored()] == [first.cache_files[0]["filename"]]
    write("c.de", "b\n" * 24_999)
    assert "not aligned" in refusal(source)
    assert len(stored()) == 1


def test_a_process_clears_up_after_itself_and_after_the_killed_but_not_the_living():
    WRITERS["aligned"](PAIRS)

    def start():
        environment = {**os.environ, "HF_DATASETS_CACHE": str(Path("cache").absolute())}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-c", HOLDER], env=environment, text=True, **pipes)

    with start() as living, start() as killed:
        kept, orphan = (Path(process.stdout.readline().strip()) for process in (living, killed))
        killed.kill()
        killed.wait()
        assert orphan.is_file()
        assert pairs_of(load_parallel("c", "en", "de")) == PAIRS
        assert kept.is_file()
        assert not orphan.parent.exists()
        living.communicate("\n")
    assert not kept.parent.exists()


def test_a_cache_that_cannot_be_written_is_explained():
    write("cache", "a file in the way")
    assert "HF_DATASETS_CACHE" in refusal(PAIRS)
