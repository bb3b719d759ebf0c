"""AQG and AQD as an `evaluate` module: `evaluate.load(hf_ka.evaluate_module.PATH)`, which needs no network."""

import datasets
import evaluate

from hf_ka.metrics import accumulation_scores

__all__ = ["PATH"]

PATH = __file__

_CITATION = """@misc{zhang-knowledge-accumulation,
  title = {Continually Learning from Existing Models: Knowledge Accumulation for Neural Machine Translation},
  author = {Zhang, Yuanchi and Li, Peng and Sun, Maosong and Liu, Yang}
}"""


class Accumulation(evaluate.Metric):
    """`compute(scores=...)` takes a student's score before the first stage and after each, and gives aqg and aqd."""

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="AQG is the last score less the first. AQD is the sum of the steps that went down.",
            citation=_CITATION,
            inputs_description="scores: the student's score before the first stage, and after each.",
            features=datasets.Features({"scores": datasets.Value("float64")}),
        )

    def _compute(self, scores: list[float]) -> dict[str, float]:
        return accumulation_scores(scores)._asdict()
