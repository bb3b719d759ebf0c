"""The lock that keeps a second process out of a run folder."""

import errno
from pathlib import Path

from filelock import FileLock, Timeout

from hf_ka.errors import HfKaError
from hf_ka.terminal import get_logger

logger = get_logger(__name__)

# What network and cloud drives answer when they have no `flock`.
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


class RunLock:
    """Where the file system has no locks, the run goes on without one, and says so."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        # filelock's fallback is a marker file, and one that a killed run left behind would keep it from resuming.
        self._lock = FileLock(path, timeout=0, fallback_to_soft=False)

    def acquire(self) -> None:
        try:
            self._lock.acquire()
        except Timeout as error:
            raise HfKaError(f"Another process is using {self._folder}. Wait for it, or name another folder.") from error
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            logger.warning(
                "The file system of %s has no locks. Take care that no second command uses that folder meanwhile.",
                self._folder,
            )

    def release(self) -> None:
        self._lock.release()
