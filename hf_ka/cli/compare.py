"""`hf-ka compare`"""

import argparse
import json
from contextlib import suppress
from typing import TYPE_CHECKING

from hf_ka.cli.decoding import add_decoding_arguments, add_direction, add_glossary, refuse_endless_sources
from hf_ka.cli.flags import MANY
from hf_ka.cli.reading import add_reading_arguments
from hf_ka.cli.training import corpora
from hf_ka.errors import HfKaError
from hf_ka.terminal import format_table, printable

if TYPE_CHECKING:
    from hf_ka.workflows.compare import Compared, DifferingTranslation, PlaceholdersKept, SetComparison

_DESCRIPTION = """\
Score two models side by side, say whether they differ by more than noise, and
show the sentences that changed most.

example:
  hf-ka compare google-t5/t5-small run --test data/test \\
    --source-lang en --target-lang de"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s A B --test CORPUS [FLAGS]"
    parser.description = _DESCRIPTION

    main = parser.add_argument_group("main flags")
    main.add_argument("first", metavar="A", help="A Hub id, a model's folder or a run folder.")
    main.add_argument("second", metavar="B", help="The other model. Each difference is B minus A.")
    main.add_argument(
        "--test",
        **MANY,
        required=True,
        metavar="CORPUS",
        help="The pairs to score on: data/test reads data/test.en and data/test.de. For several language pairs, write "
        "each as en-de=CORPUS.",
    )
    add_direction(main)
    add_glossary(main, "Term accuracy is then compared too. Default: the one that B remembers, if it is a run folder.")

    output = parser.add_argument_group("output")
    output.add_argument(
        "--examples",
        type=int,
        default=3,
        metavar="N",
        help="Show the N sentences that gain most, and the N that lose most. Default: 3.",
    )
    output.add_argument(
        "--metric-command",
        metavar="CMD",
        help="Also score with this program, which gives a number for each sentence, as COMET does.",
    )
    output.add_argument("--json", action="store_true", help="Print the comparison as JSON.")

    add_decoding_arguments(parser)
    add_reading_arguments(parser)


def run(options: argparse.Namespace) -> int:
    if options.examples < 0:
        raise HfKaError(f"--examples must be at least 0, not {options.examples}.")

    from hf_ka.evaluation.eval_set import EvalSet
    from hf_ka.evaluation.metric_command import MetricCommand
    from hf_ka.languages import pair_of, split_pair
    from hf_ka.models.codec import Markers, codecs_for
    from hf_ka.translation.translator import choose_pair, load_on_device
    from hf_ka.workflows.compare import CompareSettings, Contender, compare
    from hf_ka.workflows.translate import glossaries_for

    metric = None if options.metric_command is None else MetricCommand(options.metric_command)
    models = [load_on_device(name, None, options.trust_remote_code) for name in (options.first, options.second)]

    known = set()
    for model, tokenizer in models:
        with suppress(HfKaError):  # the other model, or PAIR=D, may tell
            known.add(choose_pair(model, tokenizer, options.source_lang, options.target_lang))
    if len(known) == 1:
        options.source_lang, options.target_lang = split_pair(known.pop())
    texts = corpora(options, "test", role="test")
    glossaries = glossaries_for(options.glossary, map(pair_of, texts), options.second)

    contenders = []
    markers = Markers(options.prefix, options.source_code, options.target_code)
    for model, tokenizer in models:
        codecs = codecs_for(model.config, tokenizer, texts, markers)
        sets = {name: EvalSet.of(codecs[name], text) for name, text in texts.items()}
        for name, eval_set in sets.items():
            refuse_endless_sources(eval_set, name)
        contenders.append(Contender(model, sets))
    settings = CompareSettings(options.num_beams, options.max_length, options.examples, metric, glossaries)
    compared = compare(contenders[0], contenders[1], settings)

    if options.json:
        record = {"first": options.first, "second": options.second, **_decoding_record(compared), "sets": compared.sets}
        print(json.dumps(record, indent=1))
        return 0

    print(f"A: {printable(options.first)}\nB: {printable(options.second)}\n")
    print(_score_table(compared.sets))
    for name, found in compared.sets.items():
        print(f"\n{printable(name)}: {found['changed']:,} of {found['sentences']:,} translations differ.")
        _show_placeholders(found["placeholders"])
        _show_sentences("B gains most", found["most_improved"], found["ranked_by"])
        _show_sentences("B loses most", found["most_worsened"], found["ranked_by"])

    signatures = dict.fromkeys(line for found in compared.sets.values() for line in found["signatures"])
    print(f"\n{_decoding_line(compared)}", *signatures, sep="\n")
    return 0


def _decoding_record(compared: "Compared") -> dict[str, int | None]:
    """`num_beams` is None where the models differ in it."""
    return {
        "num_beams": compared.first_beams if compared.first_beams == compared.second_beams else None,
        "first_num_beams": compared.first_beams,
        "second_num_beams": compared.second_beams,
        "max_length": compared.max_length,
    }


def _decoding_line(compared: "Compared") -> str:
    from hf_ka.history.facts import search_title

    first, second = search_title(compared.first_beams), search_title(compared.second_beams)
    search = first if first == second else f"{first} for A and {second} for B"
    return f"Decoding: {search}, up to {compared.max_length} tokens"


def _score_table(sets: "dict[str, SetComparison]") -> str:
    from hf_ka.history.verdict import interval
    from hf_ka.metrics import metric_title

    rows = [["Set", "Metric", "A", "B", "B - A", "95% interval", "p", "Verdict on B"]]
    for name, found in sets.items():
        for score in found["scores"]:
            values = [f"{score['first']:.2f}", f"{score['second']:.2f}", f"{score['difference']:+.2f}"]
            spread = [interval(score["low"], score["high"]), f"{score['p']:.3f}"]
            rows.append([name, metric_title(score["metric"]), *values, *spread, score["outcome"]])
    return format_table(rows, right=(2, 3, 4, 5, 6))


def _show_placeholders(counts: "PlaceholdersKept") -> None:
    from hf_ka.translation.placeholders import PlaceholderCount

    if counts["total"]:
        first = PlaceholderCount(counts["first"], counts["total"])
        second = PlaceholderCount(counts["second"], counts["total"])
        print(f"Placeholders kept: A {first}, B {second}")


def _show_sentences(title: str, sentences: "list[DifferingTranslation]", metric: str) -> None:
    from hf_ka.metrics import metric_title

    if sentences:
        print(f"\n{title}:")
    for sentence in sentences:
        print(f"\n  pair {sentence['line']}, {sentence['change']:+.1f} {metric_title(metric)}")
        texts = {
            "source": sentence["source"],
            "reference": sentence["reference"],
            "A": sentence["first"],
            "B": sentence["second"],
        }
        for label, text in texts.items():
            print(f"  {label:<10} {printable(text)}")
