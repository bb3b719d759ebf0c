"""What a teacher adds to captions-student, beside controls that have none, over three seeds.

    python -m benchmarks.teachers --data DATA --models MODELS --work WORK [ROW ...]

Each run is one stage of `accumulate` with the default settings but those named. The student has converged on its data,
so it is not adapted, and the guard is off, so that controls are trained too.
"""

from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks import small
from benchmarks.bars import bars
from benchmarks.twin import twin_teacher
from hf_ka import KATrainingArguments, Teacher, accumulate, load_parallel
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.scoring import Scorer
from hf_ka.evaluation.significance import difference_between
from hf_ka.evaluation.statistics import score_of_sums
from hf_ka.files import remove
from hf_ka.metrics import bleu_for, sentence_counts
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.models.markers import codec_for

T5 = "google-t5/t5-small"
# What `auto` does with a good teacher, for the student to do with itself.
IMITATING = {"method": "kd", "teacher_weight": 4.0, "max_dropout": 0.0, "learning_rate": 2e-3, "warmup_steps": 0.05}
MONOLINGUAL = {"monolingual": True, "max_tokens": 1024}
# Name: the teacher, and the settings that differ from the defaults.
CONTROLS: dict[str, tuple[str, dict[str, Any]]] = {
    "ce": ("same", {"method": "finetune"}),
    "ce-store": ("same", {"method": "finetune", "store_weight": 0.5}),
    "shuffled": ("shuffled", {"method": "kd"}),
    "self-spliced": ("self", {**IMITATING, "splices": 2, "max_tokens": 1024, "num_train_epochs": 2.07}),
    "self-monolingual": ("self", {**IMITATING, **MONOLINGUAL, "num_train_epochs": 1.68}),
}
ROWS = CONTROLS | {
    "ckd": ("same", {}),
    "ckd-exact": ("same", {"store": "exact"}),
    "kd": ("same", {"method": "kd"}),
    "auto": ("same", {"method": "auto"}),
    "auto-monolingual": ("same", {"method": "auto", **MONOLINGUAL, "num_train_epochs": 1.2}),
    "twin-ckd": ("twin", {}),
    "t5-ckd": ("t5", {}),
    "t5-kd": ("t5", {"method": "kd"}),
}


def teacher_of(kind: str, options: Any) -> Teacher:
    if kind == "twin":
        return Teacher(twin_teacher(options.data, options.work / "twin"))
    folder = options.models / ("captions-student" if kind == "self" else "captions-teacher")
    return Teacher(T5 if kind == "t5" else folder, shuffle=kind == "shuffled")


def scored(name: Any, split: str, options: Any) -> tuple[float, list[str]]:
    model, tokenizer = model_and_tokenizer(name)
    codec = codec_for(model.config, tokenizer, "en-de")
    one = EvalSet.of(codec, load_parallel(options.data / "captions" / split, "en", "de"))
    found = Scorer("bleu", 1, 128).evaluate(model, {"en-de": one})
    return found.scores["bleu"], found.hypotheses["en-de"]


def alone(name: Any, options: Any) -> dict[str, float]:
    return {split: scored(name, split, options)[0] for split in ("dev", "test")}


def run(name: str, seed: int, options: Any) -> dict[str, Any]:
    (kind, settings), captions, folder = ROWS[name], options.data / "captions", options.work / f"{name}-{seed}"
    fixed = {"source_lang": "en", "target_lang": "de", "adapt": False, "guard": False, "disable_tqdm": True}
    if seed > 1 or kind == "t5" or "monolingual" in settings:  # the first seed pays the whole cost, and is timed
        fixed["store_dir"] = str(options.work / f"stores-{name.removesuffix('-ckd').removesuffix('-kd')}")
    if kind == "t5":
        fixed["screen_size"] = 8
    own = {key: value for key, value in settings.items() if key != "monolingual"}
    result = accumulate(
        str(options.models / "captions-student"),
        [teacher_of(kind, options)],
        args=KATrainingArguments(str(folder), seed=seed, **fixed, **own),
        train_dataset=captions / "student-train",
        eval_dataset=captions / "dev",
        monolingual=captions / "monolingual.en.gz" if "monolingual" in settings else None,
    )
    stage, (test, outputs) = result.history.stages[1], scored(folder, "test", options)
    remove(folder)
    facts = {"steps": stage.steps, "seconds": stage.seconds, **stage.settings}
    return {"dev": stage.dev["bleu"], "test": test, "outputs": outputs, **facts}


def against(runs: list[dict[str, Any]], controls: list[dict[str, Any]], references: list[str]) -> str:
    """The mean difference on test, and the p of each seed against the control's same seed."""
    found = []
    for run, control in zip(runs, controls, strict=True):
        before, after = (sentence_counts(bleu_for("de"), one["outputs"], references) for one in (control, run))
        found.append(difference_between(before, after, score_of_sums("bleu")))
    return f"{fmean(one.value for one in found):+.2f} ({', '.join(format(one.p, '.3f') for one in found)})"


def main() -> None:
    parser = small.parser(__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds captions-student and captions-teacher")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("rows", nargs="*", metavar="ROW", default=list(ROWS), help=f"of {', '.join(ROWS)}")
    options = parser.parse_args()

    def measured(name: str, measure: Any) -> Any:
        return small.remembered(options.work / f"{name}.json", measure)

    runs = {
        n: [measured(f"{n}-{seed}", partial(run, n, seed, options)) for seed in options.seeds] for n in options.rows
    }
    student = options.models / "captions-student"
    start = [{"outputs": measured("student", partial(scored, student, "test", options))[1]}] * len(options.seeds)
    references = [pair["de"] for pair in load_parallel(options.data / "captions/test", "en", "de")["translation"]]
    table = [["Run", "Steps", "Seconds", "Coverage", "Dev BLEU", "Test BLEU", "Test AQG (p)", "Over best control (p)"]]
    for name, seeds in runs.items():
        # Only rows that see the monolingual text meet the control that sees it.
        rivals = [c for c in CONTROLS if c in runs and ("monolingual" in name or "monolingual" not in c)]
        best = max(rivals, key=lambda c: fmean(one["test"] for one in runs[c]), default=None)
        over = f"{against(seeds, runs[best], references)}, {best}" if best and name not in CONTROLS else ""
        scores = (small.mean_and_spread([one[split] for one in seeds]) for split in ("dev", "test"))
        facts = seeds[0]["steps"], f"{seeds[0]['seconds']:.0f}", f"{seeds[0].get('coverage', 0):.0%}"
        table.append([name, *facts, *scores, against(seeds, start, references), over])
    for kind in sorted({ROWS[name][0] for name in runs} & {"same", "twin"} | {"self"}):
        own = measured(f"{kind}-alone", partial(alone, teacher_of(kind, options).model, options))
        table.append([f"the model `{kind}` alone", "", "", "", f"{own['dev']:.2f}", f"{own['test']:.2f}", "", ""])
    print(small.markdown(table))
    before = measured("student", partial(scored, student, "test", options))[0]
    gains = (
        [f"{n} (control)" if n in CONTROLS else n, small.mean_and_spread([one["test"] - before for one in seeds])]
        for n, seeds in runs.items()
    )
    bars([["Run", "Test gain over the student"], *gains], options.work / "teachers.png")


if __name__ == "__main__":
    main()
