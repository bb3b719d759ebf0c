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
    from hf_ka.files import write_text
    from hf_ka.history.facts import search_title
    from hf_ka.metrics import TITLES, bleu_for
    from hf_ka.trainers.scoring import EvalSet, evaluate, length_limit

    model, codec = load(options)
    direction = codec.direction
    bleu_for(direction.target_lang)
    text = read_corpus(options.test, direction.source_lang, direction.target_lang, options, "test")
    sets = {direction.pair: EvalSet.of(codec, text)}
    limit = length_limit(model, sets, options.max_length)
    found = evaluate(model, sets, "bleu", options.num_beams, limit)
    scores = found.scores["pairs"][direction.pair]
    if options.json:
        print(
            json.dumps(
                {**scores, "pair": direction.pair, "num_beams": options.num_beams, "max_length": limit}, indent=1
            )
        )
    else:
        search = search_title(options.num_beams)
        for name, title in TITLES.items():
            print(f"{title} {scores[name]:.2f}  {scores[f'{name}_signature']}")
        print(f"{scores['sentences']} sentences, {direction.pair}, {search}; {scores['at_limit']} reach {limit} tokens")
    if options.output:
        write_text(
            options.output, "".join(" ".join(line.splitlines()) + "\n" for line in found.hypotheses[direction.pair])
        )
    return 0
