import numpy as np
import pytest

from repro.classic.deep.task_emulator import TaskEmulator
from repro.classic.deep.tasks import Chain, Grid
from repro.classic.uct import DISCOUNT, Node, Uct


def make_planner(task, batch=1, depth=4):
    return Uct(TaskEmulator(task, batch), depth, np.random.default_rng(0))


@pytest.mark.parametrize(("mean_return", "action"), [(0.10, 1), (0.11, 0)])
def test_child_selection_maximizes_upper_confidence_bound(mean_return, action):
    # The bonuses are 0.1 sqrt(ln 100 / 96) = 0.0219 and 0.1 sqrt(ln 100 / 4) = 0.1073.
    children = [Node(0, visit_count=96, mean_return=mean_return), Node(1, visit_count=4, mean_return=0.02)]
    assert make_planner(Chain(3)).select_child(Node(visit_count=100, children=children)).action == action


@pytest.mark.parametrize("batch", [1, 4])
def test_search_finds_distant_reward_and_reuses_subtree(batch):
    # Actions repeat for five frames, so the third RIGHT reaches the last state and is rewarded for two frames.
    chain = Chain(15)
    chain.rewards[0] = 0
    planner = make_planner(chain, batch, depth=3)
    selected_nodes = [planner.plan_step(40) for _ in range(4)]
    assert [(node.action, node.reward) for node in selected_nodes] == [(1, 0), (1, 0), (1, 2000), (1, 5000)]
    assert selected_nodes[1].visit_count > 40


def test_return_is_discounted_reward_up_to_search_depth():
    planner = make_planner(Grid(["."]), depth=3)
    assert planner.plan_step(12).mean_return == pytest.approx(-5 * (1 + DISCOUNT + DISCOUNT**2))
    assert planner.reward_unit == 5


def test_terminal_node_is_not_expanded():
    best = make_planner(Grid([".G"])).plan_step(30)
    assert (best.mean_return, best.is_leaf, best.children) == (-1, True, [])
