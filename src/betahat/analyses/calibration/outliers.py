"""Bounding the influence of any one sample's trait value, while the trait keeps its units.

Residuals on the covariates are clipped at a *fence* that a normal trait would hardly ever reach. The regression and the
scale are fitted to the clipped values (Huber 1964, proposal 2), so outliers cannot widen their own fence. A group of
more than about a twentieth of the samples does widen it, and so a second mode is left alone.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from betahat.analyses.calibration.score_tests import (
    FALSE_ALARM_RATE,
    calibrated_log_p,
    map_unpacked,
    score_z,
    significant,
)
from betahat.arrays import Floats, Indices
from betahat.data.cohort import Cohort
from betahat.data.dropped import DropReason
from betahat.parallel import Workers
from betahat.stats.p_values import z_of
from betahat.stats.saddlepoint import NullResiduals, saddlepoint_log_p

_GAP = 3.0
"""An outlier is taken for an error if its residual is this many times the next smaller one, and so are all above it."""
_MOST_MAJOR_LOCI = 10
_MOST_STEPS = 500
_TOLERANCE = 1e-6
"""The regression has converged when no fitted value moves by this share of the fence, nor the fence itself."""
_LEAST_CANDIDATE_Z = 4.0
"""A variant with a smaller z cannot be significant, so it is not tested as the cause of outliers."""


def bound_outliers(cohort: Cohort, workers: Workers) -> Cohort:
    """Return the cohort without the samples whose values look like errors, and with other outliers drawn in.

    A value that the covariates or a major locus explain is no outlier. What was done is added to `notes`, as counts
    that give away nobody's value. A cohort that has no outlier, as any case-control one, is returned as it is.
    """
    residuals, fence = _residuals_given_major_loci(cohort, workers)
    if (is_error := _beyond_gap(np.abs(residuals), fence)).any():
        note = f"People left out because their {cohort.trait} is far from everyone else's: {is_error.sum():,}."
        cohort = cohort.take_people(~is_error, DropReason.OUTLYING_TRAIT).noting(note)
        residuals, fence = _residuals_given_major_loci(cohort, workers)
    outlying = np.abs(residuals) > fence
    if not outlying.any():
        return cohort
    trait = np.where(outlying, cohort.phenotype - residuals + residuals.clip(-fence, fence), cohort.phenotype)
    return replace(cohort, phenotype=trait).noting(
        f"Outlying values of {cohort.trait} that were drawn in to {_fence_in_sd(len(trait)):.1f} standard deviations "
        f"of its residuals: {outlying.sum():,}. Effects are still in the trait's units."
    )


def _fence_in_sd(n_samples: int) -> float:
    return float(z_of(np.log(FALSE_ALARM_RATE / n_samples)))


def _robust_residuals(cohort: Cohort) -> tuple[Floats, float]:
    """Return the residuals of Huber's regression on the covariates, and their fence."""
    trait = cohort.phenotype
    n_samples, n_covariates = cohort.basis.shape
    fence_in_sd = _fence_in_sd(n_samples) * math.sqrt(n_samples / max(n_samples - n_covariates, 1))
    residuals = trait - np.median(trait)
    # Where most samples share one value, such as 0, the others give the least scale. Else they would all be outliers.
    others = np.abs(residuals[residuals != 0])
    if cohort.binary or not len(others):
        return residuals, math.inf
    least_sd = np.quantile(others, 0.75, method="lower") if 2 * len(others) < n_samples else 0.0

    fence = math.inf
    for _ in range(_MOST_STEPS):
        clipped = residuals.clip(-fence, fence)
        unexplained = cohort.project(clipped)
        step = clipped - unexplained
        residuals = residuals - step
        previous = fence
        fence = fence_in_sd * max(unexplained.std(), least_sd)
        if max(np.abs(step).max(), abs(fence - previous)) <= _TOLERANCE * fence:
            break
    # If the covariates explain all but the outliers exactly, there is no scale to judge these by.
    return residuals, fence if fence > _TOLERANCE * np.median(others) else math.inf


def _residuals_given_major_loci(cohort: Cohort, workers: Workers) -> tuple[Floats, float]:
    """Return robust residuals and their fence, after adding as covariates the variants that outliers share."""
    residuals, fence = _robust_residuals(cohort)
    for _ in range(_MOST_MAJOR_LOCI):
        side = np.sign(residuals) * (np.abs(residuals) > fence)
        if np.count_nonzero(side) < 2:
            break
        locus = _shared_genotype(cohort, cohort.project(side), workers)
        if locus is None:
            break
        covariates = np.column_stack([cohort.covariates, locus])
        cohort = replace(cohort, covariates=covariates, covariate_names=(*cohort.covariate_names, "major locus"))
        residuals, fence = _robust_residuals(cohort)
    return residuals, fence


def _shared_genotype(cohort: Cohort, side: Floats, workers: Workers) -> Floats | None:
    """Return the variant, in additive or recessive coding, that best predicts `side`, if any is significant.

    Outliers that are homozygous for a minor allele also give it a large additive z, so only such variants are recoded.
    """
    null = NullResiduals.empirical(side)
    z = score_z(cohort, side, workers)
    candidates = np.flatnonzero(np.abs(z) >= _LEAST_CANDIDATE_Z)
    additive = calibrated_log_p(cohort, z, null, workers, _LEAST_CANDIDATE_Z)
    recessive = np.zeros(len(z))
    test = partial(_recessive_log_p, cohort, side, null)
    recessive[candidates] = map_unpacked(cohort.genotypes, candidates, test, workers)
    if not significant(np.concatenate([additive, recessive])).any():
        return None
    best = np.minimum(additive, recessive).argmin(axis=0, keepdims=True)
    locus = cohort.genotypes.take_variants(best)
    x = locus.combine(locus.standardised, [1.0])
    return _minor_homozygotes(cohort, best, x[None])[0] if recessive[best] < additive[best] else x


def _recessive_log_p(cohort: Cohort, side: Floats, null: NullResiduals, rows: Indices, x: Floats) -> Floats:
    """Test whether these variants' minor homozygotes differ in `side`. The p-value is 1 if that cannot be told."""
    adjusted = cohort.project(_minor_homozygotes(cohort, rows, x).T).T
    length = np.linalg.norm(adjusted, axis=1)
    z = adjusted @ side / side.std() / np.where(length > _TOLERANCE, length, np.inf)
    return saddlepoint_log_p(z, adjusted, null)


def _minor_homozygotes(cohort: Cohort, rows: Indices, x: Floats) -> Floats:
    """Recode (variants, samples) standardised genotypes as 1 for two copies of the minor allele, and else 0."""
    mean, variance, _ = cohort.genotypes.moments
    copies = mean[rows, None] + x * np.sqrt(variance[rows, None])
    return (np.rint(copies) == np.where(mean[rows, None] < 1, 2, 0)).astype(float)


def _beyond_gap(distance: Floats, fence: float) -> NDArray[np.bool_]:
    """Say which samples lie past the first wide gap that ends beyond the fence."""
    ordered = np.sort(distance)
    follows_gap = ordered[1:] > _GAP * np.maximum(ordered[:-1], fence / 2)
    return distance >= ordered[1:][follows_gap].min(initial=math.inf)
