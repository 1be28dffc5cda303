from pathlib import Path

import pytest
from support import read_summary

from repro.classic.experiments import soft
from repro.config import resolve_config

TINY_STUDY_OVERRIDES = {
    "bandits": "runs=3 steps=20 arms=4 sigma=0",
    "bernoulli": "runs=3 steps=5",
    "poker": "runs=1 steps=8 arms=5",
    "robot": "runs=2 steps=5",
    "tabular": "runs=2 steps=20",
    "chain": "runs=2 steps=5",
    "information": "steps=3",
    "lock": "runs=2 episodes=600 levels=2 sigma=0.1",
    "noise": "runs=1 episodes=20 length=2",
    "soft": "runs=1 steps=3328",
    "vime": "runs=1 steps=1",
    "empowerment": "episodes=1",
    "uct": "env=maze steps=2 simulations=6 depth_frames=10 batch=4",
}


@pytest.mark.parametrize("study", resolve_config("classic", [])["studies"])
def test_study_writes_table_figure_and_summary(study, run_cli, monkeypatch):
    monkeypatch.setattr(soft, "METHODS", dict(list(soft.METHODS.items())[2:4]))  # one soft Q and one SAC setting
    stdout = run_cli(f"classic study={study} out=output", TINY_STUDY_OVERRIDES[study])
    assert Path("output/table.md").read_text("utf-8") in stdout
    assert Path("output/figure.png").read_bytes().startswith(b"\x89PNG")
    assert read_summary("output")["study"] == study
    assert "NaN" not in Path("output/summary.json").read_text("utf-8")


def test_table_includes_published_value(run_cli):
    assert "| 296 " in run_cli("classic study=bandits arms=50 sigma=0.1 runs=10")
    result = read_summary("runs/classic-bandits-seed0-runs_10-arms_50-sigma_0.1")
    assert result["regret"]["ucb1"] == pytest.approx(296, rel=0.1)


def test_result_is_determined_by_seed(run_cli):
    def run_and_get_table(seed):
        return run_cli(f"classic study=empowerment episodes=1 seed={seed}").partition("Written")[0]

    assert run_and_get_table(0) == run_and_get_table(0) != run_and_get_table(1)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("study=bandit", "Did you mean bandits?"),
        ("study=robot arms=3", "study=robot does not accept arms=. It accepts: runs, steps."),
        ("arm=3", "Did you mean arms"),
        ("runs=0", "Bad setting runs=0"),
        ("sigma=-1", "Bad setting sigma=-1"),
        ("study=noise length=1", "Bad setting length=1"),
        ("study=soft steps=10", "Use at least 3328"),
        ("study=uct env=pongg", "Did you mean pong"),
        ("studies.bandits.runs=3", "such as runs=10"),
        ("arms=1000000000000", "GB for"),
        ("study=noise length=100000000", "GB for"),
    ],
)
def test_invalid_settings_are_rejected_before_writing_outputs(overrides, message, run_cli_expecting_error):
    assert message in run_cli_expecting_error("classic", overrides)
    assert not Path("runs").exists()


def test_existing_run_directory_is_not_overwritten(run_cli_expecting_error):
    Path("existing").mkdir()
    Path("existing/summary.json").write_text("{}", "utf-8")
    assert "holds another run" in run_cli_expecting_error("classic study=robot out=existing")
    assert "not a writable directory" in run_cli_expecting_error("classic study=robot out=existing/summary.json")
    assert read_summary("existing") == {}
