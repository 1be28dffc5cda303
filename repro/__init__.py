"""Reproductions of the hard-exploration papers.

Imports are lazy, so that the command line and the emulator workers start without torch.
"""

from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any

from repro.envs.gym_registry import register_gym_ids

if TYPE_CHECKING:
    from repro.envs.gym_vector import GymVectorEnv
    from repro.evaluation.agent import Agent

__all__ = ["load", "make_env"]

_LAZY_EXPORTS = {
    "bonuses.base": ("Bonus", "Transitions"),
    "bonuses.counting": ("Counts", "digest", "hash_images"),
    "bonuses.episodic": ("EpisodicCounts", "EpisodicMemory"),
    "config.bonuses": ("make_bonus",),
    "nn.descent": ("Descent",),
    "nn.normalizers": ("RunningMoments",),
    "nn.optimizer": ("OptimizerSettings",),
}
"""The public names for writing a custom bonus, by module."""

register_gym_ids()


def __getattr__(name: str) -> Any:
    for module, names in _LAZY_EXPORTS.items():
        if name in names:
            return getattr(import_module(f"repro.{module}"), name)
    raise AttributeError(f"module 'repro' has no attribute '{name}'")


def make_env(
    name: str, num_envs: int = 1, backend: str = "auto", protocol: str | None = None, **settings: Any
) -> "GymVectorEnv":
    """Return a Gymnasium `VectorEnv` with `num_envs` environments of the game or Atari id `name`.

    `protocol` defaults to `standard`, or to the preprocessing that an id such as `Breakout-v5` implies. `settings`
    override its fields, such as `sticky=0.1`, or set `threads`, `seed`, `render_mode`, `autoreset_mode` or EnvPool's
    options, such as `episodic_life` and `reward_clip`. See docs/drop-in.md.
    """
    from repro.envs.gym_vector import GymVectorEnv

    return GymVectorEnv(name, num_envs, backend, protocol, **settings)


def load(name_or_path: str | PathLike[str], device: str = "cpu", seed: int = 0, greedy: bool = False) -> "Agent":
    """Load the policy of a run directory, a checkpoint directory or a released name onto `device`.

    `seed` seeds its action sampling. With `greedy`, it takes the most probable action instead.
    """
    from repro.evaluation.agent import Agent

    return Agent(name_or_path, device, seed, greedy)
