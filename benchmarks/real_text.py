"""How does `hf_ka.translate` do on placeholders, tags, capitals and lines of several sentences?

    python -m benchmarks.real_text placeholders --data DATA [--corpus software]
    python -m benchmarks.real_text sentences --data DATA [--corpus captions] [--also-unsplit]
    python -m benchmarks.real_text tags --data DATA [--corpus tagged]
    python -m benchmarks.real_text capitals --data DATA [--corpus captions]

DATA/CORPUS holds test.en.gz and test.de.gz. The bare model is run with stock transformers, and placeholders are counted
with a pattern of this file's own, so neither depends on the code that is measured.
"""

import argparse
import gzip
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import sacrebleu
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import hf_ka

MODEL = "google-t5/t5-small"
PREFIX = "translate English to German: "
SENTENCES_A_LINE = 5
CORPORA = {"placeholders": "software", "sentences": "captions", "tags": "tagged", "capitals": "captions"}  # by default
# printf, braces, shell variables, and anything in angle brackets.
PLACEHOLDER = re.compile(r"%(?:\d+\$|\(\w+\))?[-+#0-9.*']*[hlLzjt]*[a-zA-Z%]|\{\w*\}|\$[A-Za-z_]\w*|<[^<>\s][^<>]*>")


def read(path: Path) -> list[str]:
    return gzip.decompress(path.read_bytes()).decode().removesuffix("\n").split("\n")


def bare(sources: list[str]) -> list[str]:
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)
    by_length = sorted(set(sources), key=lambda source: (len(source), source))

    outputs = {}
    for start in range(0, len(by_length), 32):
        batch = by_length[start : start + 32]
        inputs = tokenizer([PREFIX + source for source in batch], return_tensors="pt", padding=True)
        ids = model.generate(**inputs, max_length=max(128, 2 * inputs["input_ids"].shape[1]), num_beams=1)
        texts = tokenizer.batch_decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        outputs.update(zip(batch, texts, strict=True))
    return [outputs[source] for source in sources]


def ours(sources: list[str], split: bool = True) -> list[str]:
    return hf_ka.translate(MODEL, sources, source_lang="en", target_lang="de", split=split)


def joined(lines: list[str]) -> list[str]:
    return [" ".join(lines[start : start + SENTENCES_A_LINE]) for start in range(0, len(lines), SENTENCES_A_LINE)]


def scores(hypotheses: list[str], references: list[str]) -> str:
    bleu = sacrebleu.corpus_bleu(hypotheses, [references]).score
    chrf = sacrebleu.corpus_chrf(hypotheses, [references]).score
    return f"BLEU {bleu:.2f}  chrF {chrf:.2f}"


def placeholders(sources: list[str], references: list[str]) -> None:
    wanted = [Counter(PLACEHOLDER.findall(source)) for source in sources]
    total = sum(counts.total() for counts in wanted)

    for name, translate in (("bare", bare), ("hf_ka.translate", ours)):
        hypotheses = translate(sources)
        found = [Counter(PLACEHOLDER.findall(hypothesis)) for hypothesis in hypotheses]
        kept = sum((one & other).total() for one, other in zip(wanted, found, strict=True))
        print(f"{name:<16} {scores(hypotheses, references)}  kept {kept} of {total} ({kept / total:.1%})", flush=True)


def sentences(sources: list[str], references: list[str], also_unsplit: bool) -> None:
    """All are scored on the joined lines, so that they have the same n-grams to match."""
    references = joined(references)
    print("one to a line, then joined ", scores(joined(ours(sources)), references), flush=True)
    print("five to a line             ", scores(ours(joined(sources)), references), flush=True)
    if also_unsplit:
        print("five to a line, --no-split ", scores(ours(joined(sources), split=False), references))


def elements(line: str) -> list[tuple[str, str]] | None:
    """The path and the words of each element, in order. None if the line is not well-formed XML."""

    def below(parent: ElementTree.Element, path: str) -> list[tuple[str, str]]:
        found = []
        for child in parent:
            found += [(f"{path}/{child.tag}", "".join(child.itertext())), *below(child, f"{path}/{child.tag}")]
        return found

    try:
        return below(ElementTree.fromstring(f"<line>{line}</line>"), "")
    except ElementTree.ParseError:
        return None


def tag_scores(sources: list[str], hypotheses: list[str], references: list[str]) -> str:
    """The n-th element with a path is scored against the reference's n-th, and is empty where the output lacks it."""
    well_formed = same_structure = 0
    written, wanted = [], []
    for source, hypothesis, reference in zip(sources, hypotheses, references, strict=True):
        own = elements(hypothesis)
        well_formed += own is not None
        same_structure += own is not None and [path for path, _ in own] == [path for path, _ in elements(source)]

        unused = list(own or [])
        for path, words in elements(reference):
            match = next((one for one in unused if one[0] == path), None)
            written.append(unused.pop(unused.index(match))[1] if match else "")
            wanted.append(words)

    chrf = sacrebleu.corpus_chrf(written, [wanted]).score
    exact = sum(one == other for one, other in zip(written, wanted, strict=True))
    empty = sum(not one.strip() and bool(other.strip()) for one, other in zip(written, wanted, strict=True))
    return (
        f"of {len(sources)} lines, {well_formed} are well formed and {same_structure} have the source's structure; "
        f"of {len(wanted)} spans, {exact} are exact and {empty} empty, with chrF {chrf:.2f}"
    )


def tags(sources: list[str], references: list[str]) -> None:
    hypotheses = ours(sources)
    print(tag_scores(sources, hypotheses, references))
    plain = [[re.sub("<[^<>]*>", "", line) for line in lines] for lines in (hypotheses, references)]
    print("whole lines without their tags:", scores(*plain))


def capitals(sources: list[str], references: list[str]) -> None:
    """All is scored in capitals, so that case does not count, and ß is SS."""
    for name, lines in (("ordinary case", sources), ("capitals", [source.upper() for source in sources])):
        hypotheses = [hypothesis.upper() for hypothesis in ours(lines)]
        print(f"{name:<14}", scores(hypotheses, [reference.upper() for reference in references]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("question", choices=CORPORA)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--corpus")
    parser.add_argument("--lines", type=int, help="Use only the first so many.")
    parser.add_argument("--also-unsplit", action="store_true")
    options = parser.parse_args()

    folder = options.data / (options.corpus or CORPORA[options.question])
    sources, references = (read(folder / f"test.{lang}.gz")[: options.lines] for lang in ("en", "de"))

    if options.question == "sentences":
        sentences(sources, references, options.also_unsplit)
    else:
        {"placeholders": placeholders, "tags": tags, "capitals": capitals}[options.question](sources, references)


if __name__ == "__main__":
    main()
