"""`hf-ka demo`: a Hub model learns a new domain from a teacher, refuses another, and gains a language."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hf_ka.workflows.result import Result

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
    from hf_ka.history.history import FORMAT_VERSION, format_of_run

    folder = Path(options.output_dir)
    if format_of_run(folder) < FORMAT_VERSION:  # an earlier release's demo, on other text, which must stay whole
        folder = folder / "with-french"

    french = learn_french(options.student, options.teacher, folder)
    _show_sentences(options.student, french, "en-fr")
    french_status = conclude(french)

    russian = add_russian(french.output_dir / "model", folder / "with-russian")
    _show_sentences(french.output_dir / "model", russian, "ru-en")
    return conclude(russian) or french_status


def learn_french(student: str, teacher: str, folder: Path) -> "Result":
    from hf_ka.cli.demo_text import everyday_english, everyday_pairs, french_messages, part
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
    from hf_ka.cli.demo_text import french_messages, part, russian_messages
    from hf_ka.trainers.arguments import KATrainingArguments
    from hf_ka.workflows.extend import extend

    def into_english(percentiles: range) -> list[tuple[str, str]]:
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
    from hf_ka.models.decoding import translate
    from hf_ka.models.loading import model_and_tokenizer
    from hf_ka.models.markers import codec_for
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
