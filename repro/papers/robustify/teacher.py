"""The teacher of `recipe=fast`: a small policy that reads privileged RAM features in place of pixels."""

import math

import torch
from torch import Tensor, nn

from repro.learners.objective import Objective
from repro.learners.policy import Policy, PolicyOutput
from repro.nn.layers import Linear
from repro.papers.robustify.waypoint_curriculum import PrivilegedInputs
from repro.papers.robustify.waypoints import WaypointGraph

_PERIODS = (256, 128, 32, 8)
"""A byte is encoded as its sine and cosine at these periods, so that close values have similar but distinct codes."""


class Teacher(Policy):
    """A feed-forward actor-critic over `feature_count` features, with embeddings of the waypoints of `graph`."""

    codes: Tensor

    def __init__(
        self, graph: WaypointGraph, feature_count: int, num_actions: int, width: int, dtype: torch.dtype
    ) -> None:
        super().__init__()
        angles = 2 * math.pi * torch.arange(256)[:, None] / torch.tensor(_PERIODS)
        self.register_buffer("codes", torch.cat([angles.sin(), angles.cos()], 1).to(dtype), persistent=False)
        self.waypoints = nn.Embedding.from_pretrained(torch.zeros(graph.num_waypoints, width), freeze=False)
        self.sections = nn.Embedding.from_pretrained(0.5 * torch.randn(256, width)[graph.room_types], freeze=False)
        self.first = Linear((feature_count - 2) * self.codes.shape[1], width)
        self.action_branch, self.value_branch = Linear(width, width), Linear(width, width // 2)
        self.logits, self.values = Linear(width, num_actions, gain=0.01), Linear(width // 2, 1, gain=1.0)

    def forward(self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor) -> PolicyOutput:
        """`observations` [T, B, feature_count] come from `WaypointGraph.compute_features`."""
        codes = self.encode_bytes(observations)
        embedding = self.waypoints(observations[..., 0]) + self.sections(observations[..., 1])
        x = (self.first(codes) + embedding.to(codes.dtype)).relu_()
        log_probs = self.logits(self.action_branch(x).relu_().float()).log_softmax(-1)
        return log_probs, self.values(self.value_branch(x).relu_().float()), hidden_state

    def encode_bytes(self, features: Tensor) -> Tensor:
        """Return the sinusoidal codes [..., 8 * bytes] of the bytes that follow the waypoint and section indices."""
        return nn.functional.embedding(features[..., 2:], self.codes).flatten(-2)


class TeacherObjective(Objective[PrivilegedInputs]):
    """PPO's loss, for a policy that receives the privileged features in place of the observation."""

    def forward_policy(
        self, observations: Tensor, hidden_state: Tensor, episode_starts: Tensor, aux_inputs: PrivilegedInputs
    ) -> PolicyOutput:
        return self.policy(aux_inputs.features, hidden_state, episode_starts)
