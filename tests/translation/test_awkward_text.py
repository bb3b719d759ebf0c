"""Text that models get wrong when they are shown it as it is. The samples are model-written."""

import pytest

from hf_ka.models.decoding import Output, Translations
from hf_ka.translation import sentence_translator
from hf_ka.translation.doubts import Doubt, Problem
from hf_ka.translation.messages import translate_messages
from tests.translation.scripted import ascii_translator, script_the_model, word_for_word

# The tokenizer has a token for each of these.
COMMON_WORDS = ["the", "dog", "in", "window", "max", "length", "exit", "London", "BBC", "öffnen", "änderungen"]


@pytest.fixture(scope="module")
def translator():
    return ascii_translator(words=COMMON_WORDS)


@pytest.mark.parametrize("entity", ["&apos;", "&#39;", "&#039;", "&#x27;", "&rsquo;", "&#8217;", "&amp;apos;"])
def test_an_entity_in_a_contraction_is_read(monkeypatch, translator, entity):
    script_the_model(monkeypatch, {"This file isn't valid.": "Diese Datei ist nicht gültig."}.get)
    assert translator.translate([f"This file isn{entity}t valid."])[0].text == "Diese Datei ist nicht gültig."


@pytest.mark.parametrize(
    "text, seen, right",
    [
        ("the dog &amp; the file", ["the dog &amp; the file"], "der Hund &amp; der Datei"),
        ("the d&ouml;g", ["the dög"], "der dög"),
        (r"the dog\'s file", ["the dog's file"], r"der Hund\'s Datei"),
        ("Hel\xadlo, the fi&shy;le", ["Hello, the file"], "Hallo, der Datei"),
        ("THE DOG IN LONDON. THE BBC", ["The dog in London.", "The BBC"], "THE HUND IN LONDON. THE BBC"),
        ("SAVE THE FILE %s AS {name}", ["Save the file X1 as X2"], "SPEICHERN DER DATEI %s AS {name}"),
        ("SAVE THE FILE README.TXT", ["Save the file readme.txt"], "SPEICHERN DER DATEI README.TXT"),
        ("THE DOG HAS 5 km", ["The dog has 5 km"], "THE HUND HAS 5 km"),
        ("the BBC and the USA", ["the BBC and the USA"], "der BBC and der USA"),
        ("Save [the file](a/file.md) now", ["Save [1] the file [2] now"], "Speichern [der Datei](a/file.md) now"),
        ("![the dog](dog.png)", ["the dog"], "![der Hund](dog.png)"),
        ("Save [the dog][file] now", ["Save [1] the dog [2] now"], "Speichern [der Hund][file] now"),
        ("Save :file as {the file}", ["Save X1 as X2"], "Speichern :file as {the file}"),
        ("Save $1 or {x} in [[file]]", ["Save X2 or X3 in X4"], "Speichern $1 or {x} in [[file]]"),
        (r"Hello\n\nSave {x}", ["Hello X1 Save X2"], r"Hallo\n\nSpeichern {x}"),
        ("MMMM d, yyyy", [], "MMMM d, yyyy"),
        ("yyyy-MM-dd", [], "yyyy-MM-dd"),
        ("%d/%m/%Y", [], "%d/%m/%Y"),
        (
            "Save {n, plural, one {# file} other {# files}}",
            ["1 file", "7 files", "Save X1"],
            "Speichern {n, plural, one {# Datei} other {# Dateien}}",
        ),
        (
            "{file, select, dog {the dog} other {{n, plural, offset:1 =0 {Hello} other {Save {x}}}}}",
            ["Hello", "Save X1", "the dog"],
            "{file, select, dog {der Hund} other {{n, plural, offset:1 =0 {Hallo} other {Speichern {x}}}}}",
        ),
    ],
)
def test_what_the_model_sees_and_what_comes_out(monkeypatch, translator, text, seen, right):
    shown = script_the_model(monkeypatch)
    (result,) = translator.translate([text])
    assert (result.text, shown, result.doubts) == (right, seen, [])


def test_an_abbreviation_in_a_script_without_case_is_no_text_in_capitals(monkeypatch):
    script_the_model(monkeypatch, {"PDF 열기": "Open the PDF"}.get)
    (result,) = ascii_translator("ko", "en", words=["열기"]).translate(["PDF 열기"])
    assert result.text == "Open the PDF"


@pytest.mark.parametrize(
    "text, written, right",
    [
        ("请{name}来", "Ask X1 to come", "Ask {name} to come"),
        ("请<b>他</b>来", "Ask [1] him [2] to come", "Ask <b>him</b> to come"),
    ],
)
def test_a_placeholder_from_a_script_without_spaces_gets_the_models_spaces(monkeypatch, text, written, right):
    script_the_model(monkeypatch, lambda text: written)
    (result,) = ascii_translator("zh", "en", words="请他来").translate([text])
    assert (result.text, result.doubts) == (right, [])


def test_a_space_between_a_last_tag_and_the_stop_is_taken_out(monkeypatch, translator):
    script_the_model(monkeypatch, lambda text: "Mehr dazu unter [1] Preise [2] .")
    assert translator.translate(["See [prices](a.md) for more."])[0].text == "Mehr dazu unter [Preise](a.md)."


@pytest.mark.parametrize(
    "text, right",
    [
        ("<p>Drag and drop</p>", "<p>Drag &amp; drop</p>"),
        ("Drag and drop &gt; Save", "Drag &amp; drop &gt; Save"),
        ("Drag and drop <file>", "Drag & drop <file>"),
        ("<b>Drag</b> and drop & go", "<b>Drag</b> & drop & go"),
    ],
)
def test_an_ampersand_of_the_models_is_escaped_only_in_xml(monkeypatch, translator, text, right):
    script_the_model(monkeypatch, lambda text: text.replace("and", "&"))
    assert translator.translate([text])[0].text == right


def test_a_pair_of_tags_that_lost_its_words_is_translated_again(monkeypatch, translator):
    answers = {
        "Click [1] Save [2] now.": "Speichern [1] [2] klicken.",
        "Click X1 Save X2 now.": "X1 Speichern X2 klicken.",
    }
    script_the_model(monkeypatch, answers.get)
    assert translator.translate(["Click <b>Save</b> now."])[0].text == "<b>Speichern</b> klicken."


@pytest.mark.parametrize(
    "message, seen, written, right",
    [
        ("Pre_ferences", "Preferences", "Einstellungen", "_Einstellungen"),
        ("E&xit", "Exit", "Beenden", "&Beenden"),
        ("E&XIT", "Exit", "Beenden", "&BEENDEN"),
        ("Close _window", "Close window", "Fenster weg", "Fenster _weg"),
        ("%s: &Save", "%s: Save", "%s: Ablegen", "%s: &Ablegen"),
        ("&Save...", "Save...", "保存...", "保存(&S)..."),
        ("Copy && paste", "Copy & paste", "Kopieren & Einfügen", "Kopieren && Einfügen"),
        ("Set max_length", "Set max_length", "max_length setzen", "max_length setzen"),
        ("R&D costs", "R&D costs", "F&E-Kosten", "F&E-Kosten"),
        ("It cannot be deleted", "It cannot be deleted", "Es ist nicht zu löschen.", "Es ist nicht zu löschen"),
        ("It is gone.", "It is gone.", "Es ist weg.", "Es ist weg."),
        ("Dogs and so on", "Dogs and so on", "Hunde usw.", "Hunde usw."),
    ],
)
def test_a_message_keeps_one_accelerator_and_gains_no_stop(monkeypatch, translator, message, seen, written, right):
    script_the_model(monkeypatch, {seen: written}.get)
    assert translate_messages(translator, [message])[0].text == right


@pytest.mark.parametrize(
    "answers, right",
    [
        ({"It is 12 feet.": "Es sind 12 Meter.", "It is 12 Fuß.": "Es sind 12 Fuß."}, "Es sind 12 Fuß."),
        ({"Pay 1,234,567.89 now.": "Zahle 1.224.67.89.", "Pay X2 now.": "Zahle X2."}, "Zahle 1.234.567,89."),
        ({"could not save": "could not save", "Could not save.": "Nicht gespeichert."}, "Nicht gespeichert"),
    ],
    ids=["unit", "number", "untranslated"],
)
def test_a_sentence_that_fails_a_check_is_reworded_before_it_is_doubted(monkeypatch, translator, answers, right):
    script_the_model(monkeypatch, answers.get)
    (result,) = translator.translate(list(answers)[:1])
    assert (result.text, result.doubts) == (right, [])


def test_a_loop_is_searched_again_with_beams(monkeypatch, translator):
    def decode(model, codec, texts, num_beams, **settings):
        return Translations(["Ha ha!" if num_beams > 1 else "Ha" + " ha" * 50], outputs=[Output()])

    monkeypatch.setattr(sentence_translator, "translate", decode)
    (result,) = translator.translate(["Ha ha!"])
    assert (result.text, result.doubts) == ("Ha ha!", [])


def test_a_fault_that_stays_is_a_doubt_and_lowers_the_confidence(monkeypatch, translator):
    script_the_model(monkeypatch, lambda text: "Es sind 12 Meter." if "12" in text else "Ha" + " ha" * 50)
    clean, swapped, looped = translator.translate(["It is 12 meters.", "It is 12 inches.", "Ha ha ha ha ha ha ha ha!"])
    assert (clean.doubts, swapped.doubts) == ([], [Doubt(Problem.UNIT, "inches became Meter")])
    assert 0 < swapped.confidence < clean.confidence <= 1
    assert looped.doubts == [Doubt(Problem.LOOP)] and len(looped.text.split()) <= 8


@pytest.mark.parametrize(
    "written, right, doubts",
    [
        ("Öffnen Sie", "Öffnen Sie", []),
        ("die Änderungen", "die Änderungen", []),
        ("Österreich", "sterreich", [Doubt(Problem.LETTER, "sterreich")]),
        ("ein „Hund“", "ein Hund", []),
    ],
)
def test_a_letter_that_the_model_lacks_is_put_back_or_doubted(monkeypatch, translator, written, right, doubts):
    def decode(model, codec, texts, **settings):
        tokens = codec.encode_targets([written])[0][:-1]
        assert codec.tokenizer.unk_token_id in tokens
        return Translations(codec.decode_targets([tokens]), outputs=[Output(tokens)])

    monkeypatch.setattr(sentence_translator, "translate", decode)
    (result,) = translator.translate(["Words"])
    assert (result.text, result.doubts) == (right, doubts)


def test_the_confidence_follows_the_models_probabilities(monkeypatch, translator):
    def decode(model, codec, texts, **settings):
        translations = [word_for_word(text) for text in texts]
        rows = zip(texts, codec.encode_targets(translations), strict=True)
        outputs = [Output(tokens, [0.9 if "1" in text else 0.3] * len(tokens)) for text, tokens in rows]
        return Translations(translations, outputs=outputs)

    monkeypatch.setattr(sentence_translator, "translate", decode)
    sure, unsure, copied = translator.translate(["Save file 1", "Save file 2", "%s"])
    assert 0 < unsure.confidence < sure.confidence < copied.confidence == 1
