"""Every answer of a server, kept on disk from the moment that it arrives, so that nothing is paid for twice."""

import hashlib
import json
import sqlite3
import threading
from pathlib import Path

from filelock import FileLock
from huggingface_hub import constants

from hf_ka.errors import HfKaError
from hf_ka.files import JsonObject
from hf_ka.teachers.serving.client import Answer

FORMAT_VERSION = 1
_LOCK_WAIT_SECONDS = 60


def answers_file(fingerprint: str) -> Path:
    """Beside the Hub's cache and outside any run, so that `screen` and every run share a teacher's answers."""
    return Path(constants.HF_ASSETS_CACHE) / "hf-ka" / "answers" / f"v{FORMAT_VERSION}-{fingerprint}.sqlite"


class AnswerCache:
    """Answers by the hash of their request. Threads and processes may share it. The file is made when first needed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def get(self, request: JsonObject) -> Answer | None:
        if not self._path.exists():
            return None
        row = self._execute("SELECT content, complete FROM answers WHERE request = ?", _hash(request))
        return Answer(row[0], bool(row[1])) if row else None

    def put(self, request: JsonObject, answer: Answer) -> None:
        self._execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", _hash(request), *answer)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def _execute(self, statement: str, *values: object) -> tuple[str, int] | None:
        try:
            with self._lock:
                if self._connection is None:
                    self._connection = self._connect()
                return self._connection.execute(statement, values).fetchone()
        except (sqlite3.Error, OSError) as error:
            raise HfKaError(
                f"Its answers cannot be kept in {self._path} ({error}). Make room, or remove the file if it is "
                "damaged, or name another folder with HF_ASSETS_CACHE."
            ) from error

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self._path, _LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False)

        # With a write-ahead log, a commit survives a kill without waiting for the disk. SQLite does not wait for
        # another process while it sets one up, hence the lock.
        with FileLock(self._path.with_suffix(".lock")):
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("CREATE TABLE IF NOT EXISTS answers (request BLOB PRIMARY KEY, content TEXT, complete)")
        return connection


def _hash(request: JsonObject) -> bytes:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).digest()
