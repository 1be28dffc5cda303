"""Throughput of preprocessed observations under the standard protocol, for each backend and its baseline."""

from contextlib import ExitStack, closing
from itertools import count
from typing import Any

import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import VectorEnv

from repro.arrays import Uint8Array
from repro.bench.timing import Workload, measure_throughput
from repro.demonstrations.demonstration import load_released_frame_actions
from repro.emulators import vcs
from repro.emulators.compiled_atari import get_compiled_game, is_certified
from repro.emulators.games import DOOM, MARIO, get_canonical_name, get_family, get_rom_id, is_atari, read_rom
from repro.emulators.verification.atari_search import search_trajectories
from repro.envs.gym_vector import GymVectorEnv

SKIP = 4
_SEARCH_FRAMES = 300_000
_STEPS_BETWEEN_RESTORES = 50
_MAX_ALE_WORKER_ENVS = 128
_BACKENDS = {MARIO: ("nes", "retro"), DOOM: ("stock",)}
_NES_PY_FRAMES_PER_SECOND = 530
"""Per core. Measured separately, because nes-py 9 needs Python 3.13 and nes-py 8 fails under NumPy 2."""


def list_benchmark_games() -> list[str]:
    """Return the certified Atari games, Mario and Doom."""
    return [*map(get_canonical_name, filter(is_certified, vcs.GAMES)), *_BACKENDS]


def resolve_benchmark_game(name: str) -> str:
    """Return the canonical name of the game `name`. Raise if it is an Atari game that vcs does not support."""
    game = get_canonical_name(name)
    return game if get_family(game) in _BACKENDS else get_canonical_name(get_compiled_game(get_rom_id(game)).name)


def benchmark_emulation(game: str, env_counts: list[int], threads: int, seconds: float) -> list[dict[str, Any]]:
    """Return the throughput rows of `game` for `env_counts` environments, timing each backend for `seconds`."""
    if is_atari(game):
        return _measure_atari(game, env_counts, threads, seconds)
    # Workers step environments sequentially, so their count hardly matters. Each Doom environment is also a process.
    return [row for num_envs in sorted(env_counts)[:1] for row in _measure_workers(game, num_envs, threads, seconds)]


def _measure_workers(game: str, num_envs: int, threads: int, seconds: float) -> list[dict[str, Any]]:
    with ExitStack() as resources:
        envs = [
            resources.enter_context(closing(GymVectorEnv(game, num_envs, backend, threads=threads)))
            for backend in _BACKENDS[get_family(game)]
        ]
        throughputs = measure_throughput({env.backend: _make_random_workload(env) for env in envs}, seconds)
    rows = []
    for backend, rate in throughputs.items():
        per_core = rate / min(threads, num_envs)
        baseline = {"nes-py": _NES_PY_FRAMES_PER_SECOND, "nes-py_ratio": per_core / _NES_PY_FRAMES_PER_SECOND}
        row = {"game": game, "backend": backend, "games": num_envs, "frames_per_second": rate, "per_core": per_core}
        rows.append(row | baseline if get_family(game) == MARIO else row)
    return rows


def _measure_atari(game: str, env_counts: list[int], threads: int, seconds: float) -> list[dict[str, Any]]:
    """The baseline cannot restore states, so rollouts from deep states are compared with its rollouts from reset."""
    deep_states, rows = find_deep_states(game), []
    for num_envs in env_counts:
        with ExitStack() as resources:

            def open_env(backend: str, num_envs: int = num_envs) -> GymVectorEnv:
                return resources.enter_context(closing(GymVectorEnv(game, num_envs, backend, threads=threads)))

            baseline = AtariVectorEnv(
                get_rom_id(game),
                num_envs,
                num_threads=threads,
                repeat_action_probability=0.25,
                noop_max=0,
                use_fire_reset=False,
            )
            baseline.reset()
            workloads = {"peer": _make_random_workload(baseline), "vcs": _make_random_workload(open_env("vcs"))}
            workloads["vcs_deep"] = _make_deep_workload(open_env("vcs"), deep_states)
            if num_envs <= _MAX_ALE_WORKER_ENVS:
                workloads["ale"] = _make_random_workload(open_env("ale"))
            throughputs = measure_throughput(workloads, seconds)
        baseline_rate = throughputs.pop("peer")
        ratios = {f"{name}_ratio": rate / baseline_rate for name, rate in throughputs.items()}
        rows.append(
            {"game": game, "games": num_envs, "AtariVectorEnv": baseline_rate, "vcs": throughputs["vcs"], **ratios}
        )
    return rows


def _make_random_workload(env: VectorEnv) -> Workload:
    def step() -> int:
        env.step(env.action_space.sample())
        return env.num_envs * SKIP

    env.action_space.seed(0)
    return step


def _make_deep_workload(env: GymVectorEnv, states: Uint8Array) -> Workload:
    step_randomly, step_counter, generator = _make_random_workload(env), count(), np.random.default_rng(0)

    def step() -> int:
        if next(step_counter) % _STEPS_BETWEEN_RESTORES == 0:
            env.emulator.restore(np.arange(env.num_envs), generator.choice(states, env.num_envs))
        return step_randomly()

    return step


def find_deep_states(game: str) -> Uint8Array:
    """Return snapshots of the 32 furthest states per room that the released demonstration and a short search reach."""
    rom = get_rom_id(game)
    with closing(vcs.Batch(get_compiled_game(rom), read_rom(rom), 32)) as search_batch:
        segments_by_room = search_trajectories(
            search_batch, _SEARCH_FRAMES, np.random.default_rng(0), load_released_frame_actions(game)
        )
    return np.stack([segment.snapshot for segments in segments_by_room for segment in segments[-32:]])
