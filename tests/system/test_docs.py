"""The manual's examples run, and its reference is whole."""

import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

import hf_ka
from hf_ka.cli.main import COMMANDS
from hf_ka.trainers.options import KAOptions
from tests.runs import write_corpora
from tests.tiny import sentences

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path, monkeypatch, zoo):
    """In a folder with the files that the examples name, where tiny models stand at the Hub ids."""
    monkeypatch.chdir(tmp_path)
    (data := tmp_path / "data").mkdir()
    write_corpora(data), write_corpora(data, target="ru")
    (data / "more.en").write_text("\n".join(sentences("en")[100:120]))
    models = {
        "Helsinki-NLP/opus-mt-en-de": "student",
        "google-t5/t5-base": "foreign",
        "facebook/nllb-200-distilled-600M": "good",
    }
    code = "\n".join(examples(page))
    for name, stand_in in models.items():
        if name in code:
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).symlink_to(getattr(zoo, stand_in))
    exec(compile(code, page.name, "exec"), {"__name__": "example"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_documented_modules_need_no_import_of_their_own():
    code = "import hf_ka as h; h.data.load_monolingual, h.tokenization.respell, h.evaluate_module.PATH"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_reference_names_everything():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    names = [*hf_ka.__all__, *(item.name for kind in (KAOptions, hf_ka.Teacher) for item in fields(kind))]
    assert [name for name in names if not re.search(rf"`{name}\b", text)] == []
    assert [name for name in COMMANDS if f"hf-ka {name}" not in text] == []
