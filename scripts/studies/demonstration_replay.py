"""The released demonstration of a game, as input for a bonus."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from repro.bonuses.base import Transitions
from repro.demonstrations import demonstration
from repro.envs.protocol import Protocol, load_protocol
from repro.envs.replay import Episode
from repro.runs.rendering import replay_as_transitions


def replay_demonstration(game: str, protocol: Protocol, device: torch.device) -> Iterator[Transitions]:
    """Yield the demonstration as consecutive rollouts [T, 1] on `device`, with the image size of `protocol`."""
    (demo,) = demonstration.find_demonstrations(None, game)
    deterministic_protocol = replace(load_protocol("deterministic"), height=protocol.height, width=protocol.width)
    return replay_as_transitions(Episode(0, bytes(demo.actions), demo.score), game, deterministic_protocol, device)
