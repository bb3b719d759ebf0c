"""What all the stages of one run share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from transformers import PreTrainedModel

from hf_ka import ranks
from hf_ka.evaluation.evidence import LIKELIHOOD, likelihood_of, measure_of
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

    @property
    def greedy_scorer(self) -> Scorer:
        """For ranking checkpoints, where beams would take longer than the training."""
        return replace(self.scorer, num_beams=1)

    def statistics_of(self, model: PreTrainedModel, evaluations: Mapping[str, Evaluation]) -> StageStatistics:
        """`evaluations` are by split."""
        statistics = {}
        for split, evaluation in evaluations.items():
            for name, hypotheses in evaluation.hypotheses.items():
                eval_set = self.inputs.sets[split][name]
                evidence = self.scorer.evidence(eval_set, hypotheses)
                if (split, name) in self.inputs.protected and isinstance(self.scorer.quality, str):
                    evidence[LIKELIHOOD] = ranks.on_first(partial(likelihood_of, model, eval_set))
                statistics[split, name] = evidence
        return statistics

    def store_statistics(self, stage: Stage, statistics: StageStatistics) -> None:
        ranks.on_first(lambda: write_statistics(self.run.statistics(stage), statistics))

    def statistics_after(self, stage: Stage) -> StageStatistics | None:
        """Those of a kept stage. If none are stored its student decodes again, and without that there are none."""
        measure = measure_of(self.scorer.quality)
        statistics = ranks.on_first(lambda: read_statistics(self.run.statistics(stage), measure))
        if statistics is None and self.run.has_student(stage):
            student, tokenizer = self.students.as_stored(stage)
            own = replace(self, inputs=self.inputs.as_read_by(student.config, tokenizer))
            evaluations = {split: own.scorer.evaluate(student, sets) for split, sets in own.inputs.sets.items() if sets}
            statistics = own.statistics_of(student, evaluations)
            self.store_statistics(stage, statistics)
        return statistics
