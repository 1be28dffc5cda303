"""The released files, and the export of a run as a release."""

import json
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, TINY_RUN_OVERRIDES, read_progress, read_summary
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from repro import paths
from repro.config import load_explore_settings, load_train_settings
from repro.demonstrations import demonstration
from repro.emulators.backends import make_emulator
from repro.envs.env import Env
from repro.envs.rng import spawn_seeds
from repro.errors import SettingError
from repro.evaluation.agent import Agent
from repro.results import scoreboard
from repro.results.overrides import build_overrides
from repro.results.records import load_record
from repro.results.release import _list_evaluation_overrides, release_run
from repro.results.report.experiments import group_into_experiments
from repro.results.report.options import ReportOptions
from repro.runs.directory import find_default_checkpoint
from repro.runs.settings import ExploreSettings


def resolve_command(command):
    _, subcommand, *overrides = shlex.split(command)
    return {"train": load_train_settings, "explore": load_explore_settings}[subcommand]([*overrides, "out=unused"])


@pytest.mark.parametrize("name", paths.list_released_names("summary.json"))
def test_release_loads_and_its_command_resolves_to_its_settings(name):
    record = load_record(paths.RELEASED / name)
    assert record.settings.find_differences(resolve_command(record.summary["command"])) == {}
    demonstrations = [
        demonstration.load_demonstration(file) for file in record.path.glob(f"**/{demonstration.FILE_NAME}")
    ]
    assert {(len(item.scores), item.trained_frames) for item in record.evaluations} <= {(100, record.summary["frames"])}
    if name in paths.list_released_names("manifest.json"):
        agent = Agent(name)
        agent.load_bonus()
        assert agent.settings.find_differences(record.settings) == {}
        assert {(len(item.scores), item.trained_frames) for item in record.evaluations} == {(100, agent.frames)}
    elif isinstance(record.settings, ExploreSettings):
        assert [demo.env for demo in demonstrations] == [record.settings.env]
    else:
        assert not list(record.path.glob("*.safetensors"))


@pytest.mark.parametrize(
    "name",
    [
        "rnd-montezuma-small",
        pytest.param("rnd-montezuma", marks=pytest.mark.slow),
        pytest.param("robustify-first-room", marks=pytest.mark.slow),
    ],
)
def test_released_policy_repeats_the_first_episode_of_its_evaluation(name):
    agent, evaluation = Agent(name), load_record(paths.RELEASED / name).evaluations[0]
    num_envs = len(evaluation.scores)
    # The agent samples for every environment, as in the evaluation, but only the first is stepped.
    active_mask = torch.arange(num_envs) == 0
    with make_emulator(evaluation.game, 1, evaluation.protocol.image_spec, "stock", threads=1) as emulator:
        env = Env(emulator, evaluation.protocol)
        env.reset(spawn_seeds(0, 2 + num_envs)[2:3])
        while True:
            actions = agent.act(env.observation.expand(num_envs, -1, -1, -1), active_mask=active_mask)
            if (step := env.step(torch.from_numpy(actions[:1]))).ended:
                break
    assert int(step.score) in evaluation.scores


def test_release_includes_the_bonus_and_a_command_with_its_config_groups(run_cli, monkeypatch):
    monkeypatch.setattr(paths, "RELEASED", Path("checkpoints").resolve())
    run_cli("train paper=none bonus=icm seed=3", TINY_RUN_OVERRIDES, "frames=192 out=runs/a")
    with pytest.raises(SettingError, match="not a valid release name"):
        release_run(Path("runs/a"), "..")
    release_run(Path("runs/a"), "tiny", "other", ["episodes=2", "threads=1"])
    record = load_record(paths.RELEASED / "tiny")
    assert " bonus=icm " in record.summary["command"]
    assert record.summary["commit"] == (read_summary("runs/a")["commit"] or "other")
    assert record.summary["hardware"] == read_summary("runs/a")["hardware"]
    assert resolve_command(record.summary["command"]).find_differences(Agent("runs/a").settings) == {}
    torch.testing.assert_close(Agent("tiny").checkpoint.read("bonus"), Agent("runs/a").checkpoint.read("bonus"))
    assert (record.path / "map.png").exists()
    assert "](checkpoints/tiny) |" in scoreboard.format_scoreboard()
    released_entropy, entropy = (read_progress(path)[-1]["loss/entropy_nats"] for path in (record.path, "runs/a"))
    assert float(released_entropy) == round(float(entropy), 4) != float(entropy)

    runpy.run_path(str(ROOT / "scripts/released_curves.py"), run_name="__main__")
    events = EventAccumulator("runs/released/tiny").Reload().Scalars("score/episodes_count")
    np.testing.assert_array_equal([event.step for event in events], record.curves["frames"])


def test_release_includes_the_demonstrations_that_the_run_used(monkeypatch):
    monkeypatch.setattr(paths, "RELEASED", Path("checkpoints").resolve())
    run_directory = shutil.copytree(ROOT / "tests/stored/format-1-fast", Path("run"))
    with pytest.raises(SettingError, match="would omit the demonstrations"):
        release_run(run_directory, "student", curve_only=True)
    release_run(run_directory, "student", eval_overrides=["episodes=2", "threads=1"])
    record = load_record(paths.RELEASED / "student")
    assert {"recipe=fast", "demos=student"} <= set(record.summary["command"].split())
    assert (record.path / "demonstrations/0/demonstration.json").exists()
    evaluation = json.loads((record.path / "evaluation.json").read_bytes())
    added_keys = ("greedy", "episode_steps_mean", "episode_rooms_mean", "room_counts")
    assert [key for key in evaluation if key not in added_keys] == list(
        json.loads((ROOT / "checkpoints/rnd-venture/evaluation.json").read_bytes())
    )


def test_curve_only_release_omits_the_policy_and_replaces_no_demonstration(run_cli, monkeypatch):
    monkeypatch.setattr(paths, "RELEASED", Path("checkpoints").resolve())
    run_cli("train paper=rnd bonus=none", TINY_RUN_OVERRIDES, "frames=192 out=runs/a")
    release_run(Path("runs/a"), "rnd-venture", curve_only=True)
    assert load_record(paths.RELEASED / "rnd-venture").frames == read_summary("runs/a")["frames"]
    assert paths.list_released_names("manifest.json") == []
    assert "(training)" in scoreboard.format_scoreboard()

    shutil.copytree(ROOT / "checkpoints/go-explore-mario", paths.RELEASED / "demonstration")
    with pytest.raises(SettingError, match="which --curve-only would delete"):
        release_run(Path("runs/a"), "demonstration", curve_only=True)
    assert scoreboard.list_playable_names() == ["demonstration"]


def test_seeds_share_a_scoreboard_row_and_a_report_curve(run_cli, monkeypatch):
    monkeypatch.setattr(paths, "RELEASED", Path("checkpoints").resolve())
    for seed, name, frames in [(0, "tiny", 96), (1, "tiny-seed1", 96), (2, "tiny-seed2", 192)]:
        run_cli("train paper=none", TINY_RUN_OVERRIDES, f"seed={seed} frames={frames} out=run{seed}")
        release_run(Path(f"run{seed}"), name, eval_overrides=["episodes=2", "threads=1"], scores_only=seed > 0)
    records = [load_record(paths.RELEASED / name) for name in ("tiny", "tiny-seed1", "tiny-seed2")]
    assert [len(record.evaluations) for record in records] == [1, 1, 1]
    assert [file.parent.name for file in paths.RELEASED.glob("*/*.safetensors")] == ["tiny"]
    assert find_default_checkpoint() == "tiny"
    with pytest.raises(SettingError, match="which --scores-only would delete"):
        release_run(Path("run0"), "tiny", scores_only=True)

    pooled_row, longer_row = scoreboard.format_scoreboard().splitlines()[2:]
    assert "](checkpoints/tiny-seed1))" in pooled_row
    assert "](checkpoints/tiny-seed2) |" in longer_row
    (experiment,), _ = group_into_experiments(records, ReportOptions())
    assert experiment.runs == records


@pytest.mark.parametrize("overrides", ["recipe=small policy=cnn", "policy=bounded", "recipe=small bonus=none"])
def test_recipe_and_config_groups_are_inferred_without_stored_overrides(overrides):
    assert build_overrides(load_train_settings(overrides.split()))[4:] == overrides.split()


def test_release_takes_the_recipe_from_the_stored_overrides(run_cli, monkeypatch):
    monkeypatch.setattr(paths, "RELEASED", Path("checkpoints").resolve())
    run_cli("train paper=none recipe=maze", TINY_RUN_OVERRIDES, "frames=96 out=run")
    monkeypatch.delattr("repro.results.overrides._infer_groups")
    release_run(Path("run"), "tiny", curve_only=True)
    record = load_record(paths.RELEASED / "tiny")
    assert " recipe=maze " in record.summary["command"]
    assert record.settings.find_differences(resolve_command(record.summary["command"])) == {}


def test_overrides_restore_a_value_that_interpolation_would_change():
    settings = load_train_settings(
        ["paper=icm", "learner.optimizer.learning_rate=0.5", "bonus.optimizer.learning_rate=4.5e-4"]
    )
    assert build_overrides(settings, stored_overrides=[])[-2:] == [
        "learner.optimizer.learning_rate=0.5",
        "bonus.optimizer.learning_rate=0.00045",
    ]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("paper=rnd env=alien", [[], ["protocol=standard"]]),
        ("paper=icm", [[]]),
        ("paper=icm env=mario", [[], ["skip=2"]]),
    ],
)
def test_release_is_also_evaluated_under_the_standard_and_the_papers_protocols(overrides, expected):
    assert _list_evaluation_overrides(load_train_settings([*overrides.split(), "out=unused"])) == expected


def test_default_checkpoint_prefers_a_release_with_a_human_normalized_score(monkeypatch):
    monkeypatch.setattr(paths, "RELEASED", Path("checkpoints"))
    for name, score in {"a": None, "b": -0.5, "b-seed1": 0.5, "c": None}.items():
        (paths.RELEASED / name).mkdir(parents=True)
        if name != "b-seed1":  # which is released without weights
            (paths.RELEASED / name / "manifest.json").touch()
        (paths.RELEASED / name / "evaluation.json").write_text(json.dumps({"human_normalized_score": score}))
    assert find_default_checkpoint() == "b"
