"""RND's policy network, feed-forward (`policy=cnn`) and recurrent (`policy=gru`)."""

import torch
from torch import Tensor, nn

from repro.envs.spaces import Spaces
from repro.learners.cores import FeedForward, Gru
from repro.learners.networks import Trunk
from repro.learners.policy import Policy, PolicySettings
from repro.nn.layers import Linear


class RndPolicy(Policy):
    """The official code's policy: a trunk, a linear or GRU core, and residual actor and critic branches.

    It has `num_values` value heads, one per reward stream.
    """

    def __init__(self, settings: PolicySettings, spaces: Spaces, num_values: int, trunk_dtype: torch.dtype) -> None:
        super().__init__()
        width = settings.core_width
        # The paper calls these DQN's convolutions, but the code's last kernel is 4 x 4.
        self.trunk = Trunk(settings, spaces, trunk_dtype, last_kernel=4)
        self.core = (Gru if settings.recurrent else FeedForward)(settings.trunk_width, width)
        self.hidden_size = self.core.hidden_size
        self.action_branch = Linear(width, width, gain=0.1)
        self.value_branch = Linear(width, width, gain=0.1)
        self.logits = Linear(width, spaces.num_actions, gain=0.01)
        self.values = nn.ModuleList(Linear(width, 1, gain=0.01) for _ in range(num_values))

    def forward(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        x, hidden_state = self.core(self.trunk(observations).relu(), hidden_state, episode_starts)
        value_features = x + self.value_branch(x).relu()
        values = torch.cat([head(value_features) for head in self.values], -1)
        return self.logits(x + self.action_branch(x).relu()).log_softmax(-1), values, hidden_state
