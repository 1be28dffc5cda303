"""Registers Crafter (Hafner 2021) with Gymnasium under its own ids. The package implements only the old Gym API."""

from typing import Any

import crafter
import gymnasium
import numpy as np

from repro.arrays import Uint8Array


class CrafterEnv(gymnasium.Env):
    """Death terminates an episode, and Crafter's limit of 10,000 steps truncates it. `reward=False` zeroes rewards.

    It has no render mode, because Crafter's `render` draws from the world's random number generator.
    """

    def __init__(self, reward: bool) -> None:
        self._has_reward = reward
        self.observation_space = gymnasium.spaces.Box(0, 255, (64, 64, 3), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(len(crafter.constants.actions))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Uint8Array, dict]:
        super().reset(seed=seed)
        # Crafter takes a seed only in its constructor.
        self._env = crafter.Env(reward=self._has_reward, seed=int(self.np_random.integers(2**31 - 1)))
        return self._env.reset(), {}

    def step(self, action: int) -> tuple[Uint8Array, float, bool, bool, dict]:
        observation, reward, done, info = self._env.step(action)
        terminated = info["discount"] == 0
        return observation, reward, terminated, done and not terminated, info


gymnasium.register("CrafterReward-v1", f"{__name__}:CrafterEnv", kwargs={"reward": True})
gymnasium.register("CrafterNoReward-v1", f"{__name__}:CrafterEnv", kwargs={"reward": False})
