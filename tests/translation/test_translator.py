"""The sample sentences are model-written."""

import random
import re
import unicodedata

import pytest
from tokenizers.normalizers import NFKC

import hf_ka
from hf_ka.translation.doubts import Doubt, Problem
from hf_ka.translation.sentences import lay_out
from tests.tiny import sentences, tiny
from tests.translation.scripted import ascii_translator, script_the_model


@pytest.mark.parametrize(
    "text, seen, right",
    [
        ("Hello {name}", ["Hello X1"], "Hallo {name}"),
        ("<b>Save</b>", ["Save"], "<b>Speichern</b>"),
        ("Save %(file)s in ~/files", ["Save X1 in X2"], "Speichern %(file)s in ~/files"),
        ("Save %s", ["Save %s"], "Speichern %s"),
        ("Save <i>the</i> dog", ["Save [1] the [2] dog"], "Speichern <i>der</i> Hund"),
        ("Save X1 as {a}/{b}", ["Save X1 as X2"], "Speichern X1 as {a}/{b}"),
        ("Save </s> the dog", ["Save [1] the dog"], "Speichern </s> der Hund"),
        ("Hello Łódź, 5 ₹ 👩‍👧", ["Hello X1, 5 X2"], "Hallo Łódź, 5 ₹ 👩‍👧"),
        ("Łódź 😀 5 ₹", [], "Łódź 😀 5 ₹"),
        ("Save $A$B as $USER$", ["Save $A$B as $USER$"], "Speichern $A$B as $USER$"),
        ("the dog’s “file”", ['the dog\'s "file"'], 'der Hund\'s "Datei"'),
        ("  Hello.  Save it!\tthe dog\n", ["Hello.", "Save it!", "the dog"], "  Hallo.  Speichern it!\tder Hund\n"),
        ("<p>Hello</p><p>Save</p>", ["Hello", "Save"], "<p>Hallo</p><p>Speichern</p>"),
        ("", [], ""),
    ],
)
def test_what_the_model_sees_and_what_comes_out(monkeypatch, text, seen, right):
    shown = script_the_model(monkeypatch)
    assert ascii_translator().translate([text])[0].text == right
    assert shown == seen


def test_raised_digits_are_carried_past_a_tokenizer_that_folds_them(monkeypatch):
    script_the_model(monkeypatch, lambda text: unicodedata.normalize("NFKC", text))
    translator = ascii_translator(normalizer=NFKC())
    assert translator.translate(["It is 10² m of H₂O"])[0].text == "It is 10² m of H₂O"


def test_a_stand_in_goes_where_the_model_puts_it(monkeypatch):
    script_the_model(monkeypatch, lambda text: "X2 hat X1")
    assert ascii_translator().translate(["{a} of {b}"])[0].text == "{b} hat {a}"


def test_another_stand_in_is_tried_when_one_is_lost(monkeypatch):
    shown = script_the_model(monkeypatch, lambda text: text.replace("%s", "s").replace("X1", "X"))
    (result,) = ascii_translator().translate(["Save %s now"])
    assert (result.text, result.doubts) == ("Save %s now", [])
    assert shown == ["Save %s now", "Save X1 now", "Save 71 now"]


@pytest.mark.parametrize(
    "model",
    [
        lambda text: re.sub(r"%.|X?\d+", "", text).upper(),
        lambda text: " ".join(reversed(text.upper().split())),
        lambda text: re.sub(r"%.|X?\d+", r"\g<0> \g<0>", text).upper(),
    ],
    ids=["drops", "swaps", "doubles"],
)
def test_the_last_resort_keeps_placeholders_and_says_so(monkeypatch, model):
    script_the_model(monkeypatch, model)
    (result,) = ascii_translator().translate(['save "%s" as %d'])
    assert (result.text, result.doubts) == ('SAVE "%s" AS %d', [Doubt(Problem.PLACEHOLDER)])


def test_a_sentence_is_never_dropped(monkeypatch):
    script_the_model(monkeypatch, lambda text: "" if "dog" in text else "Hallo.")
    (result,) = ascii_translator().translate(["Hello. A dog runs."])
    assert (result.text, result.doubts) == ("Hallo. A dog runs.", [Doubt(Problem.UNTRANSLATED)])


@pytest.mark.parametrize(
    "lang, text, right",
    [
        ("en", "Mr. Smith left. He ran.", ["Mr. Smith left.", "He ran."]),
        ("en", 'He said: "Go. Now." "Why?" she asked.', ['He said: "Go.', 'Now."', '"Why?" she asked.']),
        ("en", '<b>Go.</b> <a title="A. B">See it.</a>', ["Go.", "See it."]),
        ("en", "Use %.2f. Then stop.", ["Use %.2f.", "Then stop."]),
        ("German", "Am 3. Mai kam er. Gut.", ["Am 3. Mai kam er.", "Gut."]),
        ("ja", "こんにちは。元気？", ["こんにちは。", "元気？"]),
        ("fi", "B\xa0.\xa0İ''\u3000ß(", None),  # sentencex crashes on this
    ],
)
def test_sentences(lang, text, right):
    layout = lay_out(text, lang, fits=lambda sentence: True)
    assert layout.join(layout.sentences, "ja" if lang == "ja" else "en") == text
    assert right in (None, layout.sentences)


def test_the_space_between_sentences_is_the_target_languages():
    assert lay_out("一。二。", "ja", bool).join(["One.", "Two."], "en") == "One. Two."
    assert lay_out("One day. Two.", "en", bool).join(["一。", "二。"], "zh") == "一。二。"


def test_without_splitting_a_line_stays_whole(monkeypatch):
    shown = script_the_model(monkeypatch)
    ascii_translator(split=False).translate(["Hello. Save it."])
    assert shown == ["Hello. Save it."]


@pytest.mark.parametrize("split, most", [(True, 200), (False, 1024)])
@pytest.mark.parametrize("unit", ["the dog runs. ", "the dog, {name} and ", "q"])
def test_a_line_of_118_kb_is_translated_in_parts(monkeypatch, unit, split, most):
    shown = script_the_model(monkeypatch, str.upper)
    line = unit * (118_000 // len(unit))
    (result,) = ascii_translator(split=split).translate([line])
    assert result.text.replace(" ", "") == line.upper().replace("{NAME}", "{name}").replace(" ", "")
    assert max(map(len, shown)) <= most
    assert (Doubt(Problem.CUT) in result.doubts) == (not split or "." not in unit)


def test_a_model_that_copies_gives_any_text_back(monkeypatch):
    script_the_model(monkeypatch, lambda text: text)
    parts = [
        "a",
        "Dog",
        "X1",
        "71",
        "[1]",
        " ",
        " ",
        ". ",
        '"',
        "%s",
        "{x}",
        "<b>",
        "</b>",
        "~/d",
        "Ł",
        "😀",
        "\n",
        "\0",
    ]
    rng = random.Random(0)
    texts = ["".join(rng.choices(parts, k=rng.randrange(15))) for _ in range(1500)]
    assert [result.text for result in ascii_translator().translate(texts)] == texts


def test_the_public_function_agrees_with_stock_generate(zoo, caplog):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(zoo.good), AutoTokenizer.from_pretrained(zoo.good)
    sources = sentences("en")[330:333]
    ids = model.generate(**tokenizer(sources, return_tensors="pt", padding=True), max_length=40)
    stock = tokenizer.batch_decode(ids, skip_special_tokens=True)

    assert hf_ka.translate(zoo.good, iter([*sources, "", " ".join(sources)])) == [*stock, "", " ".join(stock)]
    assert "{name}" in hf_ka.translate(model, ["", "the dog sees {name}."], tokenizer=tokenizer)[1]
    assert "piece by piece: 1 text (text 1)" in caplog.text


@pytest.mark.parametrize(
    "texts, settings, message",
    [("a dog", {}, "in a list"), (["a", None], {}, "Text 1 is NoneType"), (["a"], {"num_beams": 0}, "above 0")],
)
def test_a_wrong_argument_is_named(texts, settings, message):
    model, tokenizer = tiny()
    with pytest.raises(hf_ka.HfKaError, match=message):
        hf_ka.translate(model, texts, tokenizer=tokenizer, **settings)
