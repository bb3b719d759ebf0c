"""What adapting a model costs in its old domain or pair, without the guard and with it.

    python -m benchmarks.forgetting --data DATA --models MODELS --work WORK [QUESTION ...]

`share` reads dev sets alone, and chose the default of `replay_share`. The others report test BLEU.
"""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks import small
from hf_ka import KATrainingArguments, accumulate, load_parallel
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.scoring import Scorer
from hf_ka.history.history import History
from hf_ka.languages import split_pair
from hf_ka.models.codec import codec_for
from hf_ka.models.loading import model_and_tokenizer

MAX_LENGTH = 128


@dataclass
class Case:
    """A model, its new text and its old text. Each text is a mapping of train, dev and test."""

    name: str
    model: str
    new: dict
    old: dict
    work: Path
    old_pair: str = "en-de"
    settings: dict = field(default_factory=dict)

    def protections(self):
        """The keywords of `accumulate` for each row of a table."""
        keep = {self.old_pair: self.old["dev"]}
        sources = [pair["en"] for pair in self.old["train"]["translation"]]
        return {
            "no guard": {"guard": False},
            "the defaults": {},
            "--keep": {"keep": keep},
            "--replay of sources": {"replay": {self.old_pair: sources}},
            "--keep, --replay of pairs": {"keep": keep, "replay": {self.old_pair: self.old["train"]}},
            "--keep, --replay of sources": {"keep": keep, "replay": {self.old_pair: sources}},
        }

    def run(self, label, keep=None, replay=None, **settings):
        """It resumes, and so returns at once if it has been done."""
        folder = self.work / self.name / "".join(filter(str.isalnum, label))
        settings = {"generation_max_length": MAX_LENGTH, "disable_tqdm": True} | self.settings | settings
        args = KATrainingArguments(str(folder), source_lang="en", target_lang="de", **settings)
        text = {"train_dataset": self.new["train"], "eval_dataset": self.new["dev"], "keep": keep, "replay": replay}
        return accumulate(self.model, [], args=args, **text).output_dir

    def test_scores(self, name):
        model, tokenizer = model_and_tokenizer(name)
        sets = {
            "new": EvalSet.of(codec_for(model.config, tokenizer, "en-de"), self.new["test"]),
            "old": EvalSet.of(codec_for(model.config, tokenizer, self.old_pair), self.old["test"]),
        }
        return Scorer("bleu", 1, MAX_LENGTH).evaluate(model, sets).scores.by_set()

    def outcome(self, label):
        folder = self.run(label, **self.protections()[label])
        stage = History.load(folder / "history.json").stages[1]
        kept = stage.settings.get("candidate", "trained") if stage.kept else "nothing"
        return {**self.test_scores(folder), "kept": kept}

    def table(self, labels):
        def remembered(label, measure):
            return small.remembered(self.work / self.name / f"{label}.json", measure)

        start = remembered("start", partial(self.test_scores, self.model))
        found = {label: remembered(label, partial(self.outcome, label)) for label in ["no guard", *labels]}
        unguarded_gain = found["no guard"]["new"] - start["new"]

        rows = [[self.name, "Kept", "New", "Share of the gain", "Old", "Change"]]
        rows.append(["as it came", "", f"{start['new']:.2f}", "", f"{start['old']:.2f}", ""])
        for label, one in found.items():
            share = f"{(one['new'] - start['new']) / unguarded_gain:.0%}"
            change = f"{one['old'] - start['old']:+.2f}"
            rows.append([label, one["kept"], f"{one['new']:.2f}", share, f"{one['old']:.2f}", change])
        return rows


def domain(folder, train_rows, dev_rows=None, pair="en-de", train="train"):
    def read(split):
        return load_parallel(folder / split, *split_pair(pair))

    dev = read("dev").select(range(dev_rows)) if dev_rows else read("dev")
    return {"train": read(train).shuffle(0, keep_in_memory=True).select(train_rows), "dev": dev, "test": read("test")}


def captions_case(options, new_domain):
    old = domain(options.data / "captions", range(6000), train="student-train")
    new = domain(options.data / new_domain, range(4000))
    return Case(f"captions-student to {new_domain}", str(options.models / "captions-student"), new, old, options.work)


def captions(options):
    return captions_case(options, "everyday").table(["--keep", *WITH_REPLAY])


def t5(options):
    new = domain(options.data / "software", range(1000), dev_rows=300)
    old = domain(options.data / "news", range(3000), dev_rows=400)
    case = Case("t5-small to software", "google-t5/t5-small", new, old, options.work, settings={"num_train_epochs": 3})
    return case.table(WITH_REPLAY)


def two_pair_case(options):
    """A small model of German and French learns 4,000 more German pairs."""
    folder = options.data / "captions"
    german, french = (domain(folder, range(4000), pair=pair) for pair in ("en-de", "en-fr"))
    base = options.work / "two-pair-model"
    if not base.is_dir():
        pairs = [*german["train"]["translation"], *french["train"]["translation"]]
        targets = [pair.get("de") or pair["fr"] for pair in pairs]
        tokenizer = small.marian_tokenizer([pair["en"] for pair in pairs], targets, 1000, tags=[">>de<<", ">>fr<<"])
        model = small.marian_model(tokenizer, 96, 192, (2, 1), dropout=0.1)
        small.train_from_nothing(base, model, tokenizer, {"en-de": german["train"], "en-fr": french["train"]}, 15, 3e-3)
    return Case("en-de of en-de and en-fr", str(base), domain(folder, range(4000, 8000)), french, options.work, "en-fr")


def pairs(options):
    return two_pair_case(options).table(["the defaults", "--replay of sources", "--keep, --replay of sources"])


def share(options):
    """The change in dev BLEU, before any blending."""
    rows = [["Replay of sources", "Share", "New", "Old"]]
    for case in (captions_case(options, "software"), two_pair_case(options)):
        for value in (0.1, 0.25, 0.5):
            protection = case.protections()["--keep, --replay of sources"]
            folder = case.run(f"share {value}", guard=False, replay_share=value, **protection)
            start, trained = History.load(folder / "history.json").stages
            changes = (trained.dev.bleu - start.dev.bleu, trained.keep.bleu - start.keep.bleu)
            rows.append([case.name, value, *(f"{change:+.2f}" for change in changes)])
    return rows


WITH_REPLAY = ["--keep, --replay of pairs", "--keep, --replay of sources"]
QUESTIONS = {question.__name__: question for question in (share, captions, pairs, t5)}

if __name__ == "__main__":
    parser = small.parser(__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds captions-student")
    parser.add_argument("questions", nargs="*", metavar="QUESTION", default=list(QUESTIONS), help=", ".join(QUESTIONS))
    arguments = parser.parse_args()
    for title in arguments.questions:
        print(f"{title}\n\n{small.markdown(QUESTIONS[title](arguments))}\n", flush=True)
