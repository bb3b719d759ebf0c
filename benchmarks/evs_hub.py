"""What aligned rows are worth after training: t5-small gains Czech from captions, in a short `extend`.

python -m benchmarks.evs_hub --data DATA --work WORK [--pair en-cs] [--inits INIT ...]
"""

from functools import partial
from pathlib import Path

import sacrebleu

from benchmarks import small
from hf_ka import KATrainingArguments, extend, load_parallel
from hf_ka.languages import split_pair
from hf_ka.models.codec import codec_for
from hf_ka.models.decoding import translate

MODEL = "google-t5/t5-small"
OLD_PAIR = "en-de"
INITS = ("spelling", "aligned")
TRAIN_PAIRS = 6000  # of each pair; the surgery reads them all, and the training as many as its steps allow
DEV_PAIRS = 32  # there is one checkpoint, so dev decides nothing
STEPS = 100
LONGEST = 64


def measure(data: Path, folder: Path, pair: str, init: str) -> dict[str, float]:
    def read(split: str, name: str, most: int):
        return load_parallel(data / "captions" / split, *split_pair(name)).select(range(most))

    args = KATrainingArguments(
        str(folder),
        max_steps=STEPS,
        eval_steps=STEPS,
        max_tokens=512,
        generation_max_length=LONGEST,
        guard=False,  # the rows are compared as trained, without blends
        replay_share=0,
        clean=False,  # it would take longer than the training
        disable_tqdm=True,
    )
    result = extend(
        MODEL,
        old={OLD_PAIR: read("train", OLD_PAIR, TRAIN_PAIRS)},
        new={pair: read("train", pair, TRAIN_PAIRS)},
        args=args,
        eval_dataset={name: read("dev", name, DEV_PAIRS) for name in (OLD_PAIR, pair)},
        init=init,
    )

    rows = read("test", pair, 1000)["translation"]
    sources, references = ([row[language] for row in rows] for language in split_pair(pair))
    codec = codec_for(result.model.config, result.tokenizer, pair)
    outputs = translate(result.model, codec, sources, max_length=LONGEST).texts
    return {
        "bleu": sacrebleu.corpus_bleu(outputs, [references]).score,
        "chrf": sacrebleu.corpus_chrf(outputs, [references]).score,
    }


def main() -> None:
    parser = small.parser(__doc__)
    parser.add_argument("--pair", default="cs-de", choices=("cs-de", "en-cs"))
    parser.add_argument("--inits", nargs="+", default=INITS, choices=INITS)
    options = parser.parse_args()

    rows = [["`init`", f"{options.pair} BLEU", "chrF"]]
    for init in options.inits:
        folder = options.work / f"{options.pair}-{init}"
        found = small.remembered(
            folder.with_suffix(".json"), partial(measure, options.data, folder, options.pair, init)
        )
        rows.append([f"`{init}`", f"{found['bleu']:.2f}", f"{found['chrf']:.2f}"])
    print(small.markdown(rows))


if __name__ == "__main__":
    main()
