"""The policy that `repro.load` returns."""

import re
import shlex

import numpy as np
import pytest
import torch
from support import ROOT, TINY_RUN_OVERRIDES

import repro
from repro import paths
from repro.cli import main
from repro.errors import SettingError
from repro.runs.directory import find_checkpoint

OBSERVATIONS = np.random.default_rng(0).integers(256, size=(7, 1, 44, 44), dtype=np.uint8)
QUICK_RELEASES = ("rnd-montezuma", "rnd-montezuma-small")
RELEASES = [
    pytest.param(name, marks=[] if name in QUICK_RELEASES else pytest.mark.slow)
    for name in paths.list_released_names("manifest.json")
]


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    assert main(["train", *TINY_RUN_OVERRIDES.split(), "policy=gru", "frames=96", f"out={directory}"]) == 0
    return directory


def test_agent_returns_one_action_per_observation_and_rejects_another_shape(run_directory):
    agent = repro.load(run_directory)
    assert agent(OBSERVATIONS).shape == (7,)
    with pytest.raises(SettingError, match=r"\('N', 1, 44, 44\)"):
        agent(np.zeros((7, 4, 84, 84), np.uint8))


@pytest.mark.parametrize("load_in_inference_mode", [False, True])
def test_actions_do_not_depend_on_inference_mode(run_directory, load_in_inference_mode):
    with torch.inference_mode(load_in_inference_mode):
        agent = repro.load(run_directory)
    reference_agent = repro.load(run_directory)
    for inference_mode in (True, False, True, False):
        with torch.inference_mode(inference_mode):
            actions = agent(OBSERVATIONS)
        np.testing.assert_array_equal(actions, reference_agent(OBSERVATIONS))


def test_greedy_agent_takes_the_most_probable_action(run_directory):
    agent = repro.load(run_directory, greedy=True)
    starts = torch.ones(1, 7, dtype=torch.bool)
    log_probs, *_ = agent.policy(torch.from_numpy(OBSERVATIONS)[None], agent.policy.make_initial_state(7), starts)
    for _ in range(3):
        assert agent(OBSERVATIONS, starts[0]).tolist() == log_probs[0].argmax(-1).tolist()


def test_environment_has_the_training_protocol_unless_it_is_overridden(run_directory):
    agent = repro.load(run_directory)
    env, standard = (
        agent.make_env(3),
        agent.make_env(name="maze_noise", protocol="standard", repeat_action_probability=0.5),
    )
    assert (env.num_envs, env.protocol) == (3, agent.settings.protocol)
    assert (standard.protocol.max_frames, standard.protocol.sticky) == (108_000, 0.5)
    assert agent(standard.reset(seed=0)[0]).shape == (1,)


@pytest.mark.parametrize("name", RELEASES)
def test_documented_snippet_runs_on_each_release(name):
    snippet = re.search(
        r"## From Python\n\n```python\n(.*?)```", (ROOT / "docs/runs.md").read_text("utf-8"), re.DOTALL
    )[1]
    exec(re.sub(r'repro\.load\("[\w-]+"\)', f"repro.load({name!r})", snippet), namespace := {})
    assert namespace["env"].protocol == namespace["policy"].settings.protocol


@pytest.mark.parametrize("name", RELEASES)
def test_init_names_the_settings_with_which_a_release_fits(name, run_cli, run_cli_expecting_error):
    command = (
        f"train init={name} paper=rnd env=maze budget=smoke threads=1 num_envs=4 warmup_steps=0 frames=1 out=run "
        "learner.rollout_steps=2 learner.policy_start_frames=1000 deduplicate=false"
    )
    overrides = shlex.split(run_cli_expecting_error(command).splitlines()[-1])
    output = run_cli(command, " ".join(overrides))
    source = find_checkpoint(name)
    has_other_bonus = source.has_component("bonus") and source.metadata["settings"]["bonus"]["name"] != "rnd"
    assert ("bonus starts untrained" in output) == has_other_bonus
    actual = find_checkpoint("run").read("policy")
    assert all(
        torch.equal(actual[key], value.float())
        for key, value in source.read("policy").items()
        if "weight" in key and "values" not in key
    )
