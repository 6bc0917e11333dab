"""The search for a sample's closest match, among calls that are packed as bits."""

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Indices
from betahat.kernels.jit import kernel
from betahat.kernels.simd import count_ones


@kernel
def nearest_earlier(
    low: NDArray[np.uint64], high: NDArray[np.uint64], least_called: float, samples: Indices
) -> Indices:
    """Return for each of `samples` the earlier one from which it differs at the least share of their common calls.

    `low` and `high` are (samples, words) bits of the calls, and both are set for a missing one. A sample that has
    `least_called` calls in common with no earlier one gets itself.
    """
    nearest = samples.copy()
    least_share = np.ones(len(samples))
    for other in range(samples.max()):
        for k, sample in enumerate(samples):
            n_called = n_different = np.int64(0)
            for word in range(low.shape[1]):
                called = ~(low[sample, word] & high[sample, word] | low[other, word] & high[other, word])
                differs = (low[sample, word] ^ low[other, word]) | (high[sample, word] ^ high[other, word])
                n_called += np.int64(count_ones(called))
                n_different += np.int64(count_ones(differs & called))
            if other < sample and n_called >= least_called and n_different < least_share[k] * n_called:
                nearest[k] = other
                least_share[k] = n_different / n_called
    return nearest
