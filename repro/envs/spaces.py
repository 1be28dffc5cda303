"""The observation and action spaces from which networks and bonuses are constructed."""

from dataclasses import dataclass

from repro.envs.protocol import Protocol


@dataclass(frozen=True)
class Spaces:
    """The shapes (channels, height, width) of an observation and of one image, the action count and the game."""

    observation_shape: tuple[int, int, int]
    picture_shape: tuple[int, int, int]
    """The shape of one image. An observation concatenates images along the channel axis, with the newest last."""
    num_actions: int
    game: str

    @classmethod
    def from_protocol(cls, protocol: Protocol, num_actions: int, game: str) -> "Spaces":
        """Return the spaces of `game` under `protocol`."""
        return cls(protocol.observation_shape, protocol.image_spec.shape, num_actions, game)
