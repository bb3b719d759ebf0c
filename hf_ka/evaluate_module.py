"""AQG and AQD as an `evaluate` module: `evaluate.load(hf_ka.evaluate_module.PATH)`, which needs no network."""

import datasets
import evaluate

from hf_ka.metrics import accumulation_scores

__all__ = ["PATH"]

# What `evaluate.load` takes.
PATH = __file__

_CITATION = """@misc{zhang-knowledge-accumulation,
  title = {Continually Learning from Existing Models: Knowledge Accumulation for Neural Machine Translation},
  author = {Zhang, Yuanchi and Li, Peng and Sun, Maosong and Liu, Yang}
}"""


class Accumulation(evaluate.Metric):
    """The accumulative quality gain (AQG) and degradation (AQD) of a run, as `compute(scores=...)`.

    Args:
        scores: The student's score before the first stage, and after each.

    Returns:
        A dict with `aqg`, the last score less the first, and `aqd`, the sum of the steps that went down.

    Example:
        >>> import evaluate
        >>> from hf_ka import evaluate_module
        >>> evaluate.load(evaluate_module.PATH).compute(scores=[18.0, 19.5, 19.0])
        {'aqg': 1.0, 'aqd': -0.5}
    """

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="AQG is the last score less the first. AQD is the sum of the steps that went down.",
            citation=_CITATION,
            inputs_description="scores: the student's score before the first stage, and after each.",
            features=datasets.Features({"scores": datasets.Value("float64")}),
        )

    def _compute(self, scores: list[float]) -> dict[str, float]:
        return accumulation_scores(scores)._asdict()
