"""The statistics that a run stores for its verdict."""

import numpy as np

from hf_ka.run.statistics import read_statistics, write_statistics


def test_they_read_back_as_an_older_numpy_writes_them(tmp_path):
    path = tmp_path / "stage-0.npz"
    write_statistics(path, {("dev", "en-de/news 2018"): {"chrf": np.array([[1, 2]])}})
    with np.load(path) as stored:
        members = {name: stored[name] for name in stored if name != "allow_pickle"}

    np.savez(path, **members, stray=False)  # before numpy 2.2, `allow_pickle` itself became such a member
    ((key, evidence),) = read_statistics(path, "bleu").items()
    assert key == ("dev", "en-de/news 2018") and evidence["chrf"].tolist() == [[1, 2]]


def test_version_1_holds_the_deciding_measure(tmp_path):
    np.savez(tmp_path / "stage-0.npz", format_version=1, **{"test en:pt-BR": np.array([[3, 4]])})
    assert read_statistics(tmp_path / "stage-0.npz", "bleu")["test", "en:pt-BR"]["bleu"].tolist() == [[3, 4]]
