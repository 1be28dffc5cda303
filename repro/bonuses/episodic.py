"""Per-episode state for bonuses. It is saved with its owner, and discarded after its episode has ended.

The history of step t is s_0, ..., s_t of its episode, including the steps of earlier rollouts.
"""

import torch
from torch import Tensor, nn

from repro.bonuses.base import Transitions
from repro.bonuses.counting import Counts, digest

_MAX_DISTANCE_COUNT = 2**23
"""Bounds the number of pairwise distances that are computed together."""


class EpisodicCounts(Counts):
    """Visit counts that are separate for each environment, and restart with each episode."""

    def visit_steps(self, transitions: Transitions, keys: Tensor, next_keys: Tensor) -> Tensor:
        """Return float32 [T, N]: the number of visits to s_{t+1} in its episode, including this one and s_0.

        `keys` and `next_keys` are the int64 keys [T, N] of s_t and s_{t+1}, as `Bonus.map_images` returns them.
        """
        # Each step visits two keys. The first is s_t at the start of an episode, and otherwise a placeholder.
        initial_keys = torch.where(transitions.episode_starts.cpu(), keys.cpu(), torch.iinfo(torch.int64).min)
        interleaved_keys = torch.stack([initial_keys, next_keys.cpu()], 1).flatten(0, 1)
        counts = self.visit_per_env(interleaved_keys, transitions.episode[:-1].repeat_interleave(2, 0))
        return counts[1::2].to(transitions.actions.device)

    def visit_per_env(self, keys: Tensor, episode_ids: Tensor) -> Tensor:
        """Count `keys` [T, N] within the episodes `episode_ids` [T, N]. All tensors are on the CPU."""
        per_env_keys = digest(torch.stack([keys, torch.arange(keys.shape[1]).expand_as(keys)], -1))
        previous_key_count = len(self)
        counts = self.visit(per_env_keys, episode_ids)
        if len(self).bit_length() > previous_key_count.bit_length():
            # Pruning only when the table size passes a power of two keeps the amortized cost constant.
            self.retain_episodes(episode_ids[-1])
        return counts


def compute_history_mask(episode_starts: Tensor) -> tuple[Tensor, Tensor]:
    """Return the masks that describe each step's history, from `episode_starts` [T, N].

    In the first, [N, T, T], entry (n, t, i) is set if s_i of this rollout is in the history of step t. In the second,
    [N, T], entry (n, t) is set if that history began in an earlier rollout.
    """
    episode_indices = episode_starts.T.cumsum(1)
    return (episode_indices[:, :, None] == episode_indices[:, None]).tril(), episode_indices == 0


class EpisodicMemory(nn.Module):
    """For each of `num_envs` environments, a ring buffer of its episode's last `capacity` vectors of length `size`."""

    vectors: Tensor
    lengths: Tensor
    """The number of vectors that each episode has added, including overwritten ones."""

    def __init__(self, num_envs: int, capacity: int, size: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(num_envs, capacity, size))
        self.register_buffer("lengths", torch.zeros(num_envs, dtype=torch.int64))

    @torch.no_grad()
    def find_neighbors(self, transitions: Transitions, vectors: Tensor, queries: Tensor, count: int) -> Tensor:
        """Add `vectors` [T, N, size] of s_t, and return squared distances [T, N, `count`] in ascending order.

        They are from `queries` [T, N, size] to the nearest vectors in each step's history, and are infinite where that
        has fewer than `count`. Old vectors are overwritten after the search, so a history may exceed `capacity` by T.
        """
        vectors, queries = vectors.transpose(0, 1), queries.transpose(0, 1)
        history_mask, is_continued = compute_history_mask(transitions.episode_starts)
        lengths = self.lengths[: transitions.num_envs]  # a video has one environment
        stored = self.vectors[: len(lengths), : int(lengths.max())]
        is_stored = torch.arange(stored.shape[1], device=stored.device) < lengths[:, None]
        distance_count = queries.shape[1] * (stored.shape[1] + vectors.shape[1])
        tensors = queries, stored, vectors, is_continued, is_stored, history_mask
        chunks = zip(*(tensor.split(max(_MAX_DISTANCE_COUNT // distance_count, 1)) for tensor in tensors), strict=True)
        distances = torch.cat([_find_nearest(count, *chunk) for chunk in chunks])
        self._append(vectors, history_mask[:, -1], lengths * is_continued[:, -1])
        return distances.transpose(0, 1)

    def _append(self, vectors: Tensor, mask: Tensor, lengths: Tensor) -> None:
        """Write `vectors` [N, T, size] where `mask` [N, T] is set, after the first `lengths` [N] of each episode."""
        capacity, positions = self.vectors.shape[1], lengths[:, None] + mask.cumsum(1) - 1
        env_indices, step_indices = (mask & (positions > positions[:, -1:] - capacity)).nonzero(as_tuple=True)
        self.vectors[env_indices, positions[env_indices, step_indices] % capacity] = vectors[env_indices, step_indices]
        self.lengths[: len(lengths)] = positions[:, -1] + 1


def _find_nearest(
    count: int,
    queries: Tensor,
    stored: Tensor,
    vectors: Tensor,
    is_continued: Tensor,
    is_stored: Tensor,
    history_mask: Tensor,
) -> Tensor:
    """Return the `count` smallest squared distances [N, T, count] from `queries` to `stored` and `vectors`."""
    # Centering limits the cancellation error of |q|^2 - 2 q.v + |v|^2, which one matrix product computes.
    center = queries.mean(1, keepdim=True)
    queries, candidates = queries - center, torch.cat([stored, vectors], 1) - center
    distances = torch.baddbmm(candidates.square().sum(-1)[:, None], queries, candidates.mT, alpha=-2)
    is_visible = torch.cat([is_continued[:, :, None] & is_stored[:, None], history_mask], -1)
    nearest = distances.masked_fill_(~is_visible, torch.inf).topk(min(count, candidates.shape[1]), largest=False).values
    nearest = (nearest + queries.square().sum(-1, keepdim=True)).clamp(min=0)
    return nn.functional.pad(nearest, (0, count - nearest.shape[-1]), value=torch.inf)
