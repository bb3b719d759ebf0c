"""Tables 1 to 5 of the EVS paper in small: a Marian model for German and French captions gains Czech.

python -m benchmarks.evs_tables --data DATA --work WORK
"""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks import small
from hf_ka import KATrainer, KATrainingArguments, extend, load_parallel, substitute_vocabulary
from hf_ka.corpus.building import CorpusBuilder
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.evaluation.scoring import Scorer
from hf_ka.files import remove
from hf_ka.languages import split_pair
from hf_ka.models.codec import Codec, codecs_for
from hf_ka.models.loading import model_and_tokenizer
from hf_ka.tokenization import respell

PAIRS, DEV, PIECES, SHAPE = 4000, 200, 1000, (96, 192, (2, 1))
BASE_EPOCHS, EXTEND_EPOCHS, RATE = 15, 3, 3e-3
# As many sentence pairs as the base model and its extension see together.
SCRATCH_EPOCHS = (2 * BASE_EPOCHS + 3 * EXTEND_EPOCHS) // 3
STRATEGIES = ("guarded", "oracle", "entropy", "unadapted", "adapted", "frequency", "expansion")
DIRECTIONS = {"from English": ("en-de", "en-fr", "en-cs"), "into English": ("de-en", "fr-en", "cs-en")}


def init_of(strategy: str) -> str:
    """The strategies that ours is compared with start their rows without the parallel text."""
    return "aligned" if strategy == "guarded" else "spelling"


@dataclass(frozen=True)
class Respelled(Codec):
    """Segments with the united vocabulary, then respells what was evicted, as the paper rebuilds its corpora."""

    united: Codec
    method: str

    def _respelled(self, rows: list[list[int]]) -> list[list[int]]:
        ids = self.tokenizer.get_vocab()
        pieces = (respell(self.united.tokenizer.convert_ids_to_tokens(row), ids, self.method) for row in rows)
        return [self.tokenizer.convert_tokens_to_ids(row) for row in pieces]

    def encode_sources(self, texts: Any) -> list[list[int]]:
        return self._respelled(self.united.encode_sources(texts))

    def encode_targets(self, texts: Any) -> list[list[int]]:
        return self._respelled(self.united.encode_targets(texts))


class Experiment:
    def __init__(self, data: Path, work: Path, pairs: tuple[str, ...]) -> None:
        def read(split: str, size: int) -> dict[str, Any]:
            return {p: load_parallel(data / "captions" / split, *split_pair(p)).select(range(size)) for p in pairs}

        self.work, self.pairs = work, pairs
        self.train, self.dev, self.test = read("train", PAIRS), read("dev", DEV), read("test", 1000)
        self.old, self.new = ({pair: self.train[pair] for pair in part} for part in (pairs[:2], pairs[2:]))

    def base(self) -> str:
        if (self.work / "base").is_dir():
            return str(self.work / "base")
        sides = [
            list(
                dict.fromkeys(row[split_pair(pair)[side]] for pair in self.old for row in self.old[pair]["translation"])
            )
            for side in (0, 1)
        ]
        tags = [">>de<<", ">>fr<<"] if self.pairs[0] == "en-de" else []
        tokenizer = small.marian_tokenizer(*sides, PIECES, tags=tags)
        model = small.marian_model(tokenizer, *SHAPE, dropout=0.1)
        return small.train_from_nothing(self.work / "base", model, tokenizer, self.old, BASE_EPOCHS, RATE)

    def score(self, model: Any, tokenizer: Any, pairs: Any, codecs: Any = None) -> dict[str, Any]:
        codecs = codecs or codecs_for(model.config, tokenizer, list(pairs))
        sets = {pair: EvalSet.of(codecs[pair], self.test[pair]) for pair in pairs}
        started = time.process_time()
        scores = Scorer("bleu", 4, 80).evaluate(model, sets).scores["pairs"]
        decoding = time.process_time() - started
        sides = [
            (one.codec.encode_sources(one.sources), one.codec.encode_targets(one.references)) for one in sets.values()
        ]
        return {
            "bleu": {pair: scores[pair]["bleu"] for pair in pairs},
            "length": fmean(len(row) for both in sides for side in both for row in side),
            "parameters": sum(p.numel() for p in model.parameters()),
            "decoding": decoding,
        }

    def arguments(self, name: str) -> KATrainingArguments:
        settings = {"learning_rate": RATE * 2 / 3, "warmup_steps": 0.08, "adam_beta2": 0.98, "max_tokens": 1024}
        settings["guard"] = False  # the strategies are compared as trained, without blends
        return KATrainingArguments(str(self.work / name), num_train_epochs=EXTEND_EPOCHS, disable_tqdm=True, **settings)

    def surgery(self, strategy: str) -> tuple[Any, Any, Any]:
        options = {"strategy": strategy, "init": init_of(strategy), "seed": 42}
        return substitute_vocabulary(self.base(), old=self.old, new=self.new, **options)

    def before(self) -> dict[str, Any]:
        return self.score(*model_and_tokenizer(self.base()), self.old)

    def incremental(self, strategy: str, **more: Any) -> dict[str, Any]:
        base, args, started = self.base(), self.arguments("-".join([strategy, *more])), time.process_time()
        options = {"strategy": strategy, "init": init_of(strategy), **more}
        result = extend(base, old=self.old, new=self.new, args=args, eval_dataset=self.dev, **options)
        facts = {"seconds": time.process_time() - started, "added": result.history.vocabulary["added"]}
        return {**self.score(result.model, result.tokenizer, self.pairs), **facts}

    def scratch(self, strategy: str) -> dict[str, Any]:
        folder = self.work / f"scratch-{strategy}"
        if not folder.is_dir():
            tokenizer = self.surgery(strategy)[1]
            model = small.marian_model(tokenizer, *SHAPE, dropout=0.1)
            small.train_from_nothing(folder, model, tokenizer, self.train, SCRATCH_EPOCHS, RATE)
        return self.score(*model_and_tokenizer(folder), self.pairs)

    def respelled(self, method: str) -> dict[str, Any]:
        (model, tokenizer, _), (wide, united, _) = self.surgery("entropy"), self.surgery("expansion")
        theirs = codecs_for(wide.config, united, self.pairs)
        codecs = {
            pair: Respelled(model.config, tokenizer, codec.direction, codec, method) for pair, codec in theirs.items()
        }
        builder = CorpusBuilder(model.config, 256)
        for pair, codec in codecs.items():
            builder.add_text(codec, self.train[pair])
        args = self.arguments(f"respelled-{method}")
        KATrainer(model, args, train_dataset=builder.finish(), processing_class=tokenizer).train()
        remove(Path(args.output_dir))
        return self.score(model, tokenizer, self.pairs, codecs)


def main() -> None:
    runs = {"before": Experiment.before}
    runs |= {name: partial(Experiment.incremental, strategy=name) for name in STRATEGIES}
    runs["guarded, init=spelling"] = partial(Experiment.incremental, strategy="guarded", init="spelling")
    # Nearly as many swaps as the oracle makes.
    runs["guarded, max_swaps=320"] = partial(Experiment.incremental, strategy="guarded", max_swaps=320)
    runs |= {
        f"entropy, respelled by {name}": partial(Experiment.respelled, method=name) for name in ("min_cost", "forward")
    }

    parser = small.parser(__doc__)
    parser.add_argument("--runs", nargs="+", default=list(runs), choices=runs, help="rows of the table; by default all")
    parser.add_argument("--scratch", nargs="*", default=["guarded"], choices=STRATEGIES, help="also train from nothing")
    options = parser.parse_args()
    runs = {name: run for name, run in runs.items() if name in ("before", *options.runs)}
    runs |= {f"{name}, from scratch": partial(Experiment.scratch, strategy=name) for name in options.scratch}

    experiments = {
        title: Experiment(options.data, options.work / pairs[0], pairs) for title, pairs in DIRECTIONS.items()
    }
    results = {
        (title, name): small.remembered(one.work / f"{name}.json", partial(run, one))
        for name, run in runs.items()
        for title, one in experiments.items()
    }
    for title, pairs in DIRECTIONS.items():
        before = results[title, "before"]["bleu"]
        rows = [
            [
                "Run",
                *pairs,
                "Old pairs, change",
                "Pieces added",
                "Parameters",
                "Tokens a sentence",
                "CPU s: run, decode",
            ]
        ]
        for name in runs:
            found = results[title, name]
            bleu = [f"{found['bleu'][pair]:.1f}" if pair in found["bleu"] else "-" for pair in pairs]
            change = fmean(found["bleu"][pair] - before[pair] for pair in before)
            cost = f"{found['seconds']:.0f}, {found['decoding']:.0f}" if "seconds" in found else "-"
            sizes = (found.get("added", "-"), f"{found['parameters']:,}", f"{found['length']:.2f}")
            rows.append([name, *bleu, f"{change:+.1f}", *sizes, cost])
        print(f"\n{title}\n\n{small.markdown(rows)}")


if __name__ == "__main__":
    main()
