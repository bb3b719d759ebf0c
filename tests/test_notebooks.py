"""The notebooks, executed with tiny models against the loopback Hub."""

import ast
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import Mock

import nbformat
import pytest
from datasets import DatasetDict
from nbclient import NotebookClient

from tests.loopback import TOKEN, Hub
from tests.tiny import pairs, save_tiny, sentences

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
# The models start from random weights, and must learn enough for a verdict of "better".
SETTINGS = {"max_steps": 50, "eval_steps": 50, "learning_rate": 1e-2, "guard": False, "use_cpu": True}
SETTINGS |= {"screen_size": 8, "generation_max_length": 20}
SIZES = {"TRAIN_PAIRS": 60, "EVAL_PAIRS": 30}
PARAMETERS = {
    "1-accumulate": {"STUDENT": "acme/student", "TEACHERS": ["acme/t5"], "TARGET_LANG": "de", "DATASET": "de", **SIZES},
    "2-add-a-language": {
        "MODEL": "acme/student",
        "NEW_PAIR": "en-ru",
        "DATASETS": {"en-de": "de", "en-ru": "ru"},
        "SETTINGS": SETTINGS | {"max_steps": 120, "eval_steps": 120},  # it has two pairs to learn
        **SIZES,
    },
    "3-your-own-files": {
        "MODEL": "acme/student",
        "TRAIN": "text",
        "DEV": "dev",
        "KEEP": "old",
        "REPLAY": "more.en",
    },
}
TAGS = {
    "1-accumulate": ["stage-1", "stage-2"],
    "2-add-a-language": ["stage-1", "stage-2"],
    "3-your-own-files": ["stage-1"],
}


def tagged(notebook, tag):
    (cell,) = (cell for cell in notebook.cells if tag in cell.metadata.get("tags", []))
    return cell


def with_parameters(path, **more):
    notebook = nbformat.read(path, 4)
    cell = tagged(notebook, "parameters")
    values = {"SETTINGS": SETTINGS, "REPO_ID": f"me/{path.stem}"} | PARAMETERS[path.stem] | more
    assert values.keys() <= {node.id for node in ast.walk(ast.parse(cell.source)) if isinstance(node, ast.Name)}
    cell.source += "".join(f"\n{name} = {value!r}" for name, value in values.items())
    return notebook


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    """Each notebook's outputs, and the Hub. They share a kernel, because starting one takes longer than they do."""
    folder = tmp_path_factory.mktemp("notebooks")
    for lang in ("de", "ru"):
        rows = {"train": (0, 64), "validation": (300, 330), "test": (330, 360)}
        DatasetDict({split: pairs(*span, target=lang) for split, span in rows.items()}).save_to_disk(folder / lang)
    for name, span in {
        "text": slice(64),
        "more": slice(64, 96),
        "february": slice(96, 130),
        "dev": slice(300, 330),
        "old": slice(130, 300),
    }.items():
        for lang in ("en", "de"):
            (folder / f"{name}.{lang}").write_text("\n".join(sentences(lang)[span]), encoding="utf-8")
    notebooks = {path.stem: with_parameters(path) for path in NOTEBOOKS}
    joined = nbformat.v4.new_notebook()
    for notebook in notebooks.values():
        joined.cells += [nbformat.v4.new_code_cell("%reset -f"), *notebook.cells]
    next_month = {"TRAIN": "february", "DEV": None, "KEEP": None, "REPLAY": None, "REPO_ID": ""}
    notebooks["next month"] = with_parameters(NOTEBOOKS[-1], **next_month)
    joined.cells += [nbformat.v4.new_code_cell("%reset -f"), *notebooks["next month"].cells]
    with Hub() as hub:
        hub.seed("acme/student", Path(save_tiny(folder / "student")), "apache-2.0")
        hub.seed("acme/t5", Path(save_tiny(folder / "t5", "t5")), "apache-2.0")
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN, "HF_HOME": str(folder / "home"), "NO_PROXY": "127.0.0.1"}
        env |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "IPYTHONDIR": str(folder / "ipython")}
        try:
            NotebookClient(joined, timeout=600, kernel_name="python3").execute(cwd=str(folder), env=env)
        finally:
            hub.shutdown()
    return {
        name: [out for cell in one.cells for out in cell.get("outputs", [])] for name, one in notebooks.items()
    }, hub


def test_each_notebook_runs_shows_its_report_and_pushes(executed):
    outputs, hub = executed
    assert outputs.keys() == {*TAGS, "next month"}
    for name, tags in TAGS.items():
        pages = [out["data"]["text/html"] for out in outputs[name] if "text/html" in out.get("data", {})]
        assert any("<h2>Stages</h2>" in page and "<img" in page for page in pages)
        assert hub.repos[f"me/{name}"].private and list(hub.repos[f"me/{name}"].tags) == tags
    history = json.loads(hub.repos["me/3-your-own-files"].files()["history.json"])
    assert history["verdict"] == "better" and history["stages"][1]["keep"]


def test_the_same_notebook_with_next_months_file_begins_the_second_round(executed):
    pages = [out["data"]["text/html"] for out in executed[0]["next month"] if "text/html" in out.get("data", {})]
    assert any("Stages of round 2" in page for page in pages)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_has_no_outputs_and_installs_first_but_only_if_need_be(path, monkeypatch):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert cells[0] is tagged(notebook, "install") and not any(cell.outputs or cell.execution_count for cell in cells)
    commands, filled = [], cells[0].source.replace('HF_KA_SOURCE = ""', 'HF_KA_SOURCE = "my checkout"')
    monkeypatch.setattr(subprocess, "check_call", commands.append)
    exec(filled, {})
    assert not commands
    monkeypatch.setitem(sys.modules, "hf_ka", None)
    with pytest.raises(ValueError, match="Set HF_KA_SOURCE"):
        exec(cells[0].source, {})

    # pyarrow is loaded here, as it is in Colab, so the kernel must restart.
    shell = Mock()
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    with pytest.raises(SystemExit, match="run all the cells again"):
        exec(filled, {})
    assert commands == [[sys.executable, "-m", "pip", "install", "--quiet", "my checkout"]]
    shell.kernel.do_shutdown.assert_called_once_with(restart=True)
