"""The KA paper's experiments in small, for two students: one of captions and one of software messages.

    python -m benchmarks.paper --data DATA --work WORK [QUESTION ...]

Each question prints a table and writes a plot to WORK. benchmarks/cast.py trains the models.
"""

import gc
from collections.abc import Callable
from statistics import fmean
from typing import Any

from benchmarks import small
from benchmarks.bars import bars
from benchmarks.cast import ROLES, STUDENTS, Cast
from benchmarks.lab import Lab, Runs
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


def malicious(lab: Lab) -> Table:
    """Table 5: the test gain of one stage."""
    roles = [f"malicious {role}" for role in ARCHITECTURES]
    rows = ([name, *(gain(lab.runs([role], method=name)) for role in roles)] for name in BASELINES)
    return [["Method", *roles], *rows]


def mixed(lab: Lab) -> Table:
    """Four good teachers among four bad ones, under the guard."""
    runs = lab.runs(MIXED, SEEDS, guard=True, method="auto")
    table: Table = [["Student", "AQG", "AQD"], ["both", gain(runs), figure(runs, "aqd")]]
    for place, name in enumerate(STUDENTS):
        own = [[students[place]] for students in runs]
        table.append([name, gain(own), figure(own, "aqd")])
    return table


QUESTIONS: dict[str, Callable[[Lab], Table]] = {
    question.__name__: question for question in (models, sequences, malicious, mixed)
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
