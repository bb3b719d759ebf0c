import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from hf_ka import KATrainer
from hf_ka.history.history import History
from hf_ka.models.loading import load_model
from tests.runs import arguments
from tests.system.kills import commands
from tests.system.two_processes import updated
from tests.tiny import pairs, sentences
from tests.trainers.test_trainer import assert_close


@pytest.fixture(scope="module")
def ranks(tmp_path_factory, zoo):
    """One launch serves every test. `r` is just above the ratio of the whole first update."""
    folder = tmp_path_factory.mktemp("ranks")
    share = updated(folder / "one", zoo.random, gradient_accumulation_steps=2).state.log_history[0]["beneficial_share"]
    runs = [[*words, "--output-dir", str(folder / name)] for name, words in commands(folder, zoo).items()]
    choosing = ["--method=auto", "--control", "--no-adapt", "--lora-rank=2", "--output-dir", str(folder / "auto")]
    runs.append([word for word in runs[0] if word != zoo.foreign] + choosing)
    runs[0] += ["--method=ckd", "--num-train-epochs=6"]  # enough for a teacher's gain that 30 sentences show
    plan = {"teacher": zoo.good, "random": zoo.random, "r": share / (1 - share) * 1.001, "commands": runs}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"]
    command = [sys.executable, *launcher, "-m", "tests.system.two_processes", str(folder), json.dumps(plan)]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    result = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr[-6000:]
    return folder, [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in (0, 1)]


def test_two_processes_do_what_one_does(ranks, zoo, tmp_path):
    folder, facts = ranks
    alone = updated(tmp_path, zoo.good, gradient_accumulation_steps=2)
    assert_close(load_model(folder / "step"), alone.model)
    assert facts[0]["log"] == pytest.approx(alone.state.log_history[0], abs=1e-4)
    # They share the filling of both stores, and agree on a discard that one of them alone would not make.
    assert facts[0]["filled"] + facts[1]["filled"] == 2 * 16 and min(fact["filled"] for fact in facts) > 0
    assert [fact["discarded"] for fact in facts] == [1, 1]
    assert facts[0]["predictions"] == facts[1]["predictions"] == sentences("de")[:7]

    assert [fact["statuses"] for fact in facts] == [[0, 0, 0], [0, 0, 0]]
    history = History.load(folder / "accumulate/history.json")
    assert [stage.steps > 0 for stage in history.stages] == [False, True, True, True] and history.best.index > 1
    scores = KATrainer(str(folder / "accumulate"), arguments(tmp_path, generation_max_length=30)).evaluate(
        pairs(300, 330)
    )
    assert scores["eval_bleu"] == history.best.dev["bleu"]
    chosen = History.load(folder / "auto/history.json").stages[1]
    assert chosen.settings["translations"]["spliced"] and chosen.control["steps"] == chosen.steps
    assert facts[0]["ewc"] == facts[1]["ewc"]
    assert History.load(folder / "extend/history.json").best.kind == "extend"
