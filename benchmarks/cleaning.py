"""Cleaning: what it drops of clean and of dirty corpora, what a dirty memory then gains, and what that costs.

    python -m benchmarks.cleaning --data DATA --models MODELS --work WORK [QUESTION ...] [--opusfilter PYTHON]

Scores are on test sets. Times are seconds of CPU, so set OMP_NUM_THREADS=1.
"""

import json
import random
import re
import resource
import subprocess
import time
from collections import Counter
from functools import partial
from pathlib import Path

from datasets import concatenate_datasets

from benchmarks import small
from benchmarks.living import T5, arguments, measured, pairs_of, scores_of
from hf_ka import accumulate, load_parallel
from hf_ka.data.pairs import PairList
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.pairs.cleaning import REPEATED, find_dirt
from hf_ka.pairs.misaligned import source_use_for

CORPORA = ("captions", "news", "everyday", "talks", "software", "terms", "tagged")
GOOD = "good"
KINDS = {"copy": 0.25, "misaligned": 0.25, "French": 0.125, "cut off": 0.125, "repeat": 0.125, "key": 0.125}

# The rule filters of OpusFilter, with the settings of its own examples.
OPUSFILTER = """
import json, sys
from opusfilter import filters
from opusfilter.pipeline import FilterPipeline

pipeline = FilterPipeline([
    filters.LengthFilter(unit="word", min_length=1, max_length=100),
    filters.LengthRatioFilter(unit="word", threshold=3),
    filters.LongWordFilter(threshold=40),
    filters.CharacterScoreFilter(scripts=["Latin", "Latin"], thresholds=[1, 1]),
    filters.TerminalPunctuationFilter(threshold=-2),
    filters.NonZeroNumeralsFilter(threshold=0.5),
    filters.SimilarityFilter(threshold=0.9),
    filters.LangidFilter(languages=["en", "de"], thresholds=[0, 0]),
])
json.dump(list(pipeline.filter(dict.fromkeys(map(tuple, json.load(sys.stdin))))), sys.stdout)
"""


def rows_of(options, domain, pair="en-de", split="train"):
    return [
        tuple(row[lang] for lang in pair.split("-"))
        for row in pairs_of(options, domain, split, pair=pair)["translation"]
    ]


def dirty_memory(options, domain, size):
    """`size` good pairs, and dirt that is made of other pairs and takes 40% of the whole. Each has its kind."""
    rows, draw = rows_of(options, domain), random.Random(0)
    good, spare = rows[:size], rows[size:]
    french = rows_of(options, "captions", "en-fr")

    def spoiled(kind):
        source, target = spare.pop()
        words = target.split()
        if kind == "cut off":
            return (source, " ".join(words[: len(words) // 2])) if len(words) > 3 else spoiled(kind)
        key = ".".join(["app", *(re.findall("[a-z]{2,}", source.lower())[:2]), "label"])
        others = {"copy": (source, source), "misaligned": (source, draw.choice(spare)[1]), "key": (key, target)}
        return {**others, "French": draw.choice(french), "repeat": draw.choice(good)}[kind]

    dirt = [(spoiled(kind), kind) for kind, share in KINDS.items() for _ in range(round(share * size * 2 / 3))]
    memory = [*((pair, GOOD) for pair in good), *dirt]
    draw.shuffle(memory)
    return memory


def students_of(options):
    return {"captions-student": str(options.models / "captions-student"), "t5-small": T5}


def source_use(student):
    return source_use_for(*model_and_tokenizer(student), "en-de")


def dirt_in(pairs, use):
    return find_dirt(PairList(load_parallel(pairs, "en", "de"), "en", "de"), ("en", "de"), use)


def clean_corpora(options):
    """The share of 500 pairs that is dropped, repeats aside. The pairs go into WORK, to be read."""
    uses = {name: source_use(student) for name, student in students_of(options).items()} | {"rules alone": None}
    table = [["Dropped", *uses]]
    options.work.mkdir(parents=True, exist_ok=True)
    with open(options.work / "dropped.jsonl", "w", encoding="utf-8") as file:
        for domain in (*CORPORA, "ntrex"):
            pairs = rows_of(options, domain, split="news" if domain == "ntrex" else "train")[:500]
            table.append([domain])
            for name, use in uses.items():
                dirt = {row: why for row, why in dirt_in(pairs, use).items() if why != REPEATED}
                table[-1].append(f"{len(dirt) / len(pairs):.1%}")
                for row, why in dirt.items():
                    print(json.dumps([domain, name, why, *pairs[row]], ensure_ascii=False), file=file)
    return table


def gains(title, domain, size, dev_rows, test_rows, options, **settings):
    student = students_of(options)[title]
    memory = dirty_memory(options, domain, size)
    pairs = [pair for pair, _ in memory]
    ways = {
        "The good pairs alone": ([pair for pair, kind in memory if kind == GOOD], False),
        "Dirty, the defaults": (pairs, True),
        "Dirty, --no-clean": (pairs, False),
    }
    if options.opusfilter:
        command = [options.opusfilter, "-c", OPUSFILTER]
        filtered = subprocess.run(command, input=json.dumps(pairs), stdout=subprocess.PIPE, text=True, check=True)
        ways["Dirty, OpusFilter"] = (list(map(tuple, json.loads(filtered.stdout))), False)

    test = {"en-de": pairs_of(options, domain, "test", test_rows)}
    sets = {"eval_dataset": {"en-de": pairs_of(options, domain, "dev", dev_rows)}, "test_dataset": test}
    start = small.remembered(options.work / f"{title}-start.json", partial(scores_of, student, test))["en-de"]

    table = [
        [f"{title} to {domain}", "Pairs", "BLEU gain", "chrF gain", "Share of BLEU gain", "of chrF gain", "Seconds"]
    ]
    best = None
    for number, (way, (train, clean)) in enumerate(ways.items()):
        args = arguments(options.work / f"{title}-{number}", clean=clean, **settings)
        workflow = partial(accumulate, student, args=args, train_dataset={"en-de": train}, **sets)
        run = small.remembered(options.work / f"{title}-{number}.json", partial(measured, workflow, {}))

        gain = {metric: run["scores"]["en-de"][metric] - start[metric] for metric in ("bleu", "chrf")}
        best = best or gain
        shares = [f"{gain[metric] / best[metric]:.0%}" for metric in gain]
        table.append([way, run["pairs"], *(f"{one:+.2f}" for one in gain.values()), *shares, f"{run['seconds']:.0f}"])

    use, started = source_use(student), time.process_time()
    dirt = dirt_in(pairs, use)
    table.append(["Cleaning alone", len(pairs), "", "", "", "", f"{time.process_time() - started:.0f}"])

    # Of two pairs that are the same, either may be the one that goes.
    kept = Counter(pair for row, pair in enumerate(pairs) if row not in dirt)
    for kind in (GOOD, *KINDS):
        own = [pair for pair, its_kind in memory if its_kind == kind]
        gone = sum(kept[pair] == (1 if kind == "repeat" else 0) for pair in own)
        table.append([f"Dropped: {kind}", f"{gone} of {len(own)}", "", "", "", "", ""])
    return table


def scaling(options):
    use = source_use(students_of(options)["captions-student"])
    corpora = [pairs_of(options, domain, "train") for domain in ("captions", "everyday", "software")]
    everything = concatenate_datasets(corpora).shuffle(0, keep_in_memory=True)

    table = [["Pairs", "Seconds", "Peak memory, MB"]]
    for size in (2_000, 20_000):
        started = time.process_time()
        find_dirt(PairList(everything.take(size), "en", "de"), ("en", "de"), use)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        table.append([size, f"{time.process_time() - started:.0f}", f"{peak:.0f}"])
    return table


QUESTIONS = {
    "scaling": scaling,
    "clean": clean_corpora,
    "captions": partial(gains, "captions-student", "software", 1500, range(300), None),
    "t5": partial(gains, "t5-small", "software", 400, range(100), range(300), num_train_epochs=2, guard=False),
}

if __name__ == "__main__":
    parser = small.parser(__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds captions-student")
    parser.add_argument("--opusfilter", metavar="PYTHON", help="the Python of an environment that has OpusFilter")
    parser.add_argument("questions", nargs="*", metavar="QUESTION", default=list(QUESTIONS), help=", ".join(QUESTIONS))
    given = parser.parse_args()
    for question in given.questions:
        print(f"{question}\n\n{small.markdown(QUESTIONS[question](given))}\n", flush=True)
