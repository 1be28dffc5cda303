"""The small MDPs, each defined by a list of (state, action, next state, probability, reward) edges."""

from collections.abc import Sequence

import numpy as np

from repro.classic.tabular.mdp import Mdp

Edge = tuple[int, int, int, float, float]
ROBOT_STATE_NAMES = ("fallen", "standing", "moving")
FALLEN, STANDING, MOVING = range(3)
SLOW, FAST = LEFT, RIGHT = ADVANCE, RETURN = range(2)


def make_robot() -> Mdp:
    """Return a three-state MDP in which standing up has negative expected reward and staying down has reward 0."""
    edges: list[Edge] = [
        (FALLEN, SLOW, STANDING, 0.4, 1),
        (FALLEN, SLOW, FALLEN, 0.6, -1),
        (FALLEN, FAST, FALLEN, 1, 0),
    ]
    for state, fall_probability in ((STANDING, 0.4), (MOVING, 0.2)):
        edges += [
            (state, SLOW, MOVING, 1, 1),
            (state, FAST, MOVING, 1 - fall_probability, 2),
            (state, FAST, FALLEN, fall_probability, -1),
        ]
    return _build_mdp([FALLEN], edges)


def make_river_swim() -> Mdp:
    """Return RiverSwim (Strehl and Littman 2008): a small reward downstream and a large one upstream."""
    edges: list[Edge] = [(state, LEFT, max(state - 1, 0), 1, 0 if state else 5) for state in range(6)]
    edges += [(0, RIGHT, 0, 0.7, 0), (0, RIGHT, 1, 0.3, 0), (5, RIGHT, 5, 0.3, 10_000), (5, RIGHT, 4, 0.7, 0)]
    for offset, probability in ((1, 0.3), (0, 0.6), (-1, 0.1)):
        edges += [(state, RIGHT, state + offset, probability, 0) for state in range(1, 5)]
    return _build_mdp([1, 2], edges)


def make_six_arms() -> Mdp:
    """Return SixArms (Strehl and Littman 2008): the lower a room's entry probability, the higher its reward."""
    edges: list[Edge] = []
    for arm, (probability, reward) in enumerate(
        ((1, 50), (0.15, 133), (0.1, 300), (0.05, 800), (0.03, 1660), (0.01, 6000))
    ):
        room = arm + 1
        edges += [(0, arm, room, probability, 0), (0, arm, 0, 1 - probability, 0)]
        for action in range(6):
            is_self_loop = action != 4 if room == 1 else action == arm
            edges.append((room, action, room, 1, reward) if is_self_loop else (room, action, 0, 1, 0))
    return _build_mdp([0], edges)


def make_chain() -> Mdp:
    """Return Chain (Strens 2000), in which an action has the other action's effect with probability 0.2."""
    edges: list[Edge] = []
    for action, advance_probability in ((ADVANCE, 0.8), (RETURN, 0.2)):
        edges += [
            (state, action, min(state + 1, 4), advance_probability, 10 if state == 4 else 0) for state in range(5)
        ]
        edges += [(state, action, 0, 1 - advance_probability, 2) for state in range(5)]
    return _build_mdp([0], edges)


def _build_mdp(initial_states: Sequence[int], edges: Sequence[Edge]) -> Mdp:
    states, actions, next_states, probabilities, edge_rewards = map(np.array, zip(*edges, strict=True))
    num_states = states.max() + 1
    transitions, rewards = np.zeros((2, num_states, actions.max() + 1, num_states))
    transitions[states, actions, next_states], rewards[states, actions, next_states] = probabilities, edge_rewards
    return Mdp(np.bincount(initial_states, minlength=num_states) / len(initial_states), transitions, rewards)
