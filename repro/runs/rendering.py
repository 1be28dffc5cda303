"""Replays a recorded episode as RGB screens with an attention overlay, or as a bonus's input."""

from collections.abc import Iterator
from itertools import islice, repeat

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from repro.bonuses.base import Bonus, StepSignals, Transitions
from repro.envs.protocol import Protocol
from repro.envs.replay import Episode, make_viewing_protocol, replay_episode
from repro.envs.step_result import StepResult

_OVERLAY_COLOR, _MAX_OPACITY = np.array([255, 255, 0]), 0.55
_CHUNK_STEPS = 256


def render_episode(
    episode: Episode, game: str, protocol: Protocol, backend: str, bonus: Bonus | None = None, stride: int = 1
) -> Iterator[NDArray[np.uint8]]:
    """Yield the RGB screen [H, W, 3] after the first step of `episode`, and then after each `stride` steps.

    If `bonus` has an attention map, the screens show it as an overlay.
    """

    def replay_observations(replay_protocol: Protocol, render: bool = False) -> Iterator:
        replay = replay_episode(episode, game, replay_protocol, backend, render)
        return (observation for observation, _ in islice(replay, 1, None, stride))

    has_attention = bonus is not None and type(bonus).attention is not Bonus.attention
    screens, observations = (
        replay_observations(make_viewing_protocol(protocol, game), render=not has_attention),
        replay_observations(protocol) if has_attention else repeat(None),
    )
    for screen, observation in zip(screens, observations, strict=False):
        rgb = cv2.merge(list(screen.numpy()))
        if bonus is not None and observation is not None:
            attention = bonus.attention(observation[None].to(bonus.accelerator.device))[0].cpu().numpy()
            top, bottom = protocol.cropped_rows
            region = rgb[top : len(rgb) - bottom]
            opacity = cv2.resize(attention / attention.max(), region.shape[1::-1], interpolation=cv2.INTER_NEAREST)
            region[:] = region + _MAX_OPACITY * opacity[..., None] * (_OVERLAY_COLOR - region)
        yield np.asarray(rgb, np.uint8)


def replay_as_transitions(
    episode: Episode, game: str, protocol: Protocol, device: torch.device
) -> Iterator[Transitions]:
    """Yield `episode` as consecutive rollouts [T, 1] on `device`.

    The last observation is the terminal one, not the first of the next episode.
    """
    replay = replay_episode(episode, game, protocol, "auto")
    first_observation = next(replay)[0]
    timesteps: list[tuple[torch.Tensor, ...]] = []
    for actions in torch.tensor(list(episode.actions), device=device)[:, None].split(_CHUNK_STEPS):
        is_first_chunk, steps = not timesteps, list(islice(replay, len(actions)))
        chunk = [(observation, step.ram[0], step.score[0]) for observation, step in steps if step]
        # The replay has no RAM before the first step, so the first step's RAM is used instead.
        timesteps = [(first_observation, chunk[0][1], torch.tensor(0)) if is_first_chunk else timesteps[-1], *chunk]
        observations, ram, score = (torch.stack(column)[:, None] for column in zip(*timesteps, strict=True))
        results = StepResult.stack([step for _, step in steps if step], num_envs=1)
        episode_starts = (torch.arange(len(actions))[:, None] == 0) & is_first_chunk
        signals = StepSignals(episode_starts, results.reward, results.game_over, results.life_lost)
        observations, ended = observations.to(device), torch.zeros_like(actions, dtype=torch.bool)
        episode_ids = torch.full(score.shape, episode.seed)
        yield Transitions(observations, actions, ended, ram, score, episode_ids, signals, observations[:0, 0])
