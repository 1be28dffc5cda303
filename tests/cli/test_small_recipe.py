"""`recipe=small`."""

from pathlib import Path

import pytest
from support import ROOT, read_progress

from repro import paths
from repro.config import load_train_settings
from repro.errors import SettingError
from repro.results import published
from repro.results.records import load_record
from repro.runs.migrations.changed_defaults import reject_changed_defaults

BONUSES = [
    str(ROOT / "examples/disagreement.py") if name == "own" else name for name in paths.list_config_names("bonus")
]


def load_shared_settings(*overrides):
    run = load_train_settings(["recipe=small", "out=unused", *overrides])
    return run.protocol, run.policy, run.learner, run.streams["extrinsic"], run.num_envs, run.warmup_steps


@pytest.mark.parametrize("learner", ["ppo", "a2c"])
def test_every_bonus_has_the_same_protocol_policy_and_learner(learner):
    expected = load_shared_settings(f"learner={learner}")
    assert expected[0].observation_shape == (2, 60, 60)
    for bonus in BONUSES:
        assert load_shared_settings("paper=none", f"bonus={bonus}", f"learner={learner}") == expected
    for paper in ("icm", "curiosity", "coex", "pixelcnn"):
        assert load_shared_settings(f"paper={paper}", "env=mario", "bonus=icm", f"learner={learner}") == expected
    for paper in ("icm", "coex", "pixelcnn"):
        assert load_shared_settings(f"paper={paper}", f"learner={learner}") == expected


@pytest.mark.parametrize(
    ("paper", "overrides"),
    [("coex", "bonus.convolutions=[[16,8,5]] bonus.scene_threshold=0.06 bonus.background=shared"), ("pixelcnn", "")],
)
def test_run_with_the_previous_image_size_is_detected_and_the_upgrade_step_matches_it(paper, overrides):
    stored, command = (
        load_record(paths.RELEASED / f"{paper}-montezuma").settings,
        f"paper={paper} recipe=small budget=paper",
    )
    with pytest.raises(SettingError, match=r"protocol\.height=48"):
        reject_changed_defaults(load_train_settings(command.split()), [], stored, 1, Path("run"))
    upgrade = f"{command} protocol=standard protocol.height=48 protocol.width=48 protocol.stack=2 {overrides}"
    assert not load_train_settings(upgrade.split()).find_differences(stored)


def test_run_with_the_previous_rnd_predictor_is_detected_and_the_error_lists_its_overrides():
    stored, command = load_record(paths.RELEASED / "rnd-pitfall").settings, "env=pitfall recipe=small budget=paper"
    with pytest.raises(SettingError, match=r"bonus\.features=128") as error:
        reject_changed_defaults(load_train_settings(command.split()), [], stored, 1, Path("run"))
    upgrade = str(error.value).split("`")[1]
    assert not load_train_settings(f"{command} {upgrade}".split()).find_differences(stored)


@pytest.mark.slow
@pytest.mark.parametrize(("env", "learner"), [("montezuma", "ppo"), ("mario", "a2c")])
@pytest.mark.parametrize("bonus", BONUSES, ids=lambda bonus: bonus.rpartition("/")[2])
def test_every_bonus_trains_on_atari_and_mario(bonus, env, learner, run_cli):
    overrides = f"env={env} learner={learner} budget=smoke threads=1 num_envs=2 warmup_steps=32 frames=256 out=run"
    run_cli("train paper=none recipe=small", overrides, [f"bonus={bonus}"])
    assert float(read_progress("run")[-1].get("bonus/reward_max_per_step", 0)) <= 0.1 + 1e-6


@pytest.mark.parametrize(
    "overrides", ["paper=rnd", "paper=coex", "paper=pixelcnn", "paper=coex bonus=coex_oracle", "paper=icm"]
)
def test_small_recipe_trains_with_a_bonus(overrides, run_cli):
    run_cli(
        f"train {overrides} recipe=small env=maze budget=smoke threads=1 num_envs=4 warmup_steps=32 frames=512 out=run"
    )
    assert float(read_progress("run")[-1]["bonus/reward_max_per_step"]) > 0


@pytest.mark.parametrize("budget", ["quick", "paper"])
@pytest.mark.parametrize("paper", ["rnd", "coex", "pixelcnn"])
def test_paper_and_its_baseline_have_the_same_learner(paper, budget):
    runs = [
        load_train_settings(f"paper={paper} bonus={bonus} recipe=small budget={budget}".split())
        for bonus in (paper, "none")
    ]
    assert len({(run.learner, run.policy, run.num_envs, run.protocol.observation_shape) for run in runs}) == 1


@pytest.mark.parametrize(("bonus", "score"), [("coex", 11618), ("coex_oracle", 6600), ("none", 29)])
def test_small_recipe_is_compared_with_the_published_score_of_its_bonus(bonus, score):
    result, _ = published.find_closest_result(load_train_settings(["paper=coex", f"bonus={bonus}", "recipe=small"]))
    assert result["score"] == score


@pytest.mark.parametrize(
    ("override", "policy"), [("paper=coex", "bounded"), ("paper=curiosity", "curiosity"), ("policy=nature", "nature")]
)
def test_small_recipe_selects_its_policy_unless_overridden(override, policy):
    assert load_train_settings(["recipe=small", override]).policy.name == policy


@pytest.mark.parametrize("overrides", ["paper=robustify", "paper=pixelcnn learner=dqn"])
def test_small_recipe_rejects_unsupported_combinations(overrides, run_cli_expecting_error):
    assert "recipe=small requires one of" in run_cli_expecting_error(f"train recipe=small {overrides}")
