"""Add languages to a model: the surgery, then training on old and new pairs together."""

from collections.abc import Collection, Iterable, Mapping

from hf_ka.corpus.given import texts_by_name
from hf_ka.data import CorpusSource
from hf_ka.errors import HfKaError
from hf_ka.languages import pair_of
from hf_ka.models.loading import ModelSource, TokenizerSource
from hf_ka.run.folder import RunFolder
from hf_ka.run.loop import perform
from hf_ka.run.result import Result
from hf_ka.run.rounds import begin_round
from hf_ka.run.run import Run
from hf_ka.run.texts import GivenText
from hf_ka.steps.adapt import Adapt
from hf_ka.steps.back_translation import reverse_model_for
from hf_ka.steps.learn import Learn
from hf_ka.steps.score import Score
from hf_ka.steps.surgery import Surgery, TrainNewPairs, operate
from hf_ka.teachers.teacher import Teacher, TeacherSource, teacher_list
from hf_ka.trainers.arguments import KATrainingArguments, own_copy


def extend(
    model: ModelSource,
    tokenizer: TokenizerSource | None = None,
    *,
    old: Mapping[str, CorpusSource] | None = None,
    new: Mapping[str, CorpusSource],
    args: KATrainingArguments,
    eval_dataset: Mapping[str, CorpusSource] | None = None,
    test_dataset: Mapping[str, CorpusSource] | None = None,
    hold_old: float = 0.0,
    keep: Mapping[str, CorpusSource] | None = None,
    replay: Mapping[str, CorpusSource] | None = None,
    teachers: TeacherSource | Iterable[TeacherSource] | None = None,
    monolingual: CorpusSource | None = None,
    target_monolingual: CorpusSource | None = None,
    reverse_model: TeacherSource | None = None,
    dry_run: bool = False,
    **surgery: object,
) -> Result:
    """Substitute vocabulary for the `new` pairs, then train on `old` and `new` with a fresh optimiser.

    The run lives in `args.output_dir`, and calling again resumes it. The old pairs may lose at most `args.tolerance`
    on their dev and keep sets. If no candidate manages that, the one that loses least is kept, and the verdict says so.

    Args:
        model: A Hub id, a folder or a model, which is left unchanged.
        tokenizer: The model's, if it cannot be found from the model. It is left unchanged too.
        old: Training text of the pairs that the model has, such as `{"en-de": "data/train"}`. An old pair without
            text is replayed from the other pairs' text in its source language.
        new: Likewise, of the pairs to add.
        args: The run folder and the settings.
        eval_dataset: By pair too. A pair without a dev set gets one held out.
        test_dataset: Likewise. It is scored, and never read for a decision.
        hold_old: Weight of a store term that holds the old pairs to the model before surgery.
        keep: By pair: text of the old pairs on which the model must not get worse. It is never trained on.
        replay: By pair: more text of the old pairs to mix into the training. Source text alone will do.
        teachers: Of the new pairs. After the training each has a stage, as in `accumulate`.
        monolingual: Unlabelled text in the new pairs' source language, for the teachers to translate.
        target_monolingual: Text in the new pair's target language. It is back-translated, and learned in a stage.
        reverse_model: What back-translates it, as in `accumulate`.
        dry_run: Do the surgery in memory, and return the plan and its cost in `result.plan`. Nothing is written.
        surgery: Further arguments of `substitute_vocabulary`, such as `strategy` or `max_swaps`.

    Returns:
        The trained model with its new tokenizer, the verdict on it, and the history of the run.

    Example:
        >>> args = KATrainingArguments("run")
        >>> result = extend("Helsinki-NLP/opus-mt-en-de", old={"en-de": "train"}, new={"en-ru": "train"}, args=args)
    """
    args = own_copy(args)
    _check_request(args, bool(old), hold_old, surgery)
    old_texts = texts_by_name(old, args.corpus_settings().pair) if old else {}
    new_texts = texts_by_name(new, args.corpus_settings().pair)
    new_pairs = list(dict.fromkeys(map(pair_of, new_texts)))
    given = GivenText(old_texts | new_texts, eval_dataset, test_dataset, keep, replay, monolingual, target_monolingual)
    all_teachers = teacher_list(teachers, args.trust_remote_code)
    reverse = reverse_model_for(given, reverse_model, args)

    with RunFolder(args.output_dir, read_only=dry_run) as folder:
        run = begin_round(folder, args, model, tokenizer, given, new_pairs, {**surgery, "hold_old": hold_old})
        _check_are_old([*old_texts, *run.texts.keep, *run.texts.replay], new_pairs)
        operate(run, surgery)
        all_teachers = [_for_new_pairs(run, teacher) for teacher in all_teachers]
        return perform(
            run, [Score(), Surgery(), TrainNewPairs(hold_old), Adapt(reverse, all_teachers), Learn(all_teachers)]
        )


def _check_request(args: KATrainingArguments, has_old_text: bool, hold_old: float, surgery: Collection[str]) -> None:
    if not hold_old >= 0 or (hold_old and not has_old_text):
        raise HfKaError("hold_old must be at least 0, and needs text of the old pairs.")
    for name in ("output_dir", "seed"):
        if name in surgery:
            raise HfKaError(f"`extend` takes {name} from its args. Set it in KATrainingArguments.")
    if "characters" in surgery:
        raise HfKaError("`extend` adds the characters that its text needs by itself. Leave `characters` out.")
    if args.lora_rank:
        raise HfKaError("LoRA would leave the new pieces' rows untrained. Extend without lora_rank.")


def _check_are_old(names: list[str], new_pairs: Collection[str]) -> None:
    for name in names:
        if pair_of(name) in new_pairs:
            raise HfKaError(f"{name} is a new pair. Old text, keep sets and replay are for pairs that the model has.")


def _for_new_pairs(run: Run, teacher: Teacher) -> Teacher:
    """The unlabelled text is in the new pairs' source language, so a teacher has no say in the old ones."""
    pairs = list(dict.fromkeys(part.pair for part in run.taught_corpus.parts if teacher.may_teach(part.direction)))
    if not pairs:
        raise HfKaError(f"{teacher.name} was given for none of the new pairs. Teach the old ones with `accumulate`.")
    return teacher.limited_to(pairs)
