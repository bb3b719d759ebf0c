"""Improve a model: score it, adapt it to the user's text, then let each teacher try."""

from collections.abc import Iterable, Sequence

from hf_ka.corpus.given import TextData
from hf_ka.data import CorpusSource
from hf_ka.data.glossary import GlossarySource
from hf_ka.errors import HfKaError
from hf_ka.history.checksums import run_of
from hf_ka.models.loading import ModelSource, TokenizerSource
from hf_ka.run.folder import RunFolder
from hf_ka.run.loop import perform
from hf_ka.run.result import Result
from hf_ka.run.rounds import begin_round
from hf_ka.run.texts import GivenText
from hf_ka.steps.adapt import Adapt
from hf_ka.steps.back_translation import reverse_model_for
from hf_ka.steps.learn import Learn
from hf_ka.steps.score import Score
from hf_ka.teachers.teacher import Teacher, TeacherSource, teacher_list
from hf_ka.trainers.arguments import KATrainingArguments, own_copy


def accumulate(
    student: ModelSource,
    teachers: TeacherSource | Iterable[TeacherSource] | None = None,
    *,
    args: KATrainingArguments,
    train_dataset: TextData | None = None,
    eval_dataset: TextData | None = None,
    test_dataset: TextData | None = None,
    monolingual: CorpusSource | None = None,
    tokenizer: TokenizerSource | None = None,
    keep: TextData | None = None,
    replay: TextData | None = None,
    target_monolingual: CorpusSource | None = None,
    reverse_model: TeacherSource | None = None,
    glossary: GlossarySource | None = None,
    dry_run: bool = False,
) -> Result:
    """Improve `student` with each teacher in turn. A stage is kept only if dev rises and nothing is forgotten.

    The run lives in `args.output_dir`. Calling again resumes it, and trains only teachers that it has not met.
    With new text it begins the next round, which protects what the earlier ones have learned.

    Args:
        student: A Hub id, a folder or a model, which is left unchanged. For a later round, the run folder.
        teachers: Each a Hub id, a folder, a model or a `Teacher`.
        args: The run folder and the settings.
        train_dataset: Anything that `load_parallel` reads, or a mapping of such by pair: `{"en-de": ..., ...}`.
            Several sets of one pair have names: `{"en-de/news": ..., "en-de/legal": ...}`. Without it, the run needs
            `monolingual`, `eval_dataset` and a teacher.
        eval_dataset: Likewise. Without it, a seeded part of the training data is held out.
        test_dataset: Likewise. It is scored after each decision, and never read for one.
        monolingual: Unlabelled source text, for the teachers to translate.
        tokenizer: The student's, if it cannot be found from the model.
        keep: Text like `eval_dataset`, on which the model may lose at most `args.tolerance`. It is never trained on.
        replay: Text of the model's old domains or pairs, mixed into every training. Source text alone will do.
        target_monolingual: Text in the target language. It is back-translated, and the adaptation learns those pairs.
        reverse_model: What back-translates it, given like a teacher. By default the student or a teacher that knows
            that direction, or else a model that is trained for it.
        glossary: Terms to teach, as `translate` takes them. The run remembers it, in the place of any earlier one.
        dry_run: Read and check everything, and return the plan and its cost in `result.plan`. Nothing is written.

    Returns:
        The best student with its tokenizer, the verdict on it, and the history of the run.

    Example:
        >>> args = KATrainingArguments("run", source_lang="en", target_lang="de")
        >>> result = accumulate("Helsinki-NLP/opus-mt-en-de", ["google-t5/t5-base"], args=args, train_dataset="train")
        >>> result.verdict
        'better'
    """
    args = own_copy(args)
    given = GivenText(
        train_dataset, eval_dataset, test_dataset, keep, replay, monolingual, target_monolingual, glossary
    )
    all_teachers = teacher_list(teachers, args.trust_remote_code)
    reverse = reverse_model_for(given, reverse_model, args)

    with RunFolder(args.output_dir, read_only=dry_run) as folder:
        if train_dataset is None and not folder.history.stages and run_of(student) is None:
            _check_run_without_pairs(given, all_teachers, args)
        run = begin_round(folder, args, student, tokenizer, given)
        return perform(run, [Score(), Adapt(reverse, all_teachers), Learn(all_teachers)])


def _check_run_without_pairs(given: GivenText, teachers: Sequence[Teacher], args: KATrainingArguments) -> None:
    """Such a run learns only what its teachers make of the source text."""
    if given.monolingual is None or given.dev is None or not teachers:
        raise HfKaError("Without train_dataset, a run needs all of monolingual, eval_dataset and a teacher.")
    if args.control or args.method == "finetune" or args.teacher_weight == 0:
        raise HfKaError("A control and plain fine-tuning use no teacher, so they need training pairs.")
    for teacher in teachers:
        if teacher.translations is not None:
            raise HfKaError(f"{teacher.name} is a file of translations. Give it with its sources as training pairs.")
