"""Which languages are new, what they are given, and what the next surgery does to them."""

import io
import random

import pytest
import sentencepiece as spm
import transformers as tf
from datasets import Dataset
from tokenizers import normalizers
from transformers.convert_slow_tokenizer import import_protobuf

from hf_ka.cli.main import main
from hf_ka.errors import HfKaError
from hf_ka.languages import split_pair
from hf_ka.models.codec import codecs_for
from hf_ka.models.directions import Direction, record_direction, resolve_direction
from hf_ka.models.known_pairs import other_directions
from hf_ka.tokenization import substitute_vocabulary
from tests.tiny import pairs, save_tiny, sentences, tiny
from tests.tokenization.surgery import operate, vocabularies

ZWNJ = "\N{ZERO WIDTH NON-JOINER}"


def corpus(pair, targets, sources=None):
    rows = zip(sources or sentences("en"), targets, strict=False)
    return {pair: Dataset.from_dict({"translation": [dict(zip(split_pair(pair), row, strict=True)) for row in rows]})}


def cut(tokenizer, lines):
    side = "text_target" if hasattr(tokenizer, "spm_target") else "text"
    return [tokenizer.convert_ids_to_tokens(row) for row in tokenizer(**{side: lines}).input_ids]


def come_back(tokenizer, lines):
    side = "text_target" if hasattr(tokenizer, "spm_target") else "text"
    return tokenizer.batch_decode(tokenizer(**{side: lines}).input_ids, skip_special_tokens=True)


def with_usual_rules(family):
    """The tiny pipelines have no normaliser, and published ones have SentencePiece's."""
    model, tokenizer = tiny(family)
    if hasattr(tokenizer, "backend_tokenizer"):
        trained = io.BytesIO()
        spm.SentencePieceTrainer.train(
            sentence_iterator=iter(["a b"]), model_writer=trained, vocab_size=6, minloglevel=2
        )
        rules = import_protobuf().ModelProto.FromString(trained.getvalue()).normalizer_spec.precompiled_charsmap
        tokenizer.backend_tokenizer.normalizer = normalizers.Precompiled(rules)
    return model, tokenizer


@pytest.mark.parametrize("family", ["marian", "t5", "m2m100", "nllb", "mbart50", "mbart"])
def test_the_normaliser_spares_what_a_new_language_needs(family, tmp_path):
    lines = [line.replace(" ", ZWNJ, 1).replace(" ", "，", 1).replace(".", "？") for line in sentences("ru")]
    model, before = with_usual_rules(family)
    report = operate(model, before, new=corpus("en-ru", lines[:120]), output_dir=tmp_path / "out")[2]

    after = tf.AutoTokenizer.from_pretrained(tmp_path / "out")
    assert come_back(after, lines[120:]) == lines[120:]
    assert come_back(after, ["ｄer Hund"]) == ["der Hund"]  # the other rules stay
    assert [(row.round_trip_before, row.round_trip_after) for row in report.languages] == [(1, 1), (1, 1), (0, 1)]
    assert "no longer changes ZERO WIDTH NON-JOINER, ，, ？." in str(report)


def test_a_rule_stays_if_an_old_language_needs_it_and_the_report_says_what_is_lost():
    german, russian = ([line.replace(".", "…") for line in sentences(lang)[:100]] for lang in ("de", "ru"))
    russian = [line.replace(" ", "\N{NO-BREAK SPACE}", 1) for line in russian[:50]] + sentences("ru")[100:150]
    _, after, report = operate(*tiny("marian"), old=corpus("en-de", german), new=corpus("en-ru", russian))

    assert come_back(after, german[:1]) == [german[0].replace("…", "...")]
    assert report.languages[-1].round_trip_after == 0.5
    assert "ru loses NO-BREAK SPACE, …" in str(report)


@pytest.mark.parametrize("family", ["marian", "marian-separate", "t5", "m2m100", "nllb"])
def test_the_small_surgery_adds_the_lacking_characters_and_nothing_else(family):
    model, before = tiny(family)
    english, german = ([f"{line} {{Ł}} <" for line in sentences(lang)[:60]] for lang in ("en", "de"))
    _, after, report = substitute_vocabulary(model, before, characters=corpus("en-de", german, english))

    assert after.get_vocab().keys() - before.get_vocab().keys() == set("{Ł}<") and len(after) == len(before)
    # With separate vocabularies, stock decoding skips the target piece that has the id of the source's <pad>.
    names = {index: piece for piece, index in vocabularies(after)[1].items()}
    labels = after(**{"text_target" if "marian" in family else "text": german}, add_special_tokens=False).input_ids
    assert ["".join(map(names.get, row)).replace("▁", " ").strip() for row in labels] == german
    assert after.unk_token_id not in after(english[0]).input_ids
    assert not any(row.is_new for row in report.languages)


def test_the_command_for_characters(tmp_path, capsys):
    for lang in ("en", "de"):
        (tmp_path / f"train.{lang}").write_text("".join(f"{line} {{}}\n" for line in sentences(lang)[:60]), "utf-8")
    command = ["evs", "--model", save_tiny(tmp_path / "in", "t5"), "--output-dir"]
    bare = ["--characters", str(tmp_path / "train")]

    assert main([*command, str(tmp_path / "a"), *bare]) == 1 and "--source-lang" in capsys.readouterr().err
    assert main([*command, str(tmp_path / "a"), *bare, "--source-lang", "en", "--target-lang", "de"]) == 0
    assert main([*command, str(tmp_path / "b"), "--characters", f"en-de={tmp_path / 'train'}"]) == 0
    assert capsys.readouterr().out.count("added 2;") == 2


@pytest.mark.parametrize("family", ["marian", "t5"])
def test_a_language_on_record_that_the_tokenizer_cannot_spell_is_new(family):
    model, tokenizer = tiny(family)
    record_direction(model.config, resolve_direction(model.config, tokenizer, "en", "ru"))  # as `accumulate` does
    model, after, report = operate(model, tokenizer)

    assert come_back(after, sentences("ru")) == sentences("ru")
    assert report.languages[-1].is_new and "could not spell ru" in str(report)
    codecs_for(model.config, after, ["en-de", "en-ru"])  # it can tell them apart


def test_a_lack_of_symbols_does_not_make_a_language_new():
    report = operate(*tiny("t5"), old=corpus("en-de", [f"{{{line}}}" for line in sentences("de")[:99]]))[2]
    assert [row.language for row in report.languages if row.is_new] == ["ru"]


@pytest.mark.parametrize(
    ("family", "script", "region"),
    [
        ("marian", ">>sr-Latn<< ", ">>de-CH<< "),
        ("t5", "translate English to Serbian (Latin): ", "translate English to German (Switzerland): "),
        ("nllb", "srp_Latn", "deu_CH"),
    ],
)
def test_a_script_and_a_region_get_markers_of_their_own(family, script, region):
    latin = [line.replace("e", "ž") for line in sentences("fr")[:120]]
    swiss = [f"«{line}»" for line in sentences("de")[:120]]
    first = operate(*tiny(family, size=200), new=corpus("en:sr-Cyrl", sentences("ru")[:120]), strategy="expansion")
    new = corpus("en:sr-Latn", latin) | corpus("en:de-CH", swiss)
    model, tokenizer, report = operate(*first[:2], new=new, strategy="expansion")

    names = ["en:sr-Latn", "en:de-CH", "en:sr-Cyrl", "en-de"]
    codecs = codecs_for(model.config, tokenizer, names)
    markers = [codec.direction.target_code or codec.direction.prefix for codec in codecs.values()]
    assert markers[:2] == [script, region] and len(set(markers)) == 4
    assert [row.language for row in report.languages if row.is_new] == ["sr-Latn"]
    for name, lines in (("en:sr-Latn", latin), ("en:de-CH", swiss)):
        assert codecs[name].decode_targets(codecs[name].encode_targets(lines)) == lines
        assert tokenizer.unk_token_id not in codecs[name].encode_sources(sentences("en")[:1])[0]

    respelled = [
        resolve_direction(model.config, tokenizer, "eng", label) for label in ("sr@latin", "de_CH", "sr", "deu")
    ]
    assert [direction.target_code or direction.prefix for direction in respelled] == markers
    swiss_direction = [codecs["en:de-CH"].direction]
    assert "en-de" in [other.pair for other in other_directions(model.config, tokenizer, swiss_direction, [])]


def test_a_region_leaves_the_models_own_target_untagged_also_without_old_text():
    model, tokenizer, _ = operate(*tiny("marian"), old=None, new=corpus("en:de-CH", sentences("de")[:60]))
    assert [resolve_direction(model.config, tokenizer, source, "de").prefix for source in ("en", "fr")] == ["", ""]


def test_the_usual_region_needs_no_tag_from_a_new_source():
    report = operate(*tiny("marian"), new=corpus("ru:de-DE", sentences("de")[:60], sentences("ru")))[2]
    assert report.markers == {"ru:de-DE": ""}


def test_codes_for_scripts_and_regions():
    russian = sentences("ru")[:60]
    report = operate(*tiny("nllb"), new=corpus("en:zh-Hant", russian) | corpus("en-zh", russian))[2]
    assert [marker[-8:] for marker in report.markers.values()] == ["zho_Hant", "zho_Hans"]

    swiss = corpus("en:de-CH", sentences("de")[:60])
    with pytest.raises(HfKaError, match="stands for de already.*--language-code de-CH=CODE"):
        operate(*tiny("m2m100"), new=swiss)
    assert operate(*tiny("m2m100"), new=swiss, language_codes={"de-CH": "zu"})[2].markers["en:de-CH"].endswith("=zu")


def test_a_code_that_the_user_names_beats_one_on_record():
    model, tokenizer = tiny("nllb")
    record_direction(model.config, Direction("en", "zh", "", "eng_Latn", "zul_Latn"))
    assert resolve_direction(model.config, tokenizer, "en", "zho_Hans").target_code == "zho_Hans"

    report = operate(model, tokenizer, new=corpus("en-zh", sentences("ru")[:60]), language_codes={"zh": "zho_Hant"})[2]
    assert report.markers["en-zh"].endswith("=zho_Hant")


@pytest.mark.parametrize(("role", "pair"), [("old", "en-ko"), ("old", "en-zh@odd"), ("new", "en-zh@odd")])
def test_no_error_names_the_surgery_itself_or_a_flag_that_it_lacks(role, pair):
    with pytest.raises(HfKaError, match="give it as a new one|--language-code") as error:
        operate(*tiny("nllb"), **{role: corpus(pair, sentences("de")[:20])})
    assert not any(word in str(error.value) for word in ("hf-ka evs", "target_code", "source_code"))


@pytest.mark.parametrize("family", ["marian", "t5", "m2m100", "nllb", "bart"])
def test_a_second_surgery_spares_the_language_of_the_first(family, tmp_path):
    russian = sentences("ru")
    operate(*tiny(family, size=300), max_swaps=45, output_dir=tmp_path / "first")
    first = tf.AutoTokenizer.from_pretrained(tmp_path / "first")
    first.save_pretrained(tmp_path / "first")  # as any training would

    # Russian run together: its pieces would recut Russian.
    kindred = [f"{line} {line.replace(' ', '')} їжі" for line in russian[:120]]
    _, second, report = operate(tmp_path / "first", None, new=corpus("en-uk", kindred), max_swaps=20)
    assert come_back(second, kindred) == kindred
    assert cut(second, russian[120:]) == cut(first, russian[120:])
    assert "An earlier surgery added ru" in str(report) and "like yours in en, de, about" in str(report)


def test_without_old_text_the_report_promises_nothing():
    report = operate(*tiny("marian"), old=None, new={"ru-fr": pairs(0, 120, "ru", "fr")})[2]
    assert report.expected_unchanged is None and "No text of en, de was given" in str(report)


def test_the_figures_hold_on_text_that_the_surgery_has_not_seen():
    """Each line has a character of its own, so the lines that were given promise too much."""
    draw = random.Random(0)
    lines = [f"{line} {chr(0x4E00 + row)}" if draw.random() < 0.5 else line for row, line in enumerate(sentences("ru"))]
    model, before = tiny("t5")
    padding = [(f"▁unused{number}", -20.0) for number in range(300)]
    scored = tf.T5Tokenizer(
        vocab=[(piece, -5.0) for piece in sorted(before.vocab, key=before.vocab.get)] + padding, extra_ids=0
    )
    model.resize_token_embeddings(len(scored), mean_resizing=False)

    _, after, report = operate(model, scored, old={"en-de": pairs(0, 340)}, new=corpus("en-ru", lines[:340]))
    other = sum(line == text for line, text in zip(lines[340:], come_back(after, lines[340:]), strict=True)) / 60
    assert come_back(after, lines[:340]) == lines[:340]
    assert all(row.is_unseen and row.sentences == 30 for row in report.languages)
    assert report.languages[-1].round_trip_after == pytest.approx(other, abs=0.2) and other < 0.7
