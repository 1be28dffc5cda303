"""The compiled CPU loops agree with torch and NumPy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from numba.core.event import install_listener
from rollouts import CPU

from repro.learners.cores import unroll_gru, unroll_lstm
from repro.learners.cpu_gru import CpuGruSteps
from repro.learners.cpu_lstm import CpuLstmSteps
from repro.nn.elu import apply_elu
from repro.nn.intrinsics import multiply_wide_tile
from repro.nn.matmul import allocate_padded, multiply_matrices
from repro.nn.normalizers import RunningMoments
from repro.nn.optimizer import Optimizer, OptimizerSettings
from repro.nn.vector_math import compute_exp, compute_tanh
from repro.runs.compilation import CompilationTimer


@given(st.integers(1, 14), st.integers(1, 9), st.sampled_from([16, 32, 48]), st.booleans())
def test_multiply_gathers_and_scatters_rows(row_count, depth, width, add):
    rng = np.random.default_rng(row_count)
    left, output = rng.normal(size=(20, depth)).astype(np.float32), np.ones((20, width), np.float32)
    right = allocate_padded(depth, width)
    right[:] = rng.normal(size=right.shape)
    sources, destinations, expected = rng.integers(20, size=row_count), rng.permutation(20)[:row_count], output.copy()
    expected[destinations] = left[sources] @ right[:, :width] + add
    multiply_matrices(left, sources * depth, 1, right, output, destinations * width, add)
    np.testing.assert_allclose(output, expected, atol=1e-5)


def test_the_avx512_tile_is_correct_on_any_cpu():
    @njit
    def multiply_rows(left, left_offsets, right, output, output_offsets):
        addresses = left.ctypes.data, left_offsets.ctypes.data
        multiply_wide_tile(
            *addresses, 1, right.ctypes.data, 32, 3, output.ctypes.data, output_offsets.ctypes.data, 5, False
        )

    left, right = (
        np.arange(rows * columns, dtype=np.float32).reshape(rows, columns) for rows, columns in [(5, 3), (3, 32)]
    )
    output = np.zeros((6, 32), np.float32)
    multiply_rows(left, np.arange(5) * 3, right, output, np.arange(5) * 32)
    assert output.tolist() == [*(left @ right).tolist(), [0] * 32]


def test_exp_and_tanh_are_accurate_and_keep_nan():
    x = np.linspace(-80, 80, 2001, dtype=np.float32)
    np.testing.assert_allclose([compute_exp(value) for value in x], np.exp(x.astype(float)), rtol=2e-7)
    np.testing.assert_allclose([compute_tanh(value) for value in x], np.tanh(x.astype(float)), atol=2e-7, rtol=0)
    assert np.isnan(compute_exp(np.float32("nan")))


@given(st.integers(2, 9), st.integers(1, 8), st.sampled_from([16, 48]))
def test_the_compiled_gru_matches_its_loop(step_count, row_count, width):
    torch.manual_seed(step_count)
    shapes = (step_count, row_count, 3 * width), (3 * width, width), (row_count, width)
    inputs = [(torch.randn(shape) / 3).requires_grad_() for shape in shapes]
    episode_starts, direction = torch.rand(step_count, row_count) < 0.2, torch.randn(step_count, row_count, width)
    outputs = [function(*inputs, episode_starts) for function in (CpuGruSteps.apply, unroll_gru)]
    results = [(output, *torch.autograd.grad(output, inputs, direction)) for output in outputs]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


@given(st.integers(2, 9), st.integers(1, 8), st.sampled_from([16, 48]))
def test_the_compiled_lstm_matches_its_loop(step_count, row_count, width):
    torch.manual_seed(step_count)
    shapes = (step_count, row_count, 4 * width), (4 * width, width), (row_count, 2 * width)
    inputs = [(torch.randn(shape) / 3).requires_grad_() for shape in shapes]
    episode_starts = torch.rand(step_count, row_count) < 0.2
    directions = torch.randn(step_count, row_count, width), torch.randn(row_count, 2 * width)
    outputs = [function(*inputs, episode_starts) for function in (CpuLstmSteps.apply, unroll_lstm)]
    results = [(*output, *torch.autograd.grad(output, inputs, directions)) for output in outputs]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


@given(st.integers(1, 9), st.sampled_from([1e-3, 1.0, 100.0]), st.booleans())
def test_the_compiled_elu_matches_torch(channel_count, scale, is_channels_last):
    torch.manual_seed(channel_count)
    x, direction = scale * torch.randn(2, channel_count, 3, 5), torch.randn(2, channel_count, 3, 5)
    x = (x.contiguous(memory_format=torch.channels_last) if is_channels_last else x).requires_grad_()
    outputs = [function(x.clone()) for function in (apply_elu, torch.nn.functional.elu)]
    results = [(output, *torch.autograd.grad(output, x, direction)) for output in outputs]
    torch.testing.assert_close(*results, rtol=0, atol=1e-6)


@pytest.mark.parametrize("centered", [False, True])
@pytest.mark.parametrize("is_contiguous", [True, False])
def test_the_fused_rmsprop_matches_torch(centered, is_contiguous):
    torch.manual_seed(0)
    actual = torch.randn(7, 5) if is_contiguous else torch.randn(5, 7).T
    expected = actual.clone()
    settings = OptimizerSettings("centered_rmsprop" if centered else "rmsprop", 0.01, 1e-3, 0.9, None, 0.1)
    optimizer = Optimizer({"weight": actual}, settings, CPU)
    reference = torch.optim.RMSprop([expected], lr=0.01, alpha=0.9, eps=1e-3, weight_decay=0.1, centered=centered)
    for _ in range(20):
        expected.grad = torch.randn(7, 5)
        optimizer.step([expected.grad.clone()])
        reference.step()
    torch.testing.assert_close(actual, expected)
    expected_state = {f"weight/{name}": value for name, value in reference.state[expected].items()}
    torch.testing.assert_close(optimizer.state_dict(), expected_state)


def test_moments_of_bytes_match_those_of_floats():
    samples = torch.randint(256, (50, 2, 3, 5), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))[:, -1:]
    actual, expected = RunningMoments((1, 3, 5)), RunningMoments((1, 3, 5))
    actual.update(samples)
    expected.update(samples.float())
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())


def test_compilation_is_announced_once_and_timed(capsys):
    with install_listener("numba:compile", timer := CompilationTimer()):
        increment, decrement = njit(lambda x: x + 1), njit(lambda x: x - 1)
        assert decrement(increment(1)) == 1
        seconds = timer.total_seconds
        increment(2)
    assert timer.total_seconds == seconds > 0
    assert capsys.readouterr().err.count("Compiling the CPU kernels") == 1
