"""Deterministic replay of a recorded episode."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch

from repro.emulators.backends import make_emulator
from repro.emulators.games import DOOM, GYMNASIUM, MARIO, get_family, is_gymnasium
from repro.envs.env import Env
from repro.envs.protocol import Protocol
from repro.envs.step_result import StepResult

_SCREEN_SIZES = {MARIO: (224, 240), DOOM: (120, 160), GYMNASIUM: (210, 240)}


@dataclass(frozen=True)
class Episode:
    """A recorded episode. Emulators are deterministic, so `seed` and `actions` (one byte per step) determine it."""

    seed: int
    actions: bytes
    score: float


def make_viewing_protocol(protocol: Protocol, game: str) -> Protocol:
    """Return `protocol` with the same dynamics, but with full-size RGB screens of `game` as observations."""
    height, width = _SCREEN_SIZES.get(get_family(game), (210, 160))
    return replace(protocol, height=height, width=width, color=True, stack=1, cropped_rows=(0, 0))


def replay_episode(
    episode: Episode, game: str, protocol: Protocol, backend: str, render: bool = False
) -> Iterator[tuple[torch.Tensor, StepResult | None]]:
    """Yield (initial observation, None), then (next observation, step result) for each action of `episode`.

    With `render`, a Gymnasium environment's observations are replaced by the results of its `render`.
    """
    with make_emulator(game, 1, replace(protocol.image_spec, rendered=render), backend, threads=1) as emulator:
        env = Env(emulator, protocol)
        env.reset(torch.tensor([episode.seed]))
        yield env.observation[0].clone(), None
        for step_number, action in enumerate(torch.tensor(list(episode.actions))[:, None], 1):
            step = env.step(action)
            is_last = step_number == len(episode.actions)
            if is_gymnasium(game) and (step.any_ended != is_last or (is_last and step.score.item() != episode.score)):
                warnings.warn(
                    f"env={game} is not determined by the seed of `reset`, so a clip or video differs from the "
                    "recorded episode. Scores are unaffected.",
                    stacklevel=1,
                )
            yield (env.final_observation if step.ended else env.observation)[0].clone(), step
