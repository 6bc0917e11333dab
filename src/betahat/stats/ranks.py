"""Ranks: the normal scores of some values, and the few ranks that are enough to draw a QQ plot of any number."""

import numpy as np
from scipy import special

from betahat.arrays import Floats, Indices

_RANKS_PER_TAIL = 500


def normal_scores(values: Floats) -> Floats:
    """Return the standard normal quantile of each value's rank. Equal values share their middle rank."""
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return special.ndtri((np.cumsum(counts) - counts / 2) / len(values))[position]


def spaced_ranks(n_values: int) -> Indices:
    """Return ranks from 1 to `n_values`, evenly spaced in their logarithm from each end, so that no extreme is lost."""
    from_end = np.geomspace(1, n_values, _RANKS_PER_TAIL).round().astype(np.int64)
    return np.union1d(from_end, n_values + 1 - from_end)
