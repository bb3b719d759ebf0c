"""What all the stages of one run share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hf_ka.evaluation.scoring import Scorer
from hf_ka.runs.folder import RunFolder
from hf_ka.runs.students import Students
from hf_ka.stages.inputs import Inputs

if TYPE_CHECKING:
    from peft import PeftConfig


@dataclass(frozen=True)
class RunContext:
    run: RunFolder
    inputs: Inputs
    scorer: Scorer
    students: Students
    lora: "int | PeftConfig | None" = None  # a rank or a config: each training then goes through fresh adapters
