"""The pairs that teach a glossary. The samples are model-written."""

from hf_ka.pairs.terms import term_pairs
from hf_ka.translation.glossary import Glossary


def test_a_term_takes_the_place_of_another_that_stands_whole_on_both_sides():
    glossary = Glossary([("valve", "Klappe"), ("valve", "Ventil"), ("hose", "Schlauch"), ("Acme", "")], "en")
    pairs = [
        ("Shut the valve.", "Das Ventil schließen."),
        ("Two valves", "Zwei Ventile"),
        ("A valve", "Ein Kugelventil"),
    ]

    assert sorted(pair for pair in term_pairs(glossary, pairs, seed=0) if "," not in pair[0]) == [
        ("Acme", "Acme"),
        ("Shut the Acme.", "Das Acme schließen."),
        ("Shut the hose.", "Das Schlauch schließen."),
        ("Shut the valve.", "Das Ventil schließen."),
        ("hose", "Schlauch"),
        ("valve", "Ventil"),
    ]


def test_a_huge_glossary_is_sampled_and_the_terms_of_the_text_are_kept():
    glossary = Glossary([(f"term{number}", f"Wort{number}") for number in range(20_000)], "en")
    made = term_pairs(glossary, [("See term12345.", "Siehe Wort12345.")], seed=0)
    assert ("term12345", "Wort12345") in made
    assert len(made) <= 2000


def test_lists_have_every_term_as_often_and_each_target_in_its_terms_place():
    rows = {f"term{number}": f"Wort{number}" for number in range(40)}
    made = term_pairs(Glossary(list(rows.items()), "en"), [], seed=0)
    lists = [(source.split(", "), target.split(", ")) for source, target in made if "," in source]

    assert all([rows[term] for term in terms] == targets for terms, targets in lists)
    assert sorted(term for terms, _ in lists for term in terms) == sorted(12 * list(rows))
