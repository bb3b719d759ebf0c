"""`hf-ka compare`, and the flags of the guard."""

import json

import pytest
import sacrebleu

from hf_ka.cli.main import main
from hf_ka.history.history import History
from tests.runs import write_corpora
from tests.tiny import sentences


def test_compare_agrees_with_evaluate_and_ranks_the_sentences(tmp_path, zoo, capsys):
    write_corpora(tmp_path)
    test = ["--test", str(tmp_path / "test"), "--max-length", "40"]
    outputs = []
    for model in (zoo.student, zoo.foreign):
        main(
            [
                "evaluate",
                "--model",
                model,
                *test,
                "--source-lang",
                "en",
                "--target-lang",
                "de",
                "--output",
                str(tmp_path / "out"),
            ]
        )
        outputs.append((tmp_path / "out").read_text().splitlines())
    capsys.readouterr()

    assert main(["compare", zoo.student, zoo.foreign, *test, "--json", "--examples", "2"]) == 0
    found = json.loads(capsys.readouterr().out)["sets"]["en-de"]
    references = sentences("de")[330:360]
    bleu = found["scores"][0]
    assert [bleu["first"], bleu["second"]] == [sacrebleu.corpus_bleu(one, [references]).score for one in outputs]
    assert bleu["low"] < bleu["difference"] < bleu["high"] and bleu["outcome"] == "better"

    old, new = (
        [sacrebleu.sentence_chrf(line, [reference]).score for line, reference in zip(one, references, strict=True)]
        for one in outputs
    )
    gains = sorted((after - before for before, after in zip(old, new, strict=True)), reverse=True)
    assert [one["change"] for one in found["most_improved"]] == pytest.approx(gains[:2])

    assert main(["compare", zoo.foreign, zoo.student, *test]) == 0
    assert "B loses most" in capsys.readouterr().out


def test_repeated_flags_name_their_sets_and_a_worse_verdict_exits_0(tmp_path, zoo, capsys):
    for name in ("news", "legal"):
        (tmp_path / name).mkdir()
        write_corpora(tmp_path / name)
    train = ["--train", tmp_path / "news/train", "--train", f"en-de/law={tmp_path}/legal/train"]
    dev = ["--dev", tmp_path / "news/dev", "--dev", tmp_path / "legal/dev"]
    for lang in ("en", "de"):
        (tmp_path / f"old.{lang}").write_text("\n".join(sentences(lang)[100:300]), "utf-8")
    guarded = ["--keep", tmp_path / "old", "--replay", tmp_path / "news/train.en"]
    settings = "--source-lang en --target-lang de --max-steps 3 --learning-rate 1 --no-guard --generation-max-length 20"
    words = [
        "accumulate",
        "--student",
        zoo.good,
        "--output-dir",
        tmp_path / "run",
        *train,
        *dev,
        *guarded,
        *settings.split(),
    ]

    assert main([*map(str, words), "--dry-run"]) == 0 and not (tmp_path / "run").exists()
    assert "replay en-de: " in capsys.readouterr().out
    assert main(list(map(str, words))) == 0 and capsys.readouterr().out.startswith("Verdict: worse")
    history = History.load(tmp_path / "run/history.json")
    assert history.set_names() == ["en-de/news", "en-de/legal", "en-de"]
    assert list(history.setup["training data"]) == ["en-de", "en-de/law"]
