"""The stateful objects of a run. Each is saved as one file of a checkpoint."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor


class Requirement(Enum):
    """What a resumed run does if it cannot restore a component."""

    REQUIRED = auto()
    """It fails."""
    EPISODES = auto()
    """It restarts every episode. These components hold emulator snapshots, which only their own backend can load."""
    EPISODE_HISTORY = auto()
    """It proceeds without. These components describe the episodes in progress, and are restored only with those."""
    REPLAY = auto()
    """It refills the replay buffer, whose components are restored either all or not at all."""
    OPTIONAL = auto()
    """It proceeds without. Earlier releases did not save these components."""


class Component(NamedTuple):
    """An `owner` with `state_dict()` and `load_state_dict(state)` over a flat dict of tensors."""

    owner: Any
    requirement: Requirement = Requirement.REQUIRED
    version: int | None = None
    """For a large component, a number that changes whenever its state does, so that an unchanged file is reused."""


Components = dict[str, Component]
"""By the name of each component's checkpoint file."""


class ArrayState(ABC):
    """The owner of a component whose state is NumPy arrays of fixed shapes."""

    @abstractmethod
    def get_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the arrays, by their key in the checkpoint."""

    def state_dict(self) -> dict[str, Tensor]:
        """Return a view of each array."""
        return {name: torch.from_numpy(array) for name, array in self.get_arrays().items()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Copy `state` into the arrays, in place."""
        for name, array in self.get_arrays().items():
            array[:] = state[name].numpy()


class GeneratorState(NamedTuple):
    """Makes a torch `generator` the owner of a component."""

    generator: torch.Generator

    def state_dict(self) -> dict[str, Tensor]:
        return {"state": self.generator.get_state()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.generator.set_state(state["state"])
