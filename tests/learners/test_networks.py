import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import TINY_RUN_OVERRIDES, build_test_trainer

from repro.config import load_train_settings
from repro.envs.spaces import Spaces
from repro.learners.cores import Gru
from repro.learners.phase_timer import PhaseTimer
from repro.nn.accelerator import Accelerator
from repro.nn.categorical import gather_log_probs, sample_actions
from repro.nn.descent import Descent
from repro.nn.layers import NatureCnn, space_to_depth
from repro.nn.optimizer import Optimizer, OptimizerSettings
from repro.runs.builders import make_policy

CPU = Accelerator(torch.device("cpu"))


@pytest.mark.parametrize(("name", "weights"), [("cnn", 1_223_156), ("gru", 1_227_444)])
def test_rnds_policies_have_the_official_sizes(name, weights):
    settings = load_train_settings([f"policy={name}"])
    policy = make_policy(settings, Spaces.from_protocol(settings.protocol, 18, settings.env), CPU)
    assert sum(weight.numel() for weight in policy.parameters()) == weights


@given(st.integers(1, 4), st.integers(44, 60), st.integers(44, 60))
def test_space_to_depth_preserves_the_convolution_outputs(channels, height, width):
    torch.manual_seed(0)
    network = NatureCnn((channels, height, width), (3, 4, 5), last_kernel=4)
    images = torch.randint(256, (2, channels, height, width), dtype=torch.uint8)
    baseline = images / 255
    for layer in network.layers:
        baseline = layer(baseline).relu()
    fast = network(space_to_depth(images).float(), input_scale=1 / 255)
    torch.testing.assert_close(fast, baseline.permute(0, 2, 3, 1).flatten(1), atol=1e-5, rtol=1e-4)


def test_bounded_policy_gradient_saturates_far_from_the_mean_image():
    def measure_gradient_growth(name):
        torch.manual_seed(0)
        settings = load_train_settings(["recipe=small", f"policy={name}"])
        policy = make_policy(settings, Spaces.from_protocol(settings.protocol, 18, settings.env), CPU)
        image = torch.randint(256, (1, 1, *settings.protocol.observation_shape), dtype=torch.uint8)
        norms = []
        for spread in (10.0, 0.1):
            policy.encoder.standardizer.spread.fill_(spread)
            _, values, _ = policy(image, torch.zeros(1, 0), torch.zeros(1, 1, dtype=torch.bool))
            gradients = torch.autograd.grad(values.square().sum(), policy.parameters(), materialize_grads=True)
            norms.append(torch.nn.utils.get_total_norm(gradients))
        return norms[1] / norms[0]

    assert measure_gradient_growth("bounded") < 2
    assert measure_gradient_growth("curiosity") == pytest.approx(100**2, rel=0.1)


def test_gru_applies_the_reset_gate_first_and_resets_at_episode_starts():
    torch.manual_seed(0)
    gru, x, hidden_state = Gru(3, 5), torch.randn(4, 2, 3), torch.randn(2, 5)
    episode_starts = torch.tensor([[0, 0], [0, 1], [0, 0], [1, 0]], dtype=torch.bool)
    outputs, _ = gru(x, hidden_state, episode_starts)
    for t in range(4):
        hidden_state = hidden_state * ~episode_starts[t, :, None]
        update_gate, reset_gate = gru.gates(torch.cat([hidden_state, x[t]], 1)).sigmoid().chunk(2, 1)
        hidden_state = (
            update_gate * hidden_state
            + (1 - update_gate) * gru.candidate(torch.cat([reset_gate * hidden_state, x[t]], 1)).tanh()
        )
        torch.testing.assert_close(outputs[t], hidden_state)


@pytest.mark.parametrize("policy", ["gru", "backward", "student"])
def test_training_log_probs_match_those_of_collection(policy):
    trainer = build_test_trainer(f"{TINY_RUN_OVERRIDES} policy={policy} precision=float32")
    for _ in range(2):
        trainer.collector.collect(trainer.generator, PhaseTimer())
    rollout = trainer.rollout
    assert rollout.episode_starts[1:-1].any()
    assert rollout.hidden_states[0].any()
    log_probs, values, _ = trainer.policy(
        rollout.observations[:-1], rollout.hidden_states[0], rollout.episode_starts[:-1]
    )
    torch.testing.assert_close(gather_log_probs(log_probs, rollout.actions), rollout.log_probs)
    torch.testing.assert_close(values, rollout.values[:-1])


def test_actions_are_sampled_by_their_probabilities():
    log_probs = torch.tensor([0.1, 0.0, 0.6, 0.3]).log().expand(1000, 4)
    assert sample_actions(log_probs, (torch.arange(1000) + 0.5) / 1000).bincount().tolist() == [100, 0, 600, 300]


@pytest.mark.parametrize(
    ("name", "l2_weight", "expected"),
    [
        ("rmsprop", 0.0, 2 - 0.1 * 3 / ((0.25 * 9) ** 0.5 + 0.5)),
        ("adam", 0.0, 2 - 0.1 * 3 / (3 + 0.5)),
        ("adam", 0.5, 2 - 0.1 * 4 / (4 + 0.5)),
    ],
)
def test_optimizer_step_matches_the_formula(name, l2_weight, expected):
    network = torch.nn.ParameterList([torch.tensor(2.0)])

    def loss(x):
        return (value := (network[0] * x).mean()), {"value": value}

    settings = OptimizerSettings(name, 0.1, 0.5, 0.75, None, l2_weight)
    Descent(network, loss, settings, CPU).run([(torch.tensor([1.0, 2.0, 6.0]),)], CPU.samples_per_pass // 2)
    assert network[0].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "make_reference"),
    [
        ("adam", lambda weights: torch.optim.Adam(weights, 0.05, (0.9, 0.75), 0.01, 0.2)),
        ("rmsprop", lambda weights: torch.optim.RMSprop(weights, 0.05, 0.75, 0.01, 0.2)),
        ("centered_rmsprop", lambda weights: torch.optim.RMSprop(weights, 0.05, 0.75, 0.01, 0.2, centered=True)),
    ],
)
def test_clipped_steps_match_torch_across_saves(name, make_reference):
    torch.manual_seed(0)
    actual = {"a": torch.randn(3, 2), "b": torch.randn(4)}
    expected, saved = [weight.clone() for weight in actual.values()], {}
    reference = make_reference(expected)
    for size in (0.1, 5, 0.2, 3):
        optimizer = Optimizer(actual, OptimizerSettings(name, 0.1, 0.01, 0.75, 1.0, 0.2), CPU)
        optimizer.load_state_dict(saved)
        optimizer.scale_learning_rate(0.5)
        for weight in expected:
            weight.grad = size * torch.randn_like(weight)
        optimizer.step([weight.grad.clone() for weight in expected])
        saved = optimizer.state_dict()
        torch.nn.utils.clip_grad_norm_(expected, 1.0)
        reference.step()
    torch.testing.assert_close(list(actual.values()), expected)


def test_rollouts_of_the_papers_size_take_under_600_megabytes():
    rollout = build_test_trainer("budget=paper policy=gru threads=1").rollout
    assert rollout.observations.shape == (129, 128, 4, 84, 84)
    assert rollout.observations.dtype == torch.uint8
    assert sum(tensor.nbytes for tensor in vars(rollout).values() if isinstance(tensor, torch.Tensor)) < 0.6e9
