import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from transformers import AutoModelForSeq2SeqLM

from hf_ka import KATrainer
from hf_ka.history.history import History
from hf_ka.models.loading import load_model
from tests.runs import arguments, same_weights
from tests.system.kills import commands
from tests.system.two_processes import SHARDED_FAMILIES, updated
from tests.tiny import pairs, sentences
from tests.trainers.test_trainer import assert_close


@pytest.fixture(scope="module")
def ranks(tmp_path_factory, zoo):
    """One launch serves every test. `r` is just above the ratio of the whole first update."""
    folder = tmp_path_factory.mktemp("ranks")
    share = updated(folder / "one", zoo.random, gradient_accumulation_steps=2).state.log_history[0]["beneficial_share"]
    whole = commands(folder, zoo)
    one_stage = [*(word for word in whole["accumulate"] if word != zoo.foreign), "--no-adapt"]
    sharded = [*one_stage, "--method=ckd", "--fsdp", "--num-train-epochs=3"]
    at_end = ["--eval-steps=999", "--save-steps=999"]  # evaluating and saving take longer than these steps
    runs = {
        # Six epochs are enough for a teacher's gain that 30 sentences show.
        "accumulate": [*whole["accumulate"], *at_end, "--method=ckd", "--num-train-epochs=6"],
        "extend": [*whole["extend"], *at_end],
        "auto": [*one_stage, *at_end, "--method=auto", "--control", "--lora-rank=2"],
        "sharded": sharded,
    }

    plan = {"teacher": zoo.good, "random": zoo.random, "r": share / (1 - share) * 1.001}
    plan["commands"] = [[*words, "--output-dir", str(folder / name)] for name, words in runs.items()]
    plan["to kill"] = [*sharded, "--output-dir", str(folder / "killed")]
    statuses, log = on_two_nodes(folder, "tests.system.two_processes", str(folder), json.dumps(plan))
    assert all(statuses) and "SIGKILL" in log and (folder / "rank-1.json").exists(), log[-6000:]
    return folder, [json.loads((folder / f"rank-{rank}.json").read_text()) for rank in (0, 1)], plan


def on_two_nodes(folder, module, *words):
    """Two launchers with a process each, on the loopback interface. Returns their statuses, and what they wrote."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc_per_node=1"]
    launcher += ["--master_addr=127.0.0.1", f"--master_port={port}", "--local_addr=127.0.0.1"]
    interface = "lo" if sys.platform == "linux" else "lo0"
    options = {"cwd": Path(__file__).parents[2], "env": {**os.environ, "GLOO_SOCKET_IFNAME": interface}}
    options["env"]["OMP_NUM_THREADS"] = "1"

    with open(folder / "log", "w") as log:
        nodes = [
            subprocess.Popen(
                [*launcher, f"--node_rank={rank}", "-m", module, *words], stdout=log, stderr=log, **options
            )
            for rank in (0, 1)
        ]
        try:
            statuses = [node.wait(timeout=900) for node in nodes]
        finally:
            for node in nodes:
                node.terminate()
    return statuses, (folder / "log").read_text()


def test_two_processes_do_what_one_does(ranks, zoo, tmp_path):
    folder, facts, _ = ranks
    alone = updated(tmp_path, zoo.good, gradient_accumulation_steps=2)
    assert_close(load_model(folder / "step"), alone.model)
    assert facts[0]["log"] == pytest.approx(alone.state.log_history[0], abs=1e-4)
    # They share the filling of both stores, and agree on a discard that one of them alone would not make.
    assert facts[0]["filled"] + facts[1]["filled"] == 2 * 16 and min(fact["filled"] for fact in facts) > 0
    assert [fact["discarded"] for fact in facts] == [1, 1]
    assert facts[0]["predictions"] == facts[1]["predictions"] == sentences("de")[:7]

    assert [fact["statuses"] for fact in facts] == [[0, 0, 0, 0], [0, 0, 0, 0]]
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


@pytest.mark.parametrize("family", SHARDED_FAMILIES)
def test_sharded_updates_are_those_of_one_process(ranks, zoo, tmp_path, family):
    folder, facts, _ = ranks
    alone = updated(tmp_path, zoo.good, family=family, gradient_accumulation_steps=2, max_grad_norm=0.1)
    assert alone.state.log_history[1]["loss_ckd"] > 0 and alone.state.log_history[1]["loss_store"] > 0
    assert_close(load_model(folder / family), alone.model)
    assert all(0.45 < share < 0.55 for fact in facts for share in fact["held"]) and facts[0]["held"]


def test_a_sharded_run_resumes_after_a_kill(ranks):
    folder, _, plan = ranks
    assert list((folder / "killed/work").rglob("optimizer-1.pt"))
    statuses, log = on_two_nodes(folder, "hf_ka", *plan["to kill"])
    assert statuses == [0, 0], log[-6000:]

    whole, resumed = (History.load(folder / name / "history.json") for name in ("sharded", "killed"))
    assert resumed.best.index > 0 and [one.log for one in resumed.stages] == [one.log for one in whole.stages]
    models = (AutoModelForSeq2SeqLM.from_pretrained(folder / name / "model") for name in ("sharded", "killed"))
    assert same_weights(*models)
