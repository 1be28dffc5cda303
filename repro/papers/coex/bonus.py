"""CoEX's abstract state and count bonus, learned or read from RAM. The equations are in the package docstring."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import torch
from annotated_types import MinLen
from torch import Tensor, nn

from repro.bonuses.base import Bonus, Transitions
from repro.bonuses.counting import Counts, digest
from repro.bonuses.sequences import RolloutCache, SequenceBonus
from repro.envs.ram_maps import get_ram_map, require_ram_map
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator
from repro.nn.descent import Metrics
from repro.nn.optimizer import OptimizerSettings
from repro.papers.coex.attentive_dynamics import AttentiveDynamics
from repro.papers.coex.backgrounds import SceneBackgrounds
from repro.papers.coex.clusters import OnlineClusters, compute_adjusted_rand_index, compute_contingency_matrix
from repro.papers.coex.screen_position import locate_player_on_screen
from repro.validation import Channels, NonNegativeFloat, PositiveFloat, PositiveFraction, Width

StateKey = Annotated[tuple[Literal["x", "y", "scene", "score"], ...], MinLen(1)]
_MAX_SCREEN_SIZE = 256
"""Bounds the room size that the oracle divides into cells, because a Mario level is one room of many screens."""


@dataclass(frozen=True)
class CoexSettings:
    """The settings of `bonus=coex`. `cell_weight` and `entropy_weight` are loss coefficients; the latter is lambda."""

    name: Literal["coex"]
    key: StateKey
    """The components of the abstract state psi."""
    convolutions: Annotated[tuple[tuple[Width, Width, Width], ...], MinLen(1)]
    action_widths: Channels
    attention_widths: Channels
    cell_weight: NonNegativeFloat
    entropy_weight: NonNegativeFloat
    scene_dimensions: Width
    scene_threshold: PositiveFloat
    optimizer: OptimizerSettings
    keep_probability: PositiveFraction = 1.0
    """The fraction of each minibatch that trains the attentive dynamics model."""
    background: Literal["per_scene", "shared"] = "shared"
    """Whether the model's input is centered by the mean image of its scene, or by that of all scenes."""

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Construct the bonus."""
        return Coex(self, spaces, accelerator)


@dataclass(frozen=True)
class CoexOracleSettings:
    """The settings of `bonus=coex_oracle`. `grid` is the number of cells along each axis of the screen."""

    name: Literal["coex_oracle"]
    key: StateKey
    grid: Width

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Construct the bonus."""
        return CoexOracle(self, spaces, accelerator)


def compute_count_bonus(counts: Counts, key: StateKey, **components: Tensor) -> Tensor:
    """Count the abstract states made of the `components` [T, N] that `key` names, and return 1 / sqrt(count)."""
    return counts.visit(digest(torch.stack([components[name] for name in key], -1))).rsqrt()


class Coex(SequenceBonus):
    """A count bonus on the attention's argmax cell, the image's cluster and the episode's score."""

    min_parallel_samples = 256  # smaller minibatches are dominated by operations that hold the GIL

    def __init__(self, settings: CoexSettings, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__(spaces, accelerator)
        self._settings, self._ram_map = settings, get_ram_map(spaces.game)
        widths = settings.action_widths, settings.attention_widths
        self.model = AttentiveDynamics(spaces, settings.convolutions, *widths, accelerator.trunk_dtype)
        shape = math.prod(spaces.picture_shape), settings.scene_dimensions
        # With this scale, a distance approximates the RMS difference of two images with pixels in [0, 1].
        self.projection = nn.Parameter(torch.randn(shape) / (255 * math.sqrt(math.prod(shape))), requires_grad=False)
        self.scenes, self.counts = OnlineClusters(settings.scene_dimensions, settings.scene_threshold), Counts()
        self.backgrounds = SceneBackgrounds(spaces.picture_shape, is_shared=settings.background == "shared")
        self.project_images = accelerator.scorer(lambda images: images.flatten(1).float() @ self.projection)
        self._abstract_state_cache = RolloutCache[dict[str, Tensor]]()
        self.finish_setup(settings.optimizer, settings.keep_probability)

    def prepare_states(self, transitions: Transitions) -> Tensor:
        return self.extract_foreground(transitions.observations)

    def extract_foreground(self, observations: Tensor) -> Tensor:
        """Return the newest image of each of `observations` [..., C, H, W], less its background."""
        images = self.newest(observations).flatten(0, -4)
        scenes = self.scenes.find_nearest(self.project_images(images))
        return self.backgrounds.subtract_from(images, scenes).unflatten(0, observations.shape[:-3])

    def novelty(self, transitions: Transitions) -> Tensor:
        abstract_states = self.compute_abstract_states(transitions)
        self._abstract_state_cache.put(transitions, abstract_states)
        return compute_count_bonus(self.counts, self._settings.key, **abstract_states).to(self.accelerator.device)

    def compute_abstract_states(self, transitions: Transitions) -> dict[str, Tensor]:
        """Return the components [T, N] of psi(s_{t+1}), on the CPU. Updates the scenes and their backgrounds."""
        images = self.newest(transitions.after)
        scenes = self.scenes.assign(self.project_images(images))
        self.backgrounds.update(images, scenes)
        cells, column_count = super().novelty(transitions).cpu(), self.model.grid[1]
        score = transitions.score[1:]
        if score.is_floating_point():
            score = (score * 1e6).round().long()  # the order of the rewards changes the last bits of their sum
        return {"x": cells % column_count, "y": cells // column_count, "scene": scenes.view_as(cells), "score": score}

    def compute_scores(self, states: Tensor, actions: Tensor, ended: Tensor) -> Tensor:
        """Return the flat index [B, S] of the cell with the highest attention in each next image."""
        # Sparsemax preserves order, so the argmax of its input is the argmax of the attention.
        return self.model.encode(states[:, 1:]).apply(self.model.attention_model)[..., 0].argmax(-1)

    def compute_loss(self, states: Tensor, actions: Tensor, ended: Tensor, noise: Tensor) -> tuple[Tensor, Metrics]:
        action_loss, cell_loss, entropy = (
            (term * ~ended).mean() for term in self.model.compute_losses(states, actions)
        )
        loss = action_loss + self._settings.cell_weight * cell_loss - self._settings.entropy_weight * entropy
        return loss, {"action_nats": action_loss, "cells_nats": cell_loss, "attention_entropy_nats": entropy}

    def learn(self, transitions: Transitions, minibatches: Sequence[Tensor], generator: torch.Generator) -> Metrics:
        sizes = {"coex/scenes_count": len(self.scenes), "coex/keys_count": len(self.counts)}
        metrics = {name: torch.tensor(size) for name, size in sizes.items()}
        if abstract_states := self._abstract_state_cache.pop(transitions):
            metrics |= self.compute_diagnostics(transitions, abstract_states)
        logged = {name: value.to(self.accelerator.device, torch.float32) for name, value in metrics.items()}
        return super().learn(transitions, minibatches, generator) | logged

    def compute_diagnostics(self, transitions: Transitions, abstract_states: dict[str, Tensor]) -> Metrics:
        """Compare `abstract_states` with the position and room in the RAM of `transitions`, for logging only."""
        ram, metrics = transitions.ram[1:].numpy(), {}
        if (position := locate_player_on_screen(self.spaces.game, ram)) is not None:
            pixel_position = torch.from_numpy(position * self.spaces.picture_shape[:0:-1])
            x, y = self.model.convert_to_cell_units(pixel_position).unbind(-1)
            distances = torch.hypot(abstract_states["x"] - x, abstract_states["y"] - y)
            metrics["coex/attention_distance_cells"] = distances.mean()
        if self._ram_map:
            matrix = compute_contingency_matrix(
                torch.tensor(self._ram_map.locate_player(ram).room), abstract_states["scene"]
            )
            metrics["coex/scenes_adjusted_rand_index"] = compute_adjusted_rand_index(matrix)
        return metrics

    @torch.no_grad()
    def attention(self, observations: Tensor) -> Tensor:
        attention = self.model.compute_attention(self.model.encode(self.extract_foreground(observations)))
        return self.model.upsample_attention(attention, observations.shape[2:])


class CoexOracle(Bonus):
    """CoEX's count bonus with the position and the room read from RAM."""

    def __init__(self, settings: CoexOracleSettings, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__(spaces, accelerator)
        self._key, self._ram_map = settings.key, require_ram_map(spaces.game, "bonus=coex_oracle")
        screen_size = np.minimum(self._ram_map.room_size, _MAX_SCREEN_SIZE)
        self._cell_size = np.ceil(screen_size / settings.grid).astype(np.int64)
        self.counts = Counts()

    def novelty(self, transitions: Transitions) -> Tensor:
        position = self._ram_map.locate_player(transitions.ram[1:].numpy())
        x, y = torch.tensor(position.x // self._cell_size[0]), torch.tensor(position.y // self._cell_size[1])
        room = torch.tensor(position.room_id)
        rewards = compute_count_bonus(self.counts, self._key, x=x, y=y, scene=room, score=transitions.score[1:])
        return rewards.to(self.accelerator.device)
