"""The KA paper's experiments in small, for two students: one of captions and one of software messages.

    python -m benchmarks.paper --data DATA --work WORK [QUESTION ...]

Each question prints a table and writes a plot to WORK. benchmarks/cast.py trains the models.
"""

import gc
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from benchmarks import small
from benchmarks.bars import bars
from benchmarks.cast import ROLES, STUDENTS, Cast
from benchmarks.lab import Lab, Runs
from hf_ka.distillation.methods import DETECTORS, NEGATIVES
from hf_ka.files import remove

SEQUENCE = ("strong", "recurrent", "weak", "out-of-domain")
MIXED = ("weak", "recurrent", "malicious strong", "strong", "out-of-domain", "second", "random", "big")
ARCHITECTURES, BASELINES, SEEDS = ("strong", "recurrent", "big"), ("kd", "ewc", "cl-nmt", "ckd"), (1, 2, 3)
Table = list[list[Any]]


def figure(runs: Runs, name: str = "aqg", split: str = "test") -> str:
    """The mean over the students, with its spread over the seeds."""
    return small.mean_and_spread([fmean(run[split][name] for run in students) for students in runs])


def gain(runs: Runs) -> str:
    """Test AQG, and for each student the largest of its seeds' p."""
    largest = (max(run["p"] for run in seeds) for seeds in zip(*runs, strict=True))
    return f"{figure(runs)} ({', '.join(f'{p:.3f}' for p in largest)})"


def first_gain(runs: Runs, split: str = "test") -> str:
    """As `gain`, after the first stage."""

    def cut(run: dict[str, Any]) -> dict[str, Any]:
        start, first, *_ = run["stages"]
        return {split: {"aqg": first[split] - start[split]}, "p": first["p"]}

    firsts = [[cut(run) for run in students] for students in runs]
    return gain(firsts) if split == "test" else figure(firsts, split=split)


def models(lab: Lab) -> Table:
    """Each model's own dev BLEU."""
    roles = [*ROLES, "out-of-domain", "random"]
    return [["Model", *STUDENTS], *([role, *(f"{lab.alone(d, role):.1f}" for d in STUDENTS)] for role in roles)]


def sequences(lab: Lab) -> Table:
    """Table 3."""
    rows = {name: (SEQUENCE, {"method": name}) for name in ("ckd", "kd", "ewc", "cl-nmt", "ensemble")}
    rows["CE alone"] = SEQUENCE, {"method": "finetune"}
    rows["CE + store"] = SEQUENCE, {"method": "finetune", "store_weight": 0.5}
    rows["ckd, shuffled teachers"] = [f"malicious {role}" for role in SEQUENCE], {"min_ratio": 0.0}

    table: Table = [["Method", "AQG", "AQD"]]
    for name, (teachers, settings) in rows.items():
        runs = lab.runs(teachers, SEEDS if name in ("ckd", "kd", "CE alone") else (1,), **settings)
        table.append([name, gain(runs), figure(runs, "aqd")])
    return table


def _by_teacher(lab: Lab, roles: Sequence[str]) -> Table:
    # The sequence begins with the strong teacher, so its first stage serves here too.
    alone = [SEQUENCE if role == "strong" else [role] for role in roles]
    rows = ([name, *(first_gain(lab.runs(teachers, method=name)) for teachers in alone)] for name in BASELINES)
    return [["Method", *roles], *rows]


def architectures(lab: Lab) -> Table:
    """Table 4: the test gain of one stage."""
    return _by_teacher(lab, ARCHITECTURES)


def malicious(lab: Lab) -> Table:
    """Table 5: likewise."""
    return _by_teacher(lab, [f"malicious {role}" for role in ARCHITECTURES])


def ablations(lab: Lab) -> Table:
    """Table 8."""
    rows: dict[str, dict[str, Any]] = {
        "full method": {},
        "without the store": {"store_weight": 0.0},
        "KD on beneficial tokens only": {"k_b": 0.0},
        "KD on all tokens": {"detector": "trivial"},
    }
    found = {name: lab.runs(SEQUENCE, SEEDS, **settings) for name, settings in rows.items()}
    cells = ([name, first_gain(runs), gain(runs), figure(runs, "aqd")] for name, runs in found.items())
    return [["Variant", "AQG, stage 1", "AQG, stage 4", "AQD"], *cells]


def _on_dev(lab: Lab, rows: list[dict[str, Any]], seeds: Sequence[int] = (1,)) -> Table:
    found = {_label(row): lab.runs(SEQUENCE, seeds, **row) for row in rows}
    cells = ([name, figure(runs, "aqg", "dev"), figure(runs, "aqd", "dev")] for name, runs in found.items())
    return [["Setting", "Dev AQG", "Dev AQD"], *cells]


def _label(settings: dict[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in settings.items()) or "the defaults"


def schedule(lab: Lab) -> Table:
    """The lambda schedule and r, on dev."""
    rows: list[dict[str, Any]] = [{}, {"lambda_schedule": "printed"}, {"lambda_schedule": "constant"}]
    return _on_dev(lab, rows + [{"min_ratio": r} for r in (0.0, 0.5, 1.0)], SEEDS)


def fisher(lab: Lab) -> Table:
    """EWC's weight, on dev."""
    return _on_dev(lab, [{"method": "ewc"}, *({"method": "ewc", "store_weight": w} for w in (30.0, 1000.0))])


def _one_stage(lab: Lab, rows: list[dict[str, Any]]) -> Table:
    found = {_label({}): lab.runs(SEQUENCE)} | {_label(row): lab.runs(["strong"], **row) for row in rows}
    return [["Setting", "Dev gain"], *([name, first_gain(runs, "dev")] for name, runs in found.items())]


def sweeps(lab: Lab) -> Table:
    """Tables 18 and 19, with the strong teacher."""
    return _one_stage(lab, [*({"alpha": a} for a in (0.05, 0.5, 1.0, 2.0, 3.0)), *({"k_b": k} for k in (0.5, 2.0))])


def variants(lab: Lab) -> Table:
    """Tables 14, 15 and 24, with the strong teacher."""
    rows = [{"detector": name} for name in list(DETECTORS)[1:]] + [{"divergence": "inverse-kl"}]
    return _one_stage(lab, rows + [{"negatives": name} for name in NEGATIVES[1:]])


def mixed(lab: Lab) -> Table:
    """Four good teachers among four bad ones, under the guard."""
    runs = lab.runs(MIXED, SEEDS, guard=True, method="auto")
    table: Table = [["Student", "AQG", "AQD"], ["both", gain(runs), figure(runs, "aqd")]]
    for place, name in enumerate(STUDENTS):
        own = [[students[place]] for students in runs]
        table.append([name, gain(own), figure(own, "aqd")])
    return table


QUESTIONS: dict[str, Callable[[Lab], Table]] = {
    question.__name__: question
    for question in (models, schedule, fisher, sweeps, sequences, architectures, malicious, ablations, variants, mixed)
}

if __name__ == "__main__":
    parser = small.parser(__doc__)
    parser.add_argument("questions", nargs="*", metavar="QUESTION", default=list(QUESTIONS), help=", ".join(QUESTIONS))
    options = parser.parse_args()
    laboratory = Lab(Cast(options.data, options.work))
    gc.freeze()  # stages are short, and each would walk through all that the imports made
    for title in options.questions:
        answer = QUESTIONS[title](laboratory)
        print(f"{title}\n\n{small.markdown(answer)}\n", flush=True)
        bars(answer, options.work / f"{title}.png")
    remove(laboratory.stores)
