"""Progress bars, shown by the first process only, and only in a terminal or a notebook."""

import os
import sys
from collections.abc import Iterable

from tqdm.auto import tqdm

from hf_ka.terminal import printable


def progress(
    iterable: Iterable[object] | None = None, *, desc: str, total: int | None = None, unit: str = "it"
) -> tqdm:
    """A bar that appears once the work has taken a second, and leaves no line behind."""
    is_first_process = os.environ.get("RANK", "0") == "0"
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules  # a log file would keep every redraw
    hidden = not is_first_process or not is_watched or bool(os.environ.get("TQDM_DISABLE"))
    title = printable(desc)  # it may hold a teacher's or a file's name
    return tqdm(iterable, desc=title, total=total, unit=unit, delay=1, leave=False, disable=hidden, dynamic_ncols=True)
