"""Weighing an estimate of overlap: are two sources disjoint, is the smaller wholly inside the larger, or partly?

The three accounts predict c = 0, c = √(n_small / n_large), and any c between. Each gets its prior probability times
the likelihood of the estimate, which is Student's t around the true c with the jackknife's standard error.
"""

from typing import NamedTuple

import numpy as np

from betahat.arrays import Floats

MOST_JACKKNIFE_BLOCKS = 32
"""The genome is cut into this many blocks for the jackknife, if there are enough variants."""
FEWEST_JACKKNIFE_BLOCKS = 8
"""With fewer blocks than this there is no estimate."""

_PRIOR_DISJOINT, _PRIOR_PARTLY, _PRIOR_INSIDE = 0.7, 0.1, 0.2
_BACKGROUND = 0.01
"""Relatives and stratification correlate the errors of disjoint studies by about this much."""
_RELATIVE_ERROR = 0.05
"""Covariates and unequal variances move a true overlap's c by about this share of it."""
_DOUBT = 0.05
"""An account with less posterior probability than this is ruled out."""
_ONE_SIDED_Z = 1.645
_DOUBT_WITHOUT_SIGNS = 0.005
"""A study of p-values that overlaps is lost, not corrected, so "disjoint" must be this improbable."""
_GRID = (np.arange(400) + 0.5) / 400


class Estimate(NamedTuple):
    """An estimate of c, or of c² if either study has only p-values."""

    value: float
    se: float
    n_blocks: int
    """The number of blocks in the jackknife that gave `se`."""
    squared: bool = False
    scale: float = 1.0
    """The standard deviation of the second study's errors over the first's. Genomic control takes it away from 1."""
    most: float = 0.0
    """What the size of c would be if the studies' unexplained inflation were no genetic signal."""


class Overlap(NamedTuple):
    """What is known of the overlap of two sources. With no arguments, nothing is."""

    c: float | None = None
    """The estimate of shared samples / √(n_a n_b). From p-values it is rough and never negative."""
    se: float | None = None
    found: bool = False
    """Whether "disjoint" is ruled out."""
    excluded: bool = False
    """Whether every overlap that could matter is ruled out."""
    suspected: bool = False
    """Whether an overlap is more probable than not."""
    likeliest: float = 0.0
    """The c to subtract if they do: the exact one if "inside" is likelier than "partly", and else the estimate."""
    greatest: float = 0.0
    """The c of greatest size that is not ruled out."""
    scale: float = 1.0
    """As in `Estimate`."""


def inside_c(size_a: float | None, size_b: float | None) -> float | None:
    """√(n_small / n_large), the c of one source lying wholly inside the other, or None if a size is unknown."""
    return float(np.sqrt(min(size_a, size_b) / max(size_a, size_b))) if size_a and size_b else None


def weigh(estimate: Estimate | None, inside: float | None, n_pairs: int = 1) -> Overlap:
    """Weigh the three accounts, given the c of `inside`. The prior odds of an overlap are shared among `n_pairs`."""
    if estimate is None:
        return Overlap()
    power = 2 if estimate.squared else 1
    size = min(abs(estimate.value), 1) ** (1 / power)
    sign = -1.0 if estimate.value < 0 else 1.0

    # The stated sizes may be wrong, so a partial overlap can reach the estimate even if that is past `inside`.
    partial = _GRID * max(inside or 1, size)
    c = np.concatenate([[0], partial, [inside or 0]])
    prior_inside = _PRIOR_INSIDE if inside else 0
    prior = np.concatenate(
        [[_PRIOR_DISJOINT * n_pairs], np.full(len(_GRID), _PRIOR_PARTLY / len(_GRID)), [prior_inside]]
    )
    posterior = prior * _likelihood(estimate, c**power)
    posterior /= posterior.sum()

    order = np.argsort(c, kind="stable")
    greatest = c[order][np.searchsorted(posterior[order].cumsum(), 1 - _DOUBT)]
    # However improbable beforehand, half of the smaller source being shared is not ruled out if the estimate allows it.
    upper_limit = (size**power + _ONE_SIDED_Z * estimate.se) ** (1 / power)
    if upper_limit > (inside or 1) / 2:
        greatest = max(greatest, min(upper_limit, inside or 1))
    if inside and estimate.most and estimate.most + _ONE_SIDED_Z * estimate.se > inside:  # Confounding could hide it.
        greatest = max(greatest, inside)
    is_inside = posterior[-1] > posterior[1:-1].sum()
    harmless = min(3 * _BACKGROUND, (inside or 1) / 4)
    return Overlap(
        c=sign * size,
        se=(size**power + estimate.se) ** (1 / power) - size,
        found=bool(posterior[0] < (_DOUBT_WITHOUT_SIGNS if estimate.squared else _DOUBT)),
        excluded=bool(greatest <= harmless),
        suspected=bool(posterior[0] < 0.5),
        likeliest=sign * float(c[-1] if is_inside else size),
        greatest=sign * float(greatest),
        scale=estimate.scale,
    )


def _likelihood(estimate: Estimate, truths: Floats) -> Floats:
    """Student's t density of the estimate's size at each true value, up to a constant."""
    variance = estimate.se**2 + _BACKGROUND**2 + (_RELATIVE_ERROR * truths) ** 2
    dof = estimate.n_blocks - 1
    return (1 + (abs(estimate.value) - truths) ** 2 / (dof * variance)) ** (-(dof + 1) / 2) / np.sqrt(variance)
