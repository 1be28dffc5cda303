"""Installation of the built wheel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support import ROOT


def list_files(directory):
    files = (path for path in Path(directory).rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(directory) for path in files}


def test_installed_package_has_every_file_and_finds_configs_and_checkpoints():
    """Builds from a copy, because setuptools writes into the source directory."""
    for directory in ("repro", "configs", "checkpoints"):
        shutil.copytree(
            ROOT / directory, f"source/{directory}", symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, "source")
    install = "-m pip install --quiet --no-index --no-deps --no-build-isolation --no-compile --target site ./source"
    subprocess.run([sys.executable, *install.split()], check=True)
    released = {"released" / path for path in list_files("source/checkpoints")}
    configs = {"configs" / path for path in list_files("source/configs")}
    assert list_files("site/repro") == list_files("source/repro") | configs | released
    Path("site/repro/released/robustify-pitfall").rename("site/repro/released/installed-copy")
    output = subprocess.check_output(["site/bin/repro", "list"], env=os.environ | {"PYTHONPATH": "site"}, text=True)
    assert {"installed-copy", "curiosity"} <= set(output.split())
