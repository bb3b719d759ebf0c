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
from pathlib import Path

import torch

TESTS = "pytest -q --no-header -m cuda tests/losses tests/trainers"
# 2,048 tokens, so that the textbook's three models and their logits fit a T4.
PUBLISHED = ["benchmarks.speed t5-small opus-mt opus-mt-big --tokens 2048 --steps 10", "benchmarks.memory --measure"]
SMALL = ["benchmarks.speed small --tokens 512", "benchmarks.memory small --measure"]


def run(command):
    """In a process of its own, so that it inherits no memory, and a failure does not cost the other tables."""
    print(f"\npython -m {command}\n", flush=True)
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "TQDM_DISABLE": "1"}
    return subprocess.call([sys.executable, "-m", *command.split()], cwd=Path(__file__).parents[1], env=environment)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true")
    is_small = parser.parse_args().small
    if not (torch.cuda.is_available() or is_small):
        parser.error("torch finds no CUDA GPU. To try the command on a CPU, give --small.")

    started = time.monotonic()
    print(f"On {torch.cuda.get_device_name() if torch.cuda.is_available() else 'a CPU'}, torch {torch.__version__}.")
    failed = [command for command in [TESTS, *(SMALL if is_small else PUBLISHED)] if run(command)]
    print(f"\nIt took {(time.monotonic() - started) / 60:.1f} minutes.")
    if failed:
        sys.exit(f"These failed: {'; '.join(failed)}.")
