"""Saddlepoint tails of a score S = Σ x_i r_i, whose residuals r_i are independent and take a few values each.

Samples of one stratum share a distribution of r. Those that also have nearly the same x are pooled in a *cell*, so
one pass over the samples is followed by a search whose cost does not depend on their number.
"""

import math

import numpy as np

from betahat.arrays import Floats, Indices
from betahat.kernels.jit import kernel

_BINS = 32
"""The range of a variant's x is cut into this many equal parts."""
_NEGLIGIBLE = 0.02
"""A cell whose x is this share of the greatest does not add to the greatest possible score. Otherwise a z just beyond
what the carriers of a rare allele can give, as pooling may leave it, would seem to need a freak among the others."""
_MOST_STEPS = 60
_TOLERANCE = 1e-6
"""The search ends when K'(t) is this close to the score, in standard deviations."""
_LAST_STEP = 0.01
"""It also ends when Newton's next step would change t by less than this share, and that step is taken on paper."""


@kernel
def _cells(x: Floats, stratum: Indices, n_strata: int) -> tuple[Floats, Floats, Indices]:
    """Return the mean x, the number of samples and the stratum of each cell that is not empty."""
    low = high = x[0]
    for value in x:
        low = min(low, value)
        high = max(high, value)
    bins_per_unit = (_BINS - 1) / (high - low) if high > low else 0.0
    sums = np.zeros(n_strata * _BINS)
    counts = np.zeros(n_strata * _BINS)
    for sample in range(len(x)):
        cell = stratum[sample] * _BINS + int((x[sample] - low) * bins_per_unit + 0.5)
        sums[cell] += x[sample]
        counts[cell] += 1
    used = np.nonzero(counts)[0]
    return sums[used] / counts[used], counts[used], used // _BINS


@kernel
def _cumulants(
    t: float, x: Floats, counts: Floats, strata: Indices, values: Floats, chances: Floats
) -> tuple[float, float, float]:
    """Return K(t) = Σ_i log E exp(t x_i r_i), and its first two derivatives."""
    cumulant = slope = curvature = 0.0
    for cell in range(len(x)):
        residuals = values[strata[cell]]
        tilt = t * x[cell]
        dominant = residuals[-1] if tilt > 0 else residuals[0]  # Measuring from this value prevents overflow.
        total = first = second = 0.0
        for k in range(len(residuals)):
            distance = residuals[k] - dominant
            weight = chances[strata[cell], k] * math.exp(tilt * distance)
            total += weight
            first += weight * distance
            second += weight * distance**2
        mean = first / total
        cumulant += counts[cell] * (tilt * dominant + math.log(total))
        slope += counts[cell] * x[cell] * (dominant + mean)
        curvature += counts[cell] * x[cell] ** 2 * (second / total - mean**2)
    return cumulant, slope, curvature


@kernel
def _saddlepoint(
    z: float, sd: float, x: Floats, counts: Floats, strata: Indices, values: Floats, chances: Floats
) -> tuple[float, float, bool]:
    """Solve K'(t) = s for a score s that is z > 0 standard deviations, by Newton's steps within a bracket.

    Return w = √(2(ts − K(t))), v = t √K''(t), and whether the score can be that great. If it cannot, w and v are those
    of the greatest score.
    """
    greatest = 0.0
    for cell in np.nonzero(np.abs(x) > _NEGLIGIBLE * np.abs(x).max())[0]:
        greatest += counts[cell] * x[cell] * values[strata[cell], -1 if x[cell] > 0 else 0]
    score = min(z * sd, greatest)

    low = 0.0
    high = math.inf
    t = score / sd**2
    cumulant, slope, curvature = _cumulants(t, x, counts, strata, values, chances)
    for _ in range(_MOST_STEPS):
        if abs(slope - score) < _TOLERANCE * sd:
            break
        if abs(slope - score) < _LAST_STEP * t * curvature:
            step = (score - slope) / curvature
            cumulant += step * (slope + score) / 2
            t += step
            break
        if slope < score:
            low = t
        else:
            high = t
        newton = min(t + (score - slope) / curvature, 4 * t)
        t = newton if low < newton < high else (low + min(high, 4 * t)) / 2
        cumulant, slope, curvature = _cumulants(t, x, counts, strata, values, chances)
    w = math.sqrt(2 * max(t * score - cumulant, 0.0))
    return w, t * math.sqrt(max(curvature, 0.0)), z * sd <= greatest


@kernel
def saddlepoints(z: Floats, x: Floats, stratum: Indices, values: Floats, chances: Floats, w: Floats, v: Floats) -> None:
    """Fill `w` and `v`, of shape (variants, 2), for the tail in which each z lies and then for the opposite tail.

    `x` is (variants, samples). `values`, which ascend, and their `chances` are (strata, values). An opposite tail that
    the score cannot reach has an infinite w.
    """
    variances = (chances * values**2).sum(axis=1)
    for j in range(len(z)):
        means, counts, strata = _cells(x[j], stratum, len(values))
        sd = math.sqrt((counts * means**2 * variances[strata]).sum())
        for tail in range(2):
            direction = 1.0 if (z[j] > 0) == (tail == 0) else -1.0
            w[j, tail], v[j, tail], possible = _saddlepoint(
                abs(z[j]), sd, direction * means, counts, strata, values, chances
            )
            if tail == 1 and not possible:
                w[j, tail] = math.inf
