"""What all the stages of one run share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hf_ka import ranks
from hf_ka.evaluation.scoring import Evaluation, Scorer
from hf_ka.history.stage import Stage
from hf_ka.runs.folder import RunFolder
from hf_ka.runs.statistics import StageStatistics, read_statistics, write_statistics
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

    def statistics_of(self, evaluations: Mapping[str, Evaluation]) -> StageStatistics:
        """`evaluations` are by split."""
        statistics = {}
        for split, evaluation in evaluations.items():
            for name, hypotheses in evaluation.hypotheses.items():
                statistics[split, name] = self.scorer.statistics(self.inputs.sets[split][name], hypotheses)
        return statistics

    def store_statistics(self, stage: Stage, statistics: StageStatistics) -> None:
        ranks.on_first(lambda: write_statistics(self.run.statistics(stage), statistics))

    def statistics_after(self, stage: Stage) -> StageStatistics | None:
        """Those of a kept stage. If none are stored its student decodes again, and without that there are none."""
        statistics = ranks.on_first(lambda: read_statistics(self.run.statistics(stage)))
        if statistics is None and self.run.has_student(stage):
            student = self.students.after(stage)
            evaluations = {
                split: self.scorer.evaluate(student, sets) for split, sets in self.inputs.sets.items() if sets
            }
            statistics = self.statistics_of(evaluations)
            self.store_statistics(stage, statistics)
        return statistics
