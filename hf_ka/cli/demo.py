"""`hf-ka demo`: two rounds in the life of a Hub model, on programs' messages that volunteers translated."""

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
JUPYTERLAB = {"dev": range(0, 14), "test": range(14, 30), "untranslated": range(40, 85)}
OTHER_APPS = {"dev": range(0, 14), "test": range(14, 27), "train": range(34, 100)}
RUSSIAN = {"dev": range(0, 4), "test": range(14, 19), "train": range(40, 62)}

# The only settings that are not the defaults. Both save time.
LONGEST_OUTPUT = 32  # tokens, which is enough for these messages
SECOND_ROUND_EPOCHS = 1

_LONGEST_MESSAGE = 10  # words; the longer help texts would take most of the time
_SHORTEST_MESSAGE = 3  # of the French ones. BLEU says little about labels of a word or two
_CODE_MARKS = frozenset("%{<`$_\n")  # of placeholders and markup

_DESCRIPTION = """\
Teach a small Hub model one program's French messages, and in a second round
those of other programs, and Russian. It needs the `demo` extra, and no files.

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

    messages = parts_of(jupyterlab_in_french(), JUPYTERLAB)
    untranslated = [english for english, _ in messages["untranslated"]]
    print(f"Round 1 of 2. {student} learns to translate JupyterLab's messages into French.")
    print(f"It has {len(untranslated)} of them in English alone, and a teacher: {teacher}.\n")

    return accumulate(
        student,
        teacher,
        args=KATrainingArguments(str(folder), source_lang="en", target_lang="fr", generation_max_length=LONGEST_OUTPUT),
        monolingual=untranslated,
        eval_dataset={"en-fr/jupyterlab": messages["dev"]},
        test_dataset={"en-fr/jupyterlab": messages["test"]},
    )


def second_round(folder: Path) -> "Result":
    from hf_ka.trainers.arguments import KATrainingArguments
    from hf_ka.workflows.extend import extend

    french = parts_of(other_apps_in_french(), OTHER_APPS)
    russian = {
        role: [(russian, english) for english, russian in pairs]
        for role, pairs in parts_of(russian_messages(), RUSSIAN).items()
    }
    print(f"\nRound 2 of 2. The model learns from {len(french['train'])} French messages of other programs, and learns")
    print(f"to read Russian from {len(russian['train'])} messages. It must not get worse at round 1's text.\n")

    return extend(
        str(folder),
        old={"en-fr/other-apps": french["train"]},
        new={"ru-en/apps": russian["train"]},
        args=KATrainingArguments(str(folder), num_train_epochs=SECOND_ROUND_EPOCHS),
        eval_dataset={"en-fr/other-apps": french["dev"], "ru-en/apps": russian["dev"]},
        test_dataset={"en-fr/other-apps": french["test"], "ru-en/apps": russian["test"]},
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


def jupyterlab_in_french() -> Pairs:
    """As (English, French)."""
    return _without_labels(messages_of("jupyterlab_language_pack_fr_FR", "fr_FR", catalog="jupyterlab"))


def other_apps_in_french() -> Pairs:
    """Those of Django, and of JupyterLab's extensions."""
    in_jupyterlab = {english.casefold() for english, _ in jupyterlab_in_french()}
    return [pair for pair in _without_labels(_of_all_apps("fr", "fr_FR")) if pair[0].casefold() not in in_jupyterlab]


def russian_messages() -> Pairs:
    """As (English, Russian). Each Russian message is there once, so that it cannot be in two parts."""
    by_russian = {russian.casefold(): (english, russian) for english, russian in _of_all_apps("ru", "ru_RU")}
    return sorted(by_russian.values())


def parts_of(pairs: Pairs, roles: dict[str, range]) -> dict[str, Pairs]:
    return {role: part(pairs, percentiles) for role, percentiles in roles.items()}


def part(pairs: Pairs, percentiles: range) -> Pairs:
    """Chosen by a hash of the English, so that a message is in the same part in every language and release."""

    def percentile(english: str) -> int:
        return int(hashlib.sha256(f"0 {english.casefold()}".encode()).hexdigest(), 16) % 100

    return [pair for pair in pairs if percentile(pair[0]) in percentiles]


def _without_labels(pairs: Pairs) -> Pairs:
    return [pair for pair in pairs if len(pair[0].split()) >= _SHORTEST_MESSAGE]


def _of_all_apps(language: str, locale: str) -> Pairs:
    messages = messages_of("django", language) + messages_of(f"jupyterlab_language_pack_{locale}", locale)
    return sorted(dict(messages).items())


def messages_of(package: str, locale: str, catalog: str = "*") -> Pairs:
    """The short, plain messages in the gettext catalogs of an installed package."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise HfKaError(f"The demo reads the translations in the package {package}. Install hf-ka's `demo` extra.")

    messages = {}
    for file in sorted(Path(spec.origin).parent.glob(f"**/locale/{locale}/LC_MESSAGES/{catalog}.mo")):
        for entry in polib.mofile(str(file)):
            is_translated = entry.msgstr not in ("", entry.msgid)
            if is_translated and len(entry.msgid.split()) <= _LONGEST_MESSAGE and _CODE_MARKS.isdisjoint(entry.msgid):
                messages[entry.msgid.strip()] = entry.msgstr.strip()
    return sorted(messages.items())
