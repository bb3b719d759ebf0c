"""What a glossary does to term accuracy, chrF and time.

python -m benchmarks.glossary translate --data DATA                    # t5-small on terms/test
python -m benchmarks.glossary captions --data DATA --model M --target-lang fr
python -m benchmarks.glossary large --data DATA                        # with 100,000 terms
python -m benchmarks.glossary teach --data DATA --output-dir OUT       # a run with the glossary, and one without
"""

import argparse
import gzip
import json
import random
import string
import tempfile
import time
from pathlib import Path

import sacrebleu

from hf_ka import KATrainingArguments, accumulate
from hf_ka.models import decoding
from hf_ka.models.codec import codec_for
from hf_ka.run.glossaries import load_term_rows
from hf_ka.translation.doubts import Problem
from hf_ka.translation.glossary import Glossary
from hf_ka.translation.translator import TextTranslator, load_on_device

# Model-written, as a client's house style might be: mostly not the word that a model would choose.
CAPTION_TERMS = {
    "de": "bicycle=Rad bike=Rad car=Wagen beach=Ufer building=Haus street=Gasse hat=Mütze shirt=Oberteil boy=Knabe "
    "picture=Aufnahme crowd=Menschenmenge dress=Gewand jacket=Mantel field=Wiese sidewalk=Bürgersteig guy=Kerl",
    "fr": "bicycle=bicyclette bike=bicyclette car=automobile beach=rivage building=immeuble street=ruelle hat=bonnet "
    "shirt=maillot boy=gamin picture=cliché crowd=cohue dress=tunique jacket=blouson field=prairie dog=toutou",
}


def lines_of(file: Path) -> list[str]:
    with gzip.open(file, "rt", encoding="utf-8") as text:
        return text.read().splitlines()


class TermsSet:
    """A split of the `terms` corpus, with the accepted targets of each line's required terms."""

    def __init__(self, data: Path, split: str) -> None:
        folder = data / "terms"
        self.sources, self.references = (lines_of(folder / f"{split}.{lang}.gz") for lang in ("en", "de"))
        self.rows = load_term_rows(folder / "glossary.tsv", "en-de")
        self.glossary = Glossary(self.rows, "en")

        if split == "test":
            self.required = [list(json.loads(line)) for line in lines_of(folder / "test.terms.jsonl.gz")]
        else:  # it has no list, so the terms that its references obey stand in for one
            pairs = zip(self.sources, self.references, strict=True)
            self.required = [[t.source for t in self.glossary.terms_in(s) if t.is_used_in(r)] for s, r in pairs]

    def scores(self, outputs: list[str]) -> str:
        """Required terms are counted without the product's code: any listed target, in any case, anywhere."""
        uses = [
            any(target.lower() in output.lower() for source, target in self.rows if source == term)
            for terms, output in zip(self.required, outputs, strict=True)
            for term in terms
        ]
        common = scores(self.glossary, self.sources, self.references, outputs)
        return f"required terms {sum(uses) / len(uses):.1%} of {len(uses)}, {common}"


def scores(glossary: Glossary, sources: list[str], references: list[str], outputs: list[str]) -> str:
    count = glossary.count_used(sources, outputs)
    chrf = sacrebleu.corpus_chrf(outputs, [references]).score
    return f"all terms {count['used'] / count['total']:.1%} of {count['total']}, chrF {chrf:.2f}"


def translated(options: argparse.Namespace, sources: list[str], glossary: Glossary | None) -> tuple[list[str], str]:
    """What `hf-ka translate` writes, and the time and the doubts that it took."""
    model, tokenizer = load_on_device(options.model)
    codec = codec_for(model.config, tokenizer, f"en-{options.target_lang}")
    started = time.process_time()
    translations = TextTranslator(model, codec, glossary=glossary).translate_in_blocks(sources)
    seconds = time.process_time() - started

    doubts = sum(doubt.problem == Problem.TERM for one in translations for doubt in one.doubts)
    outputs = [one.text for one in translations]
    if options.output_dir:
        options.output_dir.mkdir(parents=True, exist_ok=True)
        (options.output_dir / ("glossary.txt" if glossary else "plain.txt")).write_text("\n".join(outputs) + "\n")
    return outputs, f"{seconds:.1f} s of CPU, {doubts} terms doubted"


def translate(options: argparse.Namespace) -> None:
    terms = TermsSet(options.data, options.split)
    for title, glossary in (("without", None), ("with", terms.glossary)):
        outputs, cost = translated(options, terms.sources, glossary)
        print(f"{title:8} {terms.scores(outputs)}, {cost}", flush=True)
    print(f"references: {terms.scores(terms.references)}")


def captions(options: argparse.Namespace) -> None:
    """The references know nothing of these terms, so chrF can only fall."""
    lines = [lines_of(options.data / f"captions/test.{lang}.gz") for lang in ("en", options.target_lang)]
    rows = [
        (term, target) for term, _, target in (row.partition("=") for row in CAPTION_TERMS[options.target_lang].split())
    ]
    glossary = Glossary(rows, "en")
    with_terms = [pair for pair in zip(*lines, strict=True) if glossary.find(pair[0])][: options.lines]
    sources, references = map(list, zip(*with_terms, strict=True))

    for title, used in (("without", None), ("with", glossary)):
        outputs, cost = translated(options, sources, used)
        print(f"{title:8} {scores(glossary, sources, references, outputs)}, {cost}", flush=True)


def large(options: argparse.Namespace) -> None:
    """The added terms begin with words of the text, which is the slow case, and end in nonsense."""
    terms = TermsSet(options.data, options.split)
    sources = terms.sources[: options.lines]
    draw = random.Random(0)
    words = " ".join(sources).split()

    def nonsense() -> str:
        return "".join(draw.choices(string.ascii_lowercase, k=9))

    added = [(f"{draw.choice(words)} {nonsense()}", nonsense()) for _ in range(100_000)]
    for rows in (terms.rows, terms.rows + added):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "glossary.tsv")
            file.write_text("en\tde\n" + "".join(f"{term}\t{target}\n" for term, target in rows), encoding="utf-8")
            started = time.process_time()
            glossary = Glossary(load_term_rows(file, "en-de"), "en")
            loading = time.process_time() - started
        _, cost = translated(options, sources, glossary)
        print(f"{len(glossary.terms):,} terms: {loading:.1f} s to load; {len(sources)} lines in {cost}", flush=True)


def teach(options: argparse.Namespace) -> None:
    """The saved models translate by themselves, with no glossary at hand."""
    folder, terms = options.data / "terms", TermsSet(options.data, options.split)
    for title, glossary in (("without", None), ("with", folder / "glossary.tsv")):
        args = KATrainingArguments(
            str(options.output_dir / title),
            source_lang="en",
            target_lang="de",
            num_train_epochs=options.epochs,
            allow_forgetting=options.allow_forgetting,
            disable_tqdm=True,
        )
        started = time.process_time()
        data = {f"{role}_dataset": folder / split for role, split in (("train", "train"), ("eval", "dev"))}
        result = accumulate(options.model, args=args, glossary=glossary, **data)
        seconds = time.process_time() - started

        codec = codec_for(result.model.config, result.tokenizer, "en-de")
        outputs = decoding.translate(result.model, codec, terms.sources).texts
        print(f"{title:8} {terms.scores(outputs)}; {result.verdict}, {seconds:.0f} s of CPU", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (translate, captions, large, teach)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--target-lang", choices=CAPTION_TERMS, default="de", help="For captions.")
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="Of the terms corpus.")
    parser.add_argument("--lines", type=int, default=128, help="For captions and large.")
    parser.add_argument("--epochs", type=float, default=5, help="For teach.")
    parser.add_argument("--allow-forgetting", action="store_true", help="For teach.")
    parser.add_argument("--output-dir", type=Path, help="For the runs of teach, or else for the translations.")
    options = parser.parse_args()
    if options.part == "teach" and options.output_dir is None:
        parser.error("teach needs --output-dir")
    parts[options.part](options)


if __name__ == "__main__":
    main()
