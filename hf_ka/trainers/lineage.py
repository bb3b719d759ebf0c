"""A trainer's one stage as a history, for a model that is saved, pushed or trained on without the stage loop."""

from dataclasses import asdict
from typing import Any

from hf_ka.errors import HfKaError
from hf_ka.history.history import History
from hf_ka.history.stage import Stage
from hf_ka.languages import pair_name
from hf_ka.metrics import quality_name
from hf_ka.models.decoding import generation_limit
from hf_ka.trainers.corpus import student_codecs


def single_stage_history(trainer: Any) -> History:
    args, model, evaluation = trainer.args, trainer.model, trainer.last_evaluation
    given = [pair_name(args.source_lang, args.target_lang)] if args.source_lang else []
    pairs = list(trainer.train_dataset) if type(trainer.train_dataset) is dict else given
    try:
        codecs = student_codecs(model.config, trainer.processing_class, pairs, args)
    except HfKaError:  # rows that the user tokenised need no direction that we can resolve
        codecs = {}
    stages = [Stage(0, "initial", "kept")]
    if steps := trainer.state.global_step:
        teacher, kind = (trainer.teacher.describe(), "teacher") if trainer.teacher else (None, "adapt")
        current = any("eval_score" in entry and entry["step"] == steps for entry in trainer.state.log_history)
        dev = evaluation.scores if evaluation and current and not args.load_best_model_at_end else None
        stages.append(Stage(1, kind, "kept", teacher=teacher, settings=trainer.stage_facts, dev=dev, steps=steps))
    limit = generation_limit(model, args.generation_max_length)
    return History(
        student=trainer.origin.record,
        directions={pair: asdict(codec.direction) for pair, codec in codecs.items()},
        metric=quality_name(args.metric),
        decoding={"num_beams": args.generation_num_beams or 1, "max_length": limit},
        stages=stages,
        lineage=trainer.origin.history.as_lineage(),
    )
