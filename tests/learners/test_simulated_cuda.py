"""The CUDA branches of every learner and bonus on a simulated device, and negative controls for the simulation."""

from dataclasses import replace
from itertools import cycle
from pathlib import Path

import pytest
import torch
from simulated_cuda import DEVICE, SimulatedCudaError, simulate_cuda
from support import (
    ROOT,
    TINY_ITERATION_FRAMES,
    TINY_RUN_OVERRIDES,
    make_maze_demonstration,
    read_progress,
    read_summary,
)

from repro import paths
from repro.config import load_train_settings
from repro.nn.accelerator import Accelerator
from repro.nn.cuda_graphs import CudaGraphFunction
from repro.runs.directory import find_checkpoint
from repro.runs.training import TrainingRunner

COMMON = f"{TINY_RUN_OVERRIDES} precision=float32 compile=false"
SMALL_POLICY = "policy.channels=[2,2,2] policy.trunk_width=8 policy.core_width=8"
MAZE = f"paper=none recipe=maze {SMALL_POLICY}"
PPO = "learner=ppo learner.epochs=1 learner.minibatches=2"
DQN = "learner=dqn learner.replay_steps=48 learner.batch_size=4 learner.steps_per_update=12"
ROBUSTIFY = f"paper=robustify demos=demo.json warmup_steps=0 {SMALL_POLICY} learner.epochs=1"
BONUSES = [name for name in paths.list_config_names("bonus") if name not in ("none", "own")]
LEARNERS = {"ppo": PPO, "a2c": "learner=a2c", "dqn": DQN}
CONFIGS = {
    **{
        f"{bonus}-{learner}": f"{MAZE} bonus={bonus} {LEARNERS[learner]}"
        for bonus, learner in zip(BONUSES, cycle(LEARNERS), strict=False)
    },
    "custom-ppo": f"{MAZE} bonus={ROOT / 'examples' / 'disagreement.py'} {PPO}",
    "gru-ppo": f"paper=none policy=gru {SMALL_POLICY} {PPO} learner.at_time_limit=bootstrap",
    "lstm-a2c": "paper=none policy=icm policy.channels=[2,2,2,2] policy.core_width=8 learner=a2c",
    "standardized-ppo": f"paper=none policy=curiosity {SMALL_POLICY} {PPO}",
    "robustify-backward": ROBUSTIFY,
    "robustify-fast": f"{ROBUSTIFY} recipe=fast learner.minibatches=2 fast.teacher_width=4 "
    "fast.practice.states_per_waypoint=1",
}


@pytest.fixture(autouse=True)
def shorten_graph_warm_up(monkeypatch):
    """Capture on the second call, so that three iterations include a replay with new inputs."""
    monkeypatch.setattr(CudaGraphFunction, "_WARM_UP_CALLS", 1)


@pytest.fixture
def simulated_cuda():
    with simulate_cuda() as device:
        yield device


def raise_epsilon(component):
    """Adam with a tiny epsilon turns rounding errors in a zero gradient into full steps."""
    if not hasattr(component, "optimizer"):
        return component
    return replace(component, optimizer=replace(component.optimizer, epsilon=max(component.optimizer.epsilon, 1e-4)))


def assert_checkpoints_close(actual, expected):
    """The tolerance scales with each tensor's largest value, as its rounding errors do. Integers must be equal."""
    assert actual.checksums.keys() == expected.checksums.keys()
    for component in expected.checksums:
        state = actual.read(component)
        for key, tensor in expected.read(component).items():
            inexact = tensor.is_floating_point() and tensor.numel()
            tolerance = 1e-5 + 1e-3 * float(tensor.abs().max()) if inexact else 0
            torch.testing.assert_close(
                {(component, key): state[key]}, {(component, key): tensor}, rtol=0, atol=tolerance
            )


def assert_resumed_cuda_run_matches_cpu(overrides):
    Path("demo.json").write_text(make_maze_demonstration().to_json())
    settings = load_train_settings(f"{COMMON} {overrides} frames={4 * TINY_ITERATION_FRAMES} out=actual".split())
    settings = replace(settings, learner=raise_epsilon(settings.learner), bonus=raise_epsilon(settings.bonus))
    TrainingRunner.execute(replace(settings, device="cpu", out="expected"))
    with simulate_cuda() as device:
        TrainingRunner.execute(replace(settings, frames=TINY_ITERATION_FRAMES))
        assert TrainingRunner.execute(settings)["device"] == "cuda:0"
    assert max(graph.replay_count for graph in device.graphs) > 1
    assert_checkpoints_close(find_checkpoint("actual"), find_checkpoint("expected"))
    actual_row, expected_row = read_progress("actual")[-1], read_progress("expected")[-1]
    for column in (column for column in expected_row if "optimizer/" in column):
        assert float(actual_row[column]) == pytest.approx(float(expected_row[column]), rel=1e-2)


@pytest.mark.parametrize("name", CONFIGS)
def test_resumed_cuda_run_matches_uninterrupted_cpu_run(name):
    assert_resumed_cuda_run_matches_cpu(CONFIGS[name])


def test_default_precision_trains_and_evaluates(run_cli, simulated_cuda):
    run_cli(
        "train", TINY_RUN_OVERRIDES, MAZE, PPO, f"bonus=rnd compile=false frames={3 * TINY_ITERATION_FRAMES} out=run"
    )
    assert (read_summary("run")["device"], read_summary("run")["precision"]) == ("cuda:0", "bfloat16")
    run_cli("eval checkpoint=run device=cuda episodes=2 threads=1 video=false")


def test_control_stale_graph_inputs_fail_the_comparison(monkeypatch):
    monkeypatch.setattr(torch, "_foreach_copy_", lambda destinations, sources: None)
    with pytest.raises(AssertionError, match=r"not (close|equal)"):
        assert_resumed_cuda_run_matches_cpu(f"{MAZE} {PPO}")


def test_control_policy_left_on_the_host_is_rejected(monkeypatch):
    monkeypatch.setattr(torch.nn.Module, "to", lambda module, *_: module)
    with pytest.raises(SimulatedCudaError, match="found cuda:0 and cpu"):
        assert_resumed_cuda_run_matches_cpu(f"{MAZE} {PPO}")


def test_placement_follows_views_and_transfers(simulated_cuda):
    host = torch.ones(3)
    on_device = host.to(DEVICE)
    for tensor in (on_device, on_device[1:], on_device * torch.tensor(2.0), torch.zeros(2, device=DEVICE)):
        assert (tensor.device, tensor.is_cuda, tensor.is_cpu) == (DEVICE, True, False)
    for tensor in (host, on_device.cpu(), host.copy_(on_device)):
        assert (tensor.device.type, tensor.is_cuda, tensor.is_cpu) == ("cpu", False, True)


@pytest.mark.parametrize(
    "operation",
    [
        lambda tensor: tensor + torch.ones(3),
        lambda tensor: torch.ones(3)[tensor.long()],
        lambda tensor: torch.zeros(()).add_(tensor.sum()),
        lambda tensor: tensor.numpy(),
        lambda tensor: tensor.normal_(generator=torch.Generator()),
    ],
    ids=["host_operand", "host_indexed", "host_accumulator", "numpy", "host_generator"],
)
def test_control_placement_violation_is_rejected(operation, simulated_cuda):
    with pytest.raises(SimulatedCudaError):
        operation(torch.ones(3, device=DEVICE))


@pytest.mark.parametrize(
    "function",
    [
        lambda tensor: tensor.sum().item(),
        lambda tensor: tensor.tolist(),
        lambda tensor: tensor.cpu(),
        lambda tensor: tensor[tensor > 0],
        lambda tensor: tensor.nonzero(),
        lambda tensor: tensor.new_tensor([1.0]),
        lambda tensor: tensor * torch.rand(()),
    ],
    ids=["item", "tolist", "cpu", "mask", "nonzero", "new_tensor", "host_scalar"],
)
def test_control_capture_violation_is_rejected(function, simulated_cuda):
    captured, tensor = Accelerator(DEVICE, cuda_graphs=True).capture_cuda_graph(function), torch.ones(3, device=DEVICE)
    captured(tensor)
    with pytest.raises(SimulatedCudaError, match="during graph capture"):
        captured(tensor)


def test_control_replay_ignores_python_state(simulated_cuda):
    total, scale = torch.zeros(1, device=DEVICE), 1.0
    captured = Accelerator(DEVICE, cuda_graphs=True).capture_cuda_graph(lambda tensor: total.add_(scale * tensor))
    for value in (1.0, 10.0):
        captured(torch.tensor([value], device=DEVICE))
    scale = 0.0
    captured(torch.tensor([100.0], device=DEVICE))
    assert total.item() == 111
