"""Estimates a training run's memory, so that a run that cannot fit is rejected before it starts."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.nn.modules.module import register_module_parameter_registration_hook

from repro.allocation import get_host_memory_bytes, require_memory
from repro.distributed import DistributedContext
from repro.emulators.backends import estimate_emulator_bytes
from repro.emulators.games import DOOM, GYMNASIUM, MAZE, get_family
from repro.learners.dqn import DqnSettings
from repro.runs.settings import TrainSettings

_PROCESS_BYTES = 300e6
_REPLAY_STEP_BYTES = 12
"""An action, a reward, a return and two flags."""
_BATCH_BYTES_PER_PIXEL = 6
"""An observation and its successor as uint8, and one of them as float32."""


def require_training_memory(
    settings: TrainSettings, device: torch.device, distributed: DistributedContext, core_count: int
) -> None:
    """Raise unless the emulators and buffers of `settings` fit in the memory of the host and of `device`.

    The estimate excludes networks, which `limit_parameter_memory` checks, and tables that grow with visited states.
    """
    host_sizes, device_sizes = (
        _estimate_emulator_sizes(settings, settings.num_envs // distributed.world_size, core_count),
        _estimate_buffer_sizes(settings, device),
    )
    if device.type == "cuda":
        require_memory(device_sizes, torch.cuda.get_device_properties(device).total_memory, str(device))
    else:
        host_sizes |= device_sizes
    processes = f", shared by {distributed.local_world_size} processes," if distributed.local_world_size > 1 else ""
    require_memory(
        {name: size * distributed.local_world_size for name, size in host_sizes.items()}, None, f"the host{processes}"
    )


@contextmanager
def limit_parameter_memory() -> Iterator[None]:
    """Raise as soon as the parameters created in this context exceed the host's memory, before they are initialized."""
    available_bytes, total_bytes = get_host_memory_bytes(), 0

    def count_parameter(module: torch.nn.Module, name: str, parameter: torch.nn.Parameter) -> None:
        nonlocal total_bytes
        # A trained parameter also has a gradient and two Adam moments.
        total_bytes += parameter.nbytes * (4 if parameter.requires_grad else 1)
        description = f"the networks of policy.* and bonus.*, up to a layer of shape {tuple(parameter.shape)}"
        require_memory({description: total_bytes}, available_bytes)

    with register_module_parameter_registration_hook(count_parameter):
        yield


def _estimate_buffer_sizes(settings: TrainSettings, device: torch.device) -> dict[str, float]:
    """Return the bytes of each buffer. Every process holds the whole rollout and the whole replay buffer."""
    learner, protocol, num_envs = settings.learner, settings.protocol, settings.num_envs
    rollout_bytes = (learner.rollout_steps + 1) * num_envs * math.prod(protocol.observation_shape)
    sizes: dict[str, float] = {
        f"rollouts of num_envs={num_envs} and learner.rollout_steps={learner.rollout_steps}": rollout_bytes
    }
    if isinstance(learner, DqnSettings):
        # On a CPU, pages are committed only as images are written.
        frames = settings.stop_condition[0] if device.type == "cpu" else None
        steps = min(learner.replay_steps, frames / protocol.skip if frames else math.inf)
        image_bytes = steps * math.prod(protocol.image_spec.shape)
        sizes[f"learner.replay_steps={learner.replay_steps}"] = image_bytes + learner.replay_steps * _REPLAY_STEP_BYTES
        batch_bytes = learner.batch_size * _BATCH_BYTES_PER_PIXEL * math.prod(protocol.observation_shape)
        sizes[f"learner.batch_size={learner.batch_size}"] = batch_bytes
    return sizes | (settings.curriculum.estimate_buffer_sizes(num_envs) if settings.curriculum else {})


def _estimate_emulator_sizes(settings: TrainSettings, num_envs: int, core_count: int) -> dict[str, float]:
    # ALE needs the most memory of the Atari and NES emulators, and any run may fall back on a reference emulator.
    backend = {MAZE: "maze", DOOM: "vizdoom", GYMNASIUM: GYMNASIUM}.get(get_family(settings.env), "ale")
    emulator_bytes = estimate_emulator_bytes(backend, num_envs, settings.protocol.image_spec, core_count)
    return {f"the emulators of num_envs={settings.num_envs}": emulator_bytes, "PyTorch": _PROCESS_BYTES}
