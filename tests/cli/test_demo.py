"""The demo, on a tiny model and its shortest messages."""

import pytest

from hf_ka import load_parallel
from hf_ka.cli import demo
from hf_ka.cli.main import main
from hf_ka.data.pairs import PairList
from hf_ka.errors import HfKaError
from hf_ka.pairs import filters
from hf_ka.pairs.cleaning import find_dirt
from hf_ka.trainers.arguments import changed
from tests.tiny import save_tiny

pytest.importorskip("django")
pytest.importorskip("jupyterlab_language_pack_fr_FR")
pytest.importorskip("jupyterlab_language_pack_ru_RU")


@pytest.mark.parametrize(
    ("read", "parts"),
    [
        (demo.jupyterlab_in_french, demo.JUPYTERLAB),
        (demo.other_apps_in_french, demo.OTHER_APPS),
        (demo.russian_messages, demo.RUSSIAN),
    ],
)
def test_no_message_is_in_two_parts(read, parts):
    english = [{source.casefold() for source, _ in pairs} for pairs in demo.parts_of(read(), parts).values()]
    assert min(map(len, english)) > 25 and len(set.union(*english)) == sum(map(len, english))


def test_the_catalogs_are_read():
    assert ("This field is required.", "Ce champ est obligatoire.") in demo.other_apps_in_french()
    assert ("# Files Changed", "# Файлы изменены") in demo.russian_messages()


def test_the_second_rounds_french_is_other_text():
    assert dict(demo.jupyterlab_in_french()).keys().isdisjoint(dict(demo.other_apps_in_french()))


def test_a_small_set_of_short_labels_is_not_taken_for_cut_off_sentences():
    messages = demo.part(demo.messages_of("jupyterlab_language_pack_fr_FR", "fr_FR"), range(10, 14))
    labels = load_parallel([pair for pair in messages if len(pair[0].split()) < 4], "en", "fr")
    assert len(labels) > 50
    assert len(find_dirt(PairList(labels, "en", "fr"), ("en", "fr"), None)) < 0.1 * len(labels)


def test_a_missing_package_names_the_extra():
    with pytest.raises(HfKaError, match="`demo` extra"):
        demo.messages_of("a_package_that_nobody_has", "fr")


def test_the_demo_shows_both_rounds_and_ends_with_the_report(tmp_path, capsys, monkeypatch):
    read = demo.messages_of

    def letters(text):
        """The tiny vocabulary has no room for capitals, digits and marks."""
        return "".join(sign for sign in text.lower() if sign.isalpha() or sign == " ")

    def short_messages(*where, **catalog):
        return [(letters(source), letters(target)) for source, target in read(*where, **catalog) if len(source) < 22]

    monkeypatch.setattr(demo, "messages_of", short_messages)
    monkeypatch.setattr(filters, "FILTERS", filters.FILTERS[:3])  # a teacher with random weights only loops
    brief = {"max_steps": 2, "generation_max_length": 8}
    for name in ("accumulate", "extend"):
        monkeypatch.setattr(f"hf_ka.workflows.{name}.own_copy", lambda args: changed(args, **brief))
    student, teacher = (save_tiny(tmp_path / f"t5-{seed}", "t5", size=400, seed=seed) for seed in (0, 1))
    folder = tmp_path / "demo"
    command = ["demo", "--student", student, "--teacher", teacher, "--output-dir", str(folder)]

    assert main(command) == 0
    printed = capsys.readouterr().out
    assert printed.count("Verdict:") == 2 and "Some dev messages of ru-en" in printed
    second = printed[printed.index("Round 2 of 2") :]
    assert all(name in second for name in ("test en-fr/jupyterlab", "test en-fr/other-apps", "test ru-en/apps"))
    assert printed.splitlines()[-1] == f"Report: {folder / 'report.html'}"

    assert main(command) == 0
    assert capsys.readouterr().out.strip() == second.strip()
