"""The one training loop: collect a rollout, compute intrinsic rewards, mix the rewards and update the networks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from repro.bonuses.base import Bonus, needs_final_observations, validate_bonus_shape
from repro.bonuses.optimizers import ExtraOptimizers
from repro.components import Component, Components, GeneratorState, Requirement
from repro.distributed import get_distributed_context
from repro.envs.env import Env
from repro.envs.step_result import StepResult
from repro.learners.collector import RolloutCollector
from repro.learners.learner import Learner
from repro.learners.phase_timer import PhaseTimer
from repro.learners.rewards import RewardMixer
from repro.nn.descent import Metrics
from repro.nn.normalizers import ObservationNormalizer
from repro.threads import start_task


@dataclass(frozen=True)
class Iteration:
    """The result of one rollout and update, for logging."""

    frames: int
    trajectories: tuple[StepResult, Tensor] | None
    """The step results and actions [T, N] of the policy, or None if it did not act."""
    metrics: dict[str, float]
    seconds: dict[str, float]
    """By phase."""


class Trainer:
    """Runs the training loop over its four components. All of their random numbers come from `generator`."""

    def __init__(
        self,
        collector: RolloutCollector,
        bonus: Bonus | None,
        reward_mixer: RewardMixer,
        learner: Learner,
        generator: torch.Generator,
    ) -> None:
        self.collector, self.bonus, self.reward_mixer, self.learner = collector, bonus, reward_mixer, learner
        self.generator, self.policy, self.rollout = generator, learner.policy, collector.rollout
        self.emulator = collector.envs[0].emulator
        self.frames_per_iteration = self.rollout.actions.numel() * self.rollout.protocol.skip
        self._curricula = [env.curriculum for env in collector.envs if env.curriculum]
        self._extra_optimizers = None if bonus is None else ExtraOptimizers(bonus)

    def run_iteration(self, frame_count: int) -> Iteration:
        """Collect one rollout and train on it. The run has taken `frame_count` frames."""
        learner, bonus, generator = self.learner, self.bonus, self.generator
        timer = PhaseTimer()
        learner.begin_iteration(frame_count, generator)
        steps = self.collector.collect(generator, timer)
        transitions, minibatches = self.rollout.transitions, learner.sample_minibatches(generator)

        metrics: Metrics = {}
        intrinsic_rewards = torch.zeros_like(self.rollout.advantages)
        wait_for_bonus_update: Callable[[], Metrics] = dict
        if bonus is not None:
            novelty = validate_bonus_shape(bonus.novelty(transitions), transitions)
            intrinsic_rewards = validate_bonus_shape(bonus.rewards(transitions, novelty), transitions)
            update_bonus = partial(bonus.learn, transitions, minibatches, generator)
            wait_for_bonus_update = start_task(update_bonus, self._can_overlap_updates(bonus))
            metrics["bonus/raw_per_step"] = novelty.mean()
            learner.accelerator.synchronize()
        timer.record_phase("bonus")

        rewards = self.reward_mixer.mix_rewards(steps.reward, intrinsic_rewards)
        policy_metrics = learner.update_policy(steps, rewards, minibatches, frame_count, generator)

        metrics = _prefix_losses(wait_for_bonus_update()) | metrics | _prefix_losses(policy_metrics)
        if bonus is not None:
            scaled = self.reward_mixer.scale_intrinsic_rewards(intrinsic_rewards)
            metrics |= {"bonus/reward_per_step": scaled.mean(), "bonus/reward_max_per_step": scaled.max()}
        scalars = dict(zip(metrics, torch.stack(list(metrics.values())).tolist() if metrics else [], strict=True))
        for curriculum in self._curricula:
            scalars |= curriculum.get_metrics()
        timer.record_phase("update")
        trajectories = steps, self.rollout.actions.to("cpu", copy=True)
        return Iteration(self.frames_per_iteration, trajectories, scalars, timer.seconds)

    def warm_up(self, env_count: int | None = None) -> None:
        """Update the observation statistics from one random rollout in the first `env_count` environments."""
        self.collector.collect(self.generator, PhaseTimer(), env_count or self.rollout.num_envs)
        transitions = self.rollout.transitions.select_envs(slice(env_count))
        for module in self.policy.modules():
            if isinstance(module, ObservationNormalizer):
                module.update(transitions.before)
        if self.bonus is not None:
            self.bonus.warm_up(transitions)

    def reset_envs(self) -> None:
        """Start a new episode in every environment."""
        self.collector.reset(torch.randint(-(2**63), 2**63 - 1, (self.rollout.num_envs,), generator=self.generator))
        self.learner.end_episodes()

    def compute_diagnostics(self) -> dict[str, float | None]:
        """Return the metrics that are computed once per logged row, from the last update."""
        return self.learner.compute_diagnostics()

    def get_metrics(self) -> dict[str, float]:
        """Return what the training method adds to the run's summary."""
        return {}

    def get_components(self) -> Components:
        """Return everything that has state, for a checkpoint."""
        owners = {
            "bonus": self.bonus,
            "bonus_optimizer": None if self.bonus is None else self.bonus.descent,
            "reward_scales": self.reward_mixer.normalizers or None,
            "generator": GeneratorState(self.generator),
        }
        components = self.learner.get_components()
        components |= {name: Component(owner) for name, owner in owners.items() if owner is not None}
        if self._extra_optimizers:
            components["bonus_extra_optimizers"] = Component(self._extra_optimizers, Requirement.OPTIONAL)
        if self.emulator.has_snapshots:
            components["games"] = Component(self.collector, Requirement.EPISODES)
        for curriculum in self._curricula:
            components |= curriculum.get_components()
        return components

    def _can_overlap_updates(self, bonus: Bonus) -> bool:
        """Concurrent updates fill each other's serial sections, but random draws and collectives need a fixed order."""
        is_single_process = get_distributed_context().world_size == 1
        return bonus.can_learn_concurrently and not self.learner.update_uses_generator and is_single_process


def compose_trainer(envs: Sequence[Env], learner: Learner, seed: int, bonus: Bonus | None = None) -> Trainer:
    """Return a `Trainer` with the collector and reward mixer that `learner` needs, and reset `envs` from `seed`."""
    settings, rollout, accelerator = learner.settings, learner.rollout, learner.accelerator
    bootstraps = settings.at_time_limit == "bootstrap"
    collector = RolloutCollector(
        envs,
        learner.forward_policy,
        rollout,
        accelerator,
        bootstraps,
        learner.needs_last_value,
        needs_final_observations(bonus),
    )
    reward_mixer = RewardMixer(learner.streams, settings.clip_rewards, rollout.num_envs, accelerator.device)
    trainer = Trainer(collector, bonus, reward_mixer, learner, torch.Generator().manual_seed(seed))
    trainer.reset_envs()
    return trainer


def _prefix_losses(metrics: Metrics) -> Metrics:
    return {name if "/" in name else f"loss/{name}": value for name, value in metrics.items()}
