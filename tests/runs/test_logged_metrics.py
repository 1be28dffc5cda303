"""Episode lengths, rooms per episode, optimizer and critic diagnostics, and TensorBoard's HParams."""

from dataclasses import fields, replace
from types import SimpleNamespace

import pytest
import torch
from small_runs import TRAIN_PPO
from support import read_progress
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams.hparams_plugin import HParamsPlugin
from werkzeug.test import Client

from repro.envs.step_result import StepResult
from repro.learners.on_policy import OnPolicyLearner
from repro.nn.accelerator import Accelerator
from repro.nn.optimizer import Optimizer, OptimizerSettings
from repro.runs.episode_statistics import EpisodeStatistics
from repro.runs.migrations.checkpoints import migrate_state

MONTEZUMA_ROOM_ADDRESS = 3


def add_steps(statistics, rooms, ended):
    """Update `statistics` with steps [T, N] of Montezuma's Revenge in `rooms`."""
    ended = torch.tensor(ended, dtype=torch.bool)
    ram = torch.zeros(*ended.shape, 128, dtype=torch.uint8)
    ram[..., MONTEZUMA_ROOM_ADDRESS] = torch.tensor(rooms)
    steps = StepResult(*[torch.zeros_like(ended)] * len(fields(StepResult)))
    statistics.update(replace(steps, game_over=ended, from_reset=torch.ones_like(ended), ram=ram), ended.long())


@pytest.mark.parametrize(("is_stored_without_rooms", "expected"), [(False, (8 / 3, 2)), (True, (3, 1))])
def test_episode_lengths_and_rooms_span_rollouts_and_checkpoints(is_stored_without_rooms, expected):
    statistics = EpisodeStatistics("montezuma", 2)
    add_steps(statistics, rooms=[[1, 1], [0, 2], [1, 1]], ended=[[0, 0], [0, 1], [0, 0]])
    state = statistics.state_dict()
    if is_stored_without_rooms:
        state = {key: value for key, value in state.items() if not key.endswith("_counts") and "episode" not in key}
    statistics = EpisodeStatistics("montezuma", 2)
    statistics.load_state_dict(migrate_state("tracker", state, format_version=2))
    add_steps(statistics, rooms=[[4, 1], [1, 1], [200, 1]], ended=[[1, 0], [0, 0], [1, 0]])  # 200 is off the map
    metrics = statistics.get_metrics()
    assert (metrics["episode_steps_mean"], metrics["episode_rooms_mean"], metrics["rooms"]) == (*expected, 4)


@pytest.mark.parametrize("max_gradient_norm", [None, 1.0])
@pytest.mark.parametrize("name", ["adam", "rmsprop"])
def test_gradient_norm_is_that_of_the_last_step_before_clipping(name, max_gradient_norm):
    parameters = {key: torch.ones(1, requires_grad=True) for key in "ab"}
    settings = OptimizerSettings(name, 0.1, 0.01, 0.75, max_gradient_norm, l2_weight=0.2)
    optimizer = Optimizer(parameters, settings, Accelerator.from_settings("cpu"))
    assert optimizer.compute_diagnostics() == {}
    optimizer.scale_learning_rate(0.5)
    for gradients in ([6.0, 8.0], [3.0, 4.0]):
        optimizer.step([torch.tensor([gradient]) for gradient in gradients])
    assert optimizer.compute_diagnostics() == {"optimizer/gradient_norm": 5, "optimizer/learning_rate": 0.05}


def test_explained_variance_is_per_stream_and_undefined_for_constant_targets():
    learner = object.__new__(OnPolicyLearner)
    learner.streams, learner.descent = dict.fromkeys("ab"), SimpleNamespace(compute_diagnostics=lambda: {"other": 0})
    learner.rollout = SimpleNamespace(
        returns=torch.tensor([[[0.0, 1]], [[4, 1]]]), values=torch.tensor([[[11.0, 0]], [[13, 5]], [[99, 99]]])
    )
    expected = {"other": 0, "value/a_explained_variance": 0.75, "value/b_explained_variance": None}
    assert learner.compute_diagnostics() == expected


def test_hparams_plugin_lists_each_run_once_with_its_settings_and_metrics(trained_run, run_cli):
    run_cli(TRAIN_PPO, "frames=96 seed=7 out=baseline")
    row = read_progress(trained_run)[-1]
    assert float(row["episode_steps_mean"]) == 10
    assert float(row["episode_rooms_mean"]) >= 1
    assert float(row["optimizer/gradient_norm"]) > 0
    assert float(row["value/intrinsic_explained_variance"]) <= 1
    multiplexer = EventMultiplexer().AddRunsFromDirectory(".").Reload()
    plugin = HParamsPlugin(TBContext(data_provider=MultiplexerDataProvider(multiplexer, ".")))
    request = {"allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 10}
    response = Client(plugin.get_plugin_apps()["/session_groups"]).post(json=request)
    groups = {group["name"]: group for group in response.json["sessionGroups"]}
    assert {name: len(group["sessions"]) for name, group in groups.items()} == {"run": 1, "baseline": 1}
    assert (groups["run"]["hparams"]["bonus.name"], groups["baseline"]["hparams"]["seed"]) == ("rnd", 7)
    metrics = {metric["name"]["tag"]: metric["value"] for metric in groups["run"]["metricValues"]}
    assert metrics["episode/length_mean_steps"] == 10
