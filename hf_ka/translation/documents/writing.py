"""Open the file that translations are written to as they are done."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from hf_ka.files import PARTIAL
from hf_ka.terminal import get_logger

logger = get_logger(__name__)


@contextmanager
def open_output(path: Path, source: os.stat_result | None = None) -> Iterator[TextIO]:
    """Write straight to `path`, which may be a link or a pipe. If it is the `source`, replace that only at the end."""
    if source is None or not path.is_file() or not os.path.samestat(path.stat(), source):
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "w", encoding="utf-8", newline="\n") as file:
            yield file
        return

    path = path.resolve()
    draft = path.with_name(path.name + PARTIAL)
    try:
        with open(draft, "w", encoding="utf-8", newline="\n") as file:
            yield file
    except BaseException:
        logger.warning("%s is as it was. What was translated is in %s.", path, draft)
        raise

    shutil.copymode(path, draft)
    os.replace(draft, path)
