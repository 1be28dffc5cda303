"""Copying, pickling and forking the Gymnasium adapters."""

import copy
import gc
import multiprocessing
import pickle
from contextlib import closing

import gymnasium
import numpy as np
import pytest

from repro import make_env
from repro.errors import ReproError

COPY_FUNCTIONS = [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


def collect_observations(env, step_count=12):
    actions = np.random.default_rng(0).integers(4, size=(step_count, *env.action_space.shape))
    return np.array([env.step(action)[0] for action in actions])


@pytest.mark.parametrize(
    ("game", "backend", "copy_functions"),
    [
        ("maze_noise", "auto", COPY_FUNCTIONS),
        ("montezuma", "vcs", COPY_FUNCTIONS),
        ("montezuma", "ale", COPY_FUNCTIONS[-1:]),
        pytest.param("montezuma", "ale", COPY_FUNCTIONS, marks=pytest.mark.slow),
        pytest.param("mario", "nes", COPY_FUNCTIONS, marks=pytest.mark.slow),
        pytest.param("mario", "retro", COPY_FUNCTIONS, marks=pytest.mark.slow),
    ],
)
def test_copies_start_from_the_original_state_and_are_independent(game, backend, copy_functions):
    with closing(make_env(game, 2, backend, threads=1, skip=2, pooled_frames=4, max_frames=40)) as env:
        env.reset(seed=0)
        collect_observations(env)
        duplicates = [copy_function(env) for copy_function in copy_functions]
        results = [collect_observations(duplicate) for duplicate in duplicates]
        duplicates[0].close()
        del duplicates
        gc.collect()
        expected = collect_observations(env)
        for result in results:
            np.testing.assert_array_equal(result, expected)
        for copy_function in COPY_FUNCTIONS:
            with pytest.raises(TypeError, match="cannot be copied"):
                copy_function(env.emulator)


@pytest.mark.parametrize("copy_function", COPY_FUNCTIONS)
def test_copy_of_a_single_env_is_independent(copy_function):
    env = gymnasium.make("repro/maze_noise-v0").unwrapped
    env.reset(seed=0)
    duplicate = copy_function(env)
    np.testing.assert_array_equal(collect_observations(duplicate), collect_observations(env))


def test_copying_doom_raises_and_leaves_the_original_usable():
    with closing(make_env("doom", threads=1)) as env:
        for copy_function in COPY_FUNCTIONS:
            with pytest.raises(TypeError, match="has no snapshots"):
                copy_function(env)
        gc.collect()
        collect_observations(env)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(("game", "backend"), [("maze_noise", "auto"), ("montezuma", "vcs"), ("montezuma", "ale")])
def test_forked_process_is_independent_or_raises(game, backend):
    def step_and_close(connection):
        try:
            connection.send(collect_observations(env).tobytes())
        except ReproError as error:
            connection.send(str(error))
        env.close()

    with closing(make_env(game, 2, backend, threads=2)) as env:
        env.reset(seed=0)
        collect_observations(env)
        receiver, sender = multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(target=step_and_close, args=(sender,), daemon=True)
        child.start()
        assert receiver.poll(60)
        child_result = receiver.recv()
        child.join()
        parent_result = collect_observations(env)
        env.reset(seed=0)
        collect_observations(env)
        np.testing.assert_array_equal(parent_result, collect_observations(env))
    if backend == "ale":
        assert "Create the environment after the fork" in child_result
    else:
        assert child_result == parent_result.tobytes()
