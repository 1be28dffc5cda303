"""Selects and constructs the vector emulator for a game."""

import hashlib
import math
import os
from collections.abc import Callable
from functools import partial
from typing import Literal, get_args

from repro.allocation import get_cpu_quota, require_memory
from repro.emulators import maze, nes
from repro.emulators.ale import AleEmulator
from repro.emulators.base import VectorEmulator
from repro.emulators.compiled_atari import CompiledAtariEmulator, is_certified
from repro.emulators.games import (
    DOOM,
    GYMNASIUM,
    MARIO,
    MARIO_LEVELS,
    MAZE,
    get_family,
    get_rom_id,
    is_atari,
    read_rom,
    resolve_env_name,
)
from repro.emulators.gymnasium_backend import GymnasiumEmulator, describe_env
from repro.emulators.image import ImageSpec
from repro.emulators.mario_emulator import MarioEmulator
from repro.emulators.mario_rom import read_mario_rom
from repro.emulators.single import Emulator
from repro.emulators.subprocesses import SubprocessVectorEmulator
from repro.errors import SettingError, make_unknown_name_error, require_extra

Backend = Literal["auto", "stock", "ale", "vcs", "retro", "nes"]
REFERENCE_BACKENDS = ("stock", "ale", "retro")
"""Each selects the game's reference emulator, on which policies are evaluated."""
COMPILED_BACKENDS = ("vcs", "nes")
_BYTES_PER_ENV = {"maze": 1e3, "vcs": 4e4, "ale": 1e6, "nes": 3e5, "retro": 3e4, "vizdoom": 8e6, GYMNASIUM: 1e5}
"""Approximate memory per environment, by backend, excluding the image."""
_BYTES_PER_WORKER, _BYTES_PER_SCREEN_PLANE = 30e6, 210 * 160


def count_usable_cores() -> int:
    """Return the number of cores in this process's affinity mask, capped by its cgroup's CPU quota, rounded up."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(core_count, get_cpu_quota()))


def make_emulator(
    game: str,
    num_envs: int,
    image_spec: ImageSpec | None,
    backend: str = "auto",
    threads: int | None = None,
    full_action_space: bool = False,
) -> VectorEmulator:
    """Return a vector emulator with `num_envs` environments of `game`.

    Atari and Mario each have a reference backend and a compiled one. `backend="auto"` selects the compiled one if the
    ROM is certified. Doom, the mazes and Gymnasium environments have one backend each. With `image_spec=None`, no
    images are produced. `threads` is the number of threads or worker processes, by default one per usable core.
    `full_action_space` gives an Atari game every joystick action instead of its minimal set.
    """
    if backend not in get_args(Backend):
        raise make_unknown_name_error("backend", backend, get_args(Backend))
    if num_envs < 1:
        raise SettingError(f"num_envs must be at least 1, not {num_envs}.")
    if threads is not None and threads < 1:
        raise SettingError(f"threads must be at least 1, not {threads}.")
    game, threads = resolve_env_name(game), threads or count_usable_cores()
    if get_family(game) == MAZE:
        _require_emulator_memory("maze", num_envs, image_spec, threads)
        return maze.MazeEmulator(num_envs, image_spec, game)
    compiled_backend = "vcs" if is_atari(game) else "nes" if get_family(game) == MARIO else None
    if backend in COMPILED_BACKENDS and backend != compiled_backend:
        raise SettingError(f"backend={backend} does not support env={game}.")
    if is_atari(game):
        rom_id = get_rom_id(game)
        if backend == "vcs" or (backend == "auto" and is_certified(rom_id)):
            _require_emulator_memory("vcs", num_envs, image_spec, threads)
            return CompiledAtariEmulator(rom_id, num_envs, image_spec, threads, full_action_space)
        _require_emulator_memory("ale", num_envs, image_spec, threads)
        make_ale = partial(AleEmulator, rom_id, full_action_space)
        return SubprocessVectorEmulator("ale", make_ale, num_envs, image_spec, threads)
    if get_family(game) == MARIO:
        backend, factory = _select_mario_backend(game, backend)
    elif get_family(game) == DOOM:
        backend, factory = _select_doom_backend(game)
    else:
        render = bool(image_spec and image_spec.rendered)
        backend, factory = GYMNASIUM, partial(GymnasiumEmulator, game, describe_env(game), render)
    _require_emulator_memory(backend, num_envs, image_spec, threads)
    return SubprocessVectorEmulator(backend, factory, num_envs, image_spec, threads)


def estimate_emulator_bytes(backend: str, num_envs: int, image_spec: ImageSpec | None, threads: int) -> float:
    """Return the approximate memory of a vector emulator, including its worker processes."""
    env_bytes = _BYTES_PER_ENV[backend]
    if image_spec:
        pooled_frames, carried_frames = image_spec.pooled_frames, image_spec.carried_frames
        plane_count = {"maze": 0, "vcs": pooled_frames + carried_frames}.get(backend, 3 * carried_frames)
        env_bytes += 2 * math.prod(image_spec.shape) + plane_count * _BYTES_PER_SCREEN_PLANE
    worker_count = 0 if backend in ("maze", "vcs") else min(num_envs, threads)
    return num_envs * env_bytes + worker_count * _BYTES_PER_WORKER


def _require_emulator_memory(backend: str, num_envs: int, image_spec: ImageSpec | None, threads: int) -> None:
    require_memory(
        {f"{num_envs:,} environments on {backend}": estimate_emulator_bytes(backend, num_envs, image_spec, threads)}
    )


def compute_rom_hash(game: str) -> str | None:
    """Return the SHA-256 of the ROM of `game`, or of a maze's layout. Return None if it has neither."""
    if get_family(game) in (DOOM, GYMNASIUM):
        return None
    if get_family(game) == MAZE:
        return hashlib.sha256("".join(maze.LAYOUTS[game]).encode()).hexdigest()
    return hashlib.sha256(read_rom(get_rom_id(game)) if is_atari(game) else read_mario_rom()).hexdigest()


def _select_mario_backend(game: str, backend: str) -> tuple[str, Callable[[], Emulator]]:
    rom, level = read_mario_rom(), MARIO_LEVELS.index(game)
    if backend == "nes" or (backend == "auto" and nes.is_certified(rom)):
        return "nes", partial(MarioEmulator, nes.Console, rom, level)
    require_extra("mario", "stable-retro", f"env={game}")
    from repro.emulators.retro import RetroConsole

    return "retro", partial(MarioEmulator, RetroConsole, rom, level)


def _select_doom_backend(game: str) -> tuple[str, Callable[[], Emulator]]:
    require_extra("doom", "vizdoom", f"env={game}")
    from repro.emulators.doom import DoomEmulator

    start = game.removesuffix("_noisy").partition("_")[2]
    return "vizdoom", partial(DoomEmulator, start or None, game.endswith("_noisy"))
