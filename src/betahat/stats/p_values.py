"""Two-sided p-values, kept as natural logs so that they cannot underflow."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from betahat.arrays import Floats

GENOME_WIDE = -np.log10(5e-8)
"""The −log₁₀ p above which an association is genome-wide significant."""
_NEAR_UNDERFLOW = 1e-290


def log_p_of(z: Floats) -> Floats:
    """Return the log of the two-sided normal p-value, log 2Φ(−|z|)."""
    return np.minimum(np.log(2) + special.log_ndtr(-np.abs(z)), 0.0)


def z_of(log_p: Floats) -> Floats:
    """Return the |z| that has this two-sided log p-value."""
    return np.abs(special.ndtri_exp(log_p - np.log(2)))


def genomic_inflation(log_p: Floats) -> float:
    """Return λ: the χ² of the median p-value, over that of p = ½."""
    observed, expected = z_of(np.array([np.median(log_p), np.log(0.5)]))
    return float(observed / expected) ** 2


def log_p_of_t(t: Floats, degrees_of_freedom: Floats) -> Floats:
    """Return the log of Student's two-sided p-value, which stays accurate where p itself underflows."""
    p = 2 * special.stdtr(degrees_of_freedom, -np.abs(t))
    far = p < _NEAR_UNDERFLOW
    log_p = np.log(np.where(far, 1, p))
    log_p[far] = _log_p_in_far_tail(t[far], degrees_of_freedom[far])
    return log_p


def _log_p_in_far_tail(t: Floats, degrees_of_freedom: Floats) -> Floats:
    """With ν degrees of freedom, p is the incomplete beta function I_x(a, ½), where a = ν/2 and x = ν/(ν + t²).

    That is x^a (1 − x)^(−½) ₂F₁(1, ½; a + 1; −x/(1 − x))/(a B(a, ½)). The terms of the series fall as t⁻², so four
    are enough.
    """
    a = degrees_of_freedom / 2
    odds = degrees_of_freedom / t**2  # x/(1 − x)
    series = 1 - odds / (2 * a + 2) * (1 - 3 * odds / (2 * a + 4) * (1 - 5 * odds / (2 * a + 6)))
    return -a * np.log1p(1 / odds) + np.log1p(odds) / 2 - special.betaln(a, 0.5) + np.log(series / a)


def log_gamma_tail(shape: ArrayLike, x: Floats) -> Floats:
    """log Pr(Gamma(shape) > x), by its asymptotic series where the probability underflows."""
    tail = special.gammaincc(shape, x)
    power = np.subtract(shape, 1)
    series = power * np.log(x) - x - special.gammaln(shape) + np.log1p(power / x)
    return np.where(tail > 1e-290, np.log(tail), series)
