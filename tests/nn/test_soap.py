"""The SOAP optimizer."""

import pytest
import torch

from repro.nn.accelerator import Accelerator
from repro.nn.optimizer import Optimizer, OptimizerSettings
from repro.nn.soap import BASIS_INTERVAL_STEPS, MAX_AXIS_SIZE

SHAPES = [(5,), (3, 7), (4, 2, 3, 3), (3, 2 * MAX_AXIS_SIZE), (2, MAX_AXIS_SIZE + 1), (MAX_AXIS_SIZE + 1, 2)]


def make_optimizer(name, weight, learning_rate=0.01, l2_weight=0.1):
    settings = OptimizerSettings(name, learning_rate, 1e-8, 0.95, None, l2_weight)
    return Optimizer({"weight": weight}, settings, Accelerator(torch.device("cpu")))


def sample_gradients(shape, step_count):
    return torch.randn(step_count, *shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("shape", SHAPES)
def test_steps_equal_adam_until_the_first_basis_update(shape):
    weights = {name: torch.ones(shape) for name in ("soap", "adam")}
    for name, weight in weights.items():
        optimizer = make_optimizer(name, weight)
        for gradient in sample_gradients(shape, BASIS_INTERVAL_STEPS):
            optimizer.step([gradient])
    torch.testing.assert_close(weights["soap"], weights["adam"])


@pytest.mark.parametrize("shape", SHAPES)
def test_restored_state_continues_identically_with_orthonormal_bases(shape):
    gradients, weight = sample_gradients(shape, 3 * BASIS_INTERVAL_STEPS), torch.ones(shape)
    optimizer = make_optimizer("soap", weight)
    for gradient in gradients[:40]:
        optimizer.step([gradient])
    restored = make_optimizer("soap", restored_weight := weight.clone())
    restored.load_state_dict(optimizer.state_dict())
    for gradient in gradients[40:]:
        optimizer.step([gradient])
        restored.step([gradient])
    assert torch.equal(restored_weight, weight)
    for key, basis in optimizer.state_dict().items():
        if "basis" in key:
            torch.testing.assert_close(basis.T @ basis, torch.eye(len(basis)), atol=1e-5, rtol=0)


def test_regression_on_correlated_inputs_converges_faster_than_with_adam():
    generator = torch.Generator().manual_seed(0)
    rotation = torch.linalg.qr(torch.randn(16, 16, generator=generator)).Q
    inputs = torch.randn(400, 32, 16, generator=generator) * torch.logspace(0, -1.5, 16) @ rotation
    target, errors = torch.randn(4, 16, generator=generator), {}
    for name in ("soap", "adam"):
        optimizer = make_optimizer(name, weight := torch.zeros(4, 16), learning_rate=0.03, l2_weight=0)
        for batch in inputs:
            optimizer.step([(weight - target) @ batch.T @ batch])
        errors[name] = (weight - target).norm()
    assert errors["soap"] < errors["adam"] / 4
