"""Image quantization and the pseudo-count of Bellemare et al. 2016, for the CTS and PixelCNN density models."""

import torch
from torch import Tensor
from torch.nn import functional

LEVEL_COUNT = 8
"""The number of gray levels of a quantized image."""


def quantize_images(images: Tensor, size: int) -> Tensor:
    """Downsample uint8 `images` [B, C, H, W] to grayscale [B, `size`, `size`] with 3 bits per pixel."""
    gray = functional.adaptive_avg_pool2d(images.float(), size).mean(1)
    return (gray * (LEVEL_COUNT / 256)).to(torch.uint8)


def compute_pseudo_count(log_prob_before: Tensor, log_prob_after: Tensor) -> Tensor:
    """Return N = rho (1 - rho') / (rho' - rho), or infinity where the prediction gain is not positive.

    `log_prob_before` is log rho, an image's log-probability before the model's update on it, and `log_prob_after` is
    log rho'.
    """
    gain = log_prob_after - log_prob_before
    return torch.where(gain > 0, -log_prob_after.expm1() / gain.expm1(), torch.inf)
