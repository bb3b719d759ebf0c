"""Kill a run at seeded random moments, resume it, and compare its weights with an uninterrupted run's.

    python -m tests.system.kills --kills 20

The models are the tests' tiny ones, so that the kills fall among saves and stage changes as often as among steps.
Runs are forked from this process, which spares each the imports; so this needs Linux or macOS.
"""

import argparse
import contextlib
import gc
import io
import multiprocessing
import os
import random
import signal
import tempfile
import time
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM

from hf_ka.cli.main import main as command_line
from hf_ka.history.history import History
from tests.runs import Zoo, write_corpora

SETTINGS = ["--num-train-epochs=2", "--learning-rate=3e-3", "--save-steps=3", "--generation-max-length=30", "--use-cpu"]


def commands(folder: Path, zoo: Zoo) -> dict[str, list[str]]:
    """The command lines to try, on corpora that this writes into `folder`."""
    write_corpora(folder, "en", "ru")
    teachers = ["--teacher", zoo.good, zoo.foreign, "--screen-size", "16"]
    pairs = ["--old", f"en-de={folder}/train", "--new", f"en-ru={folder}/train"]
    return {
        "accumulate": ["accumulate", "--student", zoo.student, *teachers, *write_corpora(folder), *SETTINGS],
        "extend": ["extend", "--model", zoo.student, *pairs, *SETTINGS],
    }


def _quietly(words: list[str]) -> None:
    """Run a command in a forked process, and show what it printed only if it fails."""
    errors = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(errors):
        status = command_line(words)

    if status not in (0, 130):  # 130 is the status after Ctrl-C
        print(errors.getvalue(), flush=True)
    os._exit(status)


def launch(words: list[str], output: Path, seconds: float | None = None, sign: int = signal.SIGKILL) -> int | None:
    """The run's exit status; None if it was still going after `seconds`, and got the signal."""
    process = multiprocessing.get_context("fork").Process(
        target=_quietly, args=([*words, "--output-dir", str(output)],)
    )
    process.start()
    process.join(seconds)
    if not process.is_alive():
        return process.exitcode

    os.kill(process.pid, sign)
    process.join()
    return None


def outcome(output: Path) -> tuple[bytes, list[tuple]]:
    """What a resumed run must share with an uninterrupted one: its weights, and the record of its stages."""
    stages = [(s.kind, s.status, s.dev, s.test, s.steps, s.log) for s in History.load(output / "history.json").stages]
    return (output / "model/model.safetensors").read_bytes(), stages


def trial(words: list[str], folder: Path, kills: int, seed: int) -> list[str]:
    """One line a kill. Every fourth is a Ctrl-C. Raises AssertionError where a run ends differently."""
    started = time.monotonic()
    assert launch(words, folder / "whole") == 0
    duration = time.monotonic() - started
    assert History.load(folder / "whole/history.json").best.steps, "No training was kept, so any weights would agree."

    moments = random.Random(seed)
    lines = []
    while len(lines) < kills:
        output = Path(tempfile.mkdtemp(dir=folder))
        sign = signal.SIGINT if len(lines) % 4 == 3 else signal.SIGKILL

        # One moment from each of `kills` equal parts of the run, so that they cover all of it.
        share = (len(lines) + moments.random()) / kills
        if launch(words, output, share * duration, sign) is not None:
            duration *= 0.9  # it finished first: the machine has become faster
            continue

        # Once a model has been written, it must load at any moment.
        done = History.load(output / "history.json").stages if (output / "history.json").is_file() else []
        kept = [stage for stage in done if stage.kept]
        if len(kept) > 1 or (output / "model").exists():
            AutoModelForSeq2SeqLM.from_pretrained(output / "model")

        assert launch(words, output) == 0, f"The run killed at {share:.0%} did not resume."
        assert outcome(output) == outcome(folder / "whole"), f"The run killed at {share:.0%} ended differently."
        lines.append(f"{sign.name} at {share:.0%}, after {len(done)} stages: the same weights and history")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    torch.set_num_threads(1)  # a thread pool does not survive a fork
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    import hf_ka.reporting.page, hf_ka.workflows.accumulate, hf_ka.workflows.extend  # noqa: E401, F401, I001

    gc.freeze()  # or each fork's garbage collection would copy all that the imports made
    with tempfile.TemporaryDirectory() as scratch:
        for name, words in commands(Path(scratch), Zoo(Path(scratch))).items():
            print(name, *trial(words, Path(scratch, name), options.kills, options.seed), sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
