"""What a user installs."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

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
