"""The demo, on a tiny model and its shortest messages."""

import json

import pytest

from hf_ka.cli import demo
from hf_ka.cli.main import main
from hf_ka.errors import HfKaError
from tests.tiny import save_tiny

pytest.importorskip("django")
pytest.importorskip("jupyterlab_language_pack_fr_FR")
pytest.importorskip("jupyterlab_language_pack_ru_RU")


@pytest.mark.parametrize(
    ("read", "parts"),
    [
        (demo.french_messages, [demo.FRENCH_DEV, demo.FRENCH_TEST, demo.FRENCH_TRAIN, demo.UNTRANSLATED]),
        (demo.russian_messages, [demo.RUSSIAN_DEV, demo.RUSSIAN_TEST, demo.RUSSIAN_TRAIN]),
    ],
)
def test_no_message_is_in_two_parts(read, parts):
    messages = read()
    english = [{source.casefold() for source, _ in demo.part(messages, one)} for one in parts]
    assert min(map(len, english)) > 25 and len(set.union(*english)) == sum(map(len, english))


def test_the_catalogs_are_read():
    assert ("This field is required.", "Ce champ est obligatoire.") in demo.french_messages()
    assert ("# Files Changed", "# Файлы изменены") in demo.russian_messages()


def test_no_keep_sentence_is_among_the_untranslated_ones():
    keep, untranslated = dict(demo.everyday_pairs()), demo.everyday_english()
    assert (len(keep), len(untranslated)) == (142, 203) and keep.keys().isdisjoint(untranslated)


def test_a_missing_package_names_the_extra():
    with pytest.raises(HfKaError, match="`demo` extra"):
        demo.messages_of("a_package_that_nobody_has", "fr")


def test_the_demo_shows_both_parts_and_ends_with_the_report(tmp_path, capsys, monkeypatch):
    read = demo.messages_of

    def letters(text):
        """The tiny vocabulary has no room for capitals, digits and marks."""
        return "".join(sign for sign in text.lower() if sign.isalpha() or sign == " ")

    def short_messages(package, locale):
        return [(letters(source), letters(target)) for source, target in read(package, locale) if len(source) < 22]

    monkeypatch.setattr(demo, "messages_of", short_messages)
    monkeypatch.setattr(demo, "_LONGEST_OUTPUT", 8)
    monkeypatch.setattr(demo, "FRENCH_STEPS", 2)
    monkeypatch.setattr(demo, "RUSSIAN_STEPS", 2)
    student, teacher = (save_tiny(tmp_path / f"t5-{seed}", "t5", size=400, seed=seed) for seed in (0, 1))
    folder = tmp_path / "demo"
    command = ["demo", "--student", student, "--teacher", teacher, "--output-dir", str(folder)]

    assert main(command) == 0
    printed = capsys.readouterr().out
    assert printed.count("Verdict:") == 2 and "keep en-fr" in printed and "into German" in printed
    assert "Some dev messages of ru-en" in printed
    report = folder / "with-russian" / "report.html"
    assert printed.splitlines()[-1] == f"Report: {report}" and report.is_file()

    sizes = [json.loads((run / "model/config.json").read_text())["vocab_size"] for run in (folder, report.parent)]
    assert sizes[0] == sizes[1]

    assert main(command) == 0
    assert capsys.readouterr().out == printed
