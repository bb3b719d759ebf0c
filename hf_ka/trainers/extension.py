"""Add languages to a model: the surgery, then training on old and new pairs together."""

import time
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from hf_ka import ranks
from hf_ka.errors import HfKaError
from hf_ka.history.origin import origin_of
from hf_ka.history.stage import Stage
from hf_ka.models.loading import weights_digest
from hf_ka.models.locating import is_hub_id
from hf_ka.tokenization import substitute_vocabulary
from hf_ka.trainers.arguments import KATrainingArguments, changed, own_copy
from hf_ka.trainers.candidate import train_candidate, workspace
from hf_ka.trainers.corpus import by_pair, student_codecs
from hf_ka.trainers.inputs import Inputs, Splits, load_student, read_splits
from hf_ka.trainers.loop import Loop, Result, example_translations
from hf_ka.trainers.run_folder import RunFolder
from hf_ka.trainers.scoring import EvalSet
from hf_ka.trainers.teacher import Teacher


def extend(
    model: Any,
    tokenizer: Any = None,
    *,
    old: Mapping[str, Any] | None = None,
    new: Mapping[str, Any],
    args: KATrainingArguments,
    eval_dataset: Mapping[str, Any] | None = None,
    test_dataset: Mapping[str, Any] | None = None,
    hold_old: float = 0.0,
    **surgery: Any,
) -> Result:
    """Substitute vocabulary for the `new` pairs, then train on `old` and `new` with a fresh optimiser.

    The run lives in `args.output_dir`, and calling again resumes it. The checkpoint with the best mean dev score is
    kept. The caller's model and tokenizer are left as they were.

    Args:
        old, new: Training text by pair, such as `{"en-de": "data/train"}`. Old pairs without text will be forgotten.
        eval_dataset, test_dataset: Likewise. A pair without a dev set gets one held out.
        hold_old: Weight of a store term that holds the old pairs to the model before surgery.
        surgery: Further arguments of `substitute_vocabulary`, such as `strategy` or `max_swaps`.
    """
    args = own_copy(args)
    if not hold_old >= 0 or (hold_old and not old):
        raise HfKaError("hold_old must be at least 0, and needs text of the old pairs.")
    if misplaced := surgery.keys() & {"seed", "output_dir"}:
        raise HfKaError(f"`extend` takes {min(misplaced)} from its args. Set it in KATrainingArguments.")
    if args.lora_rank:
        raise HfKaError("LoRA would leave the new pieces' rows untrained. Extend without lora_rank.")
    with RunFolder(args.output_dir, "extension") as run:
        with ranks.together():
            olds, news = by_pair(old, args) if old else {}, by_pair(new, args)
            if twice := olds.keys() & news.keys():
                raise HfKaError(f"{min(twice)} is given as an old pair and as a new one. Give it once.")
            splits = read_splits(args, olds | news, eval_dataset, test_dataset)
            base, base_tokenizer = load_student(model, tokenizer, args)
            if len(run.history.stages) < 2:
                texts = [{pair: splits.train[pair] for pair in side} for side in (olds, news)]
                cut, tokenizer, report = substitute_vocabulary(
                    base, base_tokenizer, old=texts[0], new=texts[1], seed=args.seed, **surgery
                )
            else:
                cut, tokenizer = load_student(run.student(run.history.best), None, args)
            inputs = Inputs.of(splits, cut.config, tokenizer, args)
        frame = inputs.history("extension", cut, args)
        frame.setup["model"] = model if is_hub_id(model) else weights_digest(base)
        frame.setup["surgery"] = {**surgery, "hold_old": hold_old}
        if not run.history.stages:
            operated = origin_of(cut).history  # the surgery has looked the base model up already
            frame.student, frame.lineage, frame.vocabulary = operated.student, operated.lineage, operated.vocabulary
        run.begin(frame)
        loop = Loop(run, inputs, args)
        if not run.history.stages:
            _record_base(loop, base.to(args.device), base_tokenizer, splits, list(news))
        if len(run.history.stages) < 2:
            reason = f"{report.added:,} pieces added and {report.evicted:,} evicted."
            loop.record(Stage(1, "surgery", "kept", reason), cut, loop.score(cut.to(args.device), inputs.dev))
        del cut
        if len(run.history.stages) < 3:
            held = Teacher(base.cpu(), base_tokenizer, pairs=list(olds), name="before surgery") if hold_old else None
            del base
            _train(loop, held, hold_old)
        return loop.result()


def _record_base(loop: Loop, base: Any, tokenizer: Any, splits: Splits, new_pairs: list[str]) -> None:
    """Score the old pairs before surgery. Its weights are not kept: model/ must never change its vocabulary."""
    stage, translations = Stage(0, "initial", "reference"), []
    for name, texts in (("dev", splits.dev), ("test", splits.test)):
        codecs = student_codecs(base.config, tokenizer, [pair for pair in texts if pair not in new_pairs], loop.args)
        if sets := {pair: EvalSet.of(codec, texts[pair]) for pair, codec in codecs.items()}:
            evaluation = loop.score(base, sets)
            setattr(stage, name, evaluation.scores)
            if name == "dev":
                translations = example_translations(sets, evaluation)
    loop.run.commit(stage, None, {"translations": translations, "token_views": []})


def _train(loop: Loop, held: Teacher | None, weight: float) -> None:
    # The vocabularies differ, so the store term is plain distillation from the old model as a foreign teacher.
    plain = {"detector": None, "learn_from": None, "divergence": "kl", "store_weight": 0.0, "splices": 0.0}
    args = changed(loop.args, method="kd", teacher_weight=weight, transfer="token", **plain)
    started = time.monotonic()
    candidate = train_candidate(
        loop.best_student(),
        loop.run,
        loop.inputs,
        args,
        lambda scores: fmean(scores.values()),
        workspace(loop.run, held),
        title="Training on old and new pairs",
        teacher=held,
    )
    if candidate.dev is None:
        raise HfKaError(f"{candidate.problem} The model after surgery is in {loop.run.path / 'model'}.")
    stage = Stage(2, "extend", "kept", candidate.problem, settings=candidate.facts, steps=candidate.steps)
    stage.log, stage.seconds = candidate.log, round(time.monotonic() - started, 1)
    loop.record(stage, candidate.model, candidate.dev)
