"""Read the manual's examples, and run them as a reader would, with tiny models standing at the Hub ids."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from hf_ka.cli.main import main
from tests.tiny import sentences, tmx_of
from tests.translation.jobs import job_of

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

# The demo downloads its models, so tests/cli/test_demo.py runs it on tiny ones.
NOT_RUN = ("pip install", "make ", "hf-ka demo", "python -m tests")
NOT_RUN += ("python -m benchmarks", "python benchmarks/", "OMP_NUM_THREADS=1 python -m benchmarks")
STAND_INS = {
    "Helsinki-NLP/opus-mt-en-de": "student",
    "facebook/nllb-200-distilled-600M": "good",
    "google-t5/t5-base": "foreign",
    "google-t5/t5-small": "foreign",
    "Helsinki-NLP/opus-mt-en-ru": "russian",
}
CORPORA = {
    "data/train": slice(0, 48),
    "data/more": slice(48, 96),
    "data/dev": slice(300, 312),
    "data/test": slice(312, 324),
    "old/train": slice(100, 124),
    "old/dev": slice(130, 300),
}
MEMORIES = {"january.tmx": slice(0, 48), "february.tmx": slice(48, 96)}
FILES = {
    "terms.tsv": "en\tde\ndog\tHund\ntree\tBaum\n",
    "notes.txt": "the dog sees a tree.\n",
    "de.po": 'msgid ""\nmsgstr "Language: de\\n"\n\nmsgid "the dog sees a tree."\nmsgstr ""\n',
    "job.xlf": job_of(2, ["the dog sees a tree."]),
    "run.yaml": "student: Helsinki-NLP/opus-mt-en-de\ntrain: {en-de: data/train}\ndev: {en-de: data/dev}\n"
    "output_dir: launched\nmax_steps: 2\nuse_cpu: true\n",
}


class Block(NamedTuple):
    language: str
    text: str


def blocks_of(page):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [Block(*one) for one in found]


def commands_of(block):
    lines = block.text.replace("\\\n", " ").splitlines()
    return [line for line in lines if line.strip() and not line.startswith(NOT_RUN)]


def examples_of(page):
    """Each Python block and each command, in order."""
    examples = []
    for block in blocks_of(page):
        if block.language == "shell":
            examples += [Block("shell", command) for command in commands_of(block)]
        elif block.language in ("python", "yaml"):
            examples.append(block)
    return examples


def lay_out(folder, zoo, text):
    """The files and models that `text` may name."""
    for name, rows in CORPORA.items():
        (folder / name).parent.mkdir(exist_ok=True)
        for lang in ("en", "de", "ru"):
            (folder / f"{name}.{lang}").write_text("\n".join(sentences(lang)[rows]) + "\n", "utf-8")
    for name, rows in MEMORIES.items():
        pairs = zip(sentences("en")[rows], sentences("de")[rows], strict=True)
        (folder / name).write_text(tmx_of(pairs), "utf-8")
    for name, content in FILES.items():
        (folder / name).write_text(content, "utf-8")

    for name, stand_in in STAND_INS.items():
        if name in text or stand_in == "student":
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).symlink_to(getattr(zoo, stand_in))


def run_example(example, names):
    """`names` is the namespace that a page's Python blocks share."""
    if example.language == "python":
        exec(compile(example.text, "example", "exec"), names)
    elif example.language == "yaml":
        Path("run.yaml").write_text(example.text, "utf-8")
    else:
        _run_command(example.text)


def _run_command(command):
    program, *words = shlex.split(command, comments=True)
    if program == "hf-ka" and not {"<", ">", "|"} & set(words):  # here, since a new process takes seconds to start
        assert main(words) == 0, command
        return

    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command, shell=True, env={**os.environ, "PATH": path}, capture_output=True, text=True, timeout=600, check=False
    )
    assert done.returncode == 0, f"{command}\n{done.stderr[-4000:]}"
    print(done.stdout)
