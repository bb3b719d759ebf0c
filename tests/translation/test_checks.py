"""The sample sentences are model-written."""

import random

import pytest

from hf_ka.translation.checks import check
from hf_ka.translation.doubts import Problem


@pytest.mark.parametrize(
    "lang, source, translation, problem, detail",
    [
        ("de", "Pay 1,234,567.89 now.", "Zahle 1.224.67.89.", Problem.NUMBER, "1,234,567.89 became 1.224.67.89"),
        ("de", "It is 3.5 cm.", "Es sind 35 cm.", Problem.NUMBER, "3.5 became 35"),
        ("de", "Take 12 eggs.", "Nimm 15 Eier.", Problem.NUMBER, "12 became 15"),
        ("de", "Go to room 417.", "Geh zum Zimmer.", Problem.NUMBER, "417 became nothing"),
        ("de", "At 7:45 pm.", "Um 17:45 Uhr.", Problem.NUMBER, "7:45 became 17:45"),
        ("de", "The wall is 12 feet high.", "Die Wand ist 12 Meter hoch.", Problem.UNIT, "feet became Meter"),
        ("de", "The farm has 40 acres.", "Der Hof hat 40 Hektar.", Problem.UNIT, "acres became Hektar"),
        ("de", "It is 70 °F.", "Es sind 70 °C.", Problem.UNIT, "°F became °C"),
        ("de", "2 billion people", "2 Millionen Menschen", Problem.UNIT, "billion became Millionen"),
        ("de", "It is £211bn.", "Es sind 211 Mrd. USD.", Problem.UNIT, "£ became USD"),
        ("fr", "Drive 30 miles.", "Roulez 30 km.", Problem.UNIT, "miles became km"),
        ("de", "Ha ha ha ha!", "Ha" + " ha" * 40, Problem.LOOP, ""),
        ("de", "Go on.", "Weiter" + ", und so" * 9, Problem.LOOP, ""),
        ("de", "could not open the file", "could not open the file", Problem.UNTRANSLATED, ""),
        ("de", "Close the valve before you start the pump.", "Ventil zu.", Problem.SHORT, ""),
    ],
)
def test_a_fault_is_named(lang, source, translation, problem, detail):
    assert [(doubt.problem, doubt.detail) for doubt in check(source, translation, "en", lang)] == [(problem, detail)]


@pytest.mark.parametrize(
    "lang, source, translation",
    [
        ("de", "It is 3.5 cm thick.", "Es ist 3,5 cm dick."),
        ("de", "We leave at 7:45 pm.", "Wir fahren um 19:45 Uhr."),
        ("de", "It weighs 20 pounds.", "Es wiegt 20 Pfund."),
        ("de", "Take 3 eggs.", "Nimm drei Eier."),
        ("de", "Take twenty-five.", "Nimm 25."),
        ("de", "On 12/31/2020.", "Am 31.12.2020."),
        ("de", "In the 1990s.", "In den 90ern."),
        ("de", "Use %1$s and {0}.", "Nimm {0} und %1$s."),
        ("de", "No no no no no!", "Nein nein nein nein nein!"),
        ("de", "Microsoft Visual Studio Code", "Microsoft Visual Studio Code"),
        ("ar", "Room 417", "الغرفة ٤١٧"),
        ("zh", "About 30,000 people came to the concert.", "约3万人来到了音乐会。"),
    ],
)
def test_a_good_translation_is_left_in_peace(lang, source, translation):
    assert check(source, translation, "en", lang) == []


@pytest.mark.parametrize("thousands", [".", " ", "\N{NO-BREAK SPACE}", ""])
def test_an_amount_may_change_its_marks_but_no_digit(thousands):
    rng = random.Random(0)
    for _ in range(200):
        cents = rng.randrange(10**5, 10 ** rng.randrange(6, 12))
        wrong = cents + rng.randrange(1, 10) * 10 ** rng.randrange(5)
        source = f"Pay {cents / 100:,.2f} now."
        right, changed = (f"{one / 100:_.2f}".replace(".", ",").replace("_", thousands) for one in (cents, wrong))

        assert check(source, f"Zahle {right} jetzt.", "en", "de") == []
        assert [doubt.problem for doubt in check(source, f"Zahle {changed} jetzt.", "en", "de")] == [Problem.NUMBER]
