"""Online clustering of embedded images into scenes, and its agreement with the true rooms."""

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from repro.arrays import Int64Array
from repro.column_store import ColumnStoreModule

MAX_CLUSTER_COUNT = 1024
"""Bounds time and memory. At this count, a point joins the nearest cluster regardless of the threshold."""


class OnlineClusters(ColumnStoreModule):
    """Assigns a point to the nearest cluster mean within the distance `threshold`, or else creates a cluster."""

    def __init__(self, dimensions: int, threshold: float) -> None:
        super().__init__(means=(np.float64, dimensions), sizes=np.int64)
        self._threshold = threshold

    def __len__(self) -> int:
        return len(self.table)

    def assign(self, points: Tensor) -> Tensor:
        """Return the cluster labels [B] of `points` [B, dimensions], updating the cluster's mean after each point."""
        table, cluster_count = self.table, len(self.table)
        table.append(MAX_CLUSTER_COUNT - cluster_count)
        labels, cluster_count = _assign_points(
            points.cpu().double().numpy(), self._threshold, cluster_count, table["means"], table["sizes"]
        )
        table.truncate(cluster_count)
        return torch.from_numpy(labels)

    def find_nearest(self, points: Tensor) -> Tensor:
        """Return the labels [B] of the means nearest to `points` [B, dimensions]. They are 0 if there is no cluster."""
        return torch.from_numpy(_label_points(points.cpu().double().numpy(), self.table["means"]))


@njit(cache=True, fastmath={"reassoc"})
def _find_nearest_mean(point: NDArray, means: NDArray) -> tuple[int, float]:
    nearest, min_squared_distance = 0, np.inf
    for cluster in range(len(means)):
        squared_distance = 0.0
        for axis in range(len(point)):
            squared_distance += (point[axis] - means[cluster, axis]) ** 2
        if squared_distance < min_squared_distance:
            nearest, min_squared_distance = cluster, squared_distance
    return nearest, min_squared_distance


@njit(cache=True)
def _label_points(points: NDArray, means: NDArray) -> Int64Array:
    return np.array([_find_nearest_mean(point, means)[0] for point in points])


@njit(cache=True)
def _assign_points(
    points: NDArray, threshold: float, cluster_count: int, means: NDArray, sizes: Int64Array
) -> tuple[Int64Array, int]:
    labels = np.zeros(len(points), np.int64)
    for index, point in enumerate(points):
        nearest, squared_distance = _find_nearest_mean(point, means[:cluster_count])
        if squared_distance > threshold**2 and cluster_count < len(means):
            nearest, cluster_count = cluster_count, cluster_count + 1
        sizes[nearest] += 1
        means[nearest] += (point - means[nearest]) / sizes[nearest]
        labels[index] = nearest
    return labels, cluster_count


def compute_contingency_matrix(first: Tensor, second: Tensor) -> Tensor:
    """Return the contingency matrix of two tensors of non-negative integer labels, indexed [`first`, `second`]."""
    matrix = first.new_zeros(int(first.max()) + 1, int(second.max()) + 1)
    return matrix.index_put_((first, second), torch.ones_like(first), accumulate=True)


def compute_adjusted_rand_index(matrix: Tensor) -> Tensor:
    """Return the adjusted Rand index of a contingency `matrix`: 1 for equal partitions, near 0 for random ones."""

    def count_pairs(counts: Tensor) -> Tensor:
        return (counts.double() * (counts - 1)).sum() / 2

    column_pairs, row_pairs = count_pairs(matrix.sum(0)), count_pairs(matrix.sum(1))
    expected_pairs = column_pairs * row_pairs / count_pairs(matrix.sum()).clamp(min=1)
    max_pairs = (column_pairs + row_pairs) / 2
    return ((count_pairs(matrix) - expected_pairs) / (max_pairs - expected_pairs)).nan_to_num(1.0).float()
