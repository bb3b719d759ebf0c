"""What a release stored, every later one opens."""

import json
import tarfile
from pathlib import Path

import pytest

from hf_ka import HfKaError, KATrainer
from hf_ka.reporting.history import History
from hf_ka.trainers.store import Store
from tests.fixtures.make_run import run


@pytest.fixture
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parents[1] / "fixtures/run-v1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_a_stored_run_resumes_from_its_checkpoint_and_its_store(stored, monkeypatch):
    before, steps, step = History.load("run/history.json").stages, [], KATrainer.training_step
    monkeypatch.setattr(KATrainer, "training_step", lambda t, *a: steps.append(t.state.global_step) or step(t, *a))
    monkeypatch.setattr(Store, "_records", lambda *_: pytest.fail("The stored shards were not used."))
    stages, expected = run().history.stages, History.load("expected.json").stages
    assert stages[:3] == before and len(stages) == 4 and steps == [3, 4, 5]
    # Another processor rounds differently, so the weights themselves cannot be compared.
    losses = [[entry["loss"] for entry in side[3].log if "loss" in entry] for side in (stages, expected)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-3) and len(losses[0]) == 6


def test_a_newer_format_is_refused(stored):
    path = Path("run/history.json")
    path.write_text(json.dumps({**json.loads(path.read_text()), "format_version": 99}))
    with pytest.raises(HfKaError, match="format 99, from a newer hf-ka"):
        run()
