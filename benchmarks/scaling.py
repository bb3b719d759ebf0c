"""How cost grows: with the corpus, with the number of teachers, and across vocabularies.

python -m benchmarks.scaling corpus teachers vocabulary --data DATA --models MODELS --work WORK
"""

import logging
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import small
from benchmarks.measuring import StepClock, apart, resident, seconds
from hf_ka import KATrainer, KATrainingArguments, Teacher, accumulate, load_parallel


def _arguments(folder: str, **settings: Any) -> KATrainingArguments:
    quiet = {"save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True}
    return KATrainingArguments(folder, source_lang="en", target_lang="de", max_tokens=1024, **quiet, **settings)


def _captions(options: Any, split: str, size: int) -> Any:
    return load_parallel(options.data / "captions" / split, "en", "de").select(range(size))


def _epoch(options: Any, size: int, teacher: Any, store: str) -> tuple[float, list[float], float]:
    """Seconds in all, those of each step, and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        args, clock = _arguments(folder, num_train_epochs=1, store=store), StepClock()
        student, data = str(options.models / "captions-student"), _captions(options, "train", size)
        trainer = KATrainer(student, args, train_dataset=data, teacher=teacher, callbacks=[clock])
        return seconds(trainer.train), clock.steps, clock.peak


def corpus(options: Any) -> list[list[Any]]:
    sizes = options.pairs, 10 * options.pairs
    runs = [apart(_epoch, options, size, options.models / "captions-teacher", "compact") for size in sizes]
    rows = [[f"{size:,}", f"{total:.1f}", f"{peak:.0f}"] for size, (total, _, peak) in zip(sizes, runs, strict=True)]
    ratios = ["ratio", f"{runs[1][0] / runs[0][0]:.1f}x", f"{runs[1][2] / runs[0][2]:.2f}x"]
    return [["Pairs", "Seconds to tokenise, fill and train an epoch", "Peak MB in training"], *rows, ratios]


def _foreign_teacher(options: Any) -> Teacher:
    """captions-teacher's shape with a tokenizer of its own. Its weights are random, since only time is measured."""
    pairs = _captions(options, "train", 23_000)["translation"]
    sides = ([pair[lang] for pair in pairs] for lang in ("en", "de"))
    tokenizer = small.marian_tokenizer(*sides, 2000, "bpe", source_lang="en", target_lang="de")
    return Teacher(small.marian_model(tokenizer, 128, 384, (2, 2), dropout=0.1), tokenizer)


def vocabulary(options: Any) -> list[list[Any]]:
    teachers = options.models / "captions-teacher", _foreign_teacher(options)
    rows = [["Store", "Same vocabulary, ms a step", "Foreign", "Ratio"]]
    for store in ("compact", "live"):
        rounds = [
            [sum((s := _epoch(options, 800, t, store)[1])[1:]) / (len(s) - 1) for t in teachers] for _ in range(2)
        ]
        same, foreign = (min(side) for side in zip(*rounds, strict=True))
        rows.append([store, f"{1000 * same:.0f}", f"{1000 * foreign:.0f}", f"{foreign / same:.2f}x"])
    return rows


def teachers(options: Any) -> list[list[Any]]:
    """With the guard off, so that every stage is trained and kept."""
    memory: list[float] = []

    class AfterStage(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if str(record.msg).startswith("Stage %d"):
                memory.append(resident())

    logger = logging.getLogger("hf_ka")
    logger.setLevel(logging.INFO)
    logger.addHandler(AfterStage())
    with tempfile.TemporaryDirectory() as folder:
        args = _arguments(folder, method="ckd", num_train_epochs=2, adapt=False, guard=False, screen_size=16)
        thirty = [Teacher(options.models / "captions-teacher") for _ in range(30)]
        data = {"train_dataset": _captions(options, "train", 100), "eval_dataset": _captions(options, "dev", 30)}
        accumulate(str(options.models / "captions-student"), thirty, args=args, **data)
        files = [file for file in Path(folder).rglob("*") if file.is_file() and "students" not in file.parts]
        disk = sum(file.stat().st_size for file in files) / 2**20
    header = [
        "Stages",
        "Resident MB after the second",
        "After the last",
        "Ratio",
        "MB on disk beside the kept students",
    ]
    return [
        header,
        [len(memory), f"{memory[1]:.0f}", f"{memory[-1]:.0f}", f"{memory[-1] / memory[1]:.2f}x", f"{disk:.1f}"],
    ]


if __name__ == "__main__":
    parser = small.parser(__doc__)
    parser.add_argument("measures", nargs="+", choices=["corpus", "teachers", "vocabulary"])
    parser.add_argument("--models", type=Path, required=True, help="holds captions-student and captions-teacher")
    parser.add_argument("--pairs", type=int, default=1500, help="in the smaller corpus")
    given = parser.parse_args()
    for name in given.measures:
        print(small.markdown(apart(globals()[name], given)), end="\n\n", flush=True)
