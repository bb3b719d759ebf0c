"""The folder that holds a stage's stores and cached translations."""

import re
import shutil
from pathlib import Path

from hf_ka import ranks
from hf_ka.errors import HfKaError
from hf_ka.files import remove
from hf_ka.soft_targets.outputs import ModelOutputs
from hf_ka.soft_targets.store import Store, StoreKind

_OUR_NAMES = re.compile(r"v\d+-[0-9a-f]{32}(\.json)?")


class CacheFolder:
    """Its files serve one stage and go with it, unless it is `lasting`. Files of other names are left alone."""

    def __init__(self, path: Path, lasting: bool) -> None:
        self.path = path
        self._lasting = lasting
        self._stores: list[Store] = []

    def store(self, outputs: ModelOutputs, kind: StoreKind, more_to_come: int) -> Store:
        """The model's store, with whatever it lacked filled in. Room must be left for `more_to_come` like it."""
        store = Store(outputs, kind, self.path)
        self._stores.append(store)

        missing = ranks.on_first(lambda: self._make_room(store, more_to_come))
        store.fill(missing)
        return store

    def _make_room(self, store: Store, more_to_come: int) -> list[int]:
        """Returns the shards that have yet to be filled."""
        self.path.mkdir(parents=True, exist_ok=True)
        missing = store.missing()

        if missing and not self._lasting:
            # Stores are filled in order, so one that is not yet asked for was left by other inputs.
            wanted = {one.folder for one in self._stores}
            for folder in self._our_files():
                if folder.is_dir() and folder not in wanted:
                    remove(folder)

        needed = store.bytes_for(missing) * (1 + more_to_come)
        free = shutil.disk_usage(self.path).free
        if needed > free:
            raise HfKaError(
                f"The distribution store needs {needed / 1e9:.2f} GB in {self.path}, and {free / 1e9:.2f} GB are "
                "free. Make room, or set store to live, which needs no disk."
            )
        return missing

    def close(self) -> None:
        for store in self._stores:
            store.close()
        self._stores.clear()

    def clear(self) -> None:
        if self._lasting or not self.path.is_dir():
            return
        for path in self._our_files():
            remove(path)
        if not any(self.path.iterdir()):
            self.path.rmdir()

    def _our_files(self) -> list[Path]:
        return [path for path in self.path.iterdir() if _OUR_NAMES.fullmatch(path.name)]
