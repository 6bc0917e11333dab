"""This module chooses the blocks in which a cohort alone is fitted, so that no cut runs through a signal.

A cohort's likelihood is exact whatever its blocks. But MCMC swaps an effect only between variants of one block, and a
credible set lies within one. So the cuts are made where LD is weak, and then any is removed that separates two
associated variants in strong LD. Otherwise a signal could stay on the wrong side of it, or half on each.
"""

import numpy as np

from betahat.analyses.fit.variant_union import COHORT_BLOCK
from betahat.analyses.ld.between_blocks import PanelSample
from betahat.arrays import Floats, Indices
from betahat.data.cohort import Cohort
from betahat.data.ld.partition import partition
from betahat.data.structure import find_structure, net_of
from betahat.data.variants import chromosome_bounds
from betahat.parallel import Workers

_ASSOCIATED = 20.0
"""A variant is associated if its single-SNP χ² is above this."""
_INFLATED_MEDIAN = 1.0
"""A median χ² above this is over twice the null's."""
_STRONG_R = 0.7
"""Gibbs sampling alone carries an effect between variants whose |r| is below this."""
_MOST_ASSOCIATED = 64
"""On each side of a cut, this many of the most associated variants are compared."""
_LARGEST_JOINED = 2048
"""Joining makes no block of more variants than this."""


def cohort_blocks(cohort: Cohort, workers: Workers) -> Indices:
    """Return the first variant of each block, and then the number of variants."""
    bounds = partition(cohort.genotypes, COHORT_BLOCK, workers)
    chi_square = _chi_squares(cohort, workers)
    if np.median(chi_square) > _INFLATED_MEDIAN:  # Structure may then associate variants all over the genome.
        cohort = net_of(find_structure(cohort, cohort.genotypes.standardised, workers), cohort)
        chi_square = _chi_squares(cohort, workers)
    associated = np.flatnonzero(chi_square > _ASSOCIATED)
    if len(associated) < 2:
        return bounds
    sample = PanelSample(cohort.genotypes, cohort.basis[:, 1:])
    borders = chromosome_bounds(cohort.genotypes.variants)

    def most_associated(start: int, stop: int) -> Indices:
        inside = associated[slice(*np.searchsorted(associated, [start, stop]))]
        return inside[np.argsort(-chi_square[inside], kind="stable")[:_MOST_ASSOCIATED]]

    def strongest_signal_across(cut: int) -> float:
        """Return the greatest χ² that two variants in strong LD, one on each side, both reach."""
        chromosome = np.searchsorted(borders, cut, "right")
        before = most_associated(max(cut - _LARGEST_JOINED // 2, borders[chromosome - 1]), cut)
        after = most_associated(cut, min(cut + _LARGEST_JOINED // 2, borders[chromosome]))
        if not (len(before) and len(after)):
            return 0.0
        in_ld = np.abs(sample.unit_rows(before) @ sample.unit_rows(after).T) >= _STRONG_R
        return float((np.minimum.outer(chi_square[before], chi_square[after]) * in_ld).max())

    return _without_cuts(bounds, np.array(workers.map(strongest_signal_across, bounds[1:-1].tolist())))


def _chi_squares(cohort: Cohort, workers: Workers) -> Floats:
    """Return n r² for each variant and the trait net of its covariates."""
    genotypes = cohort.genotypes
    trait = cohort.phenotype - cohort.basis @ (cohort.basis.T @ cohort.phenotype)
    products = genotypes.dot(genotypes.standardised, (trait / np.linalg.norm(trait))[:, None], workers)
    return products[:, 0] ** 2


def _without_cuts(bounds: Indices, signal: Floats) -> Indices:
    """Remove the cuts that have some `signal` across them, strongest first, while the blocks stay small enough."""
    kept = bounds.tolist()
    for cut in bounds[1:-1][np.argsort(-signal, kind="stable")[: np.count_nonzero(signal)]]:
        place = kept.index(cut)
        if kept[place + 1] - kept[place - 1] <= _LARGEST_JOINED:
            del kept[place]
    return np.array(kept)
