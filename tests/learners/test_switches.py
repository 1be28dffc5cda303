"""Compilation, precision, threads, groups and devices change the speed, not the result."""

import pytest
import torch
from support import TINY_RUN_OVERRIDES, build_test_trainer, make_maze_demonstration
from torch.nn.utils import parameters_to_vector

from repro import paths
from repro.learners.cores import Gru

PLAIN = (
    f"{TINY_RUN_OVERRIDES} device=cpu precision=float32 compile=false cuda_graphs=false "
    "learner.optimizer.epsilon=1e-4 bonus.optimizer.epsilon=1e-4"
)


def train_briefly(overrides, iterations=2):
    trainer = build_test_trainer(overrides)
    before = parameters_to_vector([*trainer.policy.parameters(), *trainer.bonus.parameters()]).detach().clone()
    trainer.warm_up()
    metrics = [trainer.run_iteration(0).metrics for _ in range(iterations)]
    after = parameters_to_vector([*trainer.policy.parameters(), *trainer.bonus.parameters()]).detach()
    return trainer.rollout.actions.cpu(), metrics[-1], (after - before).cpu()


def assert_same_training(overrides, iterations=2, common="", tolerance=0.01):
    (actions, metrics, change), expected = (
        train_briefly(f"{PLAIN} {common} {extra}", iterations) for extra in (overrides, "")
    )
    assert torch.equal(actions, expected[0])
    assert metrics == pytest.approx(expected[1], rel=tolerance, abs=1e-4)
    assert (change - expected[2]).norm() < tolerance * expected[2].norm()


@pytest.mark.slow
def test_compiled_and_eager_agree():
    with torch._dynamo.error_on_graph_break(True):
        assert_same_training("compile=true")


@pytest.mark.parametrize("overrides", ["threads=2", "groups=2", "groups=3"])
def test_threads_and_groups_agree(overrides):
    assert_same_training(overrides, common="policy=gru")


def test_bfloat16_trunks_stay_close_and_heads_stay_float32():
    exact, rounded = (build_test_trainer(f"{PLAIN} precision={precision}") for precision in ("float32", "bfloat16"))
    exact.warm_up()
    rounded.bonus.load_state_dict(exact.bonus.state_dict())
    rollout = exact.rollout
    for actual, expected in zip(
        *(
            net.policy(rollout.observations, rollout.hidden_states[0], rollout.episode_starts)
            for net in (rounded, exact)
        ),
        strict=True,
    ):
        assert actual.dtype == torch.float32
        torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(*(net.bonus.novelty(rollout.transitions) for net in (rounded, exact)), rtol=0.03, atol=0)


@pytest.mark.cuda
@pytest.mark.parametrize("common", ["", "policy=gru", "learner=a2c", "bonus=dynamics"])
@pytest.mark.parametrize("overrides", ["", "cuda_graphs=true", "cuda_graphs=true compile=true"])
def test_cuda_agrees_with_the_cpu(overrides, common):
    assert_same_training(f"device=cuda {overrides}", iterations=6, common=common, tolerance=0.05)


@pytest.mark.cuda
@pytest.mark.parametrize(("steps", "sequences", "width"), [(1, 64, 256), (128, 32, 256), (9, 3, 32)])
def test_fused_gru_matches_the_unrolled_gru(steps, sequences, width):
    torch.manual_seed(0)
    core = Gru(8, width).cuda()
    x, hidden_state = (
        torch.randn(*shape).cuda().requires_grad_() for shape in [(steps, sequences, 8), (sequences, width)]
    )
    episode_starts, direction = torch.rand(steps, sequences).cuda() < 0.05, torch.randn(steps, sequences, width).cuda()

    def outputs_and_gradients():
        outputs, _ = core(x, hidden_state, episode_starts)
        return outputs, *torch.autograd.grad(outputs, [x, hidden_state, *core.parameters()], direction)

    expected = outputs_and_gradients()
    core.use_fused_kernels()
    torch.testing.assert_close(outputs_and_gradients(), expected, atol=1e-3, rtol=1e-4)


@pytest.mark.cuda
@pytest.mark.parametrize("bonus", sorted(set(paths.list_config_names("bonus")) - {"own", "x_position"}))
def test_every_bonus_runs_in_cuda_graphs(bonus):
    trainer = build_test_trainer(
        f"paper=none recipe=grid env=montezuma bonus={bonus} num_envs=4 learner.rollout_steps=8 learner.minibatches=1 "
        "device=cuda compile=false"
    )
    trainer.warm_up()
    for _ in range(6):
        assert torch.tensor(list(trainer.run_iteration(0).metrics.values())).isfinite().all()


@pytest.mark.cuda
@pytest.mark.parametrize("recipe", ["paper", "fast"])
def test_robustification_runs_on_cuda(recipe):
    trainer = build_test_trainer(
        f"paper=robustify recipe={recipe} {TINY_RUN_OVERRIDES} warmup_steps=0 device=cuda learner.minibatches=1",
        [make_maze_demonstration()],
    )
    for _ in range(6):
        assert torch.tensor(list(trainer.run_iteration(0).metrics.values())).isfinite().all()
