"""The deduplicated paths compute the dense paths' functions and gradients, and are chosen from the data."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rollouts import SPACES, build_bonus, make_full_minibatch, make_transitions
from support import assert_same_state, build_test_trainer
from torch.nn import functional
from torch.nn.utils import parameters_to_vector

from repro.nn.deduplication import hashing, layers
from repro.nn.deduplication.index import LayerShape, build_index
from repro.nn.deduplication.layers import apply_layers, gather_rows
from repro.nn.layers import NatureCnn

NATURE_SHAPES = [LayerShape((8, 8), 4, 32), LayerShape((4, 4), 2, 64), LayerShape((3, 3), 1, 64)]


def generate_screens(seed, batch_shape, image_shape):
    """Return uint8 images of one striped background, each with a small random sprite in every channel."""
    rng = np.random.default_rng(seed)
    channels, height, width = image_shape
    background = np.repeat(rng.integers(3, size=(height, 1)) * 100, width, 1).astype(np.uint8)
    images = np.tile(background, (*batch_shape, channels, 1, 1))
    for plane in images.reshape(-1, height, width):
        y, x = rng.integers(height), rng.integers(width)
        plane[y : y + 2, x : x + 2] = rng.integers(256)
    return torch.from_numpy(images)


@pytest.fixture
def kernel_calls(monkeypatch):
    """A list that gains an element whenever a layer runs on the deduplicated path."""
    calls, run_forward = [], layers.run_forward
    monkeypatch.setattr(layers, "run_forward", lambda *arguments: calls.append(1) or run_forward(*arguments))
    return calls


@given(
    seed=st.integers(0, 999),
    image_shape=st.tuples(st.integers(1, 3), st.integers(30, 41), st.integers(30, 41)),
    first=st.tuples(st.integers(1, 8), st.integers(1, 5), st.integers(1, 40)),
    second=st.tuples(st.integers(1, 4), st.integers(1, 2), st.integers(1, 70)),
    out_features=st.sampled_from([5, 32, 96]),
    by_position=st.booleans(),
    time_major=st.booleans(),
)
def test_outputs_and_gradients_match_torch(seed, image_shape, first, second, out_features, by_position, time_major):
    torch.manual_seed(seed)
    images = generate_screens(seed, (3, 2), (4, *image_shape[1:]))[:, :, -image_shape[0] :]
    mean, std = (50 * torch.rand(image_shape), 10 + 50 * torch.rand(image_shape)) if by_position else (3, 40)
    x, parameters, shapes = ((images.double() - mean) / std).clamp(-4, 4).flatten(0, 1), [], []
    for kernel, stride, width in (first, second):
        convolution = torch.nn.Conv2d(x.shape[1], width, kernel, stride)
        x = functional.leaky_relu(
            functional.conv2d(x, convolution.weight.double(), convolution.bias.double(), stride), 0.2
        )
        parameters += convolution.parameters()
        shapes.append(LayerShape((kernel, kernel), stride, width))
    linear = torch.nn.Linear(x[0].numel(), out_features)
    parameters += linear.parameters()
    expected = functional.linear(x.permute(0, 2, 3, 1).flatten(1), linear.weight.double(), linear.bias.double())

    index = build_index(images, [*shapes, LayerShape(tuple(x.shape[2:]), 1, out_features)], 2, by_position, time_major)
    table = apply_layers(index, index.normalize_patches(mean, std, 4), parameters, [0.2, 0.2, 1])
    actual = gather_rows(table, index.output_ids).view(6, -1)

    direction = torch.randn_like(actual)
    results = [(y, *torch.autograd.grad((y * direction).sum(), parameters)) for y in (actual, expected.float())]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@given(st.integers(0, 999), st.integers(1, 8), st.integers(1, 5), st.integers(8, 21))
def test_patches_share_an_id_exactly_when_their_pixels_are_equal(seed, kernel, stride, width):
    images = generate_screens(seed, (5,), (2, 13, width))
    starts = np.arange(5) * images[0].numel()
    ids, keys = hashing.enumerate_patches(images.numpy().ravel(), starts, (2, 13, width), kernel, stride, False, 1.0)
    patches = images.unfold(2, kernel, stride).unfold(3, kernel, stride).permute(0, 2, 3, 1, 4, 5).flatten(0, 3)
    stored = keys.view(np.uint8).reshape(len(keys), -1, 8)[:, :kernel, :kernel]
    assert np.array_equal(stored[ids.ravel()], patches)
    assert len(keys) == sum(len(patches[channel::2].unique(dim=0)) for channel in range(2))


def test_keys_in_one_hash_slot_are_compared_by_content():
    keys = np.array([[1, 2], [1, 3], [2, 2], [1, 3]])
    ids = []
    for candidate in (2, 3):
        # Whichever slot is probed first, all but one hold other keys, and that one is probed last or matches.
        slots = np.array([0] * 1023 + [-1 if candidate == 2 else 1], np.int32)
        ids.append(hashing.intern_key(keys, slots, candidate))
    assert ids == [2, 1]


def test_noise_is_rejected_after_a_few_images_and_screens_are_not():
    noise = torch.randint(256, (4096, 1, 84, 84), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    assert build_index(noise, NATURE_SHAPES, 0.7, False) is None
    ids, keys = hashing.enumerate_patches(noise.numpy().ravel(), np.arange(4096) * 84**2, (1, 84, 84), 8, 4, False, 0.7)
    assert (len(keys), len(ids)) == (0, 0)
    assert build_index(generate_screens(0, (64,), (1, 84, 84)), NATURE_SHAPES, 0.7, False)


def test_stacks_of_noise_are_rejected_although_each_image_recurs_in_other_channels():
    noise = torch.randint(256, (67, 84, 84), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    stacks = noise.unfold(0, 4, 1).movedim(-1, 1).contiguous()
    starts = np.arange(64) * stacks[0].numel()
    assert not len(hashing.enumerate_patches(stacks.numpy().ravel(), starts, (4, 84, 84), 8, 4, False, 0.35)[1])


def test_no_leaf_is_passed_to_the_autograd_function_because_two_threads_could_deadlock():
    layer, images = torch.nn.Conv2d(1, 32, 8, 4), generate_screens(0, (4,), (1, 44, 44))
    index = build_index(images, NATURE_SHAPES[:1], 1, False)
    table = apply_layers(index, index.normalize_patches(0, 255), list(layer.parameters()), [0])
    assert [node.name() for node, _ in table.grad_fn.next_functions] == ["ViewBackward0"] * 2


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_tracing_uses_the_dense_path():
    convolutions, images = NatureCnn((1, 84, 84), (32, 64, 64), 3), generate_screens(0, (4,), (1, 84, 84))
    traced = torch.jit.trace(lambda x: x + int(convolutions.can_deduplicate(x)), images, check_trace=False)
    assert torch.equal(traced(images), images)


def test_compilation_uses_the_dense_path(monkeypatch):
    convolutions, images = NatureCnn((1, 84, 84), (32, 64, 64), 3), generate_screens(0, (16,), (1, 84, 84))
    assert convolutions.index_windows(images, 8, torch.float32, False)
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    assert convolutions.index_windows(images, 8, torch.float32, False) is None


@pytest.mark.parametrize("name", ["rnd", "dynamics", "random_features", "inverse_features", "coex"])
def test_bonuses_score_and_learn_as_on_the_dense_path(name, kernel_calls):
    transitions = make_transitions(
        generate_screens(0, (10, 3), SPACES.observation_shape), torch.arange(27).view(9, 3) % 5
    )
    results = []
    for deduplicate in (False, True):
        bonus = build_bonus(f"bonus={name} deduplicate={deduplicate} bonus.optimizer.epsilon=1e-3")
        bonus.warm_up(transitions)
        before, novelty = parameters_to_vector(bonus.parameters()).detach(), bonus.novelty(transitions)
        metrics = bonus.learn(transitions, [make_full_minibatch(transitions)] * 2, torch.Generator().manual_seed(0))
        results.append((novelty, metrics, parameters_to_vector(bonus.parameters()).detach() - before))
        assert bool(kernel_calls) == deduplicate
    torch.testing.assert_close(results[0][:2], results[1][:2], rtol=1e-3, atol=1e-6)
    assert (results[0][2] - results[1][2]).norm() < 0.01 * results[0][2].norm()


@pytest.mark.parametrize(
    "overrides", ["", "bonus.batch=4 bonus.planes=5 bonus.blocks=1 bonus.head_width=19", "bonus.blocks=0"]
)
def test_pixelcnn_gains_match_the_dense_path(overrides):
    images = generate_screens(0, (8,), (1, 44, 48))
    dense, deduplicated = (build_bonus(f"bonus=pixelcnn deduplicate={on} {overrides}") for on in (False, True))
    torch.testing.assert_close(
        deduplicated.update_and_compute_gains(images), dense.update_and_compute_gains(images), rtol=1e-3, atol=1e-3
    )
    torch.testing.assert_close(deduplicated.state_dict(), dense.state_dict())


@pytest.mark.parametrize(
    "overrides", ["policy=gru", "policy=nature learner.shuffle=true", "policy=bounded learner=a2c"]
)
def test_policies_act_and_learn_on_atari_as_on_the_dense_path(overrides, kernel_calls):
    results = []
    for deduplicate in (False, True):
        trainer = build_test_trainer(
            "paper=none env=montezuma num_envs=8 learner.rollout_steps=6 learner.minibatches=1 learner.epochs=1 "
            "threads=1 device=cpu precision=float32 learner.optimizer.epsilon=1e-3 "
            f"deduplicate={deduplicate} {overrides}"
        )
        before = parameters_to_vector(trainer.policy.parameters()).detach()
        trainer.run_iteration(0)
        change = parameters_to_vector(trainer.policy.parameters()).detach() - before
        results.append((trainer.rollout.actions, trainer.rollout.values, change))
        assert bool(kernel_calls) == deduplicate
    torch.testing.assert_close(results[0][:2], results[1][:2], rtol=1e-4, atol=1e-5)
    assert (results[0][2] - results[1][2]).norm() < 0.01 * results[0][2].norm()


@pytest.mark.parametrize(
    "overrides", ["paper=rnd policy=gru learner.epochs=1 warmup_steps=8", "paper=coex learner=a2c"]
)
def test_resume_on_two_threads_is_bit_exact(run_cli, kernel_calls, overrides):
    command = f"train {overrides} num_envs=8 learner.rollout_steps=8 threads=2"
    run_cli(command, "device=cpu frames=512 out=uninterrupted")
    for frames in (256, 512):
        run_cli(command, f"device=cpu frames={frames} out=resumed")
    assert kernel_calls
    assert_same_state("uninterrupted", "resumed")
