"""What a user installs."""

import ast
import configparser
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_the_whole_package_and_nothing_beside_it(tmp_path):
    source = tmp_path / "source"  # a copy, since building writes beside the sources
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "hf-ka-*"))
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    (wheel,) = source.glob("dist/*.whl")
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert shipped == {path.relative_to(source).as_posix() for path in source.glob("hf_ka/**/*") if path.is_file()}
    assert {"hf_ka/py.typed", "hf_ka/publishing/templates/card.md"} <= shipped


def required():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    requirements = map(Requirement, setup["options"]["install_requires"].split())
    return {canonicalize_name(requirement.name): requirement.specifier for requirement in requirements}


def test_every_library_that_a_module_imports_is_declared():
    imported = set()
    for path in ROOT.glob("hf_ka/**/*.py"):
        for node in ast.parse(path.read_text("utf-8")).body:  # extras are imported inside functions
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])

    providers, declared = packages_distributions(), required().keys()
    libraries = imported - sys.stdlib_module_names - {"hf_ka"}
    assert {name for name in libraries if declared.isdisjoint(map(canonicalize_name, providers[name]))} == set()


def test_torch_has_a_floor_and_no_pin():
    (bound,) = required()["torch"]
    assert bound.operator == ">="
