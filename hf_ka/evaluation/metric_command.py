"""An outside program as the metric. It may live in an environment of its own, as COMET must."""

import hashlib
import json
import math
import shlex
import subprocess
from collections.abc import Sequence

from hf_ka.errors import HfKaError
from hf_ka.terminal import printable


class MetricCommand:
    """It reads a JSON object a line, with `src`, `mt` and `ref`, and prints a score a line. No shell is involved."""

    name = "command"  # the command itself may hold paths, and a history is published

    def __init__(self, command: str) -> None:
        if not isinstance(command, str):
            raise HfKaError(f"The metric command must be one string, as you would type it, not {command!r}.")
        try:
            self._words = shlex.split(command)
        except ValueError as error:
            raise HfKaError(f"The metric command cannot be read: {error}.") from error
        if not self._words:
            raise HfKaError("The metric command is empty. Name a program.")
        self._known: dict[bytes, float] = {}  # by a hash of the line; such metrics are slow

    def sentence_scores(
        self, hypotheses: Sequence[str], references: Sequence[str], sources: Sequence[str]
    ) -> list[float]:
        sentences = zip(sources, hypotheses, references, strict=True)
        lines = [json.dumps({"src": source, "mt": output, "ref": reference}) for source, output, reference in sentences]
        keys = [hashlib.sha256(line.encode()).digest() for line in lines]

        unknown = {key: line for key, line in zip(keys, lines, strict=True) if key not in self._known}
        if unknown:
            self._known.update(zip(unknown, self._run(list(unknown.values())), strict=True))
        return [self._known[key] for key in keys]

    def _run(self, lines: list[str]) -> list[float]:
        try:
            finished = subprocess.run(
                self._words, input="\n".join(lines) + "\n", capture_output=True, encoding="utf-8", errors="replace"
            )
        except OSError as error:
            raise HfKaError(f"The metric command {self._words[0]} cannot be started: {error.strerror}.") from error

        if finished.returncode:
            last_words = printable(finished.stderr.strip().rpartition("\n")[2])
            raise HfKaError(f"The metric command ended with status {finished.returncode}. {last_words}".strip())

        scores = [_score_in(line) for line in finished.stdout.splitlines() if line.strip()]
        if len(scores) != len(lines):
            raise HfKaError(f"The metric command gave {len(scores)} scores for {len(lines)} sentences.")
        return scores


def _score_in(line: str) -> float:
    try:
        score = float(line)
    except ValueError:
        score = math.nan
    if not math.isfinite(score):
        raise HfKaError(
            f"The metric command printed {line[:80]!r}. It must print one finite number a line, "
            "and send all else to standard error."
        )
    return score
