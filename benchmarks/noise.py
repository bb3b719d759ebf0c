"""Does the guard refuse noise and keep real gains, and are the p-values calibrated?

    python -m benchmarks.noise --data DATA --models MODELS --work WORK [QUESTION ...]

WORK may be that of benchmarks.paper, whose two students serve here beside captions-student.
"""

import random
from functools import partial
from pathlib import Path
from statistics import fmean
from unittest import mock

import numpy as np
import torch
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest

from benchmarks import small
from benchmarks.cast import STUDENTS, Cast, short
from hf_ka import KATrainingArguments, Teacher, accumulate, load_parallel
from hf_ka.evaluation.significance import difference_between
from hf_ka.evaluation.statistics import score_of_sums
from hf_ka.files import remove
from hf_ka.metrics import sentence_counts
from hf_ka.models.codec import codec_for
from hf_ka.models.decoding import translate
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.run import loop

REAL_GAIN = 1.5
MOST_STAGES = 40


class Student:
    """A converged model, the pairs that it knows, pairs that it has not seen, and a test set."""

    def __init__(self, name, options):
        self.name = name
        if name in STUDENTS:
            cast = Cast(options.data, options.work)
            self.model, self.known = cast.model(name, "student"), cast.pairs(name, "student")
            unseen = short(options.data, name, "train")
            self.unseen = unseen.select(range(len(self.known), len(unseen)))
            self.test = short(options.data, name, "test")
        else:
            self.model = str(options.models / name)
            self.known, everything, self.test = (
                load_parallel(options.data / "captions" / split, "en", "de")
                for split in ("student-train", "train", "test")
            )
            known = {pair["en"] for pair in self.known["translation"]}
            self.unseen = everything.filter(lambda row: row["translation"]["en"] not in known, keep_in_memory=True)

    def stage(self, folder, seed, dev_size, new_pairs=0):
        """One stage, with a dev set of its own. Without `new_pairs`, the teacher is the student in disguise."""
        unseen = self.unseen.shuffle(seed, keep_in_memory=True)
        dev = unseen.select(range(dev_size))
        if new_pairs:
            train, teachers = unseen.select(range(dev_size, dev_size + new_pairs)), []
            settings = {"num_train_epochs": 4}
        else:
            train, teachers = self.known, [self._in_disguise()]
            settings = {"adapt": False, "method": "ckd"}  # auto would find nothing to mix, and skip it

        args = KATrainingArguments(
            str(folder), source_lang="en", target_lang="de", seed=seed, disable_tqdm=True, **settings
        )
        text = {"train_dataset": train, "eval_dataset": dev, "test_dataset": self.test}
        with mock.patch.object(loop, "write_report"):  # drawing it would take as long as a stage
            start, stage = accumulate(self.model, teachers, args=args, **text).history.stages
        remove(folder)

        trained = stage.settings["candidates"][0]["scores"]["en-de"]
        return {
            "student": self.name,
            "kept": stage.kept,
            "any rise": trained > start.dev.bleu,
            "dev": stage.dev.bleu - start.dev.bleu,
            "test": stage.test.bleu - start.test.bleu,
            "reason": stage.reason,
            "leads": [candidate["lead"] for candidate in stage.settings["candidates"]],
        }

    def _in_disguise(self):
        """The guard would skip a teacher with the student's very weights, so one of them is moved by a millionth."""
        model, tokenizer = model_and_tokenizer(self.model)
        with torch.no_grad():
            model.model.encoder.layers[0].fc1.bias[0] += 1e-6
        return Teacher(model, tokenizer, name="itself")


def students(options):
    """They take turns in this order. The last is the slowest to train."""
    small_ones = [Student(name, options) for name in STUDENTS]
    return [*small_ones, *small_ones, Student("captions-student", options)]


def remembered_stage(options, student, seed, dev_size, new_pairs=0):
    folder = options.work / "noise" / f"{student.name}-{seed}-{dev_size}-{new_pairs}"
    return small.remembered(folder.with_suffix(".json"), partial(student.stage, folder, seed, dev_size, new_pairs))


def by_student(stages):
    rows = [["Student", "Stages", "Dev rose", "Kept", "Mean dev change", "Test change"]]
    for name in dict.fromkeys(stage["student"] for stage in stages):
        own = [stage for stage in stages if stage["student"] == name]
        counts = [len(own), sum(stage["any rise"] for stage in own), sum(stage["kept"] for stage in own)]
        tests = [stage["test"] for stage in own]
        spread = f"{fmean(tests):+.2f} ({min(tests):+.2f} to {max(tests):+.2f})"
        rows.append([name, *counts, f"{fmean(stage['dev'] for stage in own):+.2f}", spread])
    return rows


def nothing(options):
    """Twenty stages in which nothing can be learned, with dev sets of 200 to 500."""
    cast = students(options)
    seeds = range(options.seed, options.seed + 20)
    return by_student(
        [remembered_stage(options, cast[seed % len(cast)], seed, 200 + 100 * (seed % 4)) for seed in seeds]
    )


def something(options):
    """Stages on new pairs, with dev sets of 1,000, until ten have gained 1.5 BLEU on test, kept or not.

    After two rounds of all the students, only the first goes on: the others seldom gain so much.
    """
    cast = students(options)
    real, lesser = [], []
    for count in range(MOST_STAGES):
        student = cast[count % len(cast)] if count < 2 * len(cast) else cast[0]
        stage = remembered_stage(options, student, options.seed + count, 1000, new_pairs=6000)
        if stage["test"] >= REAL_GAIN:
            real.append(stage | {"student": f"{student.name}, {REAL_GAIN} or more"})
        else:
            lesser.append(stage | {"student": f"{student.name}, less"})
        if len(real) == 10:
            break
    return by_student(real + lesser)


def calibration(options):
    """Null pairs: each sentence's two translations, the student's and the teacher's, are dealt out at random."""
    pairs = load_parallel(options.data / "captions/test", "en", "de")["translation"]
    references = [pair["de"] for pair in pairs]
    outputs = []
    for name in ("captions-student", "captions-teacher"):
        model, tokenizer = model_and_tokenizer(options.models / name)
        outputs.append(
            translate(model, codec_for(model.config, tokenizer, "en-de"), [pair["en"] for pair in pairs]).texts
        )

    rows = [["Sentences", "Null pairs", "p <= 0.05", "Largest gap to approximate randomisation, of 10"]]
    draw = random.Random(options.seed)
    counts = np.array([sentence_counts(BLEU(), texts, references) for texts in outputs])
    for size in (50, 200, 1000):
        significant, gaps = [], []
        for trial in range(400):
            sample = draw.sample(range(len(references)), size)
            dealt = np.array([draw.randrange(2) for _ in sample])
            p = difference_between(counts[dealt, sample], counts[1 - dealt, sample], score_of_sums("bleu"))["p"]
            significant.append(p <= 0.05)
            if trial < 10:
                systems = [
                    (str(side), [outputs[side ^ own][row] for own, row in zip(dealt, sample, strict=True)])
                    for side in (0, 1)
                ]
                test = PairedTest(systems, {"BLEU": BLEU()}, [[references[row] for row in sample]], "ar")
                gaps.append(abs(p - test()[1]["BLEU"][1].p_value))
        rows.append([size, len(significant), f"{fmean(significant):.1%}", f"{max(gaps):.3f}"])
    return rows


QUESTIONS = {question.__name__: question for question in (nothing, something, calibration)}

if __name__ == "__main__":
    parser = small.parser(__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds captions-student and captions-teacher")
    parser.add_argument(
        "--seed", type=int, default=400, help="of the first stage; the bars were chosen on those below 320"
    )
    parser.add_argument("questions", nargs="*", metavar="QUESTION", default=list(QUESTIONS), help=", ".join(QUESTIONS))
    arguments = parser.parse_args()
    for title in arguments.questions:
        print(f"{title}\n\n{small.markdown(QUESTIONS[title](arguments))}\n", flush=True)
