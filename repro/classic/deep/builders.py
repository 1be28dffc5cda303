"""Settings and trainer construction for the studies that use the shared learners."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import yaml
from numpy.random import Generator

from repro.bonuses.base import Bonus
from repro.classic.deep.task_emulator import Task, make_task_env
from repro.envs.step_result import StepResult
from repro.learners.dqn import DqnSettings, EpsilonGreedy
from repro.learners.learner import Learner
from repro.learners.policy import Policy
from repro.learners.rewards import Stream
from repro.learners.rollout import RolloutBuffer
from repro.learners.settings import OnPolicySettings
from repro.learners.trainer import Trainer, compose_trainer
from repro.nn.accelerator import Accelerator
from repro.nn.optimizer import OptimizerSettings
from repro.paths import CONFIGS
from repro.validation import validate

CPU = Accelerator(torch.device("cpu"))


def make_adam_settings(learning_rate: float) -> OptimizerSettings:
    """Return the settings of Adam with `learning_rate` and no gradient clipping."""
    return OptimizerSettings("adam", learning_rate, 1e-8, 0.999, None)


def make_dqn_settings(**overrides: Any) -> DqnSettings:
    """Return the default DQN settings with `overrides`, without reward clipping or a delay before training."""
    return validate(DqnSettings, _load_defaults("dqn") | {"policy_start_frames": 0} | overrides)


def make_ppo_settings(**overrides: Any) -> OnPolicySettings:
    """Return the default PPO settings with `overrides`, without reward clipping or an entropy bonus."""
    defaults = {"clip_range": 0.2, "entropy_weight": 0, "normalize_advantages": "rollout"}
    return validate(OnPolicySettings, _load_defaults("ppo") | defaults | overrides)


def make_stream(discount: float, extrinsic_weight: float = 1.0, intrinsic_weight: float = 0.0) -> Stream:
    """Return an episodic reward stream with `discount` that mixes extrinsic and intrinsic reward."""
    return Stream(extrinsic_weight, intrinsic_weight, discount, episodic=True, weight=1.0)


@contextmanager
def seed_torch(rng: Generator) -> Iterator[None]:
    """Seed torch's global generator, which initializes weights, from `rng`. Restore its state on exit."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        yield


def build_trainer(
    learner_class: type[Learner],
    settings: Any,
    reward_stream: Stream,
    network: Policy,
    task: Task,
    num_envs: int,
    bonus: Bonus | None = None,
) -> Trainer:
    """Return a CPU trainer of `network` on `num_envs` copies of `task`. Call it within `seed_torch`."""
    policy = EpsilonGreedy(network, settings.test_epsilon) if isinstance(settings, DqnSettings) else network
    seed, envs = int(torch.randint(2**62, ())), [make_task_env(task, num_envs)]
    rollout = RolloutBuffer(envs, policy, settings.rollout_steps, stream_count=1)
    return compose_trainer(envs, learner_class(settings, {"reward": reward_stream}, policy, rollout, CPU), seed, bonus)


def iterate_rollouts(trainer: Trainer, rollout_count: int) -> Iterator[StepResult]:
    """Train for `rollout_count` iterations, yielding each rollout's step results [T, N]."""
    for index in range(rollout_count):
        trajectories = trainer.run_iteration(index * trainer.frames_per_iteration).trajectories
        assert trajectories
        yield trajectories[0]


def _load_defaults(learner: str) -> dict[str, Any]:
    return yaml.safe_load((CONFIGS / "learner" / f"{learner}.yaml").read_bytes()) | {"clip_rewards": False}
