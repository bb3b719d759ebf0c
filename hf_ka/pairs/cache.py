"""Translations kept on disk, so that a stopped run does not make them again."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hf_ka import ranks
from hf_ka.files import write_json

FORMAT_VERSION = 2  # version 1 holds chat teachers' opening words as translations, and lacks some whole answers


@dataclass(frozen=True)
class TranslationCache:
    folder: Path

    def translations(
        self, key: Sequence[str | int], translate: Callable[[list[str]], list[str]], texts: list[str]
    ) -> list[str]:
        """`translate(texts)`, shared out among the processes. `key` holds all else that the result depends on."""
        name = hashlib.sha256(json.dumps([key, texts]).encode()).hexdigest()[:32]
        path = self.folder / f"v{FORMAT_VERSION}-{name}.json"

        stored = ranks.on_first(lambda: _read(path))
        if stored is not None:
            return stored

        outputs = ranks.shared_out(translate, texts)
        ranks.on_first(lambda: write_json(path, outputs))
        return outputs


def _read(path: Path) -> list[str] | None:
    try:
        return json.loads(path.read_text("utf-8"))
    except (OSError, ValueError):
        return None
