"""Two processes on the loopback interface. Run as a script, this file is one of them."""

import os
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path
from unittest import mock

TIMEOUT = 1


def slow_work():
    time.sleep(2 * TIMEOUT)
    return "done"


def wait_for_the_first(rank, store_file):
    import torch.distributed as dist

    from hf_ka import ranks

    # They meet before the short timeout applies, since one may start well after the other.
    store = dist.FileStore(store_file, 2)
    store.set(f"ready {rank}", "yes")
    store.wait(["ready 0", "ready 1"])
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=TIMEOUT))

    with mock.patch.object(dist, "new_group", wraps=dist.new_group) as new_group:
        print(ranks.on_first(slow_work), ranks.everyone(rank))
    assert new_group.call_args.kwargs["backend"] == "gloo"  # or it would inherit NCCL, which needs a sound GPU
    dist.destroy_process_group()


def test_work_on_one_process_may_outlast_the_timeout(tmp_path):
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    options = {"cwd": Path(__file__).parents[1], "env": environment, "stdout": subprocess.PIPE, "text": True}
    commands = [[sys.executable, "-m", "tests.test_ranks", str(rank), str(tmp_path / "store")] for rank in (0, 1)]
    processes = [subprocess.Popen(command, **options) for command in commands]
    try:
        last_lines = [process.communicate(timeout=120)[0].splitlines()[-1:] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert last_lines == [["done [0, 1]"]] * 2


if __name__ == "__main__":
    wait_for_the_first(int(sys.argv[1]), sys.argv[2])
