"""`evaluate` and TensorBoard."""

from statistics import fmean

import datasets
import evaluate
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hf_ka import accumulate, evaluate_module
from hf_ka.models.codec import Codec
from hf_ka.models.decoding import translate
from hf_ka.models.directions import Direction
from tests.runs import arguments
from tests.tiny import pairs, save_tiny, sentences


class Overlap(evaluate.Metric):
    """The share of each reference's characters that its translation has. References are nested, as in sacreBLEU's."""

    def _info(self):
        text = datasets.Value("string")
        features = datasets.Features({"predictions": text, "references": datasets.List(text)})
        return evaluate.MetricInfo("", "", features)

    def _compute(self, predictions, references):
        shares = [len(set(p) & set(r)) / len(set(r)) for p, (r,) in zip(predictions, references, strict=True)]
        return {"sentences": len(shares), "overlap": fmean(shares)}


def test_aqg_and_aqd_load_as_an_evaluate_module_with_no_network(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate.config, "HF_MODULES_CACHE", tmp_path / "modules")
    module = evaluate.load(evaluate_module.PATH, keep_in_memory=True, cache_dir=str(tmp_path))
    # Table 20 of the paper, column BADE→C.
    assert module.compute(scores=[18.06, 19.36, 19.36, 18.98, 18.98]) == pytest.approx({"aqg": 0.92, "aqd": -0.38})
    for score in (3, 1, 2):
        module.add(scores=score)
    assert module.compute() == {"aqg": -1, "aqd": -2} and not hub.received


@pytest.fixture(scope="module")
def result(tmp_path_factory, trained):
    folder = tmp_path_factory.mktemp("integrations")
    metric = Overlap(keep_in_memory=True, cache_dir=str(folder / "metric"))
    settings = {"max_steps": 4, "logging_steps": 1, "guard": False, "screen_size": 8, "generation_max_length": 12}
    args = arguments(folder / "run", metric=metric, report_to="tensorboard", learning_rate=1e-2, **settings)
    return accumulate(
        save_tiny(folder / "base"), trained, args=args, train_dataset=pairs(), eval_dataset=pairs(300, 308)
    )


def test_an_evaluate_metric_can_be_q(result):
    codec = Codec(result.model.config, result.tokenizer, Direction("en", "de"))
    outputs = translate(result.model, codec, sentences("en")[300:308], max_length=12).texts
    expected = Overlap._compute(None, outputs, [[line] for line in sentences("de")[300:308]])["overlap"]
    assert result.history.metric == "overlap" and result.history.best.dev["score"] == pytest.approx(expected)
    assert expected > 0 and "overlap by stage" in result._repr_html_()


def test_tensorboard_events_are_kept_apart_by_stage(result):
    logs = result.output_dir / "logs"
    assert sorted(path.name for path in logs.iterdir()) == ["stage-1", "stage-2"]
    for stage in result.history.stages[1:]:
        events = EventAccumulator(str(logs / f"stage-{stage.index}")).Reload()
        logged = {entry["step"]: entry["loss_ce"] for entry in stage.log if "loss_ce" in entry}
        assert [event.step for event in events.Scalars("train/loss_ce")] == list(logged) == [1, 2, 3, 4]
        assert [event.value for event in events.Scalars("train/loss_ce")] == pytest.approx(list(logged.values()))
        assert ("train/beneficial_share" in events.Tags()["scalars"]) == (stage.kind == "teacher")
        assert events.Scalars("eval/score")
