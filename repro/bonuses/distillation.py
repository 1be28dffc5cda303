"""The base class of RND and its successors: a predictor network learns to match a target network's embedding."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from repro.bonuses.base import Bonus, Transitions
from repro.bonuses.embedding import EmbeddingNetwork, EmbeddingSettings, subsample_minibatches
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator
from repro.nn.deduplication.index import WindowIndex
from repro.nn.descent import Descent, Metrics
from repro.nn.layers import space_to_depth
from repro.nn.normalizers import RunningMoments


class Distillation(Bonus):
    """The mean squared error between a `predictor` and a frozen `target`, on the whitened newest image of s_{t+1}.

    The predictor trains on `keep_fraction` of each minibatch. `pixels` holds the whitening statistics.
    """

    descent: Descent
    can_learn_concurrently = True
    pixel_clip = 5.0
    """The bound on a whitened pixel."""

    def __init__(
        self,
        settings: EmbeddingSettings,
        keep_fraction: float,
        spaces: Spaces,
        accelerator: Accelerator,
        hidden_width: int | None = None,
    ) -> None:
        super().__init__(spaces, accelerator)
        self._feature_count, self._keep_fraction = settings.features, keep_fraction
        self.target = EmbeddingNetwork(settings, spaces.picture_shape).requires_grad_(False)
        self.predictor = self._build_predictor(settings, [hidden_width or settings.features] * 2)
        self.pixels = RunningMoments(spaces.picture_shape)
        self.to(accelerator.device)
        self.descent = Descent(self.predictor, self._compute_loss, settings.optimizer, accelerator)
        self.score_errors = accelerator.scorer(self._compute_prediction_error)
        self._score_targets = accelerator.scorer(lambda images: self.target(*self._whiten(images)))

    def warm_up(self, transitions: Transitions) -> None:
        """Update the pixel statistics with the newest image of each observation."""
        self.pixels.update(self.newest(transitions.before))

    def novelty(self, transitions: Transitions) -> Tensor:
        """Return the prediction error [T, N]."""
        errors = self._map_steps(self.score_errors, self._get_inputs(transitions), transitions)
        return errors.view_as(transitions.actions)

    def rewards(self, transitions: Transitions, novelty: Tensor) -> Tensor:
        """Update the pixel statistics, between `novelty` and `learn` as in RND's official code. Return `novelty`."""
        self.warm_up(transitions)
        return novelty

    def learn(self, transitions: Transitions, minibatches: Sequence[Tensor], generator: torch.Generator) -> Metrics:
        """Take one gradient step of the predictor on a random subset of each of `minibatches`."""
        kept_indices = subsample_minibatches(minibatches, self._keep_fraction, generator)
        inputs = [tensor.contiguous() for tensor in self._get_inputs(transitions)]
        # The target network and the statistics are constant over the epochs, so repeated samples reuse their targets.
        has_repeats = kept_indices.numel() >= transitions.actions.numel()
        targets = self._map_steps(self._score_targets, inputs[:1], transitions) if has_repeats else None

        def gather_batch(indices: Tensor) -> tuple[Tensor, ...]:
            indices = transitions.sort_by_env(indices)
            batch = [tensor.index_select(0, indices) for tensor in inputs]
            return self._score_targets(batch[0]) if targets is None else targets.index_select(0, indices), *batch

        return self.descent.run(map(gather_batch, kept_indices))

    def _build_predictor(self, settings: EmbeddingSettings, hidden_widths: Sequence[int]) -> EmbeddingNetwork:
        return EmbeddingNetwork(settings, self.spaces.picture_shape, hidden_widths)

    def _get_inputs(self, transitions: Transitions) -> tuple[Tensor, ...]:
        """Return the target's images [T * N, ...], followed by any further arguments of `_predict`.

        For the last step of an episode, the next image is the first image of the following episode.
        """
        return (self.newest(transitions.after),)

    def _map_steps(self, scorer: Callable[..., Tensor], inputs: Sequence[Tensor], transitions: Transitions) -> Tensor:
        """Apply `scorer` to `inputs` [T * N, ...] in environment-major order, in which deduplication is fastest."""
        step_count, num_envs = transitions.actions.shape
        sequences = (tensor.unflatten(0, (step_count, num_envs)).transpose(0, 1) for tensor in inputs)
        return scorer(*sequences, steps_per_row=step_count).transpose(0, 1).flatten(0, 1)

    def _compute_prediction_error(self, images: Tensor, *other_inputs: Tensor) -> Tensor:
        whitened = self._whiten(images)
        prediction = self._predict(images, *other_inputs) if other_inputs else self.predictor(*whitened)
        return (prediction - self.target(*whitened)).square().mean(-1)

    def _compute_loss(self, targets: Tensor, *inputs: Tensor) -> tuple[Tensor, Metrics]:
        loss = (self._predict(*inputs) - targets).square().mean()
        return loss, {"predictor_mse": loss}

    def _predict(self, images: Tensor, *other_inputs: Tensor) -> Tensor:
        return self.predictor(*self._whiten(images))

    def _whiten(self, images: Tensor) -> tuple[Tensor, WindowIndex | None]:
        """Return the arguments of an `EmbeddingNetwork` for uint8 `images` [..., C, H, W]."""
        stack_size, dtype = images.shape[-3] // self.spaces.picture_shape[0], self.accelerator.trunk_dtype
        mean, std = (moment.repeat(stack_size, 1, 1) for moment in (self.pixels.mean, self.pixels.std))
        if index := self.target.convolutions.index_windows(images, self._feature_count, dtype, by_position=True):
            return index.normalize_patches(mean, std, self.pixel_clip), index
        x = space_to_depth(images).float().sub_(space_to_depth(mean)).div_(space_to_depth(std))
        return x.clamp_(-self.pixel_clip, self.pixel_clip).to(dtype), None
