"""Second moments of two studies' z-scores, before and after LD is regressed out."""

import numpy as np
from numpy.typing import NDArray

from betahat.kernels.jit import kernel

LEAST_VARIANCE = 0.15
"""A variant that earlier ones explain but for less than this is passed over: the rest is mostly panel error."""


@kernel
def window_moments(
    correlations: NDArray[np.int16], unit: float, z: NDArray[np.float64], out: NDArray[np.float64]
) -> None:
    """For each window, sum weight × (1, a², ab, b²) over the variants that have both z[window, variant] = (a, b).

    out[window, 0] is over the z-scores themselves. out[window, 1] is over their innovations L⁻¹z, for the
    Cholesky factor LL' = R. These have independent noise, and carry signal in step with the squared length of
    their column of L, so short columns get the greater weight.
    """
    width = z.shape[1]
    left, a, b = np.empty((width, width), np.float32), np.empty(width), np.empty(width)
    for window in range(len(z)):
        for j in range(width):
            a[j], b[j] = z[window, j, 0], z[window, j, 1]
            for k in range(width):
                left[j, k] = correlations[window, j, k] / unit
        for j in range(width):
            if np.isnan(a[j] + b[j]):
                continue
            pivot, variance, length = left[j], left[j, j], 0.0
            if variance >= LEAST_VARIANCE:
                length = variance
                for k in range(j + 1, width):
                    slope, row = pivot[k] / variance, left[k]
                    length += slope * pivot[k]
                    a[k] -= slope * a[j]
                    b[k] -= slope * b[j]
                    for m in range(np.uint64(k & ~15), np.uint64(width)):
                        row[m] -= slope * pivot[m]
            for kind in range(2 if length else 1):
                x, y = (a[j], b[j]) if kind else (z[window, j, 0], z[window, j, 1])
                weight, spread = ((1 + length / 2) ** -2, float(variance)) if kind else (1.0, 1.0)
                out[window, kind, 0] += weight
                out[window, kind, 1] += weight * x * x / spread
                out[window, kind, 2] += weight * x * y / spread
                out[window, kind, 3] += weight * y * y / spread
