"""The manual's examples run, and its reference is whole."""

import re
import shutil
import socket
import subprocess
import sys
from dataclasses import fields

import pytest

import hf_ka
from hf_ka.cli.main import COMMANDS
from hf_ka.trainers.options import KAOptions
from tests.chat_server import ChatServer
from tests.loopback import TOKEN, USER
from tests.runs import run
from tests.system.manual import PAGES, ROOT, blocks_of, examples_of, lay_out, run_example

SERVER = "http://localhost:8000/v1"
# What the guides tell their readers to look for.
LOOKED_FOR = {
    "adapt.md": [
        "<unk>",
        "Dry run",
        "Verdict:",
        "keep en-de",
        "test en-de",
        "Stage 1 ",
        "Round 2",
        "the learning rate is",
    ],
    "learn-from-a-teacher.md": ["useful", "Verdict:", "against its control", "Stage 3 ", "requests"],
    "one-language.md": ["48 new sources to translate", "Verdict:", "reverse model"],
    "add-a-language.md": [
        "<unk>",
        "Tokens a sentence",
        "Same ids",
        "Come back exactly",
        "Started from",
        "test en-ru",
        "Stage 3 ",
    ],
    "ship.md": ["en-de/old", "95% interval", "Verdict: smaller", "Same lines", f"{USER}/my-model"],
}


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory, zoo):
    return run(tmp_path_factory.mktemp("manual") / "run", zoo.student).output_dir


@pytest.fixture
def server():
    with ChatServer() as served:
        yield served
        served.shutdown()


@pytest.fixture
def workplace(tmp_path, monkeypatch, hub):
    """Uploads go to the loopback Hub, and launchers meet on the loopback interface."""
    (tmp_path / "workplace").mkdir()
    monkeypatch.chdir(tmp_path / "workplace")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    variables = {"HF_TOKEN": TOKEN, "HF_ENDPOINT": hub.url, "PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": port}
    variables["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    return tmp_path / "workplace"


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=lambda page: page.name)
def test_the_examples_run(page, workplace, zoo, server, capsys, request):
    examples = examples_of(page)
    text = "\n".join(example.text for example in examples)
    lay_out(workplace, zoo, text)
    if re.search("--model run|push run", text) and "--output-dir run" not in text:
        shutil.copytree(request.getfixturevalue("finished_run"), "run")

    names = {"__name__": "example"}
    for example in examples:
        filled_in = example.text.replace(SERVER, server.url).replace(" you/", f" {USER}/")
        run_example(example._replace(text=filled_in), names)

    printed = "".join(capsys.readouterr())
    assert [words for words in LOOKED_FOR.get(page.name, []) if words not in printed] == []
    assert bool(server.sources) == (SERVER in text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_hides_in_a_block_that_is_not_run(page):
    for block in blocks_of(page):
        assert block.language in ("shell", "python", "yaml", "text")
        if block.language == "text" and "comet" not in block.text:
            assert not re.search(r"^(hf-ka|python|from \S+ import|import) ", block.text, re.MULTILINE)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_documented_modules_need_no_import_of_their_own():
    code = "import hf_ka as h; h.data.load_monolingual, h.tokenization.respell, h.evaluate_module.PATH"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_reference_names_everything():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    names = [*hf_ka.__all__, *(item.name for kind in (KAOptions, hf_ka.Teacher) for item in fields(kind))]
    assert [name for name in names if not re.search(rf"`{name}\b", text)] == []
    assert [name for name in COMMANDS if f"hf-ka {name}" not in text] == []
