"""Time and peak memory, on a CPU (Linux) or a GPU.

With OMP_NUM_THREADS=1 the time on a CPU is that which the process itself used, so other jobs disturb it less.
"""

import ctypes
import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
COUNTS_CPU_SECONDS = DEVICE.type == "cpu" and torch.get_num_threads() == 1
_M_MMAP_THRESHOLD = -3


def now() -> float:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.process_time() if COUNTS_CPU_SECONDS else time.perf_counter()


def seconds(work: Callable[[], Any]) -> float:
    started = now()
    work()
    return now() - started


def resident(field: str = "VmRSS") -> float:
    """Megabytes of this process's memory."""
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def return_freed_memory() -> None:
    """From now on a freed tensor leaves resident memory at once. That slows the process down, so time it before."""
    libc = ctypes.CDLL("libc.so.6")
    libc.mallopt(_M_MMAP_THRESHOLD, 2**16)
    libc.malloc_trim(0)


def reset_peak() -> float:
    """Start watching for a peak; returns the megabytes in use now."""
    if DEVICE.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        return torch.cuda.memory_allocated() / 2**20
    Path("/proc/self/clear_refs").write_text("5")
    return resident()


def peak() -> float:
    return torch.cuda.max_memory_allocated() / 2**20 if DEVICE.type == "cuda" else resident("VmHWM")


def apart(work: Callable[..., Any], *arguments: Any) -> Any:
    """In a process of its own, so that no measure inherits another's memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


class StepClock(TrainerCallback):
    """The seconds of each step, and the peak memory from the first step on."""

    def __init__(self) -> None:
        self.steps: list[float] = []
        self.peak = 0.0

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        reset_peak()
        self._last = now()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.steps.append(-self._last + (ended := now()))
        self._last, self.peak = ended, peak()
