"""Both papers in one script: captions-student gains French by EVS, then learns it better from a teacher.

    python -m benchmarks.chain --data DATA --models MODELS --work WORK

The teacher is the small German and French model of benchmarks.evs_tables, which has a vocabulary of its own. It is
trained here unless WORK is that benchmark's.
"""

from pathlib import Path

from benchmarks import small
from benchmarks.evs_tables import DIRECTIONS, Experiment
from hf_ka import KATrainingArguments, Teacher, accumulate, extend, load_parallel

SETTINGS = {"max_tokens": 512, "guard": False}  # the papers have no guard

if __name__ == "__main__":
    parser = small.parser(__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds captions-student")
    options = parser.parse_args()
    captions = options.data / "captions"
    teacher = Teacher(
        Experiment(options.data, options.work / "en-de", DIRECTIONS["from English"]).base(), pairs="en-fr"
    )

    old = {"en-de": load_parallel(captions / "student-train", "en", "de").select(range(3000))}
    new = {"en-fr": load_parallel(captions / "train", "en", "fr").select(range(4000, 6000))}
    dev = {f"en-{lang}": load_parallel(captions / "dev", "en", lang).select(range(400)) for lang in ("de", "fr")}
    held_out = {"eval_dataset": dev, "test_dataset": dict.fromkeys(dev, captions / "test")}

    args = KATrainingArguments(str(options.work / "chain-extended"), num_train_epochs=4, **SETTINGS)
    extended = extend(
        str(options.models / "captions-student"), old=old, new=new, args=args, hold_old=1.0, init="spelling", **held_out
    )
    print(extended, end="\n\n")

    args = KATrainingArguments(
        str(options.work / "chain-taught"), method="ckd", num_train_epochs=3, adapt=False, **SETTINGS
    )
    print(accumulate(extended.output_dir, [teacher], args=args, train_dataset=old | new, **held_out))
