"""Make a model smaller and faster: score it, prune it, and let it learn from the model as it came."""

from dataclasses import replace

from datasets import concatenate_datasets

from hf_ka.corpus.given import TextData
from hf_ka.data import CorpusSource
from hf_ka.data.glossary import GlossarySource
from hf_ka.errors import HfKaError
from hf_ka.history.checksums import run_of
from hf_ka.history.run import RunKind
from hf_ka.models.loading import ModelSource, TokenizerSource
from hf_ka.run.folder import RunFolder
from hf_ka.run.loop import perform
from hf_ka.run.result import Result
from hf_ka.run.rounds import begin_round
from hf_ka.run.texts import GivenText, Texts
from hf_ka.steps.distil import Distil
from hf_ka.steps.prune import Prune, prune_in_memory
from hf_ka.steps.score import Score
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments, own_copy

logger = get_logger(__name__)


def shrink(
    model: ModelSource,
    *,
    args: KATrainingArguments,
    train_dataset: TextData | None = None,
    eval_dataset: TextData | None = None,
    test_dataset: TextData | None = None,
    monolingual: CorpusSource | None = None,
    tokenizer: TokenizerSource | None = None,
    keep: TextData | None = None,
    replay: TextData | None = None,
    glossary: GlossarySource | None = None,
    dry_run: bool = False,
) -> Result:
    """Drop the pieces and the decoder layers that `model` can do without on your text.

    The run lives in `args.output_dir`, and calling again resumes it. It keeps the smallest candidate that loses at most
    `args.tolerance` on every dev and keep set. The result is a specialist, and may be much worse on other text.

    Args:
        model: A Hub id, a folder or a model, which is left unchanged. A run folder brings along the text it remembers.
        args: A new run folder, and the settings.
        train_dataset: Text of the kind that the model is to translate, given as to `accumulate`.
        eval_dataset: Likewise. Without it, a seeded part of the training data is held out.
        test_dataset: Likewise. It is scored, and never read for a decision.
        monolingual: More source text, for the model as it came to translate.
        tokenizer: The model's, if it cannot be found from the model.
        keep: More text on which the model may lose at most `args.tolerance`. It is never trained on.
        replay: More text to learn. Source text alone will do.
        glossary: Terms to teach, as `accumulate` takes them.
        dry_run: Read and check everything, and return the plan and its cost in `result.plan`. Nothing is written.

    Returns:
        The smaller model with its tokenizer, the verdict on it, and the history of the run. The verdict is `smaller`
        if a candidate was kept, and `no measurable change` if none was.

    Example:
        >>> args = KATrainingArguments("small", source_lang="en", target_lang="de", tolerance=1)
        >>> result = shrink("run", args=args, train_dataset="train")
    """
    args = own_copy(args)
    given = GivenText(train_dataset, eval_dataset, test_dataset, keep, replay, monolingual, glossary=glossary)
    with RunFolder(args.output_dir, read_only=dry_run) as folder:
        if folder.history.stages and folder.history.kind != RunKind.SHRINKING:
            raise HfKaError(f"{folder.path} holds another run. Name it as the model, and a new output directory.")
        if train_dataset is None and not folder.history.stages and run_of(model) is None:
            _check_run_without_pairs(given, args)

        run = begin_round(folder, args, model, tokenizer, given, shrinks=True)
        run.texts = _all_as_training_text(run.texts)
        for name in sorted(run.texts.dev.keys() - run.texts.train.keys()) if run.texts.train else ():
            logger.warning("%s is guarded, but has no training text. If the model loses there, add some.", name)
        prune_in_memory(run)
        return perform(run, [Score(), Prune(), Distil()])


def _all_as_training_text(texts: Texts) -> Texts:
    """A smaller model has to learn everything again, so remembered and replayed pairs count as much as new ones."""
    sources_alone = {name: text for name, text in texts.replay.items() if "text" in text.column_names}
    replayed = [(name, text) for name, text in texts.replay.items() if name not in sources_alone]

    train = dict(texts.train)
    for name, text in [*texts.remembered.items(), *replayed]:
        train[name] = concatenate_datasets([train[name], text]) if name in train else text
    return replace(texts, train=train, remembered={}, replay=sources_alone)


def _check_run_without_pairs(given: GivenText, args: KATrainingArguments) -> None:
    if given.monolingual is None or given.dev is None:
        raise HfKaError("There is no text to learn from. Give --train, or else both --monolingual and --dev.")
    if args.control or args.method == "finetune":
        raise HfKaError("A control and plain fine-tuning use no teacher, so they need training pairs.")
