"""The named groups in which `--help` lists the flags that are not a command's main ones."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Group:
    """A heading, and the flags under it. A command shows those of them that it has."""

    title: str
    flags: str  # with spaces between them, in the order shown
    note: str = ""


KEEPING = Group("keeping what the model knew", "--keep --replay --replay-share --hold-old")
MORE_TEXT = Group("more text", "--test --monolingual --target-monolingual --reverse-model --splices")
TEACHERS = Group(
    "teachers, and how they teach",
    "--teacher --teacher-option --method --transfer --order-teachers --screen-size --control",
)
GUARD = Group(
    "the guard",
    "--guard --no-guard --metric --metric-command --delta --tolerance",
    "A stage is one training, such as that with one teacher. The guard decides whether its model is kept.",
)
TRAINING = Group(
    "training",
    "--adapt --no-adapt --patience --max-tokens --max-train-length --sampling-temperature --max-dropout --lora-rank "
    "--relative-rates "
    "--store --store-dir",
    "For epochs and the learning rate, see the Trainer's flags at the end.",
)
LANGUAGES = Group(
    "languages",
    "--source-lang --target-lang --prefix --source-code --target-code --allow-new-direction",
)
LOSS_WEIGHTS = Group("weights in the loss", "--teacher-weight --store-weight --accepted-teachers")
PAPER = Group(
    "the paper's settings",
    "--alpha --k-a --k-b --min-ratio --lambda-schedule "
    "--detector --divergence --negatives --noise-samples --learn-from --store-from",
    "The paper's method, ckd, follows the teacher on the tokens where it is at least as good as the student, and "
    "moves away from it on the others. Setting one of these makes ckd the method, unless you give --method.",
)
SCREENING = Group(
    "how teachers are judged",
    "--teacher-option --screen-size --metric --metric-command --transfer --min-ratio",
)
VOCABULARY = Group(
    "the new vocabulary",
    "--strategy --max-swaps --new-vocab-size --init --language-code --seed",
    "A piece is an entry of the vocabulary: a word, part of one, or a character.",
)
CHARACTERS = Group("missing characters of an old language", "--characters --source-lang --target-lang")
DECODING = Group("decoding", "--num-beams --max-length --no-split")
OUTPUT = Group("output", "--tokens --examples --protected --metric-command --output --json")
FURTHER_CHECKS = Group("further checks", "--dev --test --model")
READING = Group(
    "reading files",
    "--data-format --encoding --delimiter --columns --sheet --dataset-config",
    "A CORPUS is a file, a prefix (data/train for train.en and train.de), two files joined by a comma, a dataset "
    "folder or a Hub id. Name a split after a colon, as in me/corpus:validation. By default all of the following "
    "are worked out, so give one only where a message asks for it or `hf-ka inspect` shows a misreading.",
)
READING_INPUT = Group("reading the input", "--input --data-format --encoding")
GENERAL = Group("general", "--dry-run --config --trust-remote-code --help")
