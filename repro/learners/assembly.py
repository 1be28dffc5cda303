"""The interface of a training method that brings its own curriculum and assembles its own `Trainer`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from repro.demonstrations.demonstration import Demonstration
from repro.emulators.base import VectorEmulator
from repro.envs.protocol import Protocol
from repro.learners.policy import Policy
from repro.learners.rewards import Stream
from repro.learners.settings import OnPolicySettings
from repro.nn.accelerator import Accelerator


@dataclass(frozen=True)
class TrainerInputs:
    """What the `build_trainer` method of such a method's settings receives from the run."""

    learner: OnPolicySettings
    streams: Mapping[str, Stream]
    protocol: Protocol
    policy: Policy
    accelerator: Accelerator
    seed: int
    emulator: VectorEmulator
    open_headless_emulator: Callable[[int], VectorEmulator]
    """Opens a further emulator with the given number of environments and no images. It closes with the run."""
    demonstrations: Sequence[Demonstration]
