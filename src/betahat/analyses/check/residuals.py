"""How far a study's z-scores depart from what LD allows, in windows of neighbouring variants.

RSS has z ~ N(Rb, R) (Zhu and Stephens 2017). With no b at hand, b ~ N(0, κI) gives z ~ N(0, R + κR²). A panel of
m samples misses the true Rb by an error of covariance about (b'Rb/m) R, and cannot see noise that neighbours do not
share, of variance δ. Along an eigenvector of R with eigenvalue λ, in a window of p variants, the variance is then

    c(λ + δ)(1 + κp/m) + κλ²,   or, for z − Rb with b given,   c(λ + δ)(1 + b'Rb/m).

A panel's small eigenvalues are too small, which c = 1/(1 − Σ(λ/(λ + δ))/m) makes up for. Shrinkage removes some
of the panel's error, so with it these variances err on the large side.
Signal lies along the leading eigenvectors, so κ is learnt from those, and LD mismatch shows in the others.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from betahat.analyses.ld.masking import masked_share
from betahat.arrays import Floats, Indices, evenly
from betahat.data.ld.reference import LD
from betahat.kernels import UNIT
from betahat.parallel import Workers, single_threaded_blas

WINDOW = 128
"""The most variants in a window."""
MOST_WINDOWS = 400
"""A larger study is examined in an even sample of this many windows."""
LEADING = 0.5
"""The eigenvalue above which a direction carries signal."""
LEAST_EIGENVALUE = 0.03
"""Directions below this hold little but rounding, and give no whitened residual."""

_SAMPLES_PER_VARIANT = 3
"""Windows are shortened until the panel has this many samples for each of their variants."""
_KAPPAS = np.concatenate([[0], np.geomspace(1e-3, 1e4, 57)])[:, None]
"""The values of κ, equally likely a priori, as a column."""
_ROUNDING_VARIANCE = 0.01
"""The part of δ that allows for the rounding of published statistics."""
_LEAST_PRECISION_LEFT = 1e-6
"""A variant without neighbours has no leave-one-out test. This floor makes its statistic 0 and not 0/0."""


class Residuals(NamedTuple):
    """Statistics that are N(0, 1) when the study and the LD agree."""

    whitened: Floats
    """(directions,): the z-scores along each eigenvector of LD, over their standard deviation."""
    eigenvalue: Floats
    """(directions,): the eigenvalue that goes with each whitened residual."""
    rows: Indices
    """(examined,): the variants that were examined."""
    leave_one_out: Floats
    """(examined,): the test for an error in a variant's z-score, given its neighbours'."""
    expected: Floats
    """(examined,): the z-score that a variant's neighbours predict for it."""


def residuals(z: Floats, n: Floats, ld: LD, effects: Floats | None, workers: Workers) -> Residuals:
    """Examine a sample of windows. `z` and `n` follow the LD's variants, with z NaN for those to skip.

    `effects` is a draw of standardised effects, so that b = √n × effects.
    """
    windows = _windows(np.flatnonzero(~np.isnan(z)), ld)
    masked = masked_share(ld)

    def examine(window: int) -> Residuals:
        block, rows = windows[window]
        inside = rows - ld.bounds[block]
        correlation = _without_ridge(ld.blocks[block][np.ix_(inside, inside)] / UNIT, masked[rows])
        centred = z[rows]
        explained = None
        if effects is not None:
            block_effects = effects[ld.span(block)]
            marginal_effects = ld.correlation(block) @ block_effects
            centred = centred - np.sqrt(n[rows]) * marginal_effects[inside]
            explained = n[rows].mean() * block_effects @ marginal_effects
        unshared = _unshared_variance(n[rows], ld.people)
        whitened, eigenvalues, statistic, error = window_residuals(correlation, centred, unshared, ld.people, explained)
        ld.release([block])
        return Residuals(whitened, eigenvalues, rows, statistic, expected=z[rows] - error)

    with single_threaded_blas():
        parts = workers.map(examine, evenly(len(windows), MOST_WINDOWS).tolist())
    return Residuals._make(np.concatenate(field) for field in zip(*parts, strict=True))


def window_residuals(
    correlation: Floats, z: Floats, unshared: float, panel_size: int, explained: float | None
) -> tuple[Floats, Floats, Floats, Floats]:
    """One window's whitened residuals, their eigenvalues, and each variant's leave-one-out statistic and error.

    `unshared` is δ. If b is given, then `z` is z − Rb and `explained` is b'Rb.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    eigenvalues = eigenvalues.clip(0)
    eigenvectors *= np.where(eigenvectors[0] < 0, -1, 1)  # Their signs would otherwise depend on the LAPACK in use.
    rotated = z @ eigenvectors
    noise = eigenvalues + unshared
    noise /= 1 - np.sum(eigenvalues / noise) / panel_size
    if explained is None:
        by_kappa = noise * (1 + _KAPPAS * len(z) / panel_size) + _KAPPAS * eigenvalues**2
        deviance = (np.log(by_kappa) + rotated**2 / by_kappa)[:, eigenvalues > LEADING].sum(axis=1)
        variance = softmax(-deviance / 2) @ by_kappa
    else:
        variance = noise * (1 + explained / panel_size)
    statistic, error = _leave_one_out(eigenvalues, eigenvectors, rotated, variance)
    kept = eigenvalues > LEAST_EIGENVALUE
    return (rotated / np.sqrt(variance))[kept], eigenvalues[kept], statistic, error


def _without_ridge(correlation: Floats, share: Floats) -> Floats:
    """Take a mask's share out of each variance. Left in, it would pass for variation that the LD allows."""
    return (correlation - np.diag(share)) / np.sqrt(np.outer(1 - share, 1 - share))


def _leave_one_out(
    eigenvalues: Floats, eigenvectors: Floats, rotated: Floats, variance: Floats
) -> tuple[Floats, Floats]:
    """Each variant's test statistic for an error in its z-score, and the estimate of that error.

    With Ω the inverse covariance, (Ωz)_j is the score for an error at j, and (RΩz)_j that for an effect there.
    The first is taken given the second, so that a strong true signal is no outlier.
    """
    error_score = eigenvectors @ (rotated / variance)
    effect_score = eigenvectors @ (rotated * eigenvalues / variance)
    squares = eigenvectors**2
    error_precision = squares @ (1 / variance)
    covariance = squares @ (eigenvalues / variance)
    effect_precision = squares @ (eigenvalues**2 / variance)
    slope = covariance / effect_precision
    score = error_score - slope * effect_score
    precision = np.maximum(error_precision - slope * covariance, _LEAST_PRECISION_LEFT * error_precision)
    return score / np.sqrt(precision), score / precision


def _windows(rows: Indices, ld: LD) -> list[tuple[int, Indices]]:
    """Cut these variants into windows that stay within a block, and list each window's block and variants."""
    size = min(WINDOW, ld.people // _SAMPLES_PER_VARIANT)
    by_block = np.split(rows, np.searchsorted(rows, ld.bounds[1:-1]))
    return [
        (block, window)
        for block, inside in enumerate(by_block)
        if len(inside)
        for window in np.array_split(inside, math.ceil(len(inside) / size))
    ]


def _unshared_variance(n: Floats, panel_size: int) -> float:
    """δ, which allows for rounding, for haplotypes too rare to be in the panel, and for unequal sample sizes."""
    return _ROUNDING_VARIANCE + 2 / panel_size + float(np.mean(1 - n / n.max())) / 2
