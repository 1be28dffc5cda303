"""Tabular visit counts of the next state: the newest image (`state=picture`) or the RAM position (`state=place`).

    lifelong_visits:   r_t = n(s_{t+1})^-exponent, with one table for all environments that is never cleared
    episodic_visits:   r_t = 1 on the first visit to s_{t+1} in the environment's current episode, otherwise 0

An episode's initial state counts as a visit, whose reward goes to the last step of the preceding episode.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from repro.bonuses.base import Bonus, Transitions
from repro.bonuses.counting import Counts, digest, hash_images
from repro.bonuses.episodic import EpisodicCounts
from repro.envs.ram_maps import require_ram_map
from repro.envs.spaces import Spaces
from repro.errors import SettingError
from repro.nn.accelerator import Accelerator
from repro.validation import PositiveFloat


@dataclass(frozen=True)
class VisitSettings:
    """The settings of `bonus=lifelong_visits` and `bonus=episodic_visits`."""

    name: Literal["lifelong_visits", "episodic_visits"]
    state: Literal["picture", "place"]
    exponent: PositiveFloat | None = None

    def __post_init__(self) -> None:
        if (self.exponent is None) != (self.name == "episodic_visits"):
            raise SettingError(
                f"bonus.exponent={self.exponent}: lifelong_visits requires a value, and episodic_visits requires null."
            )

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Construct the bonus."""
        return Visits(self, spaces, accelerator)


class Visits(Bonus):
    """A lifelong count bonus or, if `settings.exponent` is None, an episodic first-visit bonus."""

    def __init__(self, settings: VisitSettings, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__(spaces, accelerator)
        self._exponent = settings.exponent
        self._ram_map = require_ram_map(spaces.game, "bonus.state=place") if settings.state == "place" else None
        self.counts = EpisodicCounts() if settings.exponent is None else Counts()

    def novelty(self, transitions: Transitions) -> Tensor:
        keys = self._compute_keys(transitions)
        if isinstance(self.counts, EpisodicCounts):
            is_first_visit = self.counts.visit_per_env(keys, transitions.episode[1:]) == 1
            return is_first_visit.float().to(self.accelerator.device)
        assert self._exponent is not None
        return self.counts.visit(keys).pow(-self._exponent).to(self.accelerator.device)

    def _compute_keys(self, transitions: Transitions) -> Tensor:
        if self._ram_map:
            position = self._ram_map.locate_player(transitions.ram[1:].numpy())
            return digest(torch.from_numpy(np.stack([position.room_id, position.x, position.y], -1)))
        return hash_images(self.newest(transitions.after)).view_as(transitions.actions).cpu()
