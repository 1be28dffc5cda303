"""The settings of `repro train` and `repro explore`. Their files in `configs/` document the fields.

Fields marked `compare=False` do not change the experiment, so they may differ when a run is resumed.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from typing import Annotated, Any, Literal

from pydantic import Field

from repro.emulators.backends import Backend
from repro.emulators.games import DOOM, MARIO, get_family
from repro.envs.protocol import Protocol
from repro.errors import SettingError
from repro.learners.dqn import DqnSettings
from repro.learners.policy import PolicySettings
from repro.learners.rewards import Stream
from repro.learners.settings import OnPolicySettings
from repro.nn.accelerator import BoolOrAuto
from repro.papers.go_explore.cells import DOMAIN_CELLS
from repro.papers.go_explore.explorer import SearchSettings
from repro.papers.go_explore.refitting import RefitSettings
from repro.papers.registry import BonusSettings
from repro.papers.robustify.backward import BackwardSettings
from repro.papers.robustify.distillation import DistillationSettings
from repro.runs.unused_settings import UnusedSetting, find_unused_explore_settings, find_unused_train_settings
from repro.validation import NonNegativeInt, PositiveFloat, PositiveInt, Seed, ThreadCount, flatten


@dataclass(frozen=True)
class Paper:
    """A paper's total `frames` and `num_envs`, and the smallest `num_envs` with which its method runs."""

    name: str
    frames: PositiveInt
    num_envs: PositiveInt
    fewest_envs: PositiveInt


@dataclass(frozen=True)
class Budget:
    """A named default for the `frames` or `minutes` at which a run stops."""

    name: str
    frames: PositiveInt | None
    minutes: PositiveFloat | None


@dataclass(frozen=True)
class RunSettings(ABC):
    """The settings that training and exploration share, and the comparison of two runs' settings."""

    env: str
    seed: Seed
    out: str = field(compare=False)
    frames: PositiveInt | None = field(compare=False)
    minutes: PositiveFloat | None = field(compare=False)
    backend: Backend = field(compare=False)
    threads: ThreadCount | None = field(compare=False)
    checkpoint_minutes: PositiveFloat = field(compare=False)

    @property
    @abstractmethod
    def resolved_budget(self) -> Budget:
        """The frames and minutes of the `budget` setting."""

    @property
    def stop_condition(self) -> tuple[int | None, float | None]:
        """The frames and the minutes at which to stop, whichever comes first."""
        limits = self if self.frames or self.minutes else self.resolved_budget
        return limits.frames, limits.minutes

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as nested JSON values."""
        return json.loads(json.dumps(asdict(self)))

    @abstractmethod
    def find_unused(self) -> Iterator[UnusedSetting]:
        """Yield the settings that have no effect, given the others."""

    def get_identity(self) -> dict[str, Any]:
        """Return the settings that determine the outcome, by dotted name."""
        unused_names = self._get_unused_names()
        return {name: value for name, value in self._flatten_compared_fields().items() if name not in unused_names}

    def find_differences(self, other: "RunSettings") -> dict[str, tuple[Any, Any]]:
        """Return this value and the value in `other` of each setting that differs and has an effect in either."""
        values, other_values = self._flatten_compared_fields(), other._flatten_compared_fields()
        unused_names = self._get_unused_names() & other._get_unused_names()
        pairs = {name: (values.get(name), other_values.get(name)) for name in values | other_values}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1] and name not in unused_names}

    def _flatten_compared_fields(self) -> dict[str, Any]:
        compared_names = {spec.name for spec in fields(self) if spec.compare}
        return flatten({name: value for name, value in self.to_dict().items() if name in compared_names})

    def _get_unused_names(self) -> set[str]:
        return {setting.name for setting in self.find_unused()}


@dataclass(frozen=True)
class ExploreSettings(RunSettings):
    """The settings of `repro explore`."""

    cells: Literal["domain", "downscaled"]
    refit: bool
    weights: Literal["nature", 2019, "sweep"]
    search: SearchSettings
    refitting: RefitSettings
    budget: Literal["smoke", "quick", "paper"] = field(compare=False)
    levels: PositiveInt | None = field(compare=False)
    demo_max_frames: PositiveInt | None = field(compare=False)
    video: bool = field(compare=False)
    log_frames: PositiveInt = field(compare=False)

    def __post_init__(self) -> None:
        if self.cells == "domain" and get_family(self.env) not in DOMAIN_CELLS:
            raise SettingError(f"cells=domain supports only {', '.join(DOMAIN_CELLS)}. Use cells=downscaled.")
        if self.levels and (self.cells != "domain" or get_family(self.env) not in ("montezuma", MARIO)):
            raise SettingError(f"levels={self.levels}: only the domain cells of Montezuma and Mario count levels.")
        if self.weights == "sweep" and (self.env, self.cells) != ("pitfall", "domain"):
            raise SettingError(f"weights=sweep needs env=pitfall cells=domain, not env={self.env} cells={self.cells}.")
        if get_family(self.env) == DOOM:
            raise SettingError(f"Go-Explore restores snapshots, and env={self.env} has none.")

    def find_unused(self) -> Iterator[UnusedSetting]:
        return find_unused_explore_settings(self)

    @property
    def paper_frames(self) -> int:
        """The frames of `budget=paper`."""
        return 10**9 if self.cells == "domain" else 2 * 10**9

    @property
    def resolved_budget(self) -> Budget:
        frames = {"smoke": 400_000, "quick": None, "paper": self.paper_frames}[self.budget]
        return Budget(self.budget, frames, None if frames else 5.0)


@dataclass(frozen=True)
class TrainSettings(RunSettings):
    """The settings of `repro train`."""

    init: str | None
    num_envs: PositiveInt
    warmup_steps: NonNegativeInt
    protocol: Protocol
    policy: PolicySettings
    learner: Annotated[OnPolicySettings | DqnSettings, Field(discriminator="name")]
    streams: dict[str, Stream]
    bonus: BonusSettings | None
    demos: str | None
    backward: BackwardSettings | None
    fast: DistillationSettings | None
    paper: Paper = field(compare=False)
    budget: Budget = field(compare=False)
    device: str = field(compare=False)
    precision: Literal["auto", "float32", "bfloat16"] = field(compare=False)
    compile: BoolOrAuto = field(compare=False)
    cuda_graphs: BoolOrAuto = field(compare=False)
    groups: PositiveInt | None = field(compare=False)
    log_steps: PositiveInt = field(compare=False)
    warmup_games: PositiveInt | None
    deduplicate: bool = field(compare=False)
    env_code_sha256: str | None = None
    """The hash of the code of `env=FILE.py`, which prevents resuming a run with a different implementation."""

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in super().to_dict().items() if value or key != "env_code_sha256"}

    @property
    def resolved_budget(self) -> Budget:
        return self.budget

    @property
    def curriculum(self) -> BackwardSettings | DistillationSettings | None:
        """The settings of the method that supplies a curriculum and assembles the trainer, if there is one."""
        return self.fast or self.backward

    @property
    def takes_demonstrations(self) -> bool:
        """Whether the run reads `demos`."""
        return self.curriculum is not None and self.curriculum.takes_demonstrations

    @property
    def supports_warmup(self) -> bool:
        """Random actions count as failures in a curriculum, so it warms up only for a policy that needs statistics."""
        return not self.curriculum or self.policy.name in ("curiosity", "bounded")

    def find_unused(self) -> Iterator[UnusedSetting]:
        return find_unused_train_settings(self)

    def __post_init__(self) -> None:
        self.protocol.check_compatibility(self.env)
        self.learner.check_compatibility(self.num_envs, self.policy.recurrent, self.protocol.stack)
        if self.curriculum:
            self.curriculum.validate_run(self)
        if self.demos and not self.takes_demonstrations:
            raise SettingError(f"demos={self.demos} has no effect: paper={self.paper.name} takes no demonstrations.")
        if (self.warmup_games or 0) > self.num_envs:
            raise SettingError(f"warmup_games={self.warmup_games} is more than num_envs={self.num_envs}.")
        if not self.streams:
            raise SettingError("streams is empty: the learner needs at least one reward.")
        if not any(stream.game or stream.bonus for stream in self.streams.values()):
            raise SettingError("No stream has any reward. Choose a bonus, or give streams.extrinsic.game=1.")
        for name, stream in self.streams.items():
            if stream.bonus and self.bonus is None:
                raise SettingError(f"streams.{name}.bonus={stream.bonus} needs a bonus, such as bonus=rnd.")
