"""`examples.json`: dev and keep sentences for the report. They are the user's text, so they are never uploaded."""

import json
from pathlib import Path
from typing import NotRequired, TypedDict

from hf_ka.files import write_json
from hf_ka.history.records import Action

FORMAT_VERSION = 1
FILENAME = "examples.json"


class ExampleTranslation(TypedDict):
    """A sentence, and what a stage's model made of it."""

    pair: str
    source: str
    reference: str
    output: str


class DroppedExample(TypedDict):
    """A pair that cleaning dropped."""

    pair: str
    line: str
    reason: str
    source: str
    target: str


class TokenRowRecord(TypedDict):
    """One gold token of a token view."""

    token: str
    action: Action
    teacher_probability: float | None
    student_probability: float
    kl: float | None
    teacher_candidates: list[tuple[str, float]]
    student_candidates: list[tuple[str, float]]


class TokenViewRecord(TypedDict):
    """A dev sentence, token by token, as `TokenView.to_dict` gives it."""

    source: str
    target: str
    teacher: str
    rows: list[TokenRowRecord]


class StageExamples(TypedDict):
    """All that is stored for one stage."""

    translations: list[ExampleTranslation]  # a few of each dev set
    token_views: list[TokenViewRecord]
    # By split: enough sentences to find some that changed. Only a stage that became the student has them.
    samples: NotRequired[dict[str, list[ExampleTranslation]]]
    dropped: NotRequired[list[DroppedExample]]  # in a round's first stage


def read_examples(run: Path) -> dict[int, StageExamples]:
    """The examples in a run folder, by stage. A lost or damaged file gives none, since the run does not need them."""
    try:
        stored = json.loads((run / FILENAME).read_text("utf-8"))
        return {int(index): examples for index, examples in stored["stages"].items()}
    except (OSError, ValueError, KeyError):
        return {}


def add_examples(run: Path, stage: int, examples: StageExamples) -> None:
    """Store one stage's examples beside those of the other stages."""
    stages = read_examples(run)
    stages[stage] = examples
    write_json(run / FILENAME, {"format_version": FORMAT_VERSION, "stages": stages})


def drop_examples(run: Path, of_set: str | None = None, before_stage: int = 0) -> None:
    """Delete one set's sentences, or those of all the stages of earlier rounds."""
    stages = {index: examples for index, examples in read_examples(run).items() if index >= before_stage}
    for examples in stages.values() if of_set else ():
        examples["token_views"] = []  # they do not say which set they are from
        examples["dropped"] = [pair for pair in examples.get("dropped", []) if pair["pair"] != of_set]
        for sentences in (examples["translations"], *examples.get("samples", {}).values()):
            sentences[:] = [sentence for sentence in sentences if sentence["pair"] != of_set]
    write_json(run / FILENAME, {"format_version": FORMAT_VERSION, "stages": stages})
