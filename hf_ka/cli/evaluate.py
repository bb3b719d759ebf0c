"""`hf-ka evaluate`"""

import argparse
import json

from hf_ka.cli.decoding import add_model_arguments, load
from hf_ka.cli.reading import add_reading_arguments, read_corpus


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--test", "--data", required=True, metavar="D", help="the corpus to score on")
    parser.add_argument("--output", metavar="FILE", help="also write the translations here")
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    add_reading_arguments(parser)


def run(options: argparse.Namespace) -> int:
    from hf_ka.evaluation.eval_set import EvalSet, length_limit
    from hf_ka.evaluation.scoring import Scorer
    from hf_ka.files import write_text
    from hf_ka.history.facts import search_title
    from hf_ka.metrics import bleu_for

    model, codec = load(options)
    direction = codec.direction
    pair = direction.pair
    bleu_for(direction.target_lang)  # fails now if the language's tokenizer is not installed
    test = EvalSet.of(codec, read_corpus(options.test, direction.source_lang, direction.target_lang, options, "test"))

    limit = length_limit(model, [test], options.max_length)
    evaluation = Scorer("bleu", options.num_beams, limit).evaluate(model, {pair: test})
    scores = evaluation.scores.pairs[pair]

    if options.json:
        print(json.dumps({**scores, "pair": pair, "num_beams": options.num_beams, "max_length": limit}, indent=1))
    else:
        search = search_title(options.num_beams)
        print(f"BLEU {scores.bleu:.2f}  {scores.bleu_signature}")
        print(f"chrF {scores.chrf:.2f}  {scores.chrf_signature}")
        print(f"{scores.sentences} sentences, {pair}, {search}; {scores.at_limit} reach {limit} tokens")

    if options.output:
        lines = [" ".join(hypothesis.splitlines()) for hypothesis in evaluation.hypotheses[pair]]
        write_text(options.output, "\n".join(lines) + "\n")
    return 0
