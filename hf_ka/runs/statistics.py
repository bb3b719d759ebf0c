"""Each kept student's statistics on every set. With them it can be compared after its weights have been deleted."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias
from zipfile import BadZipFile

import numpy as np

from hf_ka.evaluation.statistics import Statistics
from hf_ka.files import atomic

FORMAT_VERSION = 1
StageStatistics: TypeAlias = Mapping[tuple[str, str], Statistics]  # by split and set


def write_statistics(path: Path, statistics: StageStatistics) -> None:
    arrays = {f"{split} {name}": rows for (split, name), rows in statistics.items()}
    with atomic(path) as draft, open(draft, "wb") as file:
        np.savez_compressed(file, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)


def read_statistics(path: Path) -> StageStatistics | None:
    """None if the file is absent or damaged."""
    try:
        with np.load(path) as stored:
            # Beside the sets lie the version and, from numpy before 2.2, the argument `allow_pickle`.
            titles = [title.partition(" ") for title in stored if " " in title]
            return {(split, name): stored[f"{split} {name}"] for split, _, name in titles}
    except (OSError, ValueError, EOFError, BadZipFile):
        return None
