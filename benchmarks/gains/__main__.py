"""What the plain command gains, beside `ckd` and two controls at equal steps.

    python -m benchmarks.gains --data DATA [--models MODELS] --work WORK [ROW ...] [--methods ...] [--seeds ...]

It measures the cells that WORK lacks, and prints the table of all that it has. After a change, use a new WORK.
"""

from pathlib import Path
from statistics import fmean

from benchmarks import small
from benchmarks.bars import bars
from benchmarks.gains.cells import Cells
from benchmarks.gains.material import Material
from benchmarks.gains.rows import CONTROLS, ROWS
from hf_ka.evaluation.significance import difference_between
from hf_ka.evaluation.statistics import score_of_sums
from hf_ka.metrics import bleu_for, sentence_counts

METHODS = ("plain", "ckd", *CONTROLS)
HEADER = ["Row", "Start", "The plain command", "`ckd`", "Fine-tuning", "Self-training", "Over the best control"]


def table_row(cells: Cells, name: str) -> list[str] | None:
    row = ROWS[name]
    references = cells.references(row)
    counts = {
        method: {
            seed: sentence_counts(bleu_for("de"), cells.measured(name, method, seed)["outputs"], references)
            for seed in row.seeds
            if cells.is_done(name, method, seed)
        }
        for method in ("start", *row.methods)
    }
    if not counts["plain"] or not counts["start"]:
        return None

    def bleu(method: str) -> list[float]:
        return [float(score_of_sums("bleu")(one.sum(0))) for one in counts.get(method, {}).values()]

    def cell(method: str) -> str:
        scores = bleu(method)
        if not scores:
            return ""
        return small.mean_and_spread(scores) + (f" ({len(scores)} of 3 seeds)" if len(scores) < len(row.seeds) else "")

    for seed in counts["plain"]:
        _check_controls(name, cells.measured(name, "plain", seed)["stages"])

    # To stop after the adaptation is a control too.
    best = max((method for method in ("start", *CONTROLS) if counts[method]), key=lambda method: fmean(bleu(method)))
    over = f"{fmean(bleu('plain')) - fmean(bleu(best)):+.2f}"
    if len(row.seeds) == 1:
        found = difference_between(counts[best][1], counts["plain"][1], score_of_sums("bleu"))
        over += f" ({found['low']:+.2f} to {found['high']:+.2f})"
    return [f"{row.title} (`{name}`)", *map(cell, ("start", *METHODS)), over]


def _check_controls(name: str, stages: list[dict]) -> None:
    """Their length and rate are fixed, so that each runs alone. A change of the recipe must not outgrow them."""
    row = ROWS[name]
    compared = [stage for stage in stages if stage["steps"] and (stage["kind"] == "teacher" or row.german)]
    steps = sum(stage["steps"] for stage in compared)
    if steps > row.controls.steps or any(stage["learning_rate"] != row.controls.rate for stage in compared):
        print(f"The controls of `{name}` do not match the plain command's {steps} steps or its rate. Mend rows.py.")


def main() -> None:
    parser = small.parser(__doc__)
    parser.add_argument(
        "--models", type=Path, help="holds captions-student and captions-teacher; else they are trained"
    )
    parser.add_argument("--methods", nargs="*", default=METHODS, choices=METHODS, help="none only prints the table")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--bf16", action="store_true", help="train the Hub students in bfloat16, on the CPU")
    parser.add_argument("rows", nargs="*", metavar="ROW", default=list(ROWS), help=f"of {', '.join(ROWS)}")
    options = parser.parse_args()

    cells = Cells(Material(options.data, options.models, options.work), options.work, options.bf16)
    for name in options.rows:
        for seed in (seed for seed in ROWS[name].seeds if seed in options.seeds):
            for method in (method for method in ROWS[name].methods if method in options.methods):
                cells.measured(name, "start", seed)
                cells.measured(name, method, seed)

    rows = [row for row in (table_row(cells, name) for name in options.rows) if row]
    print(small.markdown([HEADER, *rows]))
    if rows:
        gains = [[row[0].partition(" (`")[0], row[-1].split()[0]] for row in rows]
        bars([["Row", "Gain on test"], *gains], options.work / "gains.png")


if __name__ == "__main__":
    main()
