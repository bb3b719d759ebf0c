import json
import math
from collections import Counter

import pytest
import transformers as tf
from datasets import Dataset

from hf_ka.cli.main import main
from hf_ka.errors import HfKaError
from hf_ka.models.directions import resolve_direction
from hf_ka.tokenization import EVSReport, substitution, texts
from hf_ka.tokenization.request import STRATEGIES
from tests.tiny import pairs, save_tiny, sentences, tiny
from tests.tokenization.surgery import RUSSIAN_LETTERS, operate


def renamed(lang, text="ru"):
    rows = zip(sentences("en")[:120], sentences(text), strict=False)
    return {f"en-{lang}": Dataset.from_dict({"translation": [{"en": s, lang: t} for s, t in rows]})}


def direction(folder, pair):
    config, tokenizer = tf.AutoConfig.from_pretrained(folder), tf.AutoTokenizer.from_pretrained(folder)
    return resolve_direction(config, tokenizer, *pair.split("-"), check=True)


def test_marian_tags_only_new_targets(tmp_path):
    new = {pair: pairs(0, 120, *pair.split("-")) for pair in ("en-ru", "ru-de", "de-ru")}
    model, tokenizer, _ = operate(*tiny("marian"), new=new, output_dir=tmp_path / "one")
    assert [direction(tmp_path / "one", pair).prefix for pair in ("en-de", *new)] == ["", ">>ru<< ", "", ">>ru<< "]
    operate(model, tokenizer, old=None, new={"en-fr": pairs(0, 120, "en", "fr")}, output_dir=tmp_path / "two")
    assert [direction(tmp_path / "two", f"en-{lang}").prefix for lang in ("de", "ru", "fr")] == [
        "",
        ">>ru<< ",
        ">>fr<< ",
    ]


@pytest.mark.parametrize(("family", "old"), [("t5", "translate English to German: "), ("bart", "")])
def test_prefixes_survive_and_are_cut_as_before(family, old, tmp_path):
    model, tokenizer = tiny(family)
    lookalike = {
        "en-ru": Dataset.from_dict({"translation": [{"en": s, "ru": f"{s} translate"} for s in sentences("en")]})
    }
    _, after, _ = operate(model, tokenizer, new=lookalike, max_swaps=30, output_dir=tmp_path / "out")
    prefixes = [direction(tmp_path / "out", pair).prefix for pair in ("en-de", "en-ru")]
    assert prefixes == [old, "translate English to Russian: "]
    assert [after.tokenize(prefix) for prefix in prefixes] == [tokenizer.tokenize(prefix) for prefix in prefixes]


@pytest.mark.parametrize(("family", "code"), [("m2m100", "zu"), ("mbart50", "xh_ZA"), ("mbart", "vi_VN")])
def test_a_fixed_list_of_codes_lends_one_or_refuses(family, code, tmp_path):
    with pytest.raises(HfKaError, match="cannot grow.*language_codes"):
        operate(*tiny(family), new=renamed("kv"))
    with pytest.raises(HfKaError, match="stands for de already"):
        operate(*tiny(family), new=renamed("kv"), language_codes={"kv": "de"})
    operate(*tiny(family), new=renamed("kv"), language_codes={"kv": code}, output_dir=tmp_path / "out")
    assert direction(tmp_path / "out", "en-kv").target_code == code


@pytest.mark.parametrize(("codes", "code"), [(None, "rus_Cyrl"), ({"ru": "zul_Latn"}, "zul_Latn")])
def test_nllb_gains_a_code_or_lends_one(codes, code, tmp_path):
    _, tokenizer, _ = operate(*tiny("nllb"), language_codes=codes, output_dir=tmp_path / "out")
    assert direction(tmp_path / "out", "en-ru").target_code == code
    assert {code, "deu_Latn"} <= set(tokenizer.all_special_tokens)


@pytest.mark.parametrize("family", ["marian", "t5", "m2m100", "nllb", "bart"])
def test_the_guard_lets_only_evictions_change_old_text(family):
    model, tokenizer = tiny(family)
    # German run together: a vocabulary trained on it is full of pieces that would recut real German.
    rows = [
        {"en": s, "nl": t + " " + t.replace(" ", "")} for s, t in zip(sentences("en"), sentences("de"), strict=True)
    ]
    new = {"en-nl": Dataset.from_dict({"translation": rows})}

    def recut(**options):
        _, after, report = operate(model, tokenizer, new=new, max_swaps=25, **options)
        assert report.added > 2
        side = "text_target" if family == "marian" else "text"
        labels = [after.convert_ids_to_tokens(row) for row in after(**{side: sentences("de")[:120]}).input_ids]
        known = tokenizer.spm_target if family == "marian" else None
        had = {known.id_to_piece(i) for i in range(len(known))} if known else tokenizer.get_vocab().keys()
        return {piece for row in labels for piece in row} - had

    assert not recut()
    assert recut(strategy="expansion")


@pytest.mark.parametrize("strategy", ["guarded", "entropy", "frequency", "expansion"])
@pytest.mark.parametrize("family", ["marian-separate", "nllb"])
def test_max_swaps_is_a_ceiling(family, strategy):
    new = {pair: pairs(0, 120, *pair.split("-")) for pair in ("en-ru", "fr-de")}
    assert RUSSIAN_LETTERS < operate(*tiny(family), new=new, strategy=strategy, max_swaps=36)[2].added <= 36


def test_more_swaps_buy_shorter_sentences():
    few, many = (operate(*tiny("nllb"), max_swaps=budget)[2] for budget in (RUSSIAN_LETTERS + 1, 60))
    assert many.languages[-1].length_after < few.languages[-1].length_after
    assert many.expected_unchanged < few.expected_unchanged


def test_without_old_text_the_least_probable_pieces_go():
    model, tokenizer = tiny("t5")
    corpus = Dataset.from_dict({"translation": [{"ru": line, "uk": line} for line in sentences("ru")]})
    _, after, report = operate(model, tokenizer, old=None, new={"ru-uk": corpus}, max_swaps=40)

    assert "own scores" in str(report)
    protected = {*tokenizer.tokenize(report.markers["ru-uk"]), *tokenizer.all_special_tokens}
    scores = {p: s for p, s in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["vocab"] if len(p) > 1}
    gone = scores.keys() - after.get_vocab().keys()
    assert max(scores[piece] for piece in gone) <= min(scores[piece] for piece in scores.keys() - gone - protected)


def test_a_corpus_beyond_the_sample_still_has_all_its_characters(monkeypatch):
    monkeypatch.setattr(texts, "SAMPLE_SIZE", 20)
    rows = [{"en": s, "ru": t} for s, t in zip(sentences("en"), [*sentences("ru")[:-1], "щука"], strict=True)]
    _, tokenizer, report = operate(*tiny("t5"), new={"en-ru": Dataset.from_dict({"translation": rows})})
    assert report.languages[-1].sentences == 20
    assert tokenizer.decode(tokenizer("щука").input_ids, skip_special_tokens=True) == "щука"


def test_the_report_matches_the_tokenizers(tmp_path):
    model, before = tiny("t5")
    _, after, report = operate(model, before, output_dir=tmp_path / "out")
    saved = (tmp_path / "out/evs_report.json").read_text(encoding="utf-8")
    assert EVSReport.from_dict(json.loads(saved)) == report
    assert "Hund" not in json.dumps(json.loads(saved) | {"origins": None})
    assert set(report.origins) <= after.vocab.keys() and set(sum(report.origins.values(), [])) <= before.vocab.keys()
    kept = len(before.get_vocab().keys() & after.get_vocab().keys())
    assert (report.kept, report.evicted, report.added) == (kept, len(before) - kept, len(after) - kept)
    assert report.overlap == pytest.approx(kept / len(before))
    assert [(row.language, row.is_new) for row in report.languages] == [("en", False), ("de", False), ("ru", True)]
    for row in report.languages:
        lines = sentences(row.language)[:120]
        old, new = ([t.convert_ids_to_tokens(ids[:-1]) for ids in t(lines).input_ids] for t in (before, after))
        assert row.unchanged == sum(a == b for a, b in zip(old, new, strict=True)) / 120
        for when, tokens in (("before", Counter(sum(old, []))), ("after", Counter(sum(new, [])))):
            shares = [count / tokens.total() for count in tokens.values()]
            assert [getattr(row, f"{name}_{when}") for name in ("unk", "length", "entropy")] == pytest.approx(
                [tokens["<unk>"] / tokens.total(), tokens.total() / 120, -sum(p * math.log2(p) for p in shares)]
            )
    with pytest.raises(HfKaError, match="Upgrade"):
        EVSReport.from_dict(json.loads(saved) | {"format_version": 2})


def one_pair(target):
    return {"en-ru": Dataset.from_dict({"translation": [{"en": "a dog", "ru": target}]})}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_swaps": 5}, f"need {RUSSIAN_LETTERS + 1} rows.*Raise it"),
        ({"max_swaps": 0}, "Raise it"),
        ({"max_swaps": -1}, "number of pieces"),
        ({"new_vocab_size": 5}, "characters. Raise it"),
        ({"new": one_pair("".join(map(chr, range(0x4E00, 0x4F00))))}, "can be evicted.*expansion"),
        ({"new": {}}, "at least one new pair"),
        ({"new": {"en-ru": pairs(0, 120, "en", "ru").select([])}}, "empty|no .*pair"),
        ({"new": one_pair("\u200b")}, "empty|no .*pair"),
        ({"new": {"en-de": pairs()}}, "given twice"),
        ({"new": {"russian": pairs()}}, "not a language pair"),
        ({"strategy": "best"}, "Choose one of guarded"),
        ({"init": "zeros"}, "Choose one of aligned"),
        ({"characters": "data/train"}, "maps pairs to corpora"),
        ({"characters": {"en-de": pairs()}, "strategy": "adapted"}, "single characters"),
        ({"strategy": "oracle", "old": None}, "old pairs' text"),
        ({"strategy": "adapted", "max_swaps": 50}, "Leave max_swaps out"),
        ({"language_codes": {"ru": "zu"}}, "no language codes"),
        ({"language_codes": {"rus": "zu"}}, "in no new pair"),
    ],
)
def test_mistakes_get_a_clear_error_and_no_folder(options, message, tmp_path):
    with pytest.raises(HfKaError, match=message):
        operate(*tiny("marian"), output_dir=tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_one_short_pair_is_enough(strategy):
    _, tokenizer, _ = operate(*tiny("t5"), new=one_pair("пёс"), strategy=strategy)
    assert (tokenizer.unk_token_id in tokenizer("пёс").input_ids) == (strategy == "unadapted")


def test_unsupported_and_foreign_tokenizers_are_refused():
    model, _ = tiny("t5")
    wordpiece = tf.BertTokenizer(vocab={piece: i for i, piece in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a"])})
    for tokenizer, message in ((tf.ByT5Tokenizer(), "no subword"), (wordpiece, "WordPiece"), (tiny("bart")[1], "rows")):
        with pytest.raises(HfKaError, match=message):
            operate(model, tokenizer)


def test_a_used_folder_is_refused_first_and_a_failed_save_leaves_none(tmp_path, monkeypatch):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(HfKaError, match="not an empty folder"):
        operate(tmp_path / "no model", None, output_dir=tmp_path)

    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(substitution, "write_json", full_disk)
    with pytest.raises(OSError, match="No space"):
        operate(*tiny("marian"), output_dir=tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_command_line(tmp_path, capsys):
    for lang in ("en", "de", "ru"):
        (tmp_path / f"train.{lang}").write_text("\n".join(sentences(lang)[:120]) + "\n", encoding="utf-8")
    model, data = save_tiny(tmp_path / "in", "m2m100"), tmp_path / "train"
    command = ["evs", "--model", model, "--old", f"en-de={data}", "--output-dir", str(tmp_path / "out")]
    for extra, message in (([], "Missing --new"), (["--new", str(data)], "Write it as --new en-de=")):
        assert main(command + extra) == 1
        assert message in capsys.readouterr().err
    options = ["--strategy", "entropy", "--max-swaps", "30", "--language-code", "ru=zu", "--seed", "3"]
    assert main([*command, "--new", f"en-ru={data}", *options]) == 0
    report = EVSReport.from_dict(json.loads((tmp_path / "out/evs_report.json").read_text(encoding="utf-8")))
    assert str(report) in capsys.readouterr().out
    assert (report.strategy, report.added, report.seed, report.base_model) == ("entropy", 30, 3, model)
    assert direction(tmp_path / "out", "en-ru").target_code == "zu"


def test_the_command_line_offers_every_strategy(capsys):
    with pytest.raises(SystemExit):
        main(["evs", "--help"])
    assert "{" + ",".join(STRATEGIES) + "}" in capsys.readouterr().out
