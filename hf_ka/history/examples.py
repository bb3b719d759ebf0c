"""`examples.json`: a few dev sentences for the report. They are the user's text, so they are never uploaded."""

import json
from pathlib import Path
from typing import Any

from hf_ka.files import write_json

FORMAT_VERSION = 1
FILENAME = "examples.json"


def read_examples(run: Path) -> dict[int, dict[str, Any]]:
    """By stage: `translations` (pair, source, reference, output) and `token_views`. Empty if the file is lost."""
    try:
        stages = json.loads((run / FILENAME).read_text("utf-8"))["stages"]
        return {int(index): examples for index, examples in stages.items()}
    except (OSError, ValueError, KeyError):
        return {}


def add_examples(run: Path, stage: int, examples: dict[str, Any]) -> None:
    write_json(run / FILENAME, {"format_version": FORMAT_VERSION, "stages": {**read_examples(run), stage: examples}})
