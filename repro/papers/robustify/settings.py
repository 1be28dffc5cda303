"""What the settings of both robustification recipes share: their demands on the other settings of a run."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from repro.emulators.games import DOOM, GYMNASIUM, get_family
from repro.errors import SettingError
from repro.learners.settings import OnPolicySettings

if TYPE_CHECKING:
    from repro.runs.settings import TrainSettings


class RobustifySettings:
    """The base of `TrainSettings.curriculum`. A subclass adds its fields and `build_trainer`."""

    takes_demonstrations: ClassVar[bool] = True

    def validate_run(self, run: "TrainSettings") -> None:
        """Raise unless the recipe supports the settings of `run`."""
        if run.protocol.one_level:
            raise SettingError("paper=robustify needs episodes of all levels, so it takes no protocol.one_level=true.")
        if not isinstance(run.learner, OnPolicySettings):
            raise SettingError("paper=robustify trains with learner=ppo or a2c.")
        if get_family(run.env) in (DOOM, GYMNASIUM):
            raise SettingError(f"paper=robustify starts episodes from snapshots, and env={run.env} has none.")
        if run.bonus or len(run.streams) > 1:
            raise SettingError("paper=robustify takes no bonus, and only one reward stream.")
        if (run.groups or 1) > 1 or run.learner.at_time_limit == "bootstrap":
            raise SettingError("paper=robustify takes no groups= and no learner.at_time_limit=bootstrap.")

    def check_compatibility(self, num_envs: int) -> None:
        """Raise unless the recipe's own learners can train on `num_envs` environments."""

    def find_unused(self, run: "TrainSettings") -> Iterator[tuple[str, str, Any]]:
        """Yield the fields of an `UnusedSetting` for each setting of `run` that the recipe leaves without effect."""
        raise NotImplementedError

    def get_auxiliary_learners(self) -> dict[str, OnPolicySettings]:
        """Return the settings of the learners that train beside the policy's, by their dotted name."""
        return {}

    def estimate_buffer_sizes(self, num_envs: int) -> dict[str, float]:
        """Return the bytes of the recipe's own buffers, by the setting that determines each."""
        return {}
