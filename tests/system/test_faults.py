"""Kills and full disks."""

import errno
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch

from hf_ka import HfKaError, accumulate
from hf_ka.models.loading import load_model
from tests.runs import arguments, corpora, same_weights


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the runs are forked")
def test_killed_runs_end_with_the_same_weights():
    command = [sys.executable, "-m", "tests.system.kills", "--kills", "2"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    assert result.stdout.count("the same weights") == 4


def run(folder, zoo):
    args = arguments(folder, adapt=False, max_steps=6, save_steps=3, learning_rate=3e-3, store="compact", guard=False)
    return accumulate(zoo.student, [zoo.good], args=args, **corpora(False))


def test_a_disk_that_is_full_at_any_write_loses_nothing(tmp_path, zoo, monkeypatch):
    """Every write that must last ends in a rename. Each attempt gets one rename further than the last got."""
    whole = run(tmp_path / "whole", zoo)
    real_replace = os.replace
    renames = Counter()  # of each target, in the current attempt
    failed = set()

    def full(source, target):
        renames[str(target)] += 1
        write = str(target), renames[str(target)]
        if write not in failed:
            failed.add(write)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real_replace(source, target)

    monkeypatch.setattr(os, "replace", full)
    for _ in range(60):
        renames.clear()
        try:
            result = run(tmp_path / "run", zoo)
            break
        except (HfKaError, OSError) as error:
            assert "No space left" in str(error)

        if (tmp_path / "run/model").exists():
            left = load_model(tmp_path / "run/model")
            assert same_weights(left, load_model(zoo.student)) or same_weights(left, whole.model)

    assert len(failed) > 12 and same_weights(result.model, whole.model)
    assert not list((tmp_path / "run").rglob("*.partial"))


def test_torchs_own_report_of_a_full_disk(tmp_path, zoo, monkeypatch):
    # The zoo trains its models on first use, which must happen while torch can still save.
    zoo.student, zoo.good  # noqa: B018

    def full(*_, **__):
        raise RuntimeError("file write failed: No space left on device")

    monkeypatch.setattr(torch, "save", full)
    with pytest.raises(HfKaError, match="disk is full"):
        run(tmp_path, zoo)
    assert same_weights(load_model(tmp_path), load_model(zoo.student))
