"""NovelD: Zhang et al. 2021, "NovelD: A Simple yet Effective Exploration Criterion", NeurIPS; arXiv:2012.08621.

    n(s) = |g(s) - f(s)|                                  RND's predictor g and target f; also the predictor's loss
    r_t  = max(n(s_{t+1}) - alpha n(s_t), 0) * [s_{t+1} is visited for the first time in its episode]

Checked against github.com/tianjunz/NovelD at ed9680e. Departures from that code:
- f and g are RND's networks on the whitened newest image. The code's take a recurrent encoding of MiniGrid's view.
- The counts are of the newest image. The code counts the whole grid, which its policy does not observe.
- On an episode's last step, s_{t+1} is the final observation. The code uses the next episode's first.
- The reward is normalized and has its own value head. The code adds 0.05 r_t to the extrinsic reward, for IMPALA.
"""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from repro.bonuses.base import Bonus, Transitions
from repro.bonuses.counting import hash_images
from repro.bonuses.distillation import Distillation
from repro.bonuses.embedding import EmbeddingBonusSettings
from repro.bonuses.episodic import EpisodicCounts
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator
from repro.nn.descent import Metrics
from repro.validation import NonNegativeFloat


@dataclass(frozen=True)
class NovelDSettings(EmbeddingBonusSettings):
    """The settings of `bonus=noveld`."""

    name: Literal["noveld"]
    alpha: NonNegativeFloat

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Construct the bonus."""
        return NovelD(self, spaces, accelerator)


class NovelD(Distillation):
    """The increase in RND's prediction error, on an episode's first visit to a state."""

    uses_final_observations = True

    def __init__(self, settings: NovelDSettings, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__(settings, settings.keep_probability, spaces, accelerator)
        self._alpha = settings.alpha
        self.counts = EpisodicCounts()

    def novelty(self, transitions: Transitions) -> Tensor:
        mean_squares = self.map_images(self.score_errors, transitions)
        norms, next_norms = ((self._feature_count * values).sqrt() for values in mean_squares)
        is_first_visit = self.counts.visit_steps(transitions, *self.map_images(hash_images, transitions)) == 1
        return (next_norms - self._alpha * norms).clamp(min=0) * is_first_visit

    def _compute_loss(self, targets: Tensor, *inputs: Tensor) -> tuple[Tensor, Metrics]:
        loss = (self._predict(*inputs) - targets).norm(dim=-1).mean()
        return loss, {"predictor_l2": loss}
