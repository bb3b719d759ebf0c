"""The history that travels with a model."""

import logging
from dataclasses import asdict
from typing import Any

from hf_ka.errors import HfKaError
from hf_ka.languages import pair_name
from hf_ka.metrics import quality_name
from hf_ka.models.decoding import generation_limit
from hf_ka.models.loading import hub_revision, license_of, optional_file
from hf_ka.reporting.history import FILENAME, History, Stage
from hf_ka.reporting.releases import EVS_FILE, surgery_history
from hf_ka.trainers.corpus import student_codecs

logger = logging.getLogger(__name__)


def describe_student(model: Any) -> dict[str, Any]:
    name = getattr(model, "name_or_path", "")
    try:
        revision = name and (getattr(model.config, "_commit_hash", None) or hub_revision(name)) or None
    except HfKaError:
        return {"name": name, "revision": None, "license": None}
    return {
        "name": name or type(model).__name__,
        "revision": revision,
        "license": name and license_of(name, revision) or None,
    }


def inherited_history(model: Any) -> History:
    """The history beside the weights that `model` was loaded from; empty if there is none."""
    name = getattr(model, "name_or_path", "")
    try:
        commit = getattr(model.config, "_commit_hash", None)
        if path := name and optional_file(name, FILENAME, commit):
            return History.load(path)
        return surgery_history(path) if (path := name and optional_file(name, EVS_FILE, commit)) else History()
    except HfKaError as error:
        logger.warning("The student's history is ignored: %s", error)
        return History()


def single_stage_history(trainer: Any) -> History:
    """The record of a trainer that ran outside the stage loop."""
    args, model, evaluation = trainer.args, trainer.model, trainer.last_evaluation
    given = [pair_name(args.source_lang, args.target_lang)] if args.source_lang else []
    pairs = list(trainer.train_dataset) if type(trainer.train_dataset) is dict else given
    codecs = student_codecs(model.config, trainer.processing_class, pairs, args)
    stages = [Stage(0, "initial", "kept")]
    if steps := trainer.state.global_step:
        teacher, kind = (trainer.teacher.describe(), "teacher") if trainer.teacher else (None, "adapt")
        current = any("eval_score" in entry and entry["step"] == steps for entry in trainer.state.log_history)
        dev = evaluation.scores if evaluation and current and not args.load_best_model_at_end else None
        stages.append(Stage(1, kind, "kept", teacher=teacher, settings=trainer.stage_facts, dev=dev, steps=steps))
    limit = generation_limit(model, args.generation_max_length)
    return History(
        student=describe_student(model),
        directions={pair: asdict(codec.direction) for pair, codec in codecs.items()},
        metric=quality_name(args.metric),
        decoding={"num_beams": args.generation_num_beams or 1, "max_length": limit},
        stages=stages,
        lineage=inherited_history(model).as_lineage(),
    )
