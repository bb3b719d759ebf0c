"""`shrink` hands back the smallest model within the tolerance, as a stock model that the other commands take."""

import shutil

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_ka import HfKaError, accumulate, shrink
from hf_ka.cli.main import main
from hf_ka.corpus.building import CorpusSettings, build_corpus
from hf_ka.history.history import History
from hf_ka.history.stage import Stage, StageKind, Status
from hf_ka.models.loading import model_and_tokenizer, weights_digest
from hf_ka.publishing.hub import find_releases
from hf_ka.run import loop
from hf_ka.steps.distil import _best_layers, open_depths
from tests.loopback import TOKEN, USER
from tests.runs import arguments, corpora, stock_bleu, train_tiny, trained_text, write_corpora
from tests.tiny import pairs, save_tiny, sentences, tiny

QUICK = {"num_train_epochs": 1, "splices": 0.5, "clean": False}


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    return train_tiny(tmp_path_factory.mktemp("deep"), steps=150, encoder_layers=2, decoder_layers=3)


@pytest.fixture(scope="module")
def shrunk(tmp_path_factory, deep):
    """So short a training mends the loss of one layer, and not of two."""
    args = arguments(tmp_path_factory.mktemp("shrunk") / "run", tolerance=5, num_train_epochs=3, eval_steps=999)
    return shrink(deep, args=args, **corpora())


@pytest.fixture
def no_report(monkeypatch):
    """Drawing it takes longer than a stage."""
    monkeypatch.setattr(loop, "write_report", lambda _: None)


def test_it_hands_back_the_smallest_candidate_within_the_tolerance(shrunk, deep):
    folder = shrunk.output_dir / "model"
    small, whole = (AutoModelForSeq2SeqLM.from_pretrained(one) for one in (folder, deep))
    assert (small.config.encoder_layers, small.config.decoder_layers) == (2, 2)
    assert [stage.status for stage in shrunk.history.stages] == ["kept", "kept", "kept", "refused"]
    assert small.config.vocab_size == len(AutoTokenizer.from_pretrained(folder)) < whole.config.vocab_size

    dev, test = shrunk.verdict.sets
    assert shrunk.verdict == "smaller"
    assert dev["before"] - dev["after"] <= 5 < dev["before"] - shrunk.history.stages[-1].dev.bleu
    assert test["after"] == pytest.approx(stock_bleu(folder, slice(330, 360)))

    for text in (str(shrunk), (folder / "README.md").read_text("utf-8"), shrunk._repr_html_()):
        for words in (f"{whole.num_parameters():,}", f"{small.num_parameters():,}", "Sentences a second"):
            assert words in text
        assert "may be much worse on other text" in text
    assert not (shrunk.output_dir / "replay/teacher").exists()


def test_later_rounds_push_and_export_take_it(shrunk, tmp_path, hub, no_report):
    run = str(shutil.copytree(shrunk.output_dir, tmp_path / "run"))
    assert main(["export", run, "--output-dir", str(tmp_path / "out")]) == 0
    shrunk.push_to_hub(f"{USER}/small", token=TOKEN)
    assert [release.history.best.label for release in find_releases(run)] == ["vocabulary", "2-layer decoder"]

    assert shrunk.history.loss_so_far("dev", "en-de") == 0
    later = accumulate(run, args=arguments(run, num_train_epochs=1), train_dataset=pairs(100, 200))
    assert later.history.round.number == 2 and later.model.config.decoder_layers == 2
    assert later.verdict != "smaller"
    with pytest.raises(HfKaError, match="holds another run"):
        shrink(run, args=arguments(run), **corpora())


def test_it_says_when_there_is_none(tmp_path, deep, no_report):
    """The text has no flowers, which dev needs, and a rate of 0 mends nothing."""
    train = [row for row in pairs(0, 200)["translation"] if "flower" not in row["en"]]
    args = arguments(tmp_path / "run", learning_rate=0.0, **QUICK)
    result = shrink(deep, args=args, train_dataset=train, eval_dataset=pairs(300, 330))

    stages = result.history.stages[1:]
    assert [stage.label for stage in stages] == ["vocabulary", "3-layer decoder"]
    assert all(stage.status == "refused" and "more than the tolerance of 0.5" in stage.reason for stage in stages)
    assert result.verdict == "no measurable change" and "No smaller model stayed within" in str(result)
    assert weights_digest(result.model) == weights_digest(model_and_tokenizer(deep)[0])


def test_a_dropped_pair_is_named_and_its_loss_refuses_nothing(tmp_path, zoo, capsys):
    """This model has one decoder layer, so only its vocabulary can shrink."""
    flags = write_corpora(tmp_path)
    (tmp_path / "test.fr").write_text("\n".join(sentences("fr")[330:360]) + "\n", "utf-8")
    command = ["shrink", "--model", zoo.two_pairs, *flags, "--test", f"en-fr={tmp_path / 'test'}", "--tolerance", "5"]
    command += ["--output-dir", str(tmp_path / "run"), "--use-cpu", "--generation-max-length", "40"]

    assert main([*command, "--dry-run"]) == 0
    assert "vocabulary would keep" in capsys.readouterr().out and not (tmp_path / "run").exists()
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert "Verdict: smaller" in printed and "no longer translated: en-fr" in printed
    assert "refuses nothing: test en-fr" in printed

    *_, french = History.load(tmp_path / "run/history.json").best.changes
    assert french["name"] == "en-fr" and french["before"] - french["after"] > 20
    config = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "run/model").config
    assert list(config.task_specific_params) == ["translation_en_to_de"]
    assert "to French" not in (tmp_path / "run/model/README.md").read_text("utf-8")


def test_remembered_text_is_taught_and_guarded(tmp_path, deep, monkeypatch, no_report):
    old = {"train_dataset": {"en-de/old": pairs(0, 40)}, "eval_dataset": {"en-de/old": pairs(300, 320)}}
    accumulate(deep, args=arguments(tmp_path / "run", max_steps=1, guard=False), **old, keep=pairs(100, 300))
    seen = trained_text(monkeypatch, made_up=True)

    new = {"train_dataset": {"en-de/new": pairs(40, 50)}, "eval_dataset": {"en-de/new": pairs(320, 340)}}
    result = shrink(tmp_path / "run", args=arguments(tmp_path / "small", tolerance=100, control=True, **QUICK), **new)

    assert {"dev en-de/old", "dev en-de/new", "keep en-de"} == {
        f"{one['split']} {one['name']}" for one in result.verdict.sets
    }
    assert {source for part, source, _ in seen if not part.replay_share} >= set(sentences("en")[:50])
    assert {part.origin for part, _, _ in seen} >= {"given", "spliced", "made up"}
    assert not {source for _, source, _ in seen} & set(sentences("en")[100:340])
    assert result.history.best.control.steps == result.history.best.steps


@pytest.mark.parametrize("family", ["t5", "m2m100", "nllb", "mbart50"])
def test_a_stopped_run_resumes_and_ends_in_a_stock_model_of_its_family(tmp_path, monkeypatch, family):
    model = save_tiny(tmp_path / "model", family, **{"num_layers" if family == "t5" else "decoder_layers": 2})
    data = {"train_dataset": pairs(0, 24), "eval_dataset": pairs(300, 306)}
    args = arguments(tmp_path / "run", guard=False, generation_max_length=8, **QUICK)

    def stop_after_the_vocabulary(folder):
        if folder.history.stages[-1].kind == StageKind.PRUNE:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "write_report", stop_after_the_vocabulary)
    with pytest.raises(KeyboardInterrupt):
        shrink(model, args=args, **data)
    with pytest.raises(HfKaError, match="yet to finish its shrinking"):
        accumulate(args.output_dir, args=arguments(args.output_dir))
    monkeypatch.setattr(loop, "write_report", lambda _: None)
    result = shrink(model, args=args, **data)

    assert [stage.label for stage in result.history.stages] == ["student", "vocabulary", "1-layer decoder"]
    assert result.history.best.settings["coverage"] > 0.9
    small, report = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "run/model", output_loading_info=True)
    assert type(small) is type(tiny(family)[0]) and not any(report.values())
    assert ("Every other pair was dropped" in str(result)) == (family != "t5")
    assert shrink(model, args=args, **data).history.stages == result.history.stages


@pytest.mark.parametrize(
    "whole, least, tried", [(1, 1, []), (2, 1, [1]), (6, 1, [4, 3, 2, 1]), (6, 6, [4]), (12, 4, [8, 6, 4, 3])]
)
def test_depths_are_tried_downwards_until_one_is_refused(whole, least, tried):
    stages, found = [], []
    while depths := open_depths(stages, whole):
        found.append(depths[0])
        stages.append(Stage(len(stages), StageKind.DISTIL, Status.KEPT if depths[0] >= least else Status.REFUSED))
    assert found == tried


def test_the_layer_that_does_nothing_goes_first(tmp_path):
    model, tokenizer = model_and_tokenizer(train_tiny(tmp_path, "t5", steps=80, num_layers=2))
    corpus = build_corpus(pairs(0, 32), model.config, tokenizer, CorpusSettings("en-de"))
    idle = tiny("t5", num_layers=2)[0].decoder.block[1]
    for weight in idle.parameters():
        torch.nn.init.zeros_(weight)
    model.decoder.block.insert(1, idle)
    model.config.num_decoder_layers = 3

    assert _best_layers(model, corpus, 2) == [0, 2]


def test_source_text_alone_will_do(tmp_path, deep, no_report):
    args = arguments(tmp_path / "run", tolerance=100, **QUICK)
    with pytest.raises(HfKaError, match="Give --train, or else both"):
        shrink(deep, args=args, monolingual=sentences("en")[:60])
    result = shrink(deep, args=args, monolingual=sentences("en")[:60], eval_dataset=pairs(300, 320))
    assert result.model.config.decoder_layers == 1
