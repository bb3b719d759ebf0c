"""What each command's `--help` opens with, and which groups follow. A flag's own text is where the flag is added."""

from dataclasses import dataclass

from hf_ka.cli import help_groups as groups
from hf_ka.cli.help_groups import Group


@dataclass(frozen=True)
class Page:
    """All up to the last main flag should fit a terminal of 80 by 24."""

    usage: str  # what follows the command's name
    purpose: str
    example: tuple[str, ...]  # the lines of one command
    main_flags: str = ""  # with spaces between them; a positional argument goes by its `dest`
    groups: tuple[Group, ...] = ()  # a small command has neither, and gets one list


_ACCUMULATE_EXAMPLE = (
    "hf-ka accumulate --student google-t5/t5-small --teacher google-t5/t5-base",
    "--train data/train --dev data/dev --source-lang en --target-lang de",
    "--output-dir run",
)

OVERVIEW = Page(
    usage="[-h | --help] [--version] COMMAND ...",
    purpose="Keep improving a translation model that you already have.",
    example=_ACCUMULATE_EXAMPLE,
)

PAGES = {
    "demo": Page(
        usage="[FLAGS]",
        purpose="Teach a small Hub model French messages and then Russian, with no files of yours. It needs the `demo` "
        "extra.",
        example=("hf-ka demo --output-dir run",),
    ),
    "accumulate": Page(
        usage="--student MODEL --train CORPUS --output-dir DIR [FLAGS]",
        purpose="Fine-tune your model on your text, then let it learn from each teacher in turn, and keep only "
        "what makes it better.",
        example=_ACCUMULATE_EXAMPLE,
        main_flags="--student --teacher --train --dev --source-lang --target-lang --output-dir --dry-run",
        groups=(
            groups.KEEPING,
            groups.MORE_TEXT,
            groups.TEACHERS,
            groups.GUARD,
            groups.TRAINING,
            groups.LANGUAGES,
            groups.LOSS_WEIGHTS,
            groups.PAPER,
            groups.READING,
            groups.GENERAL,
        ),
    ),
    "screen": Page(
        usage="--student MODEL --teacher MODEL --train CORPUS [FLAGS]",
        purpose="Rank teachers by what they could add to your model, without training.",
        example=(
            "hf-ka screen --student google-t5/t5-small --teacher google-t5/t5-base",
            "--train data/train --dev data/dev --source-lang en --target-lang de",
        ),
        main_flags="--student --teacher --train --dev --source-lang --target-lang",
        groups=(groups.SCREENING, groups.OUTPUT, groups.LANGUAGES, groups.READING, groups.GENERAL),
    ),
    "evs": Page(
        usage="--model MODEL --new PAIR=CORPUS --output-dir DIR [FLAGS]",
        purpose="Swap rarely used entries of a model's vocabulary for those of new languages, without training it "
        "(`hf-ka extend` does both).",
        example=(
            "hf-ka evs --model google-t5/t5-small --old en-de=data/train",
            "--new en-ru=data/train --output-dir run",
        ),
        main_flags="--model --new --old --output-dir",
        groups=(groups.CHARACTERS, groups.VOCABULARY, groups.READING, groups.GENERAL),
    ),
    "extend": Page(
        usage="--model MODEL --new PAIR=CORPUS --output-dir DIR [FLAGS]",
        purpose="Add languages to a model's vocabulary, then train it on its old pairs and the new ones.",
        example=(
            "hf-ka extend --model google-t5/t5-small --old en-de=data/train",
            "--new en-ru=data/train --dev en-de=data/dev en-ru=data/dev",
            "--output-dir run",
        ),
        main_flags="--model --new --old --dev --output-dir --dry-run",
        groups=(
            groups.KEEPING,
            groups.MORE_TEXT,
            groups.VOCABULARY,
            groups.TEACHERS,
            groups.GUARD,
            groups.TRAINING,
            groups.READING,
            groups.GENERAL,
        ),
    ),
    "evaluate": Page(
        usage="--model MODEL --test CORPUS [FLAGS]",
        purpose="Score a model's translations with BLEU and chrF.",
        example=("hf-ka evaluate --model google-t5/t5-small --test data/test", "--source-lang en --target-lang de"),
        main_flags="--model --test --source-lang --target-lang",
        groups=(groups.OUTPUT, groups.DECODING, groups.LANGUAGES, groups.READING, groups.GENERAL),
    ),
    "compare": Page(
        usage="A B --test CORPUS [FLAGS]",
        purpose="Score two models side by side, say whether they differ by more than noise, and show the sentences "
        "that changed most.",
        example=("hf-ka compare google-t5/t5-small run --test data/test", "--source-lang en --target-lang de"),
        main_flags="first second --test --source-lang --target-lang",
        groups=(groups.OUTPUT, groups.DECODING, groups.LANGUAGES, groups.READING, groups.GENERAL),
    ),
    "rollback": Page(
        usage="RUN --to N",
        purpose="Make the student of an earlier stage the run's model again.",
        example=("hf-ka rollback run --to 0",),
    ),
    "translate": Page(
        usage="--model MODEL [FILE] [FLAGS]",
        purpose="Translate lines of text or a PO catalog, and keep its placeholders and tags.",
        example=("hf-ka translate --model google-t5/t5-small data/test.en", "--source-lang en --target-lang de"),
        main_flags="file --model --source-lang --target-lang --output",
        groups=(groups.DECODING, groups.LANGUAGES, groups.READING_INPUT, groups.GENERAL),
    ),
    "push": Page(
        usage="FOLDER USER/MODEL [FLAGS]",
        purpose="Publish a run or a model on the Hugging Face Hub.",
        example=("hf-ka push run you/your-model --private",),
    ),
    "inspect": Page(
        usage="CORPUS --source-lang LANG [FLAGS]",
        purpose="Show how a corpus is read: what is kept, what is dropped and why, and its first pairs.",
        example=("hf-ka inspect data/train --source-lang en --target-lang de",),
        main_flags="corpus --source-lang --target-lang --show",
        groups=(groups.FURTHER_CHECKS, groups.READING, groups.GENERAL),
    ),
}
