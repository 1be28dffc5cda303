"""The PixelCNN density model and its pseudo-count bonus. The equations are in the package docstring."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np
import torch
from annotated_types import Interval
from torch import Tensor, nn
from torch.nn import functional

from repro.bonuses.base import Bonus, Transitions
from repro.bonuses.density import LEVEL_COUNT, quantize_images
from repro.envs.spaces import Spaces
from repro.nn.accelerator import Accelerator
from repro.nn.deduplication.switch import DeduplicatingModule
from repro.papers.pixelcnn.contexts import CONTEXT_SIZE, KERNEL_SIZE, count_contexts
from repro.papers.pixelcnn.kernels import compute_likelihoods, train_online
from repro.threads import map_chunks
from repro.validation import Fraction, PositiveFloat, PositiveInt, Width

_PIXELS_PER_SAMPLE = 64
"""This many pixels need about as much activation memory as one observation in a policy."""
_MAX_EXPONENT = 20.0
"""Prevents overflow. The reward at this bound is far above any clipping threshold."""


@dataclass(frozen=True)
class PixelCnnSettings:
    """The settings of `bonus=pixelcnn`: the network's sizes, and RMSProp's hyperparameters."""

    name: Literal["pixelcnn"]
    batch: PositiveInt
    """The number of images that start from the same weights. The paper's method is 1."""
    gain_scale: PositiveFloat
    """The paper's c."""
    side: Annotated[int, Interval(ge=1, le=128)]
    """The height and width of the quantized image."""
    planes: Width
    blocks: Annotated[int, Interval(ge=0, le=256)]
    head_width: Width
    learning_rate: PositiveFloat
    square_decay: Fraction
    momentum: Fraction
    epsilon: PositiveFloat

    def build(self, spaces: Spaces, num_envs: int, accelerator: Accelerator) -> Bonus:
        """Construct the bonus."""
        return PixelCnn(self, spaces, accelerator)


def compute_reward_from_gain(gain: Tensor, update_count: Tensor, scale: float) -> Tensor:
    """Return r_t for the prediction `gain` PG, the `update_count` n and the `scale` c."""
    return (scale * update_count.rsqrt() * gain).clamp(0, _MAX_EXPONENT).expm1().sqrt()


def extract_causal_context(images: Tensor) -> Tensor:
    """Return the inputs [B, 24, H * W] of a masked 7 x 7 convolution on `images` [B, H, W]."""
    windows = functional.pad(images, [KERNEL_SIZE // 2] * 4).unfold(1, KERNEL_SIZE, 1).unfold(2, KERNEL_SIZE, 1)
    return (
        windows[:, :, :, : KERNEL_SIZE // 2 + 1]
        .permute(0, 3, 4, 1, 2)
        .flatten(3)
        .flatten(1, 2)[:, :CONTEXT_SIZE]
        .float()
    )


class PixelCnn(Bonus, DeduplicatingModule):
    """The PixelCNN bonus. `novelty` also trains the model, whose parameters are the flat vector `weights`.

    All convolutions but the first are 1 x 1, so every layer is a batched matrix product with per-image weights.
    """

    mean_square: Tensor
    velocity: Tensor
    updates: Tensor

    def __init__(self, settings: PixelCnnSettings, spaces: Spaces, accelerator: Accelerator) -> None:
        super().__init__(spaces, accelerator)
        self._settings, planes = settings, settings.planes
        blocks = [(2 * planes, planes), (planes, planes)] * settings.blocks
        layers = [(planes, CONTEXT_SIZE), *blocks, (settings.head_width, planes), (LEVEL_COUNT, settings.head_width)]
        parameters = [
            parameter
            for layer in layers
            for parameter in (nn.init.xavier_uniform_(torch.empty(layer)), torch.zeros(layer[0], 1))
        ]
        self._layer_shapes = np.array(layers)
        self._shapes = [parameter.shape for parameter in parameters]
        self.weights = nn.Parameter(nn.utils.parameters_to_vector(parameters), requires_grad=False)
        self.register_buffer("mean_square", torch.ones_like(self.weights))
        self.register_buffer("velocity", torch.zeros_like(self.weights))
        self.register_buffer("updates", torch.zeros((), dtype=torch.int64))
        self.to(accelerator.device)
        self._compiled_log_probs = accelerator.compile_function(self.compute_log_probs)
        self._captured_step = accelerator.capture_cuda_graph(self._update_model)

    def novelty(self, transitions: Transitions) -> Tensor:
        first_update = self.updates + 1
        gains = self.update_and_compute_gains(self.newest(transitions.after))
        update_counts = first_update + torch.arange(len(gains), device=gains.device)
        return compute_reward_from_gain(gains, update_counts, self._settings.gain_scale).view_as(transitions.actions)

    def update_and_compute_gains(self, images: Tensor) -> Tensor:
        """Train on uint8 `images` [B, C, H, W] in order, and return their prediction gains [B], in nats."""
        size, batch = self._settings.side, self._settings.batch
        levels = torch.cat(map_chunks(partial(quantize_images, size=size), [images], self.accelerator.samples_per_pass))
        if batch == 1 and self.can_deduplicate(levels):
            return self._train_online(levels)
        return torch.cat([self._captured_step(chunk).clone() for chunk in levels.split(batch)])

    def compute_logits(self, weights: Tensor, context: Tensor) -> Tensor:
        """Return logits [B, 8, pixels] from the causal `context` [B, 24, pixels] and per-image `weights` [B, P]."""
        sizes = [math.prod(shape) for shape in self._shapes]
        parameters = iter(
            parameter.unflatten(1, shape)
            for parameter, shape in zip(weights.split(sizes, 1), self._shapes, strict=True)
        )

        def apply_next_layer(x: Tensor) -> Tensor:
            matrix, bias = next(parameters), next(parameters)
            return torch.baddbmm(bias, matrix, x)

        x = apply_next_layer(context)
        for _ in range(self._settings.blocks):
            content, gate = apply_next_layer(x).chunk(2, 1)
            x = x + apply_next_layer(content.tanh() * gate.sigmoid())
        return apply_next_layer(apply_next_layer(x.relu()).relu_())

    def compute_log_probs(self, weights: Tensor, context: Tensor, levels: Tensor) -> Tensor:
        """Return the log-probability [B, pixels] of each pixel of `levels` [B, H, W], as in `compute_logits`."""
        return self.compute_logits(weights, context).log_softmax(1).gather(1, levels.flatten(1)[:, None].long())[:, 0]

    def _train_online(self, levels: Tensor) -> Tensor:
        """Apply `_update_model` to each image of `levels` [B, H, W] in turn, in one CPU kernel."""
        settings = self._settings
        hyperparameters = settings.learning_rate, settings.square_decay, settings.momentum, settings.epsilon
        state = self.weights.numpy(), self.mean_square.numpy(), self.velocity.numpy()
        gains = train_online(*state, np.array(hyperparameters, np.float32), self._layer_shapes, levels.numpy())
        self.updates.add_(len(levels))
        return torch.from_numpy(gains).float()

    def _update_model(self, levels: Tensor) -> Tensor:
        """Apply the mean of the per-image steps on `levels` [B, H, W], and return the prediction gains [B]."""
        max_chunk_size = max(self.accelerator.samples_per_pass * _PIXELS_PER_SAMPLE // levels[0].numel(), 1)
        chunks = map_chunks(self._compute_per_image_steps, [levels], max_chunk_size)
        gains, mean_squares, velocities = (torch.cat(outputs) for outputs in zip(*chunks, strict=True))
        torch.mean(mean_squares, 0, out=self.mean_square)
        torch.mean(velocities, 0, out=self.velocity)
        self.weights.sub_(self.velocity)
        self.updates.add_(len(levels))
        return gains

    def _compute_per_image_steps(self, levels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each image's gain [B], and RMSProp's mean square and velocity [B, P] after a step on it alone."""
        settings = self._settings
        differentiate = self._differentiate_distinct if self.can_deduplicate(levels) else self._differentiate_dense
        gradient, compute_gains = differentiate(self.weights.repeat(len(levels), 1), levels)
        mean_square = torch.lerp(gradient.square(), self.mean_square, settings.square_decay)
        step = settings.learning_rate * gradient * (mean_square + settings.epsilon).rsqrt()
        velocity = step.add_(self.velocity, alpha=settings.momentum)
        return compute_gains(self.weights - velocity), mean_square, velocity

    def _differentiate_dense(self, weights: Tensor, levels: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Return the gradient of each image's loss at its row of `weights`, and its gain as a function of new ones."""
        context = extract_causal_context(levels)
        before = self._compiled_log_probs(weights.requires_grad_(), context, levels)
        (gradient,) = torch.autograd.grad(-before.mean(1).sum(), weights)
        return gradient, lambda updated: (self._compiled_log_probs(updated, context, levels) - before.detach()).sum(1)

    def _differentiate_distinct(self, weights: Tensor, levels: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Return what `_differentiate_dense` does, from the distinct contexts of each image."""
        inputs = self._layer_shapes, *count_contexts(levels[:, None].contiguous().numpy())
        before, gradient = compute_likelihoods(weights.numpy(), *inputs, True)

        def compute_gains(new_weights: Tensor) -> Tensor:
            return torch.from_numpy(compute_likelihoods(new_weights.numpy(), *inputs, False)[0] - before).float()

        return torch.from_numpy(gradient).div_(-levels[0].numel()), compute_gains
