"""The encoder architecture that the policy and the feature spaces use, each with separate weights."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from repro.nn.layers import LEAKY_SLOPE, Linear, NatureCnn, glorot_uniform, init_normalized_columns_, space_to_depth
from repro.nn.normalizers import ObservationNormalizer


class NormalizedEncoder(nn.Module):
    """Observation normalization, `NatureCnn` with leaky ReLU, and a linear layer without an activation."""

    def __init__(self, shape: tuple[int, ...], channels: Sequence[int], out_features: int, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype
        self.standardizer = ObservationNormalizer(shape)
        self.convolutions = NatureCnn(shape, channels, 3, LEAKY_SLOPE, 1.0, glorot_uniform)
        self.dense = Linear(self.convolutions.out_features, out_features, 1.0, init_normalized_columns_)

    def forward(self, observations: Tensor, time_major: bool = False) -> Tensor:
        """Map uint8 `observations` [..., C, H, W] to float32 [..., out_features].

        `time_major` states that the batch axes are [T, B], which only affects the speed.
        """
        if index := self.convolutions.index_windows(
            observations, self.dense.out_features, self._dtype, by_position=True, time_major=time_major
        ):
            patches = index.normalize_patches(self.standardizer.moments.mean, self.standardizer.spread)
            return self.convolutions.encode_windows(index, patches, self.dense)
        mean = space_to_depth(self.standardizer.moments.mean)
        centered = space_to_depth(observations).float().sub_(mean).to(self._dtype)
        return self.dense(self.convolutions(centered, input_scale=1 / self.standardizer.spread)).float()
