import errno
import fcntl
import os

import pytest

from hf_ka import HfKaError
from hf_ka.run.lock import RunLock


def test_a_second_holder_is_refused_until_the_first_lets_go(tmp_path):
    first, second = RunLock(tmp_path / "lock"), RunLock(tmp_path / "lock")
    first.acquire()
    with pytest.raises(HfKaError, match="Another process"):
        second.acquire()
    first.release()
    second.acquire()


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_a_run_goes_on_with_a_warning(tmp_path, monkeypatch, caplog, code):
    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)
    (tmp_path / "lock").touch()  # as a killed run leaves it
    lock = RunLock(tmp_path / "lock")
    lock.acquire()
    lock.release()
    assert f"The file system of {tmp_path} has no locks" in caplog.text
