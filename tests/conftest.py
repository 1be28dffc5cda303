import time

import pytest
import torch
from hypothesis import HealthCheck, settings

from repro.cli import main
from repro.threads import configure_threads

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(autouse=True)
def isolate_working_directory(tmp_path, monkeypatch):
    """Give each test its own working directory, and one thread because tests run in parallel."""
    monkeypatch.chdir(tmp_path)
    configure_threads(1)


def split_arguments(groups):
    """Split each string of `groups` at whitespace. The items of a list are kept whole."""
    return [argument for group in groups for argument in (group.split() if isinstance(group, str) else group)]


@pytest.fixture
def run_cli(capsys):
    """Return a function that runs a command, asserts that it succeeds and returns its output."""

    def run(*arguments):
        status = main(split_arguments(arguments))
        output = capsys.readouterr()
        assert status == 0, output.err
        return output.out + output.err

    return run


@pytest.fixture
def run_cli_expecting_error(capsys):
    """Return a function that runs a command, asserts that it fails and returns its error message."""

    def run(*arguments):
        assert main(split_arguments(arguments)) == 1
        return capsys.readouterr().err.partition("Error: ")[2]

    return run


@pytest.fixture
def wait_until():
    """Return a function that polls `condition` until it is true, and fails after `seconds`."""

    def wait(condition, seconds=300, interval_seconds=0.002):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(interval_seconds)
        return result

    return wait
