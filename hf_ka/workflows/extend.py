"""Add languages to a model: the surgery, then training on old and new pairs together."""

import time
from collections.abc import Callable, Collection, Mapping
from statistics import fmean

from datasets import Dataset
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_ka import ranks
from hf_ka.corpus.given import texts_by_pair
from hf_ka.data import CorpusSource
from hf_ka.errors import HfKaError
from hf_ka.evaluation.eval_set import EvalSet
from hf_ka.history.examples import StageExamples
from hf_ka.history.origin import origin_of
from hf_ka.history.run import RunKind
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.models.loading import ModelSource, TokenizerSource, weights_digest
from hf_ka.models.locating import is_hub_id
from hf_ka.models.markers import Markers, codecs_for
from hf_ka.runs.folder import RunFolder
from hf_ka.stages.context import RunContext
from hf_ka.stages.recording import Recorder, example_translations
from hf_ka.stages.training import Training, train, workspace_for
from hf_ka.teachers.teacher import Teacher
from hf_ka.tokenization import EVSReport, substitute_vocabulary
from hf_ka.trainers.arguments import KATrainingArguments, changed, own_copy
from hf_ka.trainers.settings import corpus_settings
from hf_ka.workflows.delivery import Delivery
from hf_ka.workflows.result import Result
from hf_ka.workflows.settings import hub_settings
from hf_ka.workflows.splits import Splits, read_splits
from hf_ka.workflows.starting import load_student, new_history, run_context

# The three stages of an extension.
_REFERENCE = 0
_SURGERY = 1
_TRAINING = 2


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
    **surgery: object,
) -> Result:
    """Substitute vocabulary for the `new` pairs, then train on `old` and `new` with a fresh optimiser.

    The run lives in `args.output_dir`, and calling again resumes it. The checkpoint with the best mean dev score is
    kept.

    Args:
        model: A Hub id, a folder or a model, which is left unchanged.
        tokenizer: The model's, if it cannot be found from the model. It is left unchanged too.
        old: Training text of the pairs that the model has, such as `{"en-de": "data/train"}`. Old pairs without text
            will be forgotten.
        new: Likewise, of the pairs to add.
        args: The run folder and the settings.
        eval_dataset: By pair too. A pair without a dev set gets one held out.
        test_dataset: Likewise. It is scored, and never read for a decision.
        hold_old: Weight of a store term that holds the old pairs to the model before surgery.
        surgery: Further arguments of `substitute_vocabulary`, such as `strategy` or `max_swaps`.

    Returns:
        The trained model with its new tokenizer, and the history of the run.

    Example:
        >>> args = KATrainingArguments("run")
        >>> result = extend("Helsinki-NLP/opus-mt-en-de", old={"en-de": "train"}, new={"en-ru": "train"}, args=args)
    """
    args = own_copy(args)
    reading = corpus_settings(args)
    _check_request(args, bool(old), hold_old, surgery)

    with RunFolder(args.output_dir, RunKind.EXTENSION) as run:
        with ranks.together():
            old_texts, new_texts = _read_pairs(old, new, reading.pair)
            splits = read_splits(old_texts | new_texts, eval_dataset, test_dataset, reading.pair, args.seed)
            base, base_tokenizer = load_student(model, tokenizer, args.trust_remote_code)
            if run.next_index() <= _SURGERY:
                operated, tokenizer = _operate(base, base_tokenizer, splits, new_texts.keys(), args.seed, surgery)
            else:
                operated, tokenizer = load_student(run.student(run.history.best), None, args.trust_remote_code)
            inputs = splits.tokenised(operated.config, tokenizer, reading)

        history = new_history(RunKind.EXTENSION, operated, splits, inputs, args)
        history.setup["model"] = model if is_hub_id(model) else weights_digest(base)
        history.setup["surgery"] = {**surgery, "hold_old": hold_old}
        if not run.history.stages:
            of_surgery = origin_of(operated).history  # the surgery has looked the base model up already
            history.student = of_surgery.student
            history.lineage = of_surgery.lineage
            history.vocabulary = of_surgery.vocabulary
        run.begin(history)

        context = run_context(run, inputs, args)
        delivery = Delivery(context, hub_settings(args))
        recorder = Recorder(context, delivery.after_stage)
        if run.next_index() == _REFERENCE:
            _record_base(context, base.to(args.device), base_tokenizer, splits, new_texts.keys(), reading.markers)
        if run.next_index() == _SURGERY:
            _record_surgery(context, recorder, operated.to(args.device))
        del operated

        if run.next_index() == _TRAINING:
            held = None
            if hold_old:
                held = Teacher(base.cpu(), base_tokenizer, pairs=list(old_texts), name="before surgery")
            del base
            _train(context, recorder, args, held, hold_old)
        return delivery.result()


def _check_request(args: KATrainingArguments, has_old_text: bool, hold_old: float, surgery: Collection[str]) -> None:
    if not hold_old >= 0 or (hold_old and not has_old_text):
        raise HfKaError("hold_old must be at least 0, and needs text of the old pairs.")
    for name in ("output_dir", "seed"):
        if name in surgery:
            raise HfKaError(f"`extend` takes {name} from its args. Set it in KATrainingArguments.")
    if args.lora_rank:
        raise HfKaError("LoRA would leave the new pieces' rows untrained. Extend without lora_rank.")


def _read_pairs(
    old: Mapping[str, CorpusSource] | None, new: Mapping[str, CorpusSource], default_pair: str | None
) -> tuple[dict[str, Dataset], dict[str, Dataset]]:
    old_texts = texts_by_pair(old, default_pair) if old else {}
    new_texts = texts_by_pair(new, default_pair)
    twice = old_texts.keys() & new_texts.keys()
    if twice:
        raise HfKaError(f"{min(twice)} is given as an old pair and as a new one. Give it once.")
    return old_texts, new_texts


def _operate(
    base: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    splits: Splits,
    new_pairs: Collection[str],
    seed: int,
    options: Mapping[str, object],
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """The surgery sees the training text only."""
    old = {pair: text for pair, text in splits.train.items() if pair not in new_pairs}
    new = {pair: splits.train[pair] for pair in new_pairs}
    # The options are a user's, and the surgery checks them.
    operate: Callable[..., tuple[PreTrainedModel, PreTrainedTokenizerBase, EVSReport]] = substitute_vocabulary
    operated, new_tokenizer, _ = operate(base, tokenizer, old=old, new=new, seed=seed, **options)
    return operated, new_tokenizer


def _record_base(
    context: RunContext,
    base: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    splits: Splits,
    new_pairs: Collection[str],
    markers: Markers,
) -> None:
    """Score the old pairs before surgery. Its weights are not kept: model/ must never change its vocabulary."""

    def old_sets(texts: Mapping[str, Dataset]) -> dict[str, EvalSet]:
        codecs = codecs_for(base.config, tokenizer, [pair for pair in texts if pair not in new_pairs], markers)
        return {pair: EvalSet.of(codec, texts[pair]) for pair, codec in codecs.items()}

    stage = Stage(_REFERENCE, StageKind.INITIAL, Status.REFERENCE)
    examples = StageExamples(translations=[], token_views=[])
    dev_sets = old_sets(splits.dev)
    if dev_sets:
        dev = context.scorer.evaluate(base, dev_sets)
        stage.dev = dev.scores
        examples["translations"] = example_translations(dev_sets, dev)

    test_sets = old_sets(splits.test)
    if test_sets:
        stage.test = context.scorer.evaluate(base, test_sets).scores
    context.run.commit(stage, None, examples)


def _record_surgery(context: RunContext, recorder: Recorder, operated: PreTrainedModel) -> None:
    report = EVSReport.from_dict(context.run.history.vocabulary or {})
    reason = f"{report.added:,} pieces added and {report.evicted:,} evicted."
    dev = context.scorer.evaluate(operated, context.inputs.dev)
    recorder.record(Stage(_SURGERY, StageKind.SURGERY, Status.KEPT, reason), operated, dev)


def _train(
    context: RunContext, recorder: Recorder, args: KATrainingArguments, held: Teacher | None, hold_old: float
) -> None:
    started = time.monotonic()
    # The vocabularies differ, so the store term is plain distillation from the old model as a foreign teacher.
    distilling = changed(
        args,
        method="kd",
        teacher_weight=hold_old,
        store_weight=0.0,
        transfer="token",
        detector=None,
        learn_from=None,
        divergence="kl",
        splices=0.0,
    )
    workspace = workspace_for(context.run, held)
    trained = train(context, Training(distilling, _mean_score, workspace, "Training on old and new pairs", held))
    record = trained.record
    if trained.dev is None:
        raise HfKaError(f"{record.problem} The model after surgery is in {context.run.model}.")

    stage = Stage(_TRAINING, StageKind.EXTEND, Status.KEPT, record.problem)
    stage.settings = record.facts
    stage.steps = record.steps
    stage.log = record.log
    stage.seconds = round(time.monotonic() - started, 1)
    recorder.record(stage, trained.model, trained.dev)


def _mean_score(scores: Mapping[str, float]) -> tuple[float]:
    return (fmean(scores.values()),)
