"""What a teacher adds to captions-student, beside controls that have none, over three seeds.

    python -m benchmarks.teachers --data DATA --models MODELS --work WORK [ROW ...]

Each run is one stage with the default settings but those named, and is scored at its last step.
"""

import shutil
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from transformers import TrainerCallback

from benchmarks import small
from benchmarks.twin import twin_teacher
from hf_ka import KATrainer, KATrainingArguments, Teacher
from hf_ka.files import remove

T5 = "google-t5/t5-small"
# Name: the teacher, and the settings that differ from the defaults.
ROWS: dict[str, tuple[str | None, dict[str, Any]]] = {
    "no-teacher": (None, {}),
    "shuffled": ("shuffled", {"min_ratio": 0.0}),
    "same": ("same", {}),
    "same-exact": ("same", {"store": "exact"}),
    "twin": ("twin", {}),
    "t5": ("t5", {}),
}


class KeepStore(TrainerCallback):
    """A store is named by its content, so seeds can share it; t5-small takes minutes to fill one."""

    def __init__(self, cache: Path) -> None:
        self.cache = cache

    def on_train_begin(self, args: Any, *_: Any, **__: Any) -> None:
        if (store := Path(args.output_dir) / "store").is_dir():
            shutil.copytree(store, self.cache, dirs_exist_ok=True)


def teacher_of(kind: str | None, options: Any) -> Teacher | None:
    if kind == "twin":
        return Teacher(twin_teacher(options.data, options.work / "twin"))
    return kind and Teacher(T5 if kind == "t5" else options.models / "captions-teacher", shuffle=kind == "shuffled")


def scores(trainer: KATrainer, captions: Path) -> dict[str, float]:
    return {split: trainer.evaluate(captions / split)["eval_bleu"] for split in ("dev", "test")}


def alone(model: Any, options: Any) -> dict[str, float]:
    args = KATrainingArguments(str(options.work / "scratch"), source_lang="en", target_lang="de", disable_tqdm=True)
    return scores(KATrainer(str(model), args), options.data / "captions")


def run(name: str, seed: int, options: Any) -> dict[str, Any]:
    kind, settings = ROWS[name]
    folder, cache = options.work / f"{name}-{seed}", options.work / f"store-{kind}"
    if kind == "t5" and cache.is_dir():
        shutil.copytree(cache, folder / "store", dirs_exist_ok=True)
    languages = {"source_lang": "en", "target_lang": "de"}
    args = KATrainingArguments(str(folder), seed=seed, save_strategy="no", disable_tqdm=True, **languages, **settings)
    trainer = KATrainer(
        str(options.models / "captions-student"),
        args,
        train_dataset=options.data / "captions/student-train",
        teacher=teacher_of(kind, options),
        callbacks=[KeepStore(cache)] if kind == "t5" else None,
    )
    trainer.train()
    remove(folder)
    return {**scores(trainer, options.data / "captions"), "steps": trainer.state.global_step, **trainer.stage_facts}


def main() -> None:
    parser = small.parser(__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds captions-student and captions-teacher")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("rows", nargs="*", metavar="ROW", default=list(ROWS), help=f"of {', '.join(ROWS)}")
    options = parser.parse_args()

    def measured(name: str, measure: Any) -> dict[str, Any]:
        return small.remembered(options.work / f"{name}.json", measure)

    table = [["Run", "Steps", "Coverage", "Dev BLEU", "Test BLEU", "Test gain"]]
    start = measured("student", partial(alone, options.models / "captions-student", options))
    table.append(["captions-student", "", "", f"{start['dev']:.2f}", f"{start['test']:.2f}", ""])
    for name in options.rows:
        runs = [measured(f"{name}-{seed}", partial(run, name, seed, options)) for seed in options.seeds]
        dev, test = ([one[split] for one in runs] for split in ("dev", "test"))
        coverage = f"{runs[0]['coverage']:.1%}" if "coverage" in runs[0] else ""
        gain = f"{fmean(test) - start['test']:+.2f}"
        table.append([name, runs[0]["steps"], coverage, small.mean_and_spread(dev), small.mean_and_spread(test), gain])
    for name in sorted({"same", "twin"} & set(options.rows)):
        own = measured(f"{name}-alone", partial(alone, teacher_of(name, options).model, options))
        table.append([f"the teacher `{name}` itself", "", "", f"{own['dev']:.2f}", f"{own['test']:.2f}", ""])
    print(small.markdown(table))


if __name__ == "__main__":
    main()
