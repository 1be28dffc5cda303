"""One run over the processes of `torchrun`. Rank 0 owns the run directory and sends commands to the other ranks."""

from contextlib import ExitStack
from typing import Any

from torch import Tensor

from repro.distributed import DistributedContext, get_distributed_context
from repro.learners.trainer import Iteration, Trainer
from repro.runs import builders
from repro.runs.interrupts import defer_interrupts
from repro.runs.settings import TrainSettings


class TrainerProxy:
    """The operations on `trainer` that involve collectives. Calling one on rank 0 makes every worker call it too."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer, self._distributed = trainer, get_distributed_context()

    def warm_up(self, env_count: int | None) -> None:
        """Call `Trainer.warm_up` with `env_count` on every rank."""
        self._broadcast_command("warm_up", env_count)
        self._trainer.warm_up(env_count)

    def run_iteration(self, frame_count: int) -> Iteration:
        """Call `Trainer.run_iteration` with `frame_count` on every rank."""
        self._broadcast_command("run_iteration", frame_count)
        return self._trainer.run_iteration(frame_count)

    def reset_envs(self) -> None:
        """Call `Trainer.reset_envs` on every rank."""
        self._broadcast_command("reset_envs")
        self._trainer.reset_envs()

    def gather_states(self) -> dict[str, dict[str, Tensor]]:
        """Return the state of each component, by name."""
        self._broadcast_command("gather_states")
        return {name: component.owner.state_dict() for name, component in self._trainer.get_components().items()}

    def load_state(self, name: str, state: dict[str, Tensor]) -> None:
        """Load `state` into the component `name`. It is broadcast, so workers need no access to the run directory."""
        self._broadcast_command("load_state", name, {key: tensor.cpu() for key, tensor in state.items()})
        self._trainer.get_components()[name].owner.load_state_dict(state)

    def stop_workers(self) -> None:
        """Make `run_worker` return on the other ranks."""
        self._distributed.broadcast_object(None)

    def _broadcast_command(self, *command: Any) -> None:
        if self._distributed.rank == 0:
            self._distributed.broadcast_object(command)


def run_worker(settings: TrainSettings) -> None:
    """Build this rank's trainer, and execute the commands of rank 0 until it stops."""
    accelerator, distributed = builders.make_accelerator(settings), DistributedContext.from_environment()
    distributed.connect(accelerator.device)
    with ExitStack() as resources:
        backend = distributed.broadcast_object()
        proxy = TrainerProxy(builders.build_trainer(settings, accelerator, backend, [], resources))
        # A signal reaches rank 0 too, which needs the workers in order to save.
        with defer_interrupts() as stop:
            while command := distributed.broadcast_object():
                getattr(proxy, command[0])(*command[1:])
    if stop:
        raise SystemExit  # otherwise a sweep would continue without rank 0
