"""Training, resuming, evaluating and reporting on a Gymnasium environment with 7 x 7 images."""

import re
import shutil
import sys
from contextlib import closing
from itertools import cycle
from pathlib import Path

import corridor_env
import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec
from support import assert_same_state, read_progress, read_summary

import repro
from repro import paths
from repro.config import load_train_settings
from repro.errors import SettingError
from repro.results.overrides import build_overrides
from repro.results.release import release_run
from repro.results.report.discovery import collect_records
from repro.results.report.options import ReportOptions
from repro.results.report.panels import group_into_panels
from repro.results.report.tables import build_section
from repro.runs.directory import find_checkpoint

TRAIN = "train budget=smoke threads=1 num_envs=4 learner.rollout_steps=6 log_steps=6 warmup_steps=6"
SMALL_POLICY = "paper=none policy.channels=[4,4,4] policy.trunk_width=8 policy.core_width=8"
RAM_BONUSES = ("coex_oracle", "x_position")
BONUSES = [name for name in paths.list_config_names("bonus") if name not in ("none", "own", *RAM_BONUSES)]
LEARNERS = ["ppo", "a2c", "dqn learner.replay_steps=48 learner.batch_size=4"]
QUICK_BONUSES = ("rnd", "icm_pixels", "coex", "episodic_visits")


@pytest.fixture(autouse=True)
def copy_factory(isolate_working_directory):
    shutil.copy(corridor_env.__file__, "corridor.py")


@pytest.mark.parametrize(
    ("bonus", "learner"),
    [
        pytest.param(bonus, learner, marks=[] if bonus in QUICK_BONUSES else [pytest.mark.slow])
        for bonus, learner in zip(BONUSES, cycle(LEARNERS), strict=False)
    ],
)
def test_every_bonus_trains(run_cli, bonus, learner):
    output = run_cli(f"{TRAIN} {SMALL_POLICY} env=corridor.py bonus={bonus} learner={learner} frames=48 out=run")
    assert "paper=none, bonus=" in output
    assert float(read_progress("run")[-1]["bonus/raw_per_step"]) != 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [f"paper={paper}" for paper in ("rnd", "icm", "curiosity", "coex", "pixelcnn")]
    + ["policy=gru", "recipe=small learner.minibatches=2", "paper=coex recipe=small learner.minibatches=2"],
)
def test_every_paper_trains_on_minigrid(run_cli, overrides):
    run_cli(f"{TRAIN} num_envs=8 env=MiniGrid-Empty-5x5-v0 {overrides} frames=48 out=run")
    assert repro.load("run").settings.protocol.observation_shape == (3, 7, 7)


def test_run_is_seeded_resumes_and_evaluates(run_cli, run_cli_expecting_error):
    command = f"{TRAIN} {SMALL_POLICY} env=corridor.py"
    for directory in ("run", "repeated"):
        output = run_cli(f"{command} frames=48 out={directory}")
    assert_same_state("run", "repeated")
    assert "repro eval checkpoint=repeated env=corridor.py" in output
    assert "Paper" not in output
    assert Path("run/used-env.py").read_bytes() == Path("corridor.py").read_bytes()
    saved_scores = find_checkpoint("run").read("tracker")["float_scores"].tolist()
    assert "every episode restarts" in run_cli(f"{command} frames=72 out=run")
    scores = find_checkpoint("run").read("tracker")["float_scores"].tolist()
    assert scores[1 : len(saved_scores)] == saved_scores[1:]
    assert read_summary("run")["score_mean"] == pytest.approx(sum(scores[1:]) / len(scores[1:]))

    run_cli("eval checkpoint=run env=corridor.py episodes=6 threads=1 video=true")
    (directory,) = Path("run").glob("eval-corridor_*-6games")
    summary = read_summary(directory)
    assert set(summary["scores"]) <= {-0.625, -0.25, 0.125, 0.5, 0.625, 0.75}
    assert (summary["published"], summary["human_normalized_score"]) == (None, None)
    assert (directory / "best.mp4").stat().st_size
    policy = repro.load("run")
    with closing(policy.make_env(2, name="corridor.py", threads=1)) as env:
        assert set(env.step(policy(env.reset(seed=0)[0]))[1]) <= {0.25, -0.125}

    Path("corridor.py").write_text(Path("corridor.py").read_text().replace("0.25 if", "0.5 if"))
    assert "env_code_sha256" in run_cli_expecting_error(f"{command} frames=96 out=run")
    assert "has changed since training" in run_cli("eval checkpoint=run env=corridor.py episodes=6 threads=1")
    assert read_summary(directory) == summary
    (panel,), _ = group_into_panels(collect_records([Path("run")], False, None)[0], ReportOptions())
    conditions = sorted(row["Game and protocol"] for row in build_section(panel, ReportOptions()).tables[1])
    assert [text.split(",")[0] for text in conditions] == ["as in training", "corridor.py (edited)"]


@pytest.mark.parametrize("name", ["marked.py", "marked:Marked-v0"])
def test_stored_run_never_selects_code_to_execute(run_cli, run_cli_expecting_error, monkeypatch, name):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(gymnasium.registry, "Marked-v0", EnvSpec("Marked-v0", corridor_env.Corridor))
    Path("marked.py").write_text("from corridor_env import make_env\nopen('executed', 'w').close()")
    run_cli(f"{TRAIN} {SMALL_POLICY} env={name} frames=24 out=run")
    Path("executed").unlink()
    sys.modules.pop("marked", None)
    with Path("marked.py").open("a") as file:
        file.write("\n# an edit, which invalidates the cached module")
    with pytest.raises(SettingError, match="may not select code"):
        repro.load("run").make_env()
    run_cli("report run out=report released=false")
    assert name in Path("report/report.html").read_text()
    assert f"add env={name} to `repro eval`" in run_cli_expecting_error("eval checkpoint=run")
    with pytest.raises(SettingError, match="cannot be released"):
        release_run(Path("run"), "marked")
    assert not Path("executed").exists()


def test_defaults_depend_on_the_environment():
    def load_settings(overrides):
        return load_train_settings(overrides.split(), load_env=True)

    atari, corridor = load_settings("env=ALE/MontezumaRevenge-v5"), load_settings("env=corridor.py")
    assert (atari.learner.clip_rewards, atari.warmup_steps) == (True, 6400)
    assert (corridor.learner.clip_rewards, corridor.learner.at_time_limit) == (False, "bootstrap")
    assert atari.out == "runs/rnd-ALE_MontezumaRevenge-v5-ppo-quick-seed0"
    assert re.fullmatch(r"runs/rnd-corridor_\w{8}-ppo-quick-seed0", corridor.out)
    assert load_settings(f"env=../{Path.cwd().name}/corridor.py").out.count("/") == 1
    minigrid = load_settings("env=MiniGrid-Empty-5x5-v0 protocol.stack=4")
    assert build_overrides(minigrid, [])[4:] == ["protocol.stack=4"]
    assert load_settings("env=corridor.py protocol.stack=2").protocol.observation_shape == (6, 7, 7)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train env=CartPole-v1", "observation space Box("),
        ("train env=ALE/MsPacmann-v5", "Did you mean ALE/MsPacman-v5"),
        ("train env=absent_module:Task-v0", "Cannot import absent_module"),
        ("train env=MiniGrid-Empty-5x5", "A Gymnasium id ends with its version"),
        ("train env=absent.py", "Cannot read env=absent.py"),
        ("train env=corridor.py backend=vcs", "backend=vcs does not support env=corridor.py"),
        ("train env=corridor.py paper=none bonus=x_position threads=1", "corridor.py has no RAM map"),
        ("train env=corridor.py paper=robustify", "env=corridor.py has none"),
        ("explore env=corridor.py", "only `repro train` and `repro eval` accept"),
    ],
)
def test_unsupported_combination_is_refused(run_cli_expecting_error, command, message):
    assert message in run_cli_expecting_error(command)
