"""A living model: what the plain command forgets with no old data, and how it holds up round after round.

    python -m benchmarks.living --data DATA --models MODELS --work WORK [QUESTION ...]

Scores are on test sets. Times are seconds of CPU, so set OMP_NUM_THREADS=1.
"""

import resource
import time
from functools import partial
from pathlib import Path
from statistics import fmean

from datasets import concatenate_datasets

from benchmarks import small
from hf_ka import KATrainingArguments, accumulate, extend, load_parallel
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.scoring import Scorer
from hf_ka.files import remove
from hf_ka.languages import languages_of
from hf_ka.models.codec import codec_for
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.run.memory import Memory

MAX_LENGTH = 128
T5 = "google-t5/t5-small"
FLAN = "google/flan-t5-small"


def pairs_of(options, domain, split, rows=None, pair="en-de"):
    text = load_parallel(options.data / domain / split, *languages_of(pair))
    if split == "train":
        text = text.shuffle(0, keep_in_memory=True)
    return text if rows is None else text.select(rows, keep_in_memory=True)


def scores_of(model, tests):
    model, tokenizer = model_and_tokenizer(str(model))
    sets = {name: EvalSet.of(codec_for(model.config, tokenizer, name), text) for name, text in tests.items()}
    found = Scorer("bleu", 1, MAX_LENGTH).evaluate(model, sets).scores.pairs
    return {name: {"bleu": one.bleu, "chrf": one.chrf} for name, one in found.items()}


def arguments(folder, **settings):
    return KATrainingArguments(str(folder), generation_max_length=MAX_LENGTH, disable_tqdm=True, **settings)


def measured(workflow, tests):
    """One command: its time, what it kept, and the scores of its model on `tests` and on its own test sets."""
    started = time.process_time()
    result = workflow()
    seconds = time.process_time() - started

    stage, current = result.history.stages[-1], result.history.current
    own = {name: {"bleu": one.bleu, "chrf": one.chrf} for name, one in current.test.pairs.items()}
    others = {name: text for name, text in tests.items() if name not in own}
    return {
        "seconds": seconds,
        "pairs": sum(result.history.round.sizes.values()),
        "kept": stage.settings.get("candidate", "trained") if stage.kept else "nothing",
        "rate": stage.settings.get("learning_rate"),
        "reason": stage.reason,
        "agreement": stage.settings.get("agreement"),
        "verdict": result.verdict,
        "scores": own | (scores_of(result.output_dir / "model", others) if others else {}),
    }


def remembered(options, name, measure):
    return small.remembered(options.work / "living" / f"{name}.json", measure)


def unaided(options, title, model, domain, rows, old, dev_rows=None, variants=(), **settings):
    """Adapt to `domain` with no old text: by default, at the same rate unguarded, and with each flag in `variants`."""
    name = f"en-de/{domain}"
    text = {
        "train_dataset": {name: pairs_of(options, domain, "train", rows)},
        "eval_dataset": {name: pairs_of(options, domain, "dev", dev_rows)},
        "test_dataset": {name: pairs_of(options, domain, "test")},
    }

    def run(label, **more):
        args = arguments(options.work / "living" / f"{title}-{domain}-{label}", **settings, **more)
        return remembered(
            options, f"{title}-{domain}-{label}", lambda: measured(partial(accumulate, model, args=args, **text), old)
        )

    protected = run("defaults")
    plain = run("unguarded", guard=False, learning_rate=protected["rate"])
    start = remembered(options, f"{title}-{domain}-start", partial(scores_of, model, old | text["test_dataset"]))
    runs = {"no guard": plain, "the defaults": protected} | {flag: run(flag, **{flag: True}) for flag in variants}
    return comparison(f"{title} to {domain}", name, start, plain, runs, old)


def comparison(title, new, start, yardstick, runs, old):
    rows = [[title, "Kept", "New: BLEU", "chrF", "Share of the chrF gain", *old, "Time"]]
    cells = [f"{start[new]['bleu']:.2f}", f"{start[new]['chrf']:.2f}", ""]
    rows.append(["at the start", "", *cells, *(f"{start[name]['bleu']:.2f}" for name in old), ""])
    for label, run in runs.items():
        own = run["scores"][new]
        share = (own["chrf"] - start[new]["chrf"]) / (yardstick["scores"][new]["chrf"] - start[new]["chrf"])
        changes = [f"{run['scores'][name]['bleu'] - start[name]['bleu']:+.2f}" for name in old]
        times = f"{run['seconds'] / yardstick['seconds']:.2f}x"
        rows.append([label, run["kept"], f"{own['bleu']:.2f}", f"{own['chrf']:.2f}", f"{share:.0%}", *changes, times])
    return rows


def captions_to(domain, options):
    old = {"en-de/captions": pairs_of(options, "captions", "test")}
    return unaided(options, "captions-student", str(options.models / "captions-student"), domain, range(2500), old)


def t5(options):
    old = {"en-de/news": pairs_of(options, "news", "test")}
    old |= {pair: pairs_of(options, "ntrex", "news", range(1500, 1997), pair) for pair in ("en-fr", "en-ro")}
    return unaided(
        options, "t5-small", T5, "software", range(1000), old, range(300), ["relative_rates"], num_train_epochs=3
    )


def flan(options):
    """A general model, for which translating is one task of many."""
    old = {f"en-de/{domain}": pairs_of(options, domain, "test") for domain in ("news", "everyday")}
    old["en-fr"] = pairs_of(options, "ntrex", "news", range(1500, 1997), "en-fr")
    return unaided(options, "flan-t5-small", FLAN, "software", range(1000), old, range(300), num_train_epochs=3)


def extension(options):
    """captions-student learns to read Czech, with its old pairs, with pairs of another domain, and with neither."""
    model = str(options.models / "captions-student")
    old = {"en-de": pairs_of(options, "captions", "test")}
    text = {
        "new": {"cs-de": pairs_of(options, "captions", "train", range(4000), "cs-de")},
        "eval_dataset": {"cs-de": pairs_of(options, "captions", "dev", range(500), "cs-de")},
        "test_dataset": {"cs-de": pairs_of(options, "captions", "test", pair="cs-de")},
    }

    def run(label, more, **settings):
        args = arguments(options.work / "living" / f"extension-{label}", **settings)

        def measure():
            found = measured(partial(extend, model, args=args, **text | more), old)
            after_surgery = scores_of(Path(args.output_dir, "students/stage-1"), text["test_dataset"])
            return {**found, "start": after_surgery}

        return remembered(options, f"extension-{label}", measure)

    with_old = {"old": {"en-de": pairs_of(options, "captions", "student-train")}}
    with_old["eval_dataset"] = text["eval_dataset"] | {"en-de": pairs_of(options, "captions", "dev", range(500, 1000))}
    with_old["test_dataset"] = text["test_dataset"] | old
    runs = {"the defaults": run("defaults", {}), "with --old": run("old", with_old)}
    of_another_kind = {"old": {"en-de/software": pairs_of(options, "software", "train", range(2500))}}
    runs["with software as --old"] = run("software", of_another_kind)
    runs["no guard"] = run("unguarded", {}, guard=False)
    start = runs["the defaults"]["start"] | remembered(options, "extension-start", partial(scores_of, model, old))
    return comparison("captions-student reads cs-de", "cs-de", start, runs["with --old"], runs, old)


def replay_share(options):
    """What each share of replayed sources changes on dev, before any blending. It reads no test set."""
    old_sources = [pair["en"] for pair in pairs_of(options, "captions", "student-train")["translation"]]
    text = {
        "train_dataset": {"en-de/software": pairs_of(options, "software", "train", range(2500))},
        "eval_dataset": {"en-de/software": pairs_of(options, "software", "dev")},
        "keep": {"en-de/captions": pairs_of(options, "captions", "dev")},
        "replay": {"en-de/captions": old_sources},
    }

    rows = [["Share", "Learning rate", "software, dev BLEU", "captions, dev BLEU"]]
    for share in (0.1, 0.25, 0.5):
        args = arguments(options.work / "living" / f"share-{share}", guard=False, replay_share=share)
        start, trained = accumulate(str(options.models / "captions-student"), args=args, **text).history.stages
        changes = (trained.dev.bleu - start.dev.bleu, trained.keep.bleu - start.keep.bleu)
        rows.append([share, trained.settings["learning_rate"], *(f"{change:+.2f}" for change in changes)])
    return rows


def in_rounds(options, title, model, months, old, dev_rows, test_rows, **settings):
    """`months` are domains with their rows: as rounds, as plain fine-tuning in sequence, and all at once."""
    domains = dict.fromkeys(domain for domain, _ in months)
    dev = {f"en-de/{domain}": pairs_of(options, domain, "dev", dev_rows) for domain in domains}
    test = {f"en-de/{domain}": pairs_of(options, domain, "test", test_rows) for domain in domains}
    work = options.work / "living"

    def month(way, number, student, folder, train, scored, **more):
        sets = {
            "eval_dataset": {name: dev[name] for name in scored},
            "test_dataset": {name: test[name] for name in scored},
        }
        run = partial(accumulate, student, args=arguments(folder, **settings, **more), train_dataset=train, **sets)
        is_last = number == len(months)
        wanted = (old | test if is_last else {}) if way != "rounds" else old
        return remembered(options, f"{title}-{way}-{number}", lambda: measured(run, wanted))

    trains = [{f"en-de/{domain}": pairs_of(options, domain, "train", rows)} for domain, rows in months]
    folder = work / f"{title}-rounds"
    rounds = [
        month("rounds", number, model if number == 1 else str(folder), folder, train, train)
        for number, train in enumerate(trains, 1)
    ]

    student = model
    for number, train in enumerate(trains, 1):
        folder = work / f"{title}-sequence-{number}"
        sequence = month("sequence", number, student, folder, train, train, guard=False)
        student = str(small.weights_of(folder))

    everything = {name: concatenate_datasets([train[name] for train in trains if name in train]) for name in test}
    together = month("together", len(months), model, work / f"{title}-together", everything, everything, guard=False)
    start = remembered(options, f"{title}-start", partial(scores_of, model, old | test))

    rows = [
        [title, "Start", *(f"Round {n}" for n in range(1, len(months) + 1)), "Below its best", "In sequence", "At once"]
    ]
    for name in [*old, *test]:
        own = [one["scores"].get(name, {}).get("bleu") for one in rounds]
        best = max(score for score in [*own, start[name]["bleu"]] if score is not None)
        cells = ["" if score is None else f"{score:.2f}" for score in own]
        others = [f"{one['scores'][name]['bleu']:.2f}" for one in (sequence, together)]
        rows.append([name, f"{start[name]['bleu']:.2f}", *cells, f"{best - own[-1]:.2f}", *others])

    for metric in ("bleu", "chrf"):
        gains = [
            fmean(one["scores"][name][metric] - start[name][metric] for name in test)
            for one in (rounds[-1], sequence, together)
        ]
        rows.append(
            [
                f"Mean gain in {metric}",
                *[""] * len(months),
                f"{gains[0]:+.2f}",
                "",
                *(f"{gain:+.2f}" for gain in gains[1:]),
            ]
        )
    rows.append(["Kept", "", *(one["kept"] for one in rounds), "", "", ""])
    rows.append(["Seconds", "", *(f"{one['seconds']:.0f}" for one in rounds), "", "", ""])
    return rows


def six_rounds(options):
    first, second = range(1200), range(1200, 2400)
    months = [("everyday", first), ("software", first), ("tagged", first), ("terms", first), ("talks", first)]
    months.append(("software", second))
    old = {"en-de/captions": pairs_of(options, "captions", "test")}
    return in_rounds(
        options, "six-rounds", str(options.models / "captions-student"), months, old, range(250), range(500)
    )


def t5_rounds(options):
    months = [(domain, range(300)) for domain in ("software", "terms", "everyday")]
    old = {"en-de/news": pairs_of(options, "news", "test", range(200))}
    return in_rounds(options, "t5-rounds", T5, months, old, range(100), range(200), num_train_epochs=2)


def many_rounds(options):
    """Thirty rounds of two updates, each on a whole export that has grown by 600 pairs, in one process."""
    folder = options.work / "living" / "many-rounds"
    remove(folder)
    everything = pairs_of(options, "software", "train")

    rows = [["Round", "Pairs exported", "Remembered pairs", "Remembered text, kB", "Peak memory, MB", "Seconds"]]
    for number in range(1, 31):
        student = str(options.models / "captions-student" if number == 1 else folder)
        args = arguments(folder, source_lang="en", target_lang="de", max_steps=2, guard=False)
        started = time.process_time()
        accumulate(student, args=args, train_dataset=everything.select(range(600 * number), keep_in_memory=True))
        if number in (1, 2) or number % 5 == 0:
            size = sum(file.stat().st_size for file in [folder / "examples.json", *folder.glob("memory/*/text.json")])
            pairs = sum(map(len, Memory.load(folder, number).pairs.values()))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            rows.append(
                [
                    number,
                    600 * number,
                    pairs,
                    f"{size / 1e3:.0f}",
                    f"{peak:.0f}",
                    f"{time.process_time() - started:.0f}",
                ]
            )
    return rows


QUESTIONS = {domain: partial(captions_to, domain) for domain in ("everyday", "software")}
QUESTIONS |= {question.__name__: question for question in (t5, flan, extension, replay_share)}
QUESTIONS |= {question.__name__: question for question in (six_rounds, t5_rounds, many_rounds)}

if __name__ == "__main__":
    parser = small.parser(__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds captions-student")
    parser.add_argument("questions", nargs="*", metavar="QUESTION", default=list(QUESTIONS), help=", ".join(QUESTIONS))
    given = parser.parse_args()
    for question in given.questions:
        print(f"{question}\n\n{small.markdown(QUESTIONS[question](given))}\n", flush=True)
