import pytest

from hf_ka import HfKaError, accumulate, extend
from hf_ka.cli.main import main
from hf_ka.history.history import History
from hf_ka.models.loading import model_and_tokenizer
from tests.runs import arguments, same_weights, weights, write_corpora
from tests.tiny import pairs, sentences

OLD, NEW = {"en-de": pairs(0, 200)}, {"en-ru": pairs(0, 60, target="ru")}
DEV = {"en-de": pairs(300, 330), "en-ru": pairs(300, 330, target="ru")}


@pytest.fixture(scope="module")
def base(zoo):
    """Its vocabulary has French pieces to spare."""
    return zoo.good


def extended(folder, model, tokenizer=None, epochs=6, **options):
    args = arguments(folder, num_train_epochs=epochs, learning_rate=1e-2, generation_max_length=60, eval_steps=1000)
    return extend(model, tokenizer, old=OLD, new=NEW, args=args, eval_dataset=DEV, **options)


def test_a_new_script_then_a_teacher_for_it(tmp_path, base):
    model, tokenizer = model_and_tokenizer(base)
    before = weights(model)
    result = extended(tmp_path / "extended", model, tokenizer)
    first, cut, last = (stage.dev["pairs"] for stage in result.history.stages)
    assert same_weights(model, before) and len(result.tokenizer) == len(tokenizer)
    assert list(first) == ["en-de"] and cut["en-ru"]["chrf"] < 10
    assert last["en-de"]["chrf"] > 60 and last["en-ru"]["chrf"] > 40
    assert same_weights(extended(tmp_path / "extended", base).model, result.model)
    with pytest.raises(HfKaError, match="Changed: the surgery"):
        extended(tmp_path / "extended", base, strategy="entropy")

    teacher = {"translations": pairs(0, 60, target="ru"), "pairs": "en-ru"}
    args = arguments(tmp_path / "taught", adapt=False, num_train_epochs=1, min_ratio=0, generation_max_length=60)
    taught = accumulate(result.model, [teacher], args=args, train_dataset=OLD | NEW, eval_dataset=DEV).history
    assert taught.stages[1].screening["pairs"] == ["en-ru"] and taught.stages[1].steps > 0
    assert taught.lineage[0]["vocabulary"]["added"] > 20


def test_the_model_before_surgery_holds_the_old_pairs_alone(tmp_path, base):
    stage = extended(tmp_path, base, epochs=1, hold_old=0.5).history.stages[2]
    logs = [entry for entry in stage.log if entry.get("coverage")]
    assert stage.settings["coverage"] > 0.9 and stage.settings["teacher_weight"] == 0.5
    assert min(entry.get("coverage", 0) for entry in stage.log if "loss" in entry) < 0.5
    assert all(entry["loss_ckd"] > 0 and entry["loss_store"] == 0 for entry in logs)


def test_the_command_holds_old_pairs_and_wants_every_corpus_by_pair(tmp_path, base, capsys):
    write_corpora(tmp_path), write_corpora(tmp_path, target="ru")
    train, run = tmp_path / "train", tmp_path / "run"
    command = f"extend --model {base} --output-dir {run} --max-steps 2 --generation-max-length 12 --old en-de={train}"
    assert main([*command.split(), "--new", str(train)]) == 1
    assert capsys.readouterr().err.endswith(f"Write it as en-de={train}.\n")
    assert main([*command.split(), "--new", f"en-ru={train}", "--hold-old", "0.25"]) == 0
    assert History.load(run / "history.json").best.settings["teacher_weight"] == 0.25


def test_a_region_is_added_beside_its_language(tmp_path, base):
    swiss = [
        (source, target.replace("ß", "ss")) for source, target in zip(sentences("en"), sentences("de"), strict=True)
    ]
    args = arguments(tmp_path, max_steps=1, generation_max_length=8)
    dev = {"en-de": DEV["en-de"], "en:de-CH": swiss[300:330]}
    history = extend(base, old=OLD, new={"en:de-CH": swiss[:60]}, args=args, eval_dataset=dev).history
    assert [direction["prefix"] for direction in history.directions.values()] == ["", ">>de-CH<< "]


@pytest.mark.parametrize(
    ("name", "value"), [("max_swaps", 3), ("seed", 1), ("output_dir", "elsewhere"), ("characters", OLD)]
)
def test_a_bad_request_leaves_no_folder(tmp_path, base, name, value):
    with pytest.raises(HfKaError, match=name):
        extended(tmp_path / "run", base, **{name: value})
    assert not (tmp_path / "run").exists()
