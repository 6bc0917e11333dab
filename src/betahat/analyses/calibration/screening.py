"""Finding the variants at which a normal likelihood would misjudge a cohort's evidence.

That happens when a few samples decide a variant's score, as with a rare allele and few cases. Either the score's tails
are too heavy or its variance too great, whatever its value, or the value that it has is less surprising than it seems.

If a case-control trait's risk is much higher in some ancestries, many variants vary too much, and so do the differences
between variants that are each reliable. No screening mends that, so the trait is then fitted as a liability.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from betahat.analyses.calibration.score_tests import FALSE_ALARM_RATE, map_unpacked, score_z, significant
from betahat.arrays import Floats, Indices, evenly
from betahat.data.cohort import Cohort
from betahat.data.dropped import DropReason
from betahat.data.genotypes import Genotypes
from betahat.data.structure import find_structure
from betahat.errors import InputError
from betahat.parallel import Workers
from betahat.stats.liability import Link
from betahat.stats.logistic import Logistic
from betahat.stats.p_values import log_p_of, z_of
from betahat.stats.ranks import normal_scores
from betahat.stats.saddlepoint import NullResiduals, saddlepoint_log_p

_MOST_KURTOSIS = 0.5
"""The greatest excess kurtosis of a score that is taken as normal. With few cases, the kurtosis is one over the number
of minor alleles that are expected among them."""
_MOST_INFLATION = 1.5
"""A score may have this many times the variance that the normal likelihood assumes."""
_MOST_INFLATED_SHARE = 0.05
"""If a greater share of the common variants are past that limit, a case-control trait needs the probit link."""
_N_COMMON = 512
"""That share is measured in this many variants."""
_COMMON = 0.05
_MOST_OVERSTATEMENT = 10.0
"""A normal p-value may be this many times smaller than the calibrated one."""
_LEAST_MISLEADING_Z = 3.0
"""A smaller z is too weak to mislead."""
_LEAST_Z_RATIO = 0.98
"""A calibrated test replaces the normal one if it makes z less than this share of what it was."""
_SHAPES_TRAIT = 1e-20
"""A variant with a smaller p-value shapes a quantitative trait's distribution, which so cannot calibrate its test."""
_RUN = 100
"""At most one variant in each run of this many stands for a locus."""
_MOST_LEADS = 100
_SAMPLES_PER_LEAD = 20
_LEAST_UNEXPLAINED = 1e-6
_KURTOSIS_ERRORS = 2
"""Structure is looked for if the trait's excess kurtosis is this many of its standard errors under normality."""
_LEAST_RELATIVE_VARIANCE = 0.2
"""No sample's residual is taken to have less than this share of the mean variance."""


class Screening(NamedTuple):
    """The verdict on each of a cohort's variants."""

    unreliable: NDArray[np.bool_]
    """Whether its evidence must not be used. That is never so if its calibrated test is significant."""
    log_p: Floats
    """Its calibrated test where the normal one overstates the evidence, and NaN elsewhere."""
    se_factor: Floats
    """What multiplies its standard error by least squares to give that p-value. Elsewhere it is 1."""
    probit: bool = False
    """Whether these verdicts are for the probit link, which itself allows for each sample's risk."""

    def noted_in(self, cohort: Cohort) -> Cohort:
        """Return the cohort with a note on its unreliable variants, if it has any."""
        if not self.unreliable.any():
            return cohort
        return cohort.noting(
            f"Variants whose evidence on {cohort.trait} was not used, because a few people decide it and its "
            f"calibrated test is not significant: {self.unreliable.sum():,}."
        )


def screen_variants(cohort: Cohort, workers: Workers, link: Link = "linear") -> Screening:
    """Compare each variant's score with the distribution that it has if the variant has no effect."""
    n_samples, n_variants = cohort.genotypes.shape
    if np.ptp(cohort.phenotype) == 0:  # A fold may have no case.
        return Screening(np.zeros(n_variants, bool), np.full(n_variants, np.nan), np.ones(n_variants))
    cohort = _given_structure(cohort, workers)
    null = _Null.of(cohort, cohort.project(cohort.phenotype))
    probit = link == "probit" or (link == "auto" and cohort.binary and _is_widely_inflated(cohort, null, workers))
    z, log_p = _calibrated_tests(cohort, null, workers)
    fails = _overstated(z, log_p)
    is_locus = significant(log_p)
    if is_locus.any() and not cohort.binary:
        # A fit sees each variant against what the loci leave, whose tails may be much heavier than the trait's.
        null = _Null.of(cohort, _residuals_given(cohort, _leads(log_p, n_samples)))
        z_given, log_p_given = _calibrated_tests(cohort, null, workers)
        fails |= _overstated(z_given, log_p_given)
        is_locus |= significant(log_p_given)
    heavy_tailed = _heavy_tailed(cohort.genotypes, null.residuals, workers)
    fails = heavy_tailed if probit else fails | heavy_tailed | _too_variable(cohort, null, workers)
    if (fails & ~is_locus).any() and not cohort.binary:
        # Under heavy tails, the ranks show an effect far more clearly than the values do.
        ranks = _Null.of(cohort, cohort.project(normal_scores(cohort.phenotype)))
        is_locus |= significant(_calibrated_tests(cohort, ranks, workers)[1])

    differs = z_of(log_p) < _LEAST_Z_RATIO * np.abs(z)
    differs &= (np.abs(z) >= _LEAST_MISLEADING_Z) & (cohort.binary | (log_p > math.log(_SHAPES_TRAIT)))
    log_p = np.where(differs, log_p, np.nan)
    degrees_of_freedom = n_samples - cohort.basis.shape[1]
    t = np.abs(z) / np.sqrt(np.maximum(1 - z**2 / degrees_of_freedom, _LEAST_UNEXPLAINED))
    return Screening(fails & ~is_locus, log_p, np.fmax(t / np.maximum(z_of(log_p), 1), 1), probit)


def reliable_part(cohort: Cohort, workers: Workers, link: Link = "linear") -> tuple[Cohort, Screening]:
    """Return the cohort without its unreliable variants, and the verdicts on those that are left."""
    screening = screen_variants(cohort, workers, link)
    kept = ~screening.unreliable
    if kept.all():
        return cohort, screening
    if not cohort.genotypes.moments.variance[kept].any():
        raise InputError(
            f"{cohort.genotypes.name}: a few people decide every variant's evidence on {cohort.trait}; "
            "it needs more cases, more people or commoner variants"
        )
    cohort = screening.noted_in(cohort).take_variants(kept, DropReason.FEW_DECIDE)
    unreliable, log_p, se_factor, probit = screening
    return cohort, Screening(unreliable[kept], log_p[kept], se_factor[kept], probit)


def _given_structure(cohort: Cohort, workers: Workers) -> Cohort:
    """Add the axes of structure to the covariates, if the trait's spread may vary along them, as a risk's does."""
    residuals = cohort.project(cohort.phenotype)
    if not cohort.binary and _excess_kurtosis(residuals) < _KURTOSIS_ERRORS * math.sqrt(24 / len(residuals)):
        return cohort
    structure = find_structure(cohort, cohort.genotypes.measured(workers).standardised, workers)
    return structure.as_covariates(cohort) if structure else cohort


class _Null(NamedTuple):
    """A trait's residuals, and how they would be distributed if no variant had an effect."""

    residuals: Floats
    variance: Floats
    """Each one's variance, over their mean."""
    shape: NullResiduals
    spread: Floats
    """What multiplies each sample's draw from `shape`."""

    @classmethod
    def of(cls, cohort: Cohort, residuals: Floats) -> "_Null":
        if cohort.binary:
            risk = Logistic(cohort.basis, cohort.phenotype).risk
            variance = risk * (1 - risk) + _LEAST_UNEXPLAINED
            return cls(residuals, variance / variance.mean(), NullResiduals.of_cases(risk), np.ones(len(risk)))
        variance = _relative_variance(cohort, residuals)
        spread = np.sqrt(variance)
        return cls(residuals, variance / variance.mean(), NullResiduals.empirical(residuals / spread), spread)

    def inflation(self, x: Floats) -> Floats:
        """Return each score's variance over what z assumes, for (variants, samples) adjusted genotypes."""
        return np.square(x) @ self.variance / np.vecdot(x, x).clip(_LEAST_UNEXPLAINED)


def _calibrated_tests(cohort: Cohort, null: _Null, workers: Workers) -> tuple[Floats, Floats]:
    """Return each variant's score statistic z, and its calibrated log p-value."""
    z = score_z(cohort, null.residuals, workers)

    def test(rows: Indices, x: Floats) -> Floats:
        x = cohort.project(x.T).T
        return saddlepoint_log_p(z[rows] / np.sqrt(null.inflation(x).clip(1)), x * null.spread, null.shape)

    log_p = log_p_of(z)
    far = np.flatnonzero(np.abs(z) >= _LEAST_MISLEADING_Z)
    log_p[far] = map_unpacked(cohort.genotypes, far, test, workers)
    return z, log_p


def _is_widely_inflated(cohort: Cohort, null: _Null, workers: Workers) -> bool:
    """Say whether many common variants have scores that vary too much."""
    common = np.flatnonzero(np.abs(cohort.genotypes.moments.mean - 1) <= 1 - 2 * _COMMON)
    if null.variance.max() <= _MOST_INFLATION or not len(common):
        return False
    inflation = _inflation(cohort, null, common[evenly(len(common), _N_COMMON)], workers)
    return bool(np.mean(inflation > _MOST_INFLATION) > _MOST_INFLATED_SHARE)


def _inflation(cohort: Cohort, null: _Null, index: Indices, workers: Workers) -> Floats:
    return map_unpacked(cohort.genotypes, index, lambda _, x: null.inflation(cohort.project(x.T).T), workers)


def _too_variable(cohort: Cohort, null: _Null, workers: Workers) -> NDArray[np.bool_]:
    """Say which scores vary too much, because the carriers' covariates give them a more variable trait.

    With v the relative variances and m the mean count, the inflation is about 1 + (1 − m) x'(v − 1)/x'x for centred
    counts x. That takes one product with the genotypes, and only those near the limit are then worked out exactly.
    """
    genotypes = cohort.genotypes
    inflation = np.ones(genotypes.shape[1])
    if null.variance.max() > _MOST_INFLATION:
        mean, variance, _ = genotypes.moments
        products = genotypes.dot(genotypes.standardised, null.variance - 1, workers) / genotypes.shape[0]
        suspects = np.flatnonzero((1 - mean) * products > (_MOST_INFLATION - 1) / 2 * np.sqrt(variance))
        inflation[suspects] = _inflation(cohort, null, suspects, workers)
    return inflation > _MOST_INFLATION


def _relative_variance(cohort: Cohort, residuals: Floats) -> Floats:
    """Return each residual's variance over their mean, as the covariates predict it, if they do (Koenker 1981)."""
    squares = residuals**2 / np.mean(residuals**2)
    predicted = squares - cohort.project(squares)
    n_samples, n_covariates = cohort.basis.shape
    critical = special.chdtri(max(n_covariates - 1, 1), FALSE_ALARM_RATE)
    if n_samples * predicted.var() <= critical * squares.var():
        return np.ones(n_samples)
    return predicted.clip(_LEAST_RELATIVE_VARIANCE)


def _excess_kurtosis(residuals: Floats) -> float:
    return float(np.mean(residuals**4) / np.mean(residuals**2) ** 2 - 3)


def _overstated(z: Floats, log_p: Floats) -> NDArray[np.bool_]:
    return log_p - log_p_of(z) > math.log(_MOST_OVERSTATEMENT)


def _leads(log_p: Floats, n_samples: int) -> Indices:
    """Return the strongest significant variants, of which each is the best in its run."""
    candidates = np.flatnonzero(significant(log_p))
    ranked = candidates[np.argsort(log_p[candidates], kind="stable")]
    best_of_run = np.sort(np.unique(ranked // _RUN, return_index=True)[1])
    return ranked[best_of_run[: min(_MOST_LEADS, n_samples // _SAMPLES_PER_LEAD)]]


def _residuals_given(cohort: Cohort, index: Indices) -> Floats:
    """Return the trait's residuals on the covariates and the indexed variants, unless these explain it wholly."""
    loci = cohort.genotypes.take_variants(index)
    x = cohort.project(loci.unpack(loci.standardised, slice(None)).T[loci.lanes].astype(float))
    trait = cohort.project(cohort.phenotype)
    residuals = trait - x @ np.linalg.lstsq(x, trait)[0]
    return residuals if residuals.var() > _LEAST_UNEXPLAINED * trait.var() else trait


def _heavy_tailed(genotypes: Genotypes, residuals: Floats, workers: Workers) -> NDArray[np.bool_]:
    """Say which scores have too great an excess kurtosis, which is the residuals' times E x⁴/n for standardised x."""
    per_fourth_moment = _excess_kurtosis(residuals) / len(residuals)
    variance = genotypes.moments.variance
    # No allele count is more than 2 from its mean, so E x⁴ ≤ 4/variance, and most variants need no closer look.
    suspects = np.flatnonzero((variance > 0) & (4 * per_fourth_moment > _MOST_KURTOSIS * variance))
    fourth_moment = np.zeros(len(variance))
    fourth_moment[suspects] = map_unpacked(genotypes, suspects, lambda _, x: np.square(x * x).mean(axis=1), workers)
    return per_fourth_moment * fourth_moment > _MOST_KURTOSIS
