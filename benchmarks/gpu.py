"""All that needs a GPU: the CUDA tests, and the speed and memory benchmarks. It prints tables for docs/performance.md.

    python -m benchmarks.gpu [--small]

It works offline, on random models of published shapes, and needs the test extra. `--small` takes a small model, so
that the command can be tried on a CPU.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import torch

from benchmarks import memory, speed
from benchmarks.measuring import DEVICE
from benchmarks.small import markdown


def cuda_tests():
    """pytest's last line. What comes before it goes to stderr."""
    command = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", "tests/losses", "tests/trainers"]
    options = {"cwd": Path(__file__).parents[1], "env": {**os.environ, "HF_HUB_OFFLINE": "1"}}
    output = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options).stdout
    print(output, file=sys.stderr)
    return output.splitlines()[-1]


def show(make_table, *arguments):
    """Each table as soon as it is ready, so that a later failure loses nothing."""
    with redirect_stdout(sys.stderr):  # the Trainer prints its own figures
        rows = make_table(*arguments)
    print(markdown(rows), end="\n\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true")
    is_small = parser.parse_args().small
    if DEVICE.type != "cuda" and not is_small:
        parser.error("torch finds no CUDA GPU. To try the command on a CPU, give --small.")

    started = time.monotonic()
    name = torch.cuda.get_device_name() if DEVICE.type == "cuda" else "a CPU"
    print(f"On {name}, with torch {torch.__version__}. The CUDA tests: {cuda_tests()}.\n", flush=True)
    if is_small:
        show(speed.table, ["small"], 512, 3)
    else:  # the textbook's three models and their logits must fit a T4
        show(speed.table, ["t5-small", "opus-mt", "opus-mt-big"], 2048, 10)
    show(memory.measurements, ["small"] if is_small else memory.PUBLISHED)
    print(f"It took {(time.monotonic() - started) / 60:.1f} minutes.")
