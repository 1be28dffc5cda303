"""The version bounds in pyproject.toml."""

import tomllib

import pytest
from packaging.requirements import Requirement
from support import ROOT


@pytest.mark.parametrize(
    ("package", "incompatible_version"),
    [("gymnasium", "1.3.0"), ("safetensors", "0.5.3"), ("stable-baselines3", "2.8.0")],
)
def test_lower_bound_excludes_incompatible_release(package, incompatible_version):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    requirements = map(Requirement, project["dependencies"] + project["optional-dependencies"]["sb3"])
    assert incompatible_version not in next(item.specifier for item in requirements if item.name == package)
