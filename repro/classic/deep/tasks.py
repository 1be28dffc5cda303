"""The toy tasks: a chain, a gridworld and MountainCar."""

import numpy as np
from numpy.typing import NDArray

from repro.arrays import BoolArray, Float64Array, Int64Array
from repro.classic.deep.task_emulator import Task


class TabularTask(Task):
    """A deterministic task whose state is an index into the tables below."""

    successors: Int64Array  # [S, A]
    rewards: Int64Array  # [S, A]
    encodings: NDArray[np.uint8]  # [S, observation_size]
    initial_states: Int64Array
    terminal_mask: BoolArray  # [S]

    @property
    def states(self) -> Float64Array:
        return np.arange(len(self.successors), dtype=float)[:, None]

    def get_initial_states(self, uniform_samples: Float64Array) -> Float64Array:
        return self.states[self.initial_states[(uniform_samples * len(self.initial_states)).astype(int)]]

    def step(self, states: Float64Array, actions: Int64Array) -> tuple[Float64Array, Int64Array]:
        index = states[:, 0].astype(int), actions
        return self.successors[index][:, None].astype(float), self.rewards[index]

    def encode_states(self, states: Float64Array) -> NDArray[np.uint8]:
        return self.encodings[states[:, 0].astype(int)]

    def is_terminal(self, states: Float64Array) -> BoolArray:
        return self.terminal_mask[states[:, 0].astype(int)]


class Chain(TabularTask):
    """The chain of Osband et al. 2016. The horizon allows ten steps at the far end, so the best scaled return is 10."""

    LEFT, RIGHT = range(2)
    REWARD_SCALE = 0.001
    num_actions = 2

    def __init__(self, length: int) -> None:
        cells = np.arange(length)
        self.successors = (cells[:, None] + [-1, 1]).clip(0, length - 1)
        self.rewards = np.zeros_like(self.successors)
        self.rewards[0, self.LEFT], self.rewards[-1, self.RIGHT] = 1, 1000
        self.encodings, self.horizon = _encode_thermometer(cells), length + 8
        self.initial_states, self.terminal_mask = np.array([1]), np.zeros(length, bool)


class Grid(TabularTask):
    """A gridworld with a uniform initial cell and step reward -1. In `layout`, `#` is a wall and `G` is terminal."""

    MOVES = ((0, 0), (-1, 0), (0, 1), (0, -1), (1, 0))
    num_actions, horizon = len(MOVES), 200

    def __init__(self, layout: list[str]) -> None:
        symbols = np.array([list(row) for row in layout])
        self.cells = np.argwhere(symbols != "#")
        index = {(row, column): state for state, (row, column) in enumerate(self.cells)}
        self.successors = np.array(
            [[index.get(tuple(cell + move), state) for move in self.MOVES] for state, cell in enumerate(self.cells)]
        )
        self.rewards = np.full_like(self.successors, -1)
        self.encodings = np.hstack([_encode_thermometer(axis) for axis in self.cells.T])
        self.terminal_mask = symbols[symbols != "#"] == "G"
        self.initial_states = np.flatnonzero(~self.terminal_mask)


class MountainCar(Task):
    """Gymnasium's MountainCarContinuous, with 21 force levels and a reward of 1 only at the goal."""

    FORCES = np.linspace(-1, 1, 21)
    LOW, HIGH = np.array([-1.2, -0.07]), np.array([0.6, 0.07])
    num_actions, horizon = len(FORCES), 500

    def get_initial_states(self, uniform_samples: Float64Array) -> Float64Array:
        return np.stack([-0.6 + 0.2 * uniform_samples, np.zeros_like(uniform_samples)], 1)

    def step(self, states: Float64Array, actions: Int64Array) -> tuple[Float64Array, Int64Array]:
        (position, velocity), (min_position, min_velocity), (_, max_velocity) = states.T, self.LOW, self.HIGH
        velocity = (velocity + 0.0015 * self.FORCES[actions] - 0.0025 * np.cos(3 * position)).clip(
            min_velocity, max_velocity
        )
        position = position + velocity
        states = np.stack([np.maximum(position, min_position), velocity * (position > min_position)], 1)
        return states, 1 * self.is_terminal(states)

    def encode_states(self, states: Float64Array) -> NDArray[np.uint8]:
        return np.rint(255 * (states - self.LOW) / (self.HIGH - self.LOW)).astype(np.uint8)

    def is_terminal(self, states: Float64Array) -> BoolArray:
        return states[:, 0] >= 0.45


def _encode_thermometer(values: Int64Array) -> NDArray[np.uint8]:
    return np.uint8(255) * (values[:, None] >= np.arange(values.max() + 1))
