"""The base class of bonuses on an embedding phi that is trained to predict a_t from phi(s_t) and phi(s_{t+1})."""

from collections.abc import Sequence

import torch
from torch import Tensor

from repro.bonuses.base import Bonus, Transitions
from repro.bonuses.embedding import EmbeddingBonusSettings, EmbeddingNetwork, subsample_minibatches
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator
from repro.nn.categorical import compute_cross_entropy
from repro.nn.descent import Descent, Metrics
from repro.nn.layers import ConcatMlp, space_to_depth

HIDDEN_SIZE = 256
"""The hidden size of the dynamics models, as in RIDE's official code."""


class InverseDynamicsBonus(Bonus):
    """Trains `encoder` on the newest image. `score_embeddings` evaluates it for `map_images`.

    Steps that end an episode are excluded from the loss.
    """

    descent: Descent
    can_learn_concurrently = uses_final_observations = True

    def __init__(self, settings: EmbeddingBonusSettings, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__(spaces, accelerator)
        self._feature_count, self._keep_fraction = settings.features, settings.keep_probability
        self.encoder = EmbeddingNetwork(settings, spaces.picture_shape)
        self.inverse_model = ConcatMlp(2 * settings.features, HIDDEN_SIZE, spaces.num_actions, weight_norm=1.0)
        self._add_models(settings)
        self.to(accelerator.device)
        self.descent = Descent(self, self._compute_loss, settings.optimizer, accelerator)
        self.score_embeddings = accelerator.scorer(self._embed_images)

    def compute_step_losses(self, features: Tensor, next_features: Tensor, actions: Tensor) -> tuple[Tensor, Metrics]:
        """Return the loss [B] and its terms [B], for `features` and `next_features` [B, K] and `actions` [B]."""
        losses = compute_cross_entropy(self.inverse_model(features, next_features), actions)
        return losses, {"inverse_nats": losses}

    def learn(self, transitions: Transitions, minibatches: Sequence[Tensor], generator: torch.Generator) -> Metrics:
        """Take one gradient step on a random subset of each of `minibatches`, and train any nested bonus."""
        images = self.newest(transitions.observations).flatten(0, 1).contiguous()

        def gather_batch(indices: Tensor) -> tuple[Tensor, ...]:
            indices = transitions.sort_by_env(indices)
            pair_indices = torch.stack([indices, indices + transitions.num_envs], 1)
            image_pairs = images.index_select(0, pair_indices.flatten()).unflatten(0, pair_indices.shape)
            return image_pairs, transitions.actions.take(indices), transitions.ended.take(indices)

        batches = map(gather_batch, subsample_minibatches(minibatches, self._keep_fraction, generator))
        return self.descent.run(batches, steps_per_row=2) | super().learn(transitions, minibatches, generator)

    def _add_models(self, settings: EmbeddingBonusSettings) -> None:
        """Create any further networks that `compute_step_losses` trains."""

    def _compute_loss(self, image_pairs: Tensor, actions: Tensor, ended: Tensor) -> tuple[Tensor, Metrics]:
        features, next_features = self._embed_images(image_pairs).unbind(1)
        losses, terms = self.compute_step_losses(features, next_features, actions)
        return (losses * ~ended).mean(), {name: (term * ~ended).mean() for name, term in terms.items()}

    def _embed_images(self, images: Tensor) -> Tensor:
        dtype = self.accelerator.trunk_dtype
        if index := self.encoder.convolutions.index_windows(images, self._feature_count, dtype, by_position=False):
            return self.encoder(index.normalize_patches(0, 255), index)
        return self.encoder(space_to_depth(images).to(dtype) / 255)
