"""Each kept student's statistics on every set. With them it can be compared after its weights have been deleted."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias
from zipfile import BadZipFile

import numpy as np

from hf_ka.evaluation.evidence import Evidence
from hf_ka.files import atomic

FORMAT_VERSION = 2
StageStatistics: TypeAlias = Mapping[tuple[str, str], Evidence]  # by split and set


def write_statistics(path: Path, statistics: StageStatistics) -> None:
    arrays = {
        f"{split}:{measure} {name}": rows
        for (split, name), evidence in statistics.items()
        for measure, rows in evidence.items()
    }
    with atomic(path) as draft, open(draft, "wb") as file:
        np.savez_compressed(file, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)


def read_statistics(path: Path, deciding_measure: str) -> StageStatistics | None:
    """None if the file is absent or damaged. Version 1 holds the deciding measure alone, and does not name it."""
    statistics: dict[tuple[str, str], Evidence] = {}
    try:
        with np.load(path) as stored:
            # Beside the sets lie the version and, from numpy before 2.2, the argument `allow_pickle`.
            for title in filter(lambda title: " " in title, stored):
                heading, _, name = title.partition(" ")
                split, _, measure = heading.partition(":")
                statistics.setdefault((split, name), {})[measure or deciding_measure] = stored[title]
    except (OSError, ValueError, EOFError, BadZipFile):
        return None
    return statistics
