"""The folder that holds a stage's stores and cached translations."""

import re
import shutil
from pathlib import Path

import torch

from hf_ka import ranks
from hf_ka.errors import HfKaError
from hf_ka.files import remove
from hf_ka.trainers.lesson import Lesson
from hf_ka.trainers.store import Store

_OURS = re.compile(r"v\d+-[0-9a-f]{32}(\.json)?")


class Shelf:
    """Its files serve one stage and go with it, unless the shelf is `lasting`. Nothing else in it is ours."""

    def __init__(self, folder: Path, lasting: bool) -> None:
        self.folder, self._lasting = folder, lasting
        self._stores: list[Store] = []

    def stock(self, lesson: Lesson, kind: str, device: torch.device, to_come: int) -> Store:
        """The lesson's store, with whatever it lacked filled in. Room must be left for `to_come` more like it."""
        self._stores.append(store := Store(lesson, kind, self.folder))

        def plan() -> list[int]:
            self.folder.mkdir(parents=True, exist_ok=True)
            missing = store.missing()
            if missing and not self._lasting:
                # Stores are filled in order, so one that is not yet asked for was left by other inputs.
                for stale in set(self.folder.iterdir()) - {one.folder for one in self._stores}:
                    if stale.is_dir() and _OURS.fullmatch(stale.name):
                        remove(stale)
            check_space(self.folder, store.bytes_for(missing) * (1 + to_come))
            return missing

        store.fill(ranks.on_first(plan), device)
        return store

    def close(self) -> None:
        while self._stores:
            self._stores.pop().close()

    def clear(self) -> None:
        if self._lasting or not self.folder.is_dir():
            return
        for path in self.folder.iterdir():
            if _OURS.fullmatch(path.name):
                remove(path)
        if not any(self.folder.iterdir()):
            self.folder.rmdir()


def check_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise HfKaError(
            f"The distribution store needs {needed / 1e9:.2f} GB in {folder}, and {free / 1e9:.2f} GB are free. "
            "Make room, or set store to live, which needs no disk."
        )
