"""`hf-ka demo`: a Hub model meets a new domain, two teachers and a new script."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hf_ka.trainers.loop import Result

# Chosen on dev: of the pairings of small Hub models, this one gives the teacher the largest lead.
STUDENT, TEACHER, LANGUAGE = "google/flan-t5-small", "google-t5/t5-small", "fr"
NEW_LANGUAGE = "el"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output-dir", default="hf-ka-demo", help="the same command again resumes [hf-ka-demo]")
    parser.add_argument("--student", default=STUDENT, help=f"a T5 model [{STUDENT}]")
    parser.add_argument("--teacher", default=TEACHER, help=f"a T5 model that knows French and German [{TEACHER}]")


def _show_translations(result: "Result") -> None:
    from hf_ka.history.examples import read_examples
    from hf_ka.terminal import printable

    examples = read_examples(result.output_dir)
    before, after = (examples.get(index, {}).get("translations", []) for index in (0, result.history.best.index))
    print("\nSome dev messages, evenly spaced:")
    for old, new in list(zip(before, after, strict=False))[1::2]:
        texts = {"source": old["source"], "before": old["output"], "after": new["output"], "human": old["reference"]}
        print("", *(f"  {name:<7} {printable(text)}" for name, text in texts.items()), sep="\n")


def _add_script(result: "Result", old: list[tuple[str, str]]) -> None:
    from hf_ka.cli.demo_text import django_messages, split
    from hf_ka.files import remove
    from hf_ka.tokenization import substitute_vocabulary

    new, folder = split(django_messages(NEW_LANGUAGE)), result.output_dir / "with-greek"
    remove(folder)
    pairs = {"old": {f"en-{LANGUAGE}": old}, "new": {f"en-{NEW_LANGUAGE}": new["train"]}}
    _, tokenizer, report = substitute_vocabulary(result.model, result.tokenizer, **pairs, output_dir=folder)  # type: ignore[arg-type]
    print(f"{report}\n\nGreek messages that the surgery has not seen:")
    held_out = [target for _, target in new["test"]]
    sample = sorted(held_out, key=len)[len(held_out) * 2 // 3]
    for name, one in (("before", result.tokenizer), ("after", tokenizer)):
        ids = [token for row in one(held_out, add_special_tokens=False)["input_ids"] for token in row]
        read = one.decode(one(sample, add_special_tokens=False)["input_ids"])
        print(f"  {name:<7} {ids.count(one.unk_token_id) / len(ids):6.1%} <unk>   {read}")
    print(f"\nThe model in {folder} can now spell Greek. `hf-ka extend` would also train it to translate.")


def run(options: argparse.Namespace) -> int:
    from hf_ka.cli.demo_text import django_messages, split
    from hf_ka.cli.training import conclude
    from hf_ka.trainers.accumulation import accumulate
    from hf_ka.trainers.arguments import KATrainingArguments
    from hf_ka.trainers.teacher import Teacher

    text = split(django_messages(LANGUAGE))
    sizes = ", ".join(f"{len(pairs)} {name}" for name, pairs in text.items())
    print(f"1. {options.student} learns to translate Django's messages into French ({sizes}).")
    print("   It adapts to them, then meets two teachers; the second answers in German.\n", flush=True)
    wrong = Teacher(options.teacher, prefix="translate English to German: ", name=f"{options.teacher} into German")
    args = KATrainingArguments(
        str(Path(options.output_dir)), source_lang="en", target_lang=LANGUAGE, num_train_epochs=3, screen_size=48
    )
    corpora = {"train_dataset": text["train"], "eval_dataset": text["dev"], "test_dataset": text["test"]}
    result = accumulate(options.student, [options.teacher, wrong], args=args, **corpora)
    status = conclude(result)
    _show_translations(result)
    print("\n2. The model gets a script that it lacks, and its vocabulary stays the same size.\n", flush=True)
    _add_script(result, text["train"])
    return status
