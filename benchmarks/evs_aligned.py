"""What new rows are worth before any training: `captions-student`, an en-de model, gains Czech sources.

python -m benchmarks.evs_aligned --data DATA --models MODELS

With --tune it is scored on dev and not on test: make every design choice there.
"""

import argparse
import time
import warnings
from pathlib import Path

import sacrebleu

from hf_ka import load_parallel, substitute_vocabulary
from hf_ka.languages import split_pair
from hf_ka.models.codec import codec_for
from hf_ka.models.decoding import translate
from hf_ka.models.loading import model_and_tokenizer

MAX_LENGTH = 80
SECOND_PAIRS = 6000


class Captions:
    def __init__(self, folder, scored_split):
        self.folder, self.scored_split = folder, scored_split

    def read(self, split, pair):
        return {pair: load_parallel(self.folder / split, *split_pair(pair))}

    def scored(self, pair):
        rows = self.read(self.scored_split, pair)[pair]["translation"]
        return [[row[language] for row in rows] for language in split_pair(pair)]

    def bleu(self, model, tokenizer, pair, beams=1):
        sources, references = self.scored(pair)
        codec = codec_for(model.config, tokenizer, pair)
        outputs = translate(model, codec, sources, num_beams=beams, max_length=MAX_LENGTH).texts
        return sacrebleu.corpus_bleu(outputs, [references]).score


def first_rows(corpora, rows):
    return {pair: corpus.select(range(rows)) for pair, corpus in corpora.items()}


def new_source(base, captions):
    old, new = captions.read("student-train", "en-de"), captions.read("train", "cs-de")
    print("| `init` | cs-de | en-de | CPU seconds |\n|---|---|---|---|")
    print(f"| No surgery | | {captions.bleu(*base, 'en-de'):.2f} | |")

    for init in ("spelling", "aligned"):
        started = time.process_time()
        *operated, _ = substitute_vocabulary(*base, old=old, new=new, init=init)
        seconds = time.process_time() - started
        score = captions.bleu(*operated, "cs-de")
        print(f"| `{init}` | {score:.2f} | {captions.bleu(*operated, 'en-de'):.2f} | {seconds:.0f} |", flush=True)


def new_target(base, captions):
    """French rows compete with the German ones that they started from."""
    old, new = captions.read("student-train", "en-de"), first_rows(captions.read("train", "en-fr"), SECOND_PAIRS)
    print("| Rows | en-de, greedy | en-de, beam 4 |\n|---|---|---|")
    for options in ({"init": "spelling"}, {}, {"hold_back": False}):
        *operated, _ = substitute_vocabulary(*base, old=old, new=new, **options)
        scores = [f"{captions.bleu(*operated, 'en-de', beams):.2f}" for beams in (1, 4)]
        print(f"| {options or 'aligned'} |", " | ".join(scores), "|", flush=True)


def second_surgery(base, captions):
    """Czech sources are added, and then French ones, which have the same script and the same segmenter."""
    old = captions.read("student-train", "en-de")
    czech, french = (first_rows(captions.read("train", pair), SECOND_PAIRS) for pair in ("cs-de", "fr-de"))
    model, first, _ = substitute_vocabulary(*base, old=old, new=czech, init="spelling")
    lines = {language: captions.scored(f"{language}-de")[0] for language in ("en", "cs", "fr")}

    print("| Czech text | Pieces added | Tokens a French sentence | Language | Same ids, report | Measured |")
    print("|---|---|---|---|---|---|")
    for title, given in (("not given", old), ("given", old | czech)):
        _, second, report = substitute_vocabulary(model, first, old=given, new=french, init="spelling")
        length = sum(len(second.tokenize(line)) for line in lines["fr"]) / len(lines["fr"])
        reported = {row.language: f"{row.unchanged:.1%}" for row in report.languages}
        for language in ("en", "cs"):
            same = sum(first.tokenize(line) == second.tokenize(line) for line in lines[language]) / len(lines[language])
            print(
                f"| {title} | {report.added} | {length:.1f} | {language} | {reported.get(language, '')} | {same:.1%} |"
            )


def main():
    parts = {"source": new_source, "target": new_target, "second": second_surgery}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, default="source")
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds captions/")
    parser.add_argument("--models", type=Path, required=True, help="the folder that holds captions-student/")
    parser.add_argument("--tune", action="store_true", help="score on dev, and leave test unread")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")

    captions = Captions(options.data / "captions", "dev" if options.tune else "test")
    parts[options.part](model_and_tokenizer(options.models / "captions-student"), captions)


if __name__ == "__main__":
    main()
