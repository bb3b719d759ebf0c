"""The statistics that a run stores for its verdict."""

import numpy as np

from hf_ka.runs.statistics import read_statistics, write_statistics


def test_they_read_back_as_an_older_numpy_writes_them(tmp_path):
    path = tmp_path / "stage-0.npz"
    write_statistics(path, {("dev", "en-de/news 2018"): np.array([[1, 2]])})
    with np.load(path) as stored:
        members = {name: stored[name] for name in stored if name != "allow_pickle"}

    np.savez(path, **members, stray=False)  # before numpy 2.2, `allow_pickle` itself became such a member
    assert {key: rows.tolist() for key, rows in read_statistics(path).items()} == {("dev", "en-de/news 2018"): [[1, 2]]}
