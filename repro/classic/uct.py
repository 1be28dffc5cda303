"""UCT (Kocsis and Szepesvari 2006) over emulator snapshots, as in Bellemare et al. 2013, "The Arcade Learning
Environment".

A simulation expands an untried action if the node has one, and otherwise selects the child that maximizes

    mean return + 0.1 * sqrt(ln parent visit count / visit count),

with rewards in units of the first nonzero reward. A uniformly random rollout to a fixed depth follows. The selected
action's subtree is reused for the next decision. The constants are those of ALE-Atari-Width, a later fork of that
paper's code, except that the fork discounts by 0.995 per frame.

An emulator with N environments runs N simulations in parallel. Visit counts are incremented on selection, so that the
next simulation takes another path, and returns are backpropagated after the batch. N = 1 is exactly sequential UCT.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from repro.arrays import Float64Array, Int64Array
from repro.emulators.base import IDLE, VectorEmulator, undo_score_rollover

EXPLORATION_WEIGHT, FRAMES_PER_ACTION = 0.1, 5
DISCOUNT = 0.999**FRAMES_PER_ACTION


@dataclass
class Node:
    """An action and its resulting state. `mean_return` includes the action's immediate `reward`."""

    action: int = IDLE
    snapshot: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))
    reward: int = 0
    is_leaf: bool = True
    """Whether the state is terminal or `action` has not been simulated yet."""
    visit_count: int = 0
    return_count: int = 0
    """Lags `visit_count` while a batch of simulations is in progress."""
    mean_return: float = 0.0
    children: list["Node"] = field(default_factory=list)


class Uct:
    """A planner for one episode from reset, with a search horizon of `depth` actions."""

    def __init__(self, emulator: VectorEmulator, depth: int, rng: Generator) -> None:
        self._emulator, self._depth, self._rng = emulator, depth, rng
        self.reward_unit, self.frames = 0.0, 0
        emulator.reset_all()
        self.root = Node(snapshot=emulator.snapshot(np.arange(1))[0], is_leaf=False)

    def plan_step(self, simulations: int) -> Node:
        """Run `simulations` simulations, make the child with the highest mean return the root, and return it."""
        batch_size = self._emulator.num_envs
        for completed_count in range(0, simulations, batch_size):
            self._simulate_paths([self._select_path() for _ in range(min(batch_size, simulations - completed_count))])
        self.root = max(self.root.children, key=lambda child: (child.mean_return, child.visit_count))
        return self.root

    def select_child(self, node: Node) -> Node:
        """Expand or select a child of `node`. Expansion order is random, which also breaks ties at random."""
        if len(node.children) < self._emulator.num_actions:
            untried_actions = set(range(self._emulator.num_actions)) - {child.action for child in node.children}
            node.children.append(Node(sorted(untried_actions)[self._rng.integers(len(untried_actions))]))
            return node.children[-1]
        weight = EXPLORATION_WEIGHT * (self.reward_unit or 1) * math.sqrt(math.log(node.visit_count))
        return max(node.children, key=lambda child: child.mean_return + weight / math.sqrt(child.visit_count))

    def _select_path(self) -> list[Node]:
        path = [self.root]
        while not path[-1].is_leaf and len(path) <= self._depth:
            path.append(self.select_child(path[-1]))
        for node in path:
            node.visit_count += 1
        return path

    def _simulate_paths(self, paths: list[list[Node]]) -> None:
        """In one environment per path, restore the leaf's parent, take the leaf's action and roll out at random."""
        emulator, env_indices = self._emulator, np.arange(len(paths))
        remaining_steps = np.array([self._depth + 2 - len(path) for path in paths])
        actions = self._rng.integers(emulator.num_actions, size=(remaining_steps.max(), len(paths)))
        actions[0] = [path[-1].action for path in paths]
        emulator.restore(env_indices, np.stack([path[-2].snapshot for path in paths]))
        rewards = np.zeros(actions.shape)
        for step, step_actions in enumerate(actions):
            active_mask = (step < remaining_steps) & ~emulator.buffers.game_over.numpy()[env_indices]
            rewards[step] = repeat_actions(emulator, np.where(active_mask, step_actions, IDLE))
            self.frames += FRAMES_PER_ACTION * int(active_mask.sum())
            if step == 0:
                for env_index, (path, snapshot) in enumerate(zip(paths, emulator.snapshot(env_indices), strict=True)):
                    leaf = path[-1]
                    leaf.snapshot, leaf.reward = snapshot.copy(), int(rewards[0, env_index])
                    leaf.is_leaf = bool(emulator.buffers.game_over[env_index])
        self._backpropagate_returns(paths, rewards)

    def _backpropagate_returns(self, paths: list[list[Node]], rewards: Float64Array) -> None:
        if not self.reward_unit and rewards.any():
            self.reward_unit = abs(rewards[rewards != 0][0])
        for path, value in zip(paths, DISCOUNT ** np.arange(len(rewards) - 1) @ rewards[1:], strict=True):
            for node in reversed(path):
                value = node.reward + DISCOUNT * value
                node.return_count += 1
                node.mean_return += (value - node.mean_return) / node.return_count


def repeat_actions(emulator: VectorEmulator, actions: Int64Array) -> Int64Array:
    """Repeat `actions` [n] for `FRAMES_PER_ACTION` frames in the first n environments. Return the rewards [n]."""
    emulator.step_subset(np.arange(len(actions)), actions[:, None].repeat(FRAMES_PER_ACTION, 1))
    return undo_score_rollover(emulator.buffers.raw_reward.numpy()[: len(actions)].astype(np.int64))
