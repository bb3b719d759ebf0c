"""`hf-ka demo`: a Hub model learns a new domain from a teacher, refuses another, and gains a language.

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
FRENCH_DEV = range(0, 7)
FRENCH_TRAIN = range(7, 9)
FRENCH_TEST = range(10, 20)
UNTRANSLATED = range(25, 60)
FRENCH_TO_HOLD = range(25, 55)  # while Russian is learned
RUSSIAN_DEV = range(0, 3)
RUSSIAN_TEST = range(6, 10)
RUSSIAN_TRAIN = range(12, 100)

FRENCH_STEPS = 40
RUSSIAN_STEPS = 76
_MOMENTUM = 0.5  # Adam's usual 0.9 reacts too slowly for so few steps
_LONGEST_OUTPUT = 28  # tokens

_LONGEST_MESSAGE = 10  # words; the longer help texts would take most of the time
_SHORTEST_SENTENCE = 4
_CODE_MARKS = frozenset("%{<`$_\n")  # of placeholders and markup
_HERE = Path(__file__).parent

_DESCRIPTION = """\
Teach a small Hub model French messages and then Russian, with no files of
yours. It needs the `demo` extra.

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
    flags.add_argument(
        "--teacher", default=TEACHER, help=f"A T5 model that knows French and German. Default: {TEACHER}."
    )


def run(options: argparse.Namespace) -> int:
    from hf_ka.cli.training import conclude

    folder = Path(options.output_dir)
    french = learn_french(options.student, options.teacher, folder)
    _show_sentences(options.student, french, "en-fr")
    french_status = conclude(french)

    russian = add_russian(french.output_dir / "model", folder / "with-russian")
    _show_sentences(french.output_dir / "model", russian, "ru-en")
    return conclude(russian) or french_status


def learn_french(student: str, teacher: str, folder: Path) -> "Result":
    from hf_ka.teachers.teacher import Teacher
    from hf_ka.trainers.arguments import KATrainingArguments
    from hf_ka.workflows.accumulate import accumulate

    messages = french_messages()
    train = part(messages, FRENCH_TRAIN)
    untranslated = [english for english, _ in part(messages, UNTRANSLATED)]
    everyday = everyday_english()

    print(f"Part 1 of 2. {student} learns to translate the messages of Django and JupyterLab into French.")
    print(f"It has {len(train)} translated messages, {len(untranslated)} untranslated ones, and two teachers:")
    print(f"{teacher}, and the same model made to answer in German, which it must refuse.")
    print(f"It must not get worse at everyday sentences, so {len(everyday)} of that kind join the untranslated text.")
    print("The everyday sentences, also those of the keep set, are model-written.\n", flush=True)

    wrong = Teacher(teacher, prefix="translate English to German: ", name=f"{teacher} into German")
    args = KATrainingArguments(
        str(folder),
        source_lang="en",
        target_lang="fr",
        control=True,
        metric="chrf",  # steadier than BLEU on few and short sentences
        # The rest keeps the demo short.
        adapt=False,
        max_steps=FRENCH_STEPS,
        eval_steps=FRENCH_STEPS,
        relative_rates=True,
        learning_rate=1e-2,
        adam_beta1=_MOMENTUM,
        max_dropout=0,
        replay_share=0,
        screen_size=24,
        generation_max_length=_LONGEST_OUTPUT,
    )
    return accumulate(
        student,
        [teacher, wrong],
        args=args,
        train_dataset=train,
        monolingual=untranslated + everyday,
        eval_dataset=part(messages, FRENCH_DEV),
        test_dataset=part(messages, FRENCH_TEST),
        keep=everyday_pairs(),
    )


def add_russian(model: Path, folder: Path) -> "Result":
    from hf_ka.trainers.arguments import KATrainingArguments
    from hf_ka.workflows.extend import extend

    def into_english(percentiles: range) -> Pairs:
        return [(russian, english) for english, russian in part(russian_messages(), percentiles)]

    french = french_messages()
    old = part(french, FRENCH_TO_HOLD)
    new = into_english(RUSSIAN_TRAIN)

    print("\nPart 2 of 2. That model learns to read Russian, and its vocabulary stays the same size.")
    print(f"It has {len(new)} Russian messages, and {len(old)} French ones to hold on to.\n", flush=True)

    args = KATrainingArguments(
        str(folder),
        metric="chrf",
        # The rest keeps the demo short.
        max_steps=RUSSIAN_STEPS,
        eval_steps=RUSSIAN_STEPS,
        relative_rates=True,
        learning_rate=7e-3,
        adam_beta1=_MOMENTUM,
        max_dropout=0,
        sampling_temperature=1,
        replay_share=0,
        generation_max_length=_LONGEST_OUTPUT,
    )
    return extend(
        str(model),
        old={"en-fr": old},
        new={"ru-en": new},
        args=args,
        eval_dataset={"en-fr": part(french, FRENCH_DEV), "ru-en": into_english(RUSSIAN_DEV)},
        test_dataset={"ru-en": into_english(RUSSIAN_TEST)},
    )


def _show_sentences(model_before: str | Path, result: "Result", pair: str) -> None:
    """The run's own examples, which are evenly spaced, so that none is picked for looking good."""
    from hf_ka.history.examples import read_examples
    from hf_ka.models.codec import codec_for
    from hf_ka.models.decoding import translate
    from hf_ka.models.loading import model_and_tokenizer
    from hf_ka.terminal import printable

    examples = read_examples(result.output_dir).get(result.history.best.index)
    if examples is None:
        return
    rows = [row for row in examples["translations"] if row["pair"] == pair]

    model, tokenizer = model_and_tokenizer(model_before)
    codec = codec_for(model.config, tokenizer, pair)
    before = translate(model, codec, [row["source"] for row in rows], max_length=_LONGEST_OUTPUT).texts

    print(f"\nSome dev messages of {pair}:\n")
    for row, old in zip(rows, before, strict=True):
        texts = {"source": row["source"], "before": old, "after": row["output"], "human": row["reference"]}
        for name, text in texts.items():
            print(f"  {name:<7} {printable(text)}")
        print()


def french_messages() -> Pairs:
    """As (English, French). Labels of a few words are left out: the teacher was not trained on their like."""
    messages = _of_both_programs("fr", "fr_FR")
    return [pair for pair in messages if len(pair[0].split()) >= _SHORTEST_SENTENCE]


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
