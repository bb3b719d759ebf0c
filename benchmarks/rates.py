"""Does the run find a good learning rate? The default, beside a sweep and beside the formula that it starts from.

    python -m benchmarks.rates --data DATA --models MODELS --work WORK [STUDENT ...] [--sweep-only]

Each cell is a run that adapts the student to `software`. Times are seconds of CPU, so set OMP_NUM_THREADS=1.
"""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks import small
from benchmarks.living import measured, pairs_of
from hf_ka import KATrainingArguments, accumulate
from hf_ka.files import remove
from hf_ka.history.history import History
from hf_ka.models.loading import model_and_tokenizer, save_model


class Sweep(NamedTuple):
    pairs: int
    dev: int
    test: int
    settings: dict
    rates: tuple[float, ...]  # the first is the formula's
    relative_rates: tuple[float, ...]


# Replay, blends and cleaning would make each cell of a Hub model three times as long.
_SHORT = {"max_steps": 100, "eval_steps": 100, "guard": False, "clean": False, "bf16": True, "use_cpu": True}
SWEEPS = {
    "captions-student": Sweep(1200, 250, 500, {}, (1e-3, 3e-3), (1e-2,)),
    "rescaled": Sweep(1200, 250, 500, {}, (1e-3, 3e-4, 1e-4), ()),
    "google-t5/t5-small": Sweep(500, 100, 150, _SHORT, (5e-4, 1.5e-3), (3e-3, 1e-2)),
    "google/flan-t5-small": Sweep(500, 100, 150, _SHORT, (5e-4, 1.5e-3), (3e-3, 1e-2)),
}
_LONGEST_OUTPUT = 48
OLD = "en-de/captions"
_SCALE = 10


@torch.no_grad()
def rescaled(student: Path, folder: Path) -> Path:
    """The same function, with the first of every two matrices in a row ten times smaller and the second larger."""
    model, tokenizer = model_and_tokenizer(student)
    for module in model.modules():
        for first, second in (("fc1", "fc2"), ("v_proj", "out_proj"), ("q_proj", "k_proj")):
            if hasattr(module, first):
                getattr(module, first).weight /= _SCALE
                getattr(module, first).bias /= _SCALE
                getattr(module, second).weight *= _SCALE
    remove(folder)
    save_model(model, tokenizer, folder)
    return folder


def cell(options, student: str, label: str, **settings) -> dict:
    sweep, name = SWEEPS[student], "en-de/software"
    folder = options.work / "rates" / f"{Path(student).name}-{label}"

    def measure() -> dict:
        model = student if "/" in student else options.models / "captions-student"
        if student == "rescaled":
            model = rescaled(model, options.work / "rates" / "rescaled")
        text = {
            "train_dataset": {name: pairs_of(options, "software", "train", range(sweep.pairs))},
            "eval_dataset": {name: pairs_of(options, "software", "dev", range(sweep.dev))},
            "test_dataset": {name: pairs_of(options, "software", "test", range(sweep.test))},
        }
        old = {OLD: pairs_of(options, "captions", "test")} if student == "captions-student" else {}
        args = KATrainingArguments(str(folder), generation_max_length=_LONGEST_OUTPUT, **sweep.settings, **settings)
        found = measured(partial(accumulate, str(model), args=args, **text), old)

        history = History.load(folder / "history.json")
        gains = {
            f"{split} {metric}": getattr(history.best.scores_on(split), metric)
            - getattr(history.stages[0].scores_on(split), metric)
            for split in ("dev", "test")
            for metric in ("bleu", "chrf")
        }
        remove(folder)
        stage = history.stages[-1]
        search = history.round.rate_search
        return found | gains | {"settings": stage.settings, "search": search, "stage seconds": stage.seconds}

    return small.remembered(folder.with_name(f"{folder.name}.json"), measure)


def table(options, student: str) -> list[list[str]]:
    sweep = SWEEPS[student]
    cells = {f"{rate:g}": partial(cell, learning_rate=rate) for rate in sweep.rates}
    cells |= {
        f"{rate:g} relative": partial(cell, learning_rate=rate, relative_rates=True) for rate in sweep.relative_rates
    }
    if not options.sweep_only:
        cells["default"] = cell
    found = {label: measure(options, student, label) for label, measure in cells.items()}
    best = max(one["test chrf"] for label, one in found.items() if label != "default")

    gains = ["dev bleu", "dev chrf", "test bleu", "test chrf"]
    rows = [[student, "Rate", "Kept", *gains, "Share of the best test chrF", "Old text", "Trials / stage"]]
    for label, one in found.items():
        changes = [f"{one[gain]:+.2f}" for gain in gains]
        share = f"{one['test chrf'] / best:.0%}" if best > 0 else ""
        old = f"{one['scores'][OLD]['bleu']:.2f}" if OLD in one["scores"] else ""
        trials = f"{one['search']['seconds'] / one['stage seconds']:.0%}" if one.get("search") else ""
        rows.append([label, f"{one['settings']['learning_rate']:g}", one["kept"], *changes, share, old, trials])
    return rows


if __name__ == "__main__":
    parser = small.parser(__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds captions-student")
    parser.add_argument("--sweep-only", action="store_true", help="leave out the default run")
    parser.add_argument("students", nargs="*", metavar="STUDENT", default=list(SWEEPS), help=", ".join(SWEEPS))
    given = parser.parse_args()
    for name in given.students:
        print(f"{small.markdown(table(given, name))}\n", flush=True)
