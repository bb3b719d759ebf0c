"""`hf-ka demo`: a Hub model meets a new domain, two teachers and a new script."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

    from hf_ka.workflows.result import Result

# Chosen on dev: of the pairings of small Hub models, this one gives the teacher the largest lead.
STUDENT = "google/flan-t5-small"
TEACHER = "google-t5/t5-small"
LANGUAGE = "fr"
NEW_LANGUAGE = "el"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output-dir", default="hf-ka-demo", help="the same command again resumes [hf-ka-demo]")
    parser.add_argument("--student", default=STUDENT, help=f"a T5 model [{STUDENT}]")
    parser.add_argument("--teacher", default=TEACHER, help=f"a T5 model that knows French and German [{TEACHER}]")


def run(options: argparse.Namespace) -> int:
    from hf_ka.cli.demo_text import django_messages, split
    from hf_ka.cli.training import conclude

    text = split(django_messages(LANGUAGE))
    sizes = ", ".join(f"{len(pairs)} {name}" for name, pairs in text.items())
    print(f"1. {options.student} learns to translate Django's messages into French ({sizes}).")
    print("   It adapts to them, then meets two teachers; the second answers in German.\n", flush=True)
    result = _accumulate(options, text)
    status = conclude(result)
    _show_translations(result)

    print("\n2. The model gets a script that it lacks, and its vocabulary stays the same size.\n", flush=True)
    _add_script(result, text["train"])
    return status


def _accumulate(options: argparse.Namespace, text: dict[str, list[tuple[str, str]]]) -> "Result":
    from hf_ka.teachers.teacher import Teacher
    from hf_ka.trainers.arguments import KATrainingArguments
    from hf_ka.workflows.accumulate import accumulate

    wrong = Teacher(options.teacher, prefix="translate English to German: ", name=f"{options.teacher} into German")
    args = KATrainingArguments(
        str(Path(options.output_dir)),
        source_lang="en",
        target_lang=LANGUAGE,
        method="ckd",
        num_train_epochs=3,
        screen_size=48,
        replay_share=0,  # replaying T5's German and Romanian would double the time
    )
    return accumulate(
        options.student,
        [options.teacher, wrong],
        args=args,
        train_dataset=text["train"],
        eval_dataset=text["dev"],
        test_dataset=text["test"],
    )


def _show_translations(result: "Result") -> None:
    from hf_ka.history.examples import read_examples
    from hf_ka.terminal import printable

    examples = read_examples(result.output_dir)
    best = result.history.best.index
    if 0 not in examples or best not in examples:
        return

    print("\nSome dev messages, evenly spaced:")
    sentences = list(zip(examples[0]["translations"], examples[best]["translations"], strict=True))
    for old, new in sentences[1::2]:
        texts = {"source": old["source"], "before": old["output"], "after": new["output"], "human": old["reference"]}
        print()
        for name, text in texts.items():
            print(f"  {name:<7} {printable(text)}")


def _add_script(result: "Result", old: list[tuple[str, str]]) -> None:
    from hf_ka.cli.demo_text import django_messages, split
    from hf_ka.files import remove
    from hf_ka.tokenization import substitute_vocabulary

    new = split(django_messages(NEW_LANGUAGE))
    folder = result.output_dir / "with-greek"
    remove(folder)
    _, tokenizer, report = substitute_vocabulary(
        result.model,
        result.tokenizer,
        old={f"en-{LANGUAGE}": old},
        new={f"en-{NEW_LANGUAGE}": new["train"]},
        output_dir=folder,
    )

    print(f"{report}\n\nGreek messages that the surgery has not seen:")
    held_out = [target for _, target in new["test"]]
    _show_spelling("before", result.tokenizer, held_out)
    _show_spelling("after", tokenizer, held_out)
    print(f"\nThe model in {folder} can now spell Greek. `hf-ka extend` would also train it to translate.")


def _show_spelling(title: str, tokenizer: "PreTrainedTokenizerBase", sentences: list[str]) -> None:
    """The share of <unk> in the sentences, and one of them as the model reads it."""
    rows = tokenizer(sentences, add_special_tokens=False)["input_ids"]
    ids = [token for row in rows for token in row]
    unknown = ids.count(tokenizer.unk_token_id) / len(ids)

    sample = sorted(sentences, key=len)[len(sentences) * 2 // 3]
    as_read = tokenizer.decode(tokenizer(sample, add_special_tokens=False)["input_ids"])
    print(f"  {title:<7} {unknown:6.1%} <unk>   {as_read}")
