"""What German text alone adds to a converged student, with a reverse model that is trained from it.

    python -m benchmarks.back_translation --data DATA --models MODELS --work WORK [STUDENT ...]

WORK may be that of benchmarks.paper, whose software student serves here beside captions-student.
"""

from functools import partial
from pathlib import Path

from benchmarks import small
from benchmarks.cast import short
from benchmarks.noise import Student
from hf_ka import KATrainingArguments, accumulate, load_parallel

SENTENCES = {"captions-student": 17000, "software": 6000}


def stage(student, dev, folder, targets=None, **settings):
    args = KATrainingArguments(str(folder), source_lang="en", target_lang="de", disable_tqdm=True, **settings)
    text = {"train_dataset": student.known, "eval_dataset": dev, "test_dataset": student.test}
    start, adapted = accumulate(student.model, [], args=args, target_monolingual=targets, **text).history.stages
    return {
        "start": start.test.bleu,
        "test": adapted.test.bleu,
        "p": adapted.comparisons["previous"]["en-de"]["p"],
        "status": adapted.status,
        "same length": {name: adapted.settings[name] for name in ("max_tokens", "learning_rate")},
        "steps": adapted.steps,
    }


def rows_of(name, options):
    student = Student(name, options)
    is_small = name != "captions-student"
    dev = short(options.data, name, "dev") if is_small else load_parallel(options.data / "captions/dev", "en", "de")
    targets = [pair["de"] for pair in student.unseen[: SENTENCES[name]]["translation"]]

    def remembered(label, **settings):
        folder = options.work / "back-translation" / f"{name}-{label}-{options.seed}"
        run = partial(stage, student, dev, folder, seed=options.seed, **settings)
        return small.remembered(folder.with_suffix(".json"), run)

    ours = remembered("ours", targets=targets)
    control = remembered("control", max_steps=ours["steps"], warmup_steps=0.05, **ours["same length"])
    for title, found in ((f"{len(targets):,} German sentences", ours), ("Fine-tuning, a control", control)):
        change = f"{found['test'] - found['start']:+.2f} ({found['p']:.3f})"
        yield [name, title, found["steps"], found["status"], f"{found['start']:.2f}", f"{found['test']:.2f}", change]


if __name__ == "__main__":
    parser = small.parser(__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds captions-student")
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("students", nargs="*", metavar="STUDENT", default=list(SENTENCES), help=", ".join(SENTENCES))
    arguments = parser.parse_args()
    rows = [row for name in arguments.students for row in rows_of(name, arguments)]
    print(small.markdown([["Student", "Adaptation", "Steps", "Stage", "Test before", "After", "Change (p)"], *rows]))
