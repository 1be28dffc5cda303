"""Resolution of one bonus's settings outside a run: as a component of a custom bonus, or for another library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from repro.bonuses.base import Bonus
from repro.config import resolve_config
from repro.envs.spaces import Spaces
from repro.errors import SettingError
from repro.learners.rewards import Stream
from repro.nn.accelerator import Accelerator
from repro.papers.registry import BonusSettings
from repro.validation import NonNegativeInt, validate


@dataclass(frozen=True)
class BonusConfig:
    """The settings of `repro train` that concern the bonus."""

    bonus: BonusSettings
    streams: dict[str, Stream]
    warmup_steps: NonNegativeInt


def load_bonus_config(bonus: str, overrides: Sequence[str]) -> BonusConfig:
    """Return the settings of `repro train paper=none bonus=BONUS` with `overrides`. Raise if one has no effect."""

    def resolve_values(overrides: Sequence[str]) -> dict[str, Any]:
        values = resolve_config("train", ["paper=none", f"bonus={bonus}", *overrides])
        return {name: values[name] for name in BonusConfig.__annotations__}

    values = resolve_values(overrides)
    if values["bonus"] is None:
        raise SettingError(f"bonus={bonus} produces no intrinsic reward. Omit it.")
    config = validate(BonusConfig, values)
    for override in overrides:
        is_bonus_setting = override.lstrip("+~").partition("=")[0].partition(".")[0] in values
        if not is_bonus_setting and resolve_values([other for other in overrides if other != override]) == values:
            raise SettingError(f"{override} has no effect on bonus={bonus}. Pass learner settings to the learner.")
    return config


def make_bonus(name: str, spaces: Spaces, accelerator: Accelerator, num_envs: int, *overrides: str) -> Bonus:
    """Construct the built-in bonus `name`, with `overrides` as for `repro train`, such as "bonus.features=64"."""
    return load_bonus_config(name, overrides).bonus.build(spaces, num_envs, accelerator)
