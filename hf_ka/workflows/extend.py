"""Add languages to a model: the surgery, then training on old and new pairs together."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from datasets import Dataset

from hf_ka import ranks
from hf_ka.corpus.building import only_pairs
from hf_ka.corpus.corpus import Corpus
from hf_ka.corpus.given import texts_by_name
from hf_ka.data import CorpusSource
from hf_ka.errors import HfKaError
from hf_ka.history.origin import origin_of
from hf_ka.history.run import RunKind
from hf_ka.history.stage import StageKind
from hf_ka.languages import pair_of
from hf_ka.models.loading import ModelSource, TokenizerSource, weights_digest
from hf_ka.models.locating import is_hub_id
from hf_ka.runs.folder import RunFolder
from hf_ka.stages.adaptation import adapt
from hf_ka.stages.dev_size import check_keep_sets, warn_if_too_small
from hf_ka.stages.extension import SURGERY, TRAINING, Holding, record_surgery, train_new_pairs
from hf_ka.stages.recording import Recorder
from hf_ka.stages.reverse_model import check_reverse_model
from hf_ka.teachers.teacher import Teacher, TeacherSource, teacher_list
from hf_ka.terminal import get_logger
from hf_ka.trainers.arguments import KATrainingArguments, own_copy
from hf_ka.trainers.settings import corpus_settings
from hf_ka.workflows.costs import PendingStage
from hf_ka.workflows.delivery import Delivery
from hf_ka.workflows.dry_run import plan_run
from hf_ka.workflows.operating import before_surgery, operate, score_base_once, with_stored_init
from hf_ka.workflows.protection import check_old_directions, plan_protection, replaying
from hf_ka.workflows.request_costs import request_notes
from hf_ka.workflows.result import Result
from hf_ka.workflows.settings import guard_settings, hub_settings, protection_settings, with_method
from hf_ka.workflows.splits import GivenText, read_splits
from hf_ka.workflows.starting import load_student, new_history, run_context
from hf_ka.workflows.teaching import learn_from_teachers, plan_lessons

logger = get_logger(__name__)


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
    reading = corpus_settings(args)
    _check_request(args, bool(old), hold_old, surgery)
    all_teachers = teacher_list(teachers, args.trust_remote_code)
    reverse = None if reverse_model is None else Teacher.of(reverse_model, args.trust_remote_code)

    with RunFolder(args.output_dir, RunKind.EXTENSION, dry_run) as run:
        args = with_method(args, run.history)
        first_rules = run.history.has_first_rules
        with ranks.together():
            old_texts, new_texts = _read_pairs(old, new, reading.pair)
            new_pairs = list(dict.fromkeys(map(pair_of, new_texts)))
            given = GivenText(old_texts | new_texts, eval_dataset, test_dataset, keep, replay)
            splits = read_splits(given, reading.pair, args.seed, first_rules)
            _check_are_old([*splits.keep, *splits.replay], new_pairs)
            splits.check_languages(trusted=args.allow_new_direction)

            base, base_tokenizer = load_student(model, tokenizer, args.trust_remote_code)
            if not run.history.stages and not args.allow_new_direction:
                check_old_directions(base.config, base_tokenizer, splits, reading.markers)
            if run.next_index() <= SURGERY:
                options = with_stored_init(surgery, run.history)
                operated, tokenizer = operate(base, base_tokenizer, splits, new_pairs, args.seed, options)
            else:
                operated, tokenizer = load_student(run.student(run.history.best), None, args.trust_remote_code)
            inputs = splits.tokenised(operated.config, tokenizer, reading, new_pairs)
            check_keep_sets(inputs, args.tolerance, args.quality())

            of_new_pairs = replace(inputs, corpus=only_pairs(inputs.corpus, new_pairs, args.max_train_length))
            all_teachers = [_for_new_pairs(teacher, of_new_pairs.corpus) for teacher in all_teachers]
            lessons = plan_lessons(
                all_teachers, monolingual, target_monolingual, reverse, of_new_pairs, args, run.history
            )
            protecting = protection_settings(args, first_rules)
            protection = plan_protection(
                base.config, base_tokenizer, splits, inputs, protecting, lessons.most_made_up_pairs()
            )

        history = new_history(RunKind.EXTENSION, operated, splits, inputs, args)
        history.setup["model"] = model if is_hub_id(model) else weights_digest(base)
        history.setup["surgery"] = {**surgery, "hold_old": hold_old}
        history.setup["text to back-translate"] = lessons.digest_of_targets(new_pairs[0])
        history.unwatched = protection.unwatched
        if not run.history.stages:
            of_surgery = origin_of(operated).history  # the surgery has looked the base model up already
            history.student = of_surgery.student
            history.lineage = of_surgery.lineage
            history.vocabulary = of_surgery.vocabulary
        run.begin(history)
        if run.next_index() == SURGERY:  # it was stopped before it could store the surgery, which has been done again
            run.history.vocabulary = origin_of(operated).history.vocabulary

        context = run_context(run, inputs, args)
        has_adapted = any(stage.kind == StageKind.ADAPT for stage in run.history.stages)
        back_translation = None if has_adapted else lessons.back_translation
        if back_translation and reverse:
            check_reverse_model(reverse, replace(context, inputs=of_new_pairs))
        to_do = [PendingStage("training")] if run.next_index() <= TRAINING else []
        to_do += [PendingStage("adaptation", back_translation=back_translation)] if back_translation else []
        to_do += lessons.stages()

        requests = request_notes(lessons.pending, inputs, lessons.unlabelled, args)
        if dry_run:
            plan = plan_run(context, operated, args, protection, to_do, len(lessons.unlabelled or ()))
            plan.notes.extend(requests)
            if to_do and args.guard and not first_rules:
                warn_if_too_small(context, new_pairs, operated)
            return Result(operated, tokenizer, run.history, run.path, plan=plan)

        for note in requests:
            logger.info("%s", note)

        delivery = Delivery(context, hub_settings(args))
        recorder = Recorder(context, args.tolerance, delivery.after_stage)
        score_base_once(before_surgery(context, base, base_tokenizer, new_pairs, reading.markers), base)
        if run.next_index() == SURGERY:
            record_surgery(context, recorder, operated)
        del operated
        recorder.ensure_verdict()

        if to_do:
            if args.guard and not first_rules:
                warn_if_too_small(context, new_pairs)
            context = replaying(context, protection, lambda: base.to(args.device))
            base.cpu()

        if run.next_index() == TRAINING:
            old_pairs = list(dict.fromkeys(map(pair_of, old_texts)))
            held = Teacher(base, base_tokenizer, pairs=old_pairs, name="before surgery") if hold_old else None
            train_new_pairs(context, recorder, args, guard_settings(args), new_pairs, Holding(held, hold_old))
        if back_translation:
            widened = replace(of_new_pairs, widened_corpus=context.inputs.training_corpus)
            adapt(replace(context, inputs=widened), recorder, args, guard_settings(args), back_translation)
        learn_from_teachers(context, recorder, args, lessons)
        return delivery.result()


def _for_new_pairs(teacher: Teacher, corpus: Corpus) -> Teacher:
    """The unlabelled text is in the new pairs' source language, so a teacher has no say in the old ones."""
    pairs = list(dict.fromkeys(part.pair for part in corpus.parts if teacher.may_teach(part.direction)))
    if not pairs:
        raise HfKaError(f"{teacher.name} was given for none of the new pairs. Teach the old ones with `accumulate`.")
    return teacher.limited_to(pairs)


def _check_request(args: KATrainingArguments, has_old_text: bool, hold_old: float, surgery: Collection[str]) -> None:
    if not hold_old >= 0 or (hold_old and not has_old_text):
        raise HfKaError("hold_old must be at least 0, and needs text of the old pairs.")
    for name in ("output_dir", "seed"):
        if name in surgery:
            raise HfKaError(f"`extend` takes {name} from its args. Set it in KATrainingArguments.")
    if "characters" in surgery:
        raise HfKaError("Add the characters first, with `substitute_vocabulary`, and extend the model that it gives.")
    if args.lora_rank:
        raise HfKaError("LoRA would leave the new pieces' rows untrained. Extend without lora_rank.")


def _read_pairs(
    old: Mapping[str, CorpusSource] | None, new: Mapping[str, CorpusSource], default_pair: str | None
) -> tuple[dict[str, Dataset], dict[str, Dataset]]:
    old_texts = texts_by_name(old, default_pair) if old else {}
    new_texts = texts_by_name(new, default_pair)
    twice = set(map(pair_of, old_texts)) & set(map(pair_of, new_texts))
    if twice:
        raise HfKaError(f"{min(twice)} is given as an old pair and as a new one. Give it once.")
    return old_texts, new_texts


def _check_are_old(names: list[str], new_pairs: Collection[str]) -> None:
    for name in names:
        if pair_of(name) in new_pairs:
            raise HfKaError(f"{name} is a new pair. Keep sets and replayed text are for the pairs that the model has.")
