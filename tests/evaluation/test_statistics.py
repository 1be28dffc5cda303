"""Bootstrap intervals and the interquartile mean."""

import numpy as np
import pytest

from repro.evaluation.statistics import (
    compute_band,
    compute_interquartile_interval,
    compute_interquartile_mean,
    compute_mean_interval,
)


def test_statistics_match_hand_computed_values():
    assert compute_interquartile_mean([100, 1, 2, 3, 4, 5, 9, -50]) == 3.5
    # A quarter of the resamples of two values is the lower twice, and a quarter the higher twice.
    assert compute_mean_interval([10, 30]) == (10, 30)
    np.testing.assert_array_equal(compute_band(np.array([[0.0, 5, 1], [2, 5, 7]]), "mean"), [[0, 5, 1], [2, 5, 7]])
    assert compute_interquartile_interval([[1, 1], [3, 3]]) == (2, 2)
    assert compute_interquartile_interval([[1, 2], [3]]) is None


def test_mean_interval_matches_the_normal_approximation():
    scores = np.random.default_rng(0).normal(1000, 100, 400).tolist()
    assert compute_mean_interval(scores) == pytest.approx((np.mean(scores) - 9.8, np.mean(scores) + 9.8), abs=1)
    assert compute_mean_interval([5]) is None
    assert compute_mean_interval([5, 5]) == (5, 5)
