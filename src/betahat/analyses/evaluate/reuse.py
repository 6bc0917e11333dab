"""Noticing that a panel or a study helped to make the weights that it is to test.

Both checks rest on the sampling noise of an independent sample, which nothing made without that sample can predict.
They need nothing from the fit but its weights and their allele frequencies.
"""

from typing import Literal

import numpy as np
import polars as pl
from scipy.special import ndtri

from betahat.arrays import Floats
from betahat.stats.jackknife import jackknife_error, leave_one_out

_FEWEST_VARIANTS = 20
_JACKKNIFE_BLOCKS = 20
_LEAST_Z = 3.0
"""A mean square must be this many standard errors below what noise alone would give."""
_SAME_PANEL = 0.01
"""Frequencies are a panel's own if their squared differences from it are below this share of its sampling noise."""
_COMMON = 0.05
_STRATA = 10
_STRATUM_SIZE = 200
_MOST_NOISE_LEFT = 0.9
"""A study or a panel was used if less than this share of its noise is left unexplained."""
_MOST_SQUARE = 9.0
"""Squared residuals are capped at this many noise variances, so that a signal which a fit missed hides nothing."""
_LEAST_EXPLAINED = 0.25
"""Weights must also explain this share of the z-scores, so that a study whose z-scores are merely too small passes."""


def panel_reuse(trained: Floats, frequency: Floats, n_samples: int) -> Literal["all", "some"] | None:
    """Say how many of a panel's samples gave the weights' frequencies, which are NaN where they are unknown.

    In m samples, a frequency f has the sampling variance f(1 − f)/2m. Its squared difference from the frequency in any
    other samples is at least that on average.
    """
    is_compared = ~np.isnan(trained) & (np.abs(frequency - 0.5) < 0.5 - _COMMON)
    f = frequency[is_compared]
    if len(f) < _FEWEST_VARIANTS or np.ptp(f) == 0:
        return None
    squares = (trained[is_compared] - f) ** 2 * 2 * n_samples / (f * (1 - f))
    if squares.mean() < _SAME_PANEL:
        return "all"
    return "some" if _upper_bound_of_mean(squares) < _MOST_NOISE_LEFT else None


def trained_on(z: Floats, t: Floats, marginal: Floats, noise: float) -> bool:
    """Whether weights predict a study's z-scores better than its noise allows. `noise` is that noise's variance.

    The z-scores are regressed on the standardised weights t, on Rt, and on the normal scores of t, which undo a sparse
    prior's uneven shrinkage. A fit shrinks weak signals most, so each tenth of the variants by |Rt| has its own slopes.
    The stronger half are left out, as signal swamps their noise.
    """
    if len(z) < _FEWEST_VARIANTS:
        return False
    strata = np.array_split(np.argsort(np.abs(marginal)), int(np.clip(len(z) // _STRATUM_SIZE, 1, _STRATA)))
    squares = np.full(len(z), np.nan)
    for members in strata[: (len(strata) + 1) // 2]:
        design = np.column_stack([t[members], marginal[members], _normal_scores(t[members])])
        residual = z[members] - design @ np.linalg.lstsq(design, z[members])[0]
        squares[members] = residual**2 * len(members) / (len(members) - design.shape[1])
    used = ~np.isnan(squares)
    explains_enough = squares[used].mean() < (1 - _LEAST_EXPLAINED) * np.mean(z[used] ** 2)
    noise_left = _upper_bound_of_mean(np.minimum(squares[used] / noise, _MOST_SQUARE))
    return bool(explains_enough and noise_left < _MOST_NOISE_LEFT)


def _normal_scores(values: Floats) -> Floats:
    """Return standard normal values with the same signs, and the same order of size."""
    ranks = pl.Series(np.abs(values)).rank().to_numpy()
    return np.sign(values) * ndtri(0.5 + 0.5 * ranks / (len(values) + 1))


def _upper_bound_of_mean(values: Floats) -> float:
    """The values are in genome order, and a jackknife over runs of them allows for LD."""
    sums = leave_one_out(np.array([(run.sum(), len(run)) for run in np.array_split(values, _JACKKNIFE_BLOCKS)]))
    means = sums[:, 0] / sums[:, 1]
    return float(means[0] + _LEAST_Z * jackknife_error(means))
