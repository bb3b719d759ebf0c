"""The KA paper's experiments in small, for two students: one of captions and one of software messages.

    python -m benchmarks.paper --data DATA --work WORK [QUESTION ...]

Each question prints a table and writes a plot to WORK. benchmarks/cast.py trains the models.
"""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest import mock

from benchmarks import small
from benchmarks.bars import bars
from benchmarks.cast import STUDENTS, Cast, short
from hf_ka import KATrainingArguments, accumulate
from hf_ka.files import remove
from hf_ka.trainers.loop import Loop
from hf_ka.trainers.methods import DETECTORS, METHODS, NEGATIVES

SEQUENCE = ("strong", "recurrent", "weak", "out-of-domain")
GOOD = ("recurrent", "strong", "second", "big")
MIXED = ("weak", "recurrent", "malicious strong", "strong", "out-of-domain", "second", "random", "big")
BASELINES, SEEDS = ("kd", "ewc", "cl-nmt", "ckd"), (1, 2, 3)
# Dev is decoded at the end of a stage only.
SETTINGS = {"num_train_epochs": 2, "max_tokens": 768, "screen_size": 32, "generation_max_length": 48, "eval_steps": 999}
DEV, TEST = 250, 500
Table = list[list[Any]]


@dataclass
class Lab:
    cast: Cast

    def _run(self, domain: str, teachers: Sequence[str], folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
        fixed = {"source_lang": "en", "target_lang": "de", "adapt": False, "disable_tqdm": True}
        fixed["store_dir"] = str(self.cast.work / "stores" / str(os.getpid()))
        dev, test = (short(self.cast.data, domain, split) for split in ("dev", "test"))
        with mock.patch.object(Loop, "write_report"):  # drawing it would take as long as a stage
            history = accumulate(
                self.cast.model(domain, "student"),
                [self.cast.teacher(domain, role) for role in teachers],
                args=KATrainingArguments(str(folder), **fixed, **SETTINGS | settings),
                train_dataset=self.cast.pairs(domain, "student"),
                eval_dataset=dev.take(DEV),
                test_dataset=test.take(TEST),
            ).history
        remove(folder)
        found = history.best.comparisons.get("adapted") or history.best.comparisons.get("previous")
        stages = [
            {"status": s.status, "dev": s.dev and s.dev["bleu"], "test": s.test and s.test["bleu"]}
            for s in history.stages
        ]
        return {**history.summary(), "p": found["en-de"]["p"] if found else 1.0, "stages": stages}

    def runs(self, teachers: Sequence[str], seeds: Sequence[int] = (1,), **settings: Any) -> list[list[dict[str, Any]]]:
        """By seed, then by student. The guard is off, as in the paper, unless it is asked for."""

        def one(domain: str, seed: int) -> dict[str, Any]:
            given = {"guard": False, "method": "ckd", "seed": seed} | settings
            key = hashlib.sha256(json.dumps([domain, teachers, given], sort_keys=True).encode()).hexdigest()[:12]
            folder = self.cast.work / "runs" / key
            return small.remembered(folder.with_suffix(".json"), partial(self._run, domain, teachers, folder, given))

        return [[one(domain, seed) for domain in STUDENTS] for seed in seeds]


def figure(runs: list[list[dict[str, Any]]], name: str = "aqg", split: str = "test") -> str:
    """The mean over the students, with its spread over the seeds."""
    return small.mean_and_spread([fmean(run[split][name] for run in students) for students in runs])


def largest_p(runs: list[list[dict[str, Any]]]) -> str:
    """Of each student's test AQG, the largest over the seeds."""
    return ", ".join(f"{max(run['p'] for run in seeds):.3f}" for seeds in zip(*runs, strict=True))


def sequences(lab: Lab) -> Table:
    """Table 3."""
    rows = {name: (SEQUENCE, {"method": name}) for name in ("ckd", "auto", "kd", "ewc", "cl-nmt", "ensemble")}
    rows["CE alone"] = SEQUENCE, {"method": "finetune"}
    rows["CE + store"] = SEQUENCE, {"method": "finetune", "store_weight": 0.5}
    rows["ckd, shuffled teachers"] = [f"malicious {role}" for role in SEQUENCE], {"min_ratio": 0.0}
    table: Table = [["Method", "AQG, guard off", "AQD, guard off", "p", "AQG, guard on", "AQD, guard on", "p"]]
    for name, (teachers, settings) in rows.items():
        table.append([name])
        for guard in (False, True):
            seeds = SEEDS if (name, guard) in (("ckd", True), ("auto", True)) else (1,)
            # Controls need no guard, and `auto` is built on it.
            is_moot = name not in METHODS if guard else name == "auto"
            runs = None if is_moot else lab.runs(teachers, seeds, guard=guard, **settings)
            table[-1] += [figure(runs), figure(runs, "aqd"), largest_p(runs)] if runs else ["", "", ""]
    return table


def _first_stage(runs: list[list[dict[str, Any]]], split: str = "test") -> str:
    return f"{fmean(run['stages'][1][split] - run['stages'][0][split] for run in runs[0]):.2f}"


def architectures(lab: Lab) -> Table:
    """Tables 4 and 5: the test gain of one stage."""
    roles = ["strong", "recurrent", "big", "malicious strong"]
    rows = [
        [name, *(_first_stage(lab.runs(SEQUENCE if r == "strong" else [r], method=name)) for r in roles)]
        for name in BASELINES
    ]
    return [["Method", *roles], *rows]


def ablations(lab: Lab) -> Table:
    """Table 8."""
    rows: dict[str, dict[str, Any]] = {
        "full method": {},
        "without the store": {"store_weight": 0.0},
        "KD on beneficial tokens only": {"k_b": 0.0},
        "KD on all tokens": {"detector": "trivial"},
    }
    found = {name: lab.runs(SEQUENCE, **settings) for name, settings in rows.items()}
    cells = (
        [name, _first_stage(runs), figure(runs), figure(runs, "aqd"), largest_p(runs)] for name, runs in found.items()
    )
    return [["Variant", "AQG, stage 1", "AQG, stage 4", "AQD", "p"], *cells]


def schedule(lab: Lab) -> Table:
    """The lambda schedule and r, on dev."""
    rows: dict[str, dict[str, Any]] = {"the defaults": {}}
    rows["lambda_schedule=printed"] = {"lambda_schedule": "printed"}
    rows |= {f"min_ratio={r}": {"min_ratio": r} for r in (0.0, 0.5)}
    found = {name: lab.runs(SEQUENCE, **settings) for name, settings in rows.items()}
    cells = ([name, figure(runs, "aqg", "dev"), figure(runs, "aqd", "dev")] for name, runs in found.items())
    return [["Setting", "Dev AQG", "Dev AQD"], *cells]


def _one_stage(lab: Lab, rows: list[dict[str, Any]]) -> Table:
    found = {"the defaults": lab.runs(SEQUENCE)}
    found |= {" ".join(f"{key}={value}" for key, value in row.items()): lab.runs(["strong"], **row) for row in rows}
    return [["Setting", "Dev gain"], *([name, _first_stage(runs, "dev")] for name, runs in found.items())]


def sweeps(lab: Lab) -> Table:
    """Tables 18 and 19, with the strong teacher."""
    return _one_stage(lab, [*({"alpha": a} for a in (0.05, 0.5, 1.0, 2.0, 3.0)), *({"k_b": k} for k in (0.5, 2.0))])


def variants(lab: Lab) -> Table:
    """Tables 14, 15 and 24, with the strong teacher."""
    rows = [{"detector": name} for name in list(DETECTORS)[1:]] + [{"divergence": "inverse-kl"}]
    return _one_stage(lab, rows + [{"negatives": name} for name in NEGATIVES[1:]])


def mixed(lab: Lab) -> Table:
    """Four good teachers, alone and among four bad ones, with the guard on."""
    found = {
        name: lab.runs(roles, guard=True, method="auto") for name, roles in (("good four", GOOD), ("all eight", MIXED))
    }
    cells = ([name, figure(runs), figure(runs, "aqd"), largest_p(runs)] for name, runs in found.items())
    return [["Teachers", "AQG", "AQD", "p"], *cells]


QUESTIONS: dict[str, Callable[[Lab], Table]] = {
    question.__name__: question for question in (sequences, architectures, ablations, mixed, schedule, sweeps, variants)
}

if __name__ == "__main__":
    parser = small.parser(__doc__)
    parser.add_argument("questions", nargs="*", metavar="QUESTION", default=list(QUESTIONS), help=", ".join(QUESTIONS))
    options = parser.parse_args()
    for title in options.questions:
        answer = QUESTIONS[title](Lab(Cast(options.data, options.work)))
        print(f"{title}\n\n{small.markdown(answer)}\n", flush=True)
        bars(answer, options.work / f"{title}.png")
    remove(options.work / "stores" / str(os.getpid()))
