"""Finding terms, and placing them. The samples are model-written."""

import random

import pytest

from hf_ka import translate
from hf_ka.models import decoding
from hf_ka.models.codec import codec_for
from hf_ka.models.steering import Pressure, Steerer, Wish
from hf_ka.translation import sentence_translator
from hf_ka.translation.doubts import Doubt, Problem
from hf_ka.translation.glossary import Glossary
from tests.tiny import FAMILIES, sentences, tiny
from tests.translation.scripted import ascii_translator, script_the_model


def found(terms, text, lang="en"):
    glossary = Glossary([term if isinstance(term, tuple) else (term, "x") for term in terms], lang)
    return [text[one.start : one.end] for one in glossary.find(text)]


@pytest.mark.parametrize(
    ("terms", "text", "expected"),
    [
        (["cat"], "A category of bobcat, cat_id, Cat's cats.", ["Cat", "cats"]),
        (["policy", "box", "not", "I"], "It is policies, boxes, notes", ["policies", "boxes"]),
        (["data access", "access control list", "data"], "data access control list", ["data", "access control list"]),
        (["safety valve"], "SAFETY\N{NO-BREAK SPACE} VALVE, safety, valve", ["SAFETY\N{NO-BREAK SPACE} VALVE"]),
        (["IT", ("Word", "")], "it is a word in Word for IT", ["Word", "IT"]),
        (["valve", "aid", "HTTP"], "VALVES, AIDS, HTTPS", ["VALVES"]),
        (["C++", ".NET"], "Use C++ or .NET. Net gain: C", ["C++", ".NET"]),
        (["file", ("Node.js", "")], "{file} <file> ~/file file.txt Node.js file", ["Node.js", "file"]),
        (["café", "user's guide"], "cafe\u0301, user’s guide, cafe", ["cafe\u0301", "user’s guide"]),
        (["安全弁", "弁", "API"], "この安全弁と弁はAPIです", ["安全弁", "弁", "API"]),
        (["ユーザー", "ID"], "ユーザーIDを入力", ["ユーザー", "ID"]),
        (["วาล์ว", "밸브"], "ปิดวาล์วน้ำ 밸브를", ["วาล์ว", "밸브"]),
    ],
)
def test_terms_are_found(terms, text, expected):
    assert found(terms, text) == expected


@pytest.mark.parametrize("seed", range(20))
def test_finding_agrees_with_trying_every_term_at_every_word(seed):
    draw = random.Random(seed)
    vocabulary = ["a", "ab", "b", "ba", "abc"]
    terms = {" ".join(draw.choices(vocabulary, k=draw.randint(1, 3))) for _ in range(8)}
    text = " ".join(draw.choices(vocabulary, k=30))

    places = [
        (at, at + len(term)) for term in terms for at in range(len(text)) if f" {text} "[at:].startswith(f" {term} ")
    ]
    chosen = []
    for start, end in sorted(places, key=lambda place: (place[0] - place[1], place[0])):
        if all(end <= other_start or other_end <= start for other_start, other_end in chosen):
            chosen.append((start, end))
    assert found(terms, text) == [text[start:end] for start, end in sorted(chosen)]


def test_term_accuracy_by_hand():
    glossary = Glossary([("valve", "Ventil"), ("valve", "Klappe"), ("ID", "ID"), ("Acme", "")], "en")
    sources = ["A valve and a valve", "Valves by Acme", "The ID", "Nothing"]
    outputs = ["Ein Absperrventil", "Klappen von Akme", "Das Video", "Ventil"]
    assert glossary.count_used(sources, outputs) == {"used": 2, "total": 4}


def test_a_name_and_a_target_that_the_model_cannot_spell_come_through(monkeypatch):
    shown = script_the_model(monkeypatch)
    monkeypatch.setattr(sentence_translator, "can_step", lambda model: False)
    glossary = Glossary([("Save the dog", ""), ("file", "Ćwierć"), ("cat", "Katze")], "en")
    results = ascii_translator(glossary=glossary).translate(["Hello Save the dog", "the file %s", "Cat and dog"])

    assert [one.text for one in results] == ["Hallo Save the dog", "der Ćwierć %s", "Katze and Hund"]
    assert not any(one.doubts for one in results)
    assert "Hello X1" in shown


def test_a_term_that_cannot_be_placed_is_a_doubt(monkeypatch):
    script_the_model(monkeypatch, lambda text: "Nein")
    monkeypatch.setattr(sentence_translator, "can_step", lambda model: False)
    (result,) = ascii_translator(glossary=Glossary([("cat", "Katze"), ("cat", "Kater")], "en")).translate(["A cat"])
    assert (result.text, result.doubts) == ("Nein", [Doubt(Problem.TERM, "cat = Katze | Kater")])


@pytest.mark.parametrize("family", FAMILIES)
def test_steering_writes_what_greedy_search_does_until_it_is_pressed(family):
    model, tokenizer = tiny(family)
    codec, texts = codec_for(model.config, tokenizer, "en-de"), sentences("en")[:5]
    steerer, attention = Steerer(model, codec), model.config._attn_implementation

    assert steerer.translate(texts, [[]] * 5, 20).texts == decoding.translate(model, codec, texts, max_length=20).texts
    wish = Wish([(0, 5)], ["Blüte draußen"], Pressure(reward=1000, least_attention=0, off_the_spot=0))
    assert all("blüte draußen" in text.lower() for text in steerer.translate(texts, [[wish]] * 5, 30).texts)
    assert model.config._attn_implementation == attention


def test_a_target_that_holds_another_counts_for_one_place():
    model, tokenizer = tiny("t5")
    codec = codec_for(model.config, tokenizer, "en-de")
    wish = Wish([(0, 3), (4, 7)], ["Hund", "Haushund"], Pressure(reward=1000, least_attention=0, off_the_spot=0))
    (text,) = Steerer(model, codec).translate(["dog dog"], [[wish]], 30).texts
    assert text.lower().count("hund") == 2


@pytest.mark.parametrize("num_beams", [1, 3])
def test_a_trained_model_uses_a_term_and_leaves_the_rest_as_it_was(zoo, num_beams):
    texts = sentences("en")[300:340]
    plain = translate(zoo.good, texts, num_beams=num_beams)
    expected = [text.replace("Bauer", "Kind") for text in plain]
    assert expected != plain
    assert translate(zoo.good, texts, glossary={"farmer": "Kind"}, num_beams=num_beams) == expected
