"""The stable-baselines3 `VecEnv` adapter. `VecEnv` requires same-step autoreset."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, Self

import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import VecEnv, VecMonitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from repro.envs.gym_vector import GymVectorEnv, extract_env_info


def make_vec_env(name: str, num_envs: int = 1, clip_rewards: bool = True, **settings: Any) -> VecEnv:
    """Return a `VecEnv` with `num_envs` environments of the game `name`, which logs raw episode scores.

    With `clip_rewards`, the learner receives the sign of each reward. `settings` are those of `repro.make_env`.
    """
    settings = {"reward_clip": clip_rewards} | settings
    vector_env = GymVectorEnv(name, num_envs, autoreset_mode=AutoresetMode.SAME_STEP, legacy_info=False, **settings)
    return _VecScoreMonitor(GymVecEnvAdapter(vector_env))


class _VecScoreMonitor(VecMonitor):
    """Reports the raw score and the length of whole games, regardless of `reward_clip` and `episodic_life`."""

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = super().step_wait()
        for index in np.flatnonzero(dones):
            if "score" in infos[index]:
                infos[index]["episode"]["r"] = np.float32(infos[index]["score"])
            else:
                self.episode_lengths[index] = infos[index].pop("episode")["l"]
        return observations, rewards, dones, infos


class GymVecEnvAdapter(VecEnv):
    """Wraps `vector_env`. That is a single object, so attributes and method results are the same for every index."""

    def __init__(self, vector_env: GymVectorEnv) -> None:
        self.vector_env = vector_env
        super().__init__(vector_env.num_envs, vector_env.single_observation_space, vector_env.single_action_space)

    def __copy__(self) -> Self:
        return deepcopy(self)

    def reset(self) -> np.ndarray:
        # SB3 assigns consecutive seeds, with which runs seeded 0 and 1 would share streams. Use only the first.
        observations, infos = self.vector_env.reset(seed=self._seeds[0])
        self._reset_seeds()
        self.reset_infos = [extract_env_info(infos, index) for index in range(self.num_envs)]
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self.vector_env.send(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, all_infos = self.vector_env.recv()
        infos = [extract_env_info(all_infos, index) for index in range(self.num_envs)]
        for index, (info, is_timeout) in enumerate(zip(infos, (truncated & ~terminated).tolist(), strict=True)):
            info["TimeLimit.truncated"] = is_timeout
            if "final_obs" in info:
                info["terminal_observation"] = info.pop("final_obs")
                self.reset_infos[index] = {key: all_infos[key][index] for key in ("ram", "lives")}
        return observations, rewards.astype(np.float32), terminated | truncated, infos

    def close(self) -> None:
        self.vector_env.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.vector_env.render() or [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._repeat_per_index(getattr(self.vector_env, attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self.vector_env, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        return self._repeat_per_index(getattr(self.vector_env, method_name)(*args, **kwargs), indices)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return self._repeat_per_index(False, indices)

    def _repeat_per_index(self, value: Any, indices: VecEnvIndices) -> list[Any]:
        return [value for _ in self._get_indices(indices)]
