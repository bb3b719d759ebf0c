"""`hf-ka demo`: two rounds in the life of a Hub model, with only such settings as a user would give.

Its text is programs' messages as their volunteers translated them, and model-written everyday sentences.
"""

import argparse
import hashlib
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import polib

from hf_ka.errors import HfKaError

if TYPE_CHECKING:
    from hf_ka.run.result import Result

Pairs = list[tuple[str, str]]

# Chosen on dev: of the pairings of small Hub models, this one gives the teacher the largest lead.
STUDENT = "google/flan-t5-small"
TEACHER = "google-t5/t5-small"

# Which hundredths of the messages play which part.
MESSAGES = {"dev": range(0, 10), "test": range(10, 20), "train": range(20, 25), "untranslated": range(25, 48)}
LABELS = {"dev": range(0, 3), "test": range(10, 13), "train": range(20, 28)}
RUSSIAN = {"dev": range(0, 3), "test": range(10, 14), "train": range(20, 55)}

METRIC = "chrf"  # steadier than BLEU on few and short sentences
LONGEST_OUTPUT = 32  # tokens. The messages are short, and one long loop would swing the score of so small a set
SECOND_ROUND_EPOCHS = 1

_LONGEST_MESSAGE = 10  # words; the longer help texts would take most of the time
_SHORTEST_SENTENCE = 4
_CODE_MARKS = frozenset("%{<`$_\n")  # of placeholders and markup
_HERE = Path(__file__).parent

_DESCRIPTION = """\
Teach a small Hub model French messages, and in a second round French labels
and Russian, with no files of yours. It needs the `demo` extra.

example:
  hf-ka demo --output-dir run"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAGS]"
    parser.description = _DESCRIPTION

    flags = parser.add_argument_group("flags")
    flags.add_argument(
        "--output-dir", default="hf-ka-demo", help="The same command again resumes. Default: hf-ka-demo."
    )
    flags.add_argument("--student", default=STUDENT, help=f"A T5 model. Default: {STUDENT}.")
    flags.add_argument("--teacher", default=TEACHER, help=f"A T5 model that knows French. Default: {TEACHER}.")


def run(options: argparse.Namespace) -> int:
    from hf_ka.cli.training import conclude
    from hf_ka.history.history import FILENAME, History

    folder = Path(options.output_dir)
    # The first round's text would count as news to a run that has gone on to its second.
    if not (folder / FILENAME).is_file() or History.load(folder / FILENAME).round.number == 1:
        first = first_round(options.student, options.teacher, folder)
        _show_sentences(first, "en-fr")
        status = conclude(first)
        if status:
            return status

    second = second_round(folder)
    _show_sentences(second, "ru-en")
    return conclude(second)


def first_round(student: str, teacher: str, folder: Path) -> "Result":
    from hf_ka.trainers.arguments import KATrainingArguments
    from hf_ka.workflows.accumulate import accumulate

    messages = parts_of(french_messages(), MESSAGES)
    print(f"Round 1 of 2. {student} learns to translate the messages of Django and JupyterLab into French.")
    untranslated = [english for english, _ in messages["untranslated"]] + everyday_english()
    print(
        f"It has {len(messages['train'])} translated messages, {len(untranslated)} untranslated lines, and a teacher:"
    )
    print(f"{teacher}. It must not get worse at everyday sentences, which are model-written.\n")

    settings = KATrainingArguments(
        str(folder),
        source_lang="en",
        target_lang="fr",
        metric=METRIC,
        generation_max_length=LONGEST_OUTPUT,
    )
    return accumulate(
        student,
        teacher,
        args=settings,
        train_dataset={"en-fr/messages": messages["train"]},
        eval_dataset={"en-fr/messages": messages["dev"]},
        test_dataset={"en-fr/messages": messages["test"]},
        monolingual=untranslated,
        keep={"en-fr/everyday": everyday_pairs()},
    )


def second_round(folder: Path) -> "Result":
    from hf_ka.trainers.arguments import KATrainingArguments
    from hf_ka.workflows.extend import extend

    labels = parts_of(french_labels(), LABELS)
    russian = {
        role: [(russian, english) for english, russian in pairs]
        for role, pairs in parts_of(russian_messages(), RUSSIAN).items()
    }
    print(f"\nRound 2 of 2. The model learns {len(labels['train'])} French labels of buttons and menus, and learns to")
    print(f"read Russian from {len(russian['train']):,} messages. It remembers round 1's messages by itself.\n")

    return extend(
        str(folder),
        old={"en-fr/labels": labels["train"]},
        new={"ru-en": russian["train"]},
        replay={"en-fr/everyday": everyday_english()},  # a run does not remember untranslated text
        args=KATrainingArguments(str(folder), num_train_epochs=SECOND_ROUND_EPOCHS, relative_rates=True),
        eval_dataset={"en-fr/labels": labels["dev"], "ru-en": russian["dev"]},
        test_dataset={"en-fr/labels": labels["test"], "ru-en": russian["test"]},
    )


def _show_sentences(result: "Result", pair: str) -> None:
    """The run's own examples, which are evenly spaced, so that none is picked for looking good."""
    from hf_ka.history.examples import ExampleTranslation, read_examples
    from hf_ka.languages import pair_of
    from hf_ka.terminal import printable

    examples = read_examples(result.output_dir)

    def translations(index: int) -> list[ExampleTranslation]:
        return [row for row in examples[index]["translations"] if pair_of(row["pair"]) == pair]

    # The round's opening cannot read a new language, so there the model after surgery comes first.
    by_stage = [translations(stage.index) for stage in result.history.students_of_round]
    before, after = next(filter(None, by_stage)), by_stage[-1]

    print(f"\nSome dev messages of {pair}:\n")
    for old, new in zip(before, after, strict=True):
        texts = {"source": new["source"], "before": old["output"], "after": new["output"], "human": new["reference"]}
        for name, text in texts.items():
            print(f"  {name:<7} {printable(text)}")
        print()


def french_messages() -> Pairs:
    """As (English, French)."""
    return [pair for pair in _of_both_programs("fr", "fr_FR") if len(pair[0].split()) >= _SHORTEST_SENTENCE]


def french_labels() -> Pairs:
    """Those of a few words, which are unlike the sentences that the models were trained on."""
    return [pair for pair in _of_both_programs("fr", "fr_FR") if len(pair[0].split()) < _SHORTEST_SENTENCE]


def russian_messages() -> Pairs:
    """As (English, Russian). Each Russian message is there once, so that it cannot be in two parts."""
    by_russian = {russian.casefold(): (english, russian) for english, russian in _of_both_programs("ru", "ru_RU")}
    return sorted(by_russian.values())


def everyday_pairs() -> Pairs:
    """Model-written, as (English, French)."""
    from hf_ka.data import load_parallel
    from hf_ka.data.pairs import iter_pairs

    batches = iter_pairs(load_parallel(_HERE / "demo_everyday.tsv", "en", "fr"), "en", "fr")
    return [pair for english, french in batches for pair in zip(english, french, strict=True)]


def everyday_english() -> list[str]:
    """Model-written too, and without translations."""
    return (_HERE / "demo_everyday.txt").read_text("utf-8").splitlines()


def parts_of(pairs: Pairs, roles: dict[str, range]) -> dict[str, Pairs]:
    return {role: part(pairs, percentiles) for role, percentiles in roles.items()}


def part(pairs: Pairs, percentiles: range) -> Pairs:
    """Chosen by a hash of the English, so that a message is in the same part in every language and release."""

    def percentile(english: str) -> int:
        return int(hashlib.sha256(f"0 {english.casefold()}".encode()).hexdigest(), 16) % 100

    return [pair for pair in pairs if percentile(pair[0]) in percentiles]


def _of_both_programs(language: str, locale: str) -> Pairs:
    messages = messages_of("django", language) + messages_of(f"jupyterlab_language_pack_{locale}", locale)
    return sorted(dict(messages).items())


def messages_of(package: str, locale: str) -> Pairs:
    """The short, plain messages in the gettext catalogs of an installed package."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise HfKaError(f"The demo reads the translations in the package {package}. Install hf-ka's `demo` extra.")

    messages = {}
    for catalog in sorted(Path(spec.origin).parent.glob(f"**/locale/{locale}/LC_MESSAGES/*.mo")):
        for entry in polib.mofile(str(catalog)):
            is_translated = entry.msgstr not in ("", entry.msgid)
            if is_translated and len(entry.msgid.split()) <= _LONGEST_MESSAGE and _CODE_MARKS.isdisjoint(entry.msgid):
                messages[entry.msgid.strip()] = entry.msgstr.strip()
    return sorted(messages.items())
