"""This module finds fine population structure that bears on a trait, among the eigenvectors of a cohort's kinship.

The axes that part neighbouring populations hardly rise above the bulk, so the genotypes alone do not single them out.
Yet an environmental difference along one would pass for heritability. The background gives the trait the variance
σ² + hd along an eigenvector, and a leading one with far more than that is given a variance of its own.
"""

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.data.cohort import Cohort
from betahat.data.markers import distant_markers
from betahat.data.structure import Structure
from betahat.model.evidence.kinship import Kinship
from betahat.parallel import Workers

_MOST_LEADING = 20
_VALUES_PER_LEADING = 16
"""The leading eigenvectors are one in this many, up to `_MOST_LEADING`."""
_LEAST_CHI_SQUARE = 8.0
"""The trait's squared coordinate on an axis is this many times its variance, which has p = 0.005."""
_SHARES = np.linspace(0, 0.99, 100)
"""The background's share of the variance is estimated on this grid."""
_N_SEGMENTS = 16
_LEAST_EVENNESS = 0.5
"""Of so many segments of the genome, the median one has this share of an axis's mean squared loading."""
_LEAST_AGREEMENT = 0.5
"""The scores on an axis from the two halves of the genome have at least this correlation."""
_N_MARKERS = 256


def fine_structure(
    cohort: Cohort, kinship: Kinship, tables: NDArray[np.float32], workers: Workers
) -> tuple[Kinship, Structure] | None:
    """Return the kinship without those axes, and the axes, or None if there are none.

    An eigenvector that a few segments of the genome decide is LD, and the trait's excess along it is a locus.
    """
    genotypes = cohort.genotypes
    chosen = _with_excess(kinship.values, kinship.rotate(genotypes.to_lanes(cohort.project(cohort.phenotype))))
    if not len(chosen) or distant_markers(genotypes, _N_MARKERS) is None:
        return None
    axes = kinship.rotate_back(np.eye(chosen[-1] + 1)[chosen], slice(chosen[-1] + 1))[:, genotypes.lanes].T
    loadings = genotypes.dot(tables, axes, workers)
    by_segment = np.array([segment.mean(axis=0) for segment in np.array_split(loadings**2, _N_SEGMENTS)])
    is_even = np.median(by_segment, axis=0) > _LEAST_EVENNESS * by_segment.mean(axis=0)
    weights = kinship.shares[:, None] * loadings / kinship.values[chosen]  # As Ku = du.
    is_axis = is_even & (_agreement_of_halves(cohort, tables, weights, workers) > _LEAST_AGREEMENT)
    if not is_axis.any():
        return None
    return kinship.without(chosen[is_axis]), Structure(axes[:, is_axis], weights[:, is_axis])


def _agreement_of_halves(cohort: Cohort, tables: NDArray[np.float32], weights: Floats, workers: Workers) -> Floats:
    """Return the correlation between each axis's scores from the two halves of the genome.

    An eigenvector may mix many unrelated stretches of LD, and so have even loadings. Its halves then do not agree.
    """
    in_first = np.arange(len(weights))[:, None] < len(weights) // 2
    first, second = (
        cohort.project(cohort.genotypes.combine(tables, np.where(half, weights, 0.0), workers))
        for half in (in_first, ~in_first)
    )
    lengths = np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0)
    return (first * second).sum(axis=0) / lengths.clip(1e-300)


def _with_excess(values: Floats, rotated_trait: Floats) -> Indices:
    """Return the leading eigenvectors along which the trait varies far more than the others would predict.

    The others give the maximum-likelihood estimates of σ² and h.
    """
    n_leading = min(_MOST_LEADING, len(values) // _VALUES_PER_LEADING)
    squares = rotated_trait**2
    relative = 1 + np.outer(_SHARES, values - 1)
    totals = np.mean(squares[n_leading:] / relative[:, n_leading:], axis=1).clip(1e-300)
    best = np.argmin(np.log(relative[:, n_leading:]).mean(axis=1) + np.log(totals))
    return np.flatnonzero(squares[:n_leading] > _LEAST_CHI_SQUARE * totals[best] * relative[best, :n_leading])
