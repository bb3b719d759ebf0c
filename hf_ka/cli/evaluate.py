"""`hf-ka evaluate`"""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from hf_ka.cli.decoding import (
    add_decoding_arguments,
    add_direction,
    add_glossary,
    add_model,
    codec_from_flags,
    refuse_endless_sources,
)
from hf_ka.cli.flags import MANY
from hf_ka.cli.reading import add_reading_arguments, read_corpus
from hf_ka.cli.training import pair_and_path
from hf_ka.errors import HfKaError

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    from hf_ka.evaluation.eval_set import EvalSet
    from hf_ka.files import JsonObject
    from hf_ka.history.records import TermCount
    from hf_ka.translation.glossary import Glossary

_DESCRIPTION = """\
Score a model's translations with BLEU and chrF.

example:
  hf-ka evaluate --model google-t5/t5-small --test data/test \\
    --source-lang en --target-lang de"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --model MODEL --test CORPUS [FLAGS]"
    parser.description = _DESCRIPTION

    main = parser.add_argument_group("main flags")
    add_model(main)
    main.add_argument(
        "--test",
        "--data",
        **MANY,
        required=True,
        metavar="CORPUS",
        help="The pairs to score on: data/test reads data/test.en and data/test.de. For several language pairs, write "
        "each as en-de=CORPUS.",
    )
    add_direction(main)
    add_glossary(main, "Term accuracy is then scored too. Default: the one that a run folder remembers.")

    output = parser.add_argument_group("output")
    output.add_argument(
        "--protected",
        action="store_true",
        help="Also score what `hf-ka translate` gives, which splits sentences and keeps placeholders.",
    )
    output.add_argument("--output", metavar="FILE", help="Also write the model's own translations here.")
    output.add_argument("--json", action="store_true", help="Print the scores as JSON.")

    add_decoding_arguments(parser)
    add_reading_arguments(parser)


def run(options: argparse.Namespace) -> int:
    from hf_ka.translation.translator import load_on_device
    from hf_ka.workflows.translate import beams_for, glossaries_for

    if options.output and len(options.test) > 1:
        raise HfKaError("--output holds the translations of one corpus. Give --test once.")

    model, tokenizer = load_on_device(options.model, None, options.trust_remote_code)
    options.num_beams = beams_for(model, options.num_beams)
    tests = [_read_test(spec, model, tokenizer, options) for spec in options.test]
    glossaries = glossaries_for(options.glossary, [test.direction.pair for test in tests], options.model)

    records = []
    for spec, test in zip(options.test, tests, strict=True):
        glossary = glossaries.get(test.direction.pair)
        record, lines = _score_bare(model, test, glossary, options)
        if options.protected:
            record["protected"], more_lines = _score_protected(model, test, glossary, options)
            lines += more_lines

        records.append(record)
        if not options.json:
            title = [f"{spec}:"] if len(tests) > 1 else []
            print("\n".join(title + lines), flush=True)

    if options.json:
        print(json.dumps(records if len(records) > 1 else records[0], indent=1))
    return 0


def _read_test(
    spec: str, model: "PreTrainedModel", tokenizer: "PreTrainedTokenizerBase", options: argparse.Namespace
) -> "EvalSet":
    from hf_ka.evaluation.eval_set import EvalSet
    from hf_ka.metrics import bleu_for

    try:
        pair, path = pair_and_path(spec, options)
    except HfKaError:  # no pair is named, and the model may know its own
        pair, path = None, spec

    codec = codec_from_flags(model, tokenizer, options, pair)
    direction = codec.direction
    bleu_for(direction.target_lang)  # fails now if the language's tokenizer is not installed

    test = EvalSet.of(codec, read_corpus(path, direction.source_lang, direction.target_lang, options, "test"))
    refuse_endless_sources(test, path)
    return test


def _score_bare(
    model: "PreTrainedModel", test: "EvalSet", glossary: "Glossary | None", options: argparse.Namespace
) -> tuple["JsonObject", list[str]]:
    """The scores of what stock transformers gives, for JSON and as lines to print."""
    from hf_ka.evaluation.eval_set import length_limit
    from hf_ka.evaluation.scoring import Scorer
    from hf_ka.history.facts import search_title
    from hf_ka.translation.placeholders import count_kept

    pair = test.direction.pair
    limit = length_limit(model, [test], options.max_length)
    evaluation = Scorer("bleu", options.num_beams, limit).evaluate(model, {pair: test})
    scores = evaluation.scores.pairs[pair]
    placeholders = count_kept(test.sources, evaluation.hypotheses[pair])
    if options.output:
        _write_lines(Path(options.output).expanduser(), evaluation.hypotheses[pair])

    lines = [
        f"BLEU {scores.bleu:.2f}  {scores.bleu_signature}",
        f"chrF {scores.chrf:.2f}  {scores.chrf_signature}",
        f"{scores.sentences} sentences, {pair}, {search_title(options.num_beams)}; "
        f"{scores.at_limit} reach {limit} tokens",
    ]
    if placeholders.total:
        lines.append(f"Placeholders kept: {placeholders}")
    terms = glossary and glossary.count_used(test.sources, evaluation.hypotheses[pair])
    if terms:
        lines.append(f"Term accuracy: {_terms_text(terms)}")

    settings = {"pair": pair, "num_beams": options.num_beams, "max_length": limit}
    return {**scores, **settings, "placeholders": placeholders.to_dict(), "terms": terms}, lines


def _score_protected(
    model: "PreTrainedModel", test: "EvalSet", glossary: "Glossary | None", options: argparse.Namespace
) -> tuple["JsonObject", list[str]]:
    """Likewise, of what `hf-ka translate` gives."""
    from hf_ka.translation.doubts import warn_of_doubts
    from hf_ka.translation.placeholders import count_kept
    from hf_ka.translation.translator import TextTranslator

    translator = TextTranslator(
        model, test.codec, num_beams=options.num_beams, max_length=options.max_length, glossary=glossary
    )
    translations = translator.translate_in_blocks(test.sources)
    warn_of_doubts(translations, "pair", first_number=1)

    hypotheses = [translation.text for translation in translations]
    scores = test.scores(hypotheses, "bleu")
    placeholders = count_kept(test.sources, hypotheses)

    line = f"Split and protected, as `hf-ka translate` does: BLEU {scores['bleu']:.2f}, chrF {scores['chrf']:.2f}"
    if placeholders.total:
        line += f", placeholders kept: {placeholders}"
    terms = glossary and glossary.count_used(test.sources, hypotheses)
    if terms:
        line += f", term accuracy: {_terms_text(terms)}"
    record: JsonObject = {
        "bleu": scores["bleu"],
        "chrf": scores["chrf"],
        "placeholders": placeholders.to_dict(),
        "terms": terms,
    }
    return record, [line]


def _terms_text(terms: "TermCount") -> str:
    from hf_ka.history.verdict import term_accuracy

    if not terms["total"]:
        return "no source has a term of the glossary"
    return f"{terms['used']:,} of {terms['total']:,} ({term_accuracy(terms):.1f}%)"


def _write_lines(path: Path, hypotheses: list[str]) -> None:
    from hf_ka.translation.documents import as_one_line, open_output

    with open_output(path) as file:
        file.writelines(as_one_line(hypothesis) + "\n" for hypothesis in hypotheses)
