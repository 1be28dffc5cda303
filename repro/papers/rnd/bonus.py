"""RND's intrinsic reward and its forward-dynamics baseline. The equations are in the package docstring."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from repro.bonuses.base import Bonus, Transitions
from repro.bonuses.distillation import Distillation
from repro.bonuses.embedding import EmbeddingNetwork, EmbeddingSettings
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator
from repro.nn.layers import one_hot
from repro.nn.normalizers import RewardNormalizer
from repro.nn.optimizer import OptimizerSettings
from repro.validation import Fraction, PositiveFraction, Width

PREDICTOR_ENV_COUNT = 32
"""The paper subsamples the predictor's minibatch to the size that it has with this many environments."""


@dataclass(frozen=True)
class RndSettings:
    """The settings of `bonus=rnd` and `bonus=dynamics`. `features` is the embedding size."""

    name: Literal["rnd", "dynamics"]
    update_statistics: bool
    """Whether the pixel statistics are still updated after warm-up."""
    discount: Fraction
    """The discount of the sum F_t that normalizes the reward."""
    keep_probability: PositiveFraction | None
    """The fraction of each minibatch that trains the predictor. None means min(1, 32 / num_envs)."""
    channels: tuple[Width, Width, Width]
    features: Width
    optimizer: OptimizerSettings
    hidden_width: Width | None = None
    """The size of the predictor's two hidden layers. None means `features`, as in the paper."""

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Construct the bonus."""
        return (Rnd if self.name == "rnd" else ForwardDynamics)(self, spaces, num_envs, accelerator)


class Rnd(Distillation):
    """The RND bonus. `novelty` is i_t, and `scale` is the reward normalizer."""

    def __init__(self, settings: RndSettings, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> None:
        keep_fraction = settings.keep_probability or min(1.0, PREDICTOR_ENV_COUNT / num_envs)
        super().__init__(settings, keep_fraction, spaces, accelerator, settings.hidden_width)
        self._updates_statistics = settings.update_statistics
        self.scale = RewardNormalizer(num_envs, settings.discount).to(accelerator.device)

    def rewards(self, transitions: Transitions, novelty: Tensor) -> Tensor:
        """Return r_t [T, N]: `novelty` divided by the running standard deviation of its discounted sum."""
        return self.scale(super().rewards(transitions, novelty) if self._updates_statistics else novelty)


class ForwardDynamics(Rnd):
    """The paper's baseline, whose predictor takes the frame stack s_t and the action a_t."""

    def _build_predictor(self, settings: EmbeddingSettings, hidden_widths: Sequence[int]) -> EmbeddingNetwork:
        return EmbeddingNetwork(settings, self.spaces.observation_shape, hidden_widths, self.spaces.num_actions)

    def _get_inputs(self, transitions: Transitions) -> tuple[Tensor, ...]:
        return *super()._get_inputs(transitions), transitions.before, transitions.actions.flatten()

    def _predict(self, images: Tensor, *other_inputs: Tensor) -> Tensor:
        observations, actions = other_inputs
        return self.predictor(*self._whiten(observations), one_hot(actions, self.spaces.num_actions))
