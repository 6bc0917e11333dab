"""Mixed-model association tests, which allow for relatives and population structure.

The trait's residual r on the covariates has the covariance σ²(I + λK), where the kinship K leaves out the chromosome
under test. With P the inverse of I + λK beyond the covariates, and ν degrees of freedom, a variant x has

    β = x'Pr/x'Px        score z = x'Pr/√(x'Px r'Pr/ν).

For a case-control trait, r is the residual of logistic regression, whose variance w = μ(1 − μ) differs between samples.
The background acts on the log odds, so r has the covariance W + λWKW. That is the model above with σ² = 1, once r is
divided by √w and x is multiplied by it. At λ = 0 it gives the logistic score test.

Large scores get their p-values from the saddlepoint. A missing call counts as the variant's mean.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from betahat.analyses.calibration.outliers import bound_outliers
from betahat.analyses.calibration.score_tests import calibrated_log_p, map_unpacked
from betahat.analyses.gwas.dense import solve_densely
from betahat.analyses.gwas.iterative import solve_iteratively
from betahat.analyses.gwas.leave_out import Group, LeaveOut, plan_leave_out
from betahat.analyses.gwas.plain import MIN_UNEXPLAINED, AssociationTests, called_cases, varies
from betahat.analyses.gwas.reml import Background, Noise, Solution
from betahat.arrays import Floats, Indices
from betahat.data.cohort import Cohort
from betahat.data.fine_structure import structure_for_trait
from betahat.data.genotypes import Genotypes
from betahat.data.repeats import merge_repeats
from betahat.data.variants import genome_order
from betahat.parallel import Workers, single_threaded_blas
from betahat.stats.logistic import Logistic, log_odds_ratio_of_score
from betahat.stats.marginal import effective_size
from betahat.stats.p_values import log_p_of, log_p_of_t, z_of
from betahat.stats.saddlepoint import LEAST_Z, NullResiduals

MOST_DENSE_SAMPLES = 2500
"""Exact tests cost n² for each variant. In a larger cohort, conjugate gradients are quicker."""

_ENOUGH_MARKERS = 5000
"""With fewer markers, the notes say that the kinship is rough."""
_LEAST_CALIBRATED_Z = 1e-3
"""This keeps a standard error finite when the saddlepoint finds a score unremarkable."""
_BATCH = 2**19
"""This many genotypes are unpacked at a time."""


class MixedTests(NamedTuple):
    """The tests of every variant, the background that they allowed for, and sentences on how they were made."""

    tests: AssociationTests
    background: Background
    notes: tuple[str, ...]


class _Null(NamedTuple):
    """A trait's regression on covariates alone."""

    residual: Floats
    risk: Floats | None
    """Each sample's probability of being a case, if the trait is case-control."""


def prepare_cohort(cohort: Cohort, workers: Workers) -> Cohort:
    """Keep one of each set of repeated samples, make covariates of the axes of structure, and bound outliers."""
    with single_threaded_blas():
        cohort = merge_repeats(cohort, workers)
        cohort.genotypes.measured(workers)
        genome = cohort.genotypes.whole_genome().measured(workers)
        structure = structure_for_trait(replace(cohort, genotypes=genome), genome.standardised, workers)
        if structure is None:
            return bound_outliers(cohort, workers)
        adjusted = bound_outliers(structure.as_covariates(cohort), workers)
    n_given = len(cohort.covariate_names)
    unadjusted = replace(adjusted, covariates=adjusted.covariates[:, :n_given], covariate_names=cohort.covariate_names)
    share = 1 - adjusted.project(adjusted.phenotype).var() / unadjusted.project(adjusted.phenotype).var()
    return adjusted.noting(
        f"Axes of population structure that were added to the covariates: {structure.axes.shape[1]}. "
        f"They explain {share:.1%} of the variance of {cohort.trait}."
    )


def mixed_tests(
    cohort: Cohort, workers: Workers, *, log_odds: bool = True, score_weights: Floats | None = None
) -> MixedTests:
    """Test each variant of a cohort that `prepare_cohort` has made.

    Args:
        cohort: The cohort, with its variants in any order.
        workers: The threads to use.
        log_odds: Whether a case-control trait has log odds ratios and an effective size, or else changes in risk and
            the number of samples. The p-values are the same.
        score_weights: (variants, scores) effects per allele, estimated in other samples. Each score, summed over the
            variants that a test does not leave out, is one of its covariates.
    """
    # A variant with no position stays beside the one before it, with which it is probably in LD.
    variants = cohort.genotypes.measured(workers).variants
    order = genome_order(variants.with_columns(pl.col("pos").forward_fill().over("chrom")))
    cohort = cohort.take_variants(order)
    plan = plan_leave_out(cohort.genotypes)
    with single_threaded_blas():
        whole, nulls = _null_models(cohort, plan, None if score_weights is None else score_weights[order], workers)
        by_group = np.array([null.residual for null in nulls])
        risk = _null_of(cohort).risk if score_weights is not None else whole.risk
        solution = solve_mixed_model(cohort, plan, whole.residual, by_group, workers, risk)

        def test(number: int) -> Floats:
            group = plan.groups[number]
            solved, precision = solution.solved[number], solution.relative_precision[group.tested]
            return _test_group(cohort, group, nulls[number], solved, precision, log_odds, workers.share(len(nulls)))

        parts = workers.map(test, range(len(nulls)))
    tests = AssociationTests(*np.hstack(parts)[:, np.argsort(order)])
    notes = _describe(plan, None if cohort.binary else solution.background.heritability)
    if score_weights is not None:
        share = 1 - whole.residual.var() / _null_of(cohort).residual.var()
        notes.append(
            f"The studies' score explains {share:.1%} of the variance of {cohort.trait}. "
            "Each test has as a covariate the part of it that comes from elsewhere in the genome."
        )
    return MixedTests(tests, solution.background, tuple(notes))


def _null_of(cohort: Cohort, scores: Floats | None = None) -> _Null:
    """Regress the trait on the covariates, and on any scores."""
    if scores is not None:
        names = (*cohort.covariate_names, *["score"] * scores.shape[1])
        cohort = replace(cohort, covariates=np.column_stack([cohort.covariates, scores]), covariate_names=names)
    if not cohort.binary:
        return _Null(cohort.project(cohort.phenotype), None)
    risk = Logistic(cohort.basis, cohort.phenotype).risk
    return _Null(cohort.project(cohort.phenotype - risk), risk)


def _null_models(
    cohort: Cohort, plan: LeaveOut, score_weights: Floats | None, workers: Workers
) -> tuple[_Null, list[_Null]]:
    """Return the null model with the whole score, and that of each group, with the score that it does not leave out."""
    if score_weights is None:
        null = _null_of(cohort)
        return null, [null] * len(plan.groups)
    genotypes = cohort.genotypes
    tables = _centred(genotypes)

    def null_without(left_out: slice) -> _Null:
        weights = score_weights.copy()
        weights[left_out] = 0
        return _null_of(cohort, genotypes.combine(tables, weights, workers))

    return null_without(slice(0)), [null_without(group.left_out) for group in plan.groups]


def _centred(genotypes: Genotypes) -> np.ndarray:
    return genotypes.tables(missing=genotypes.moments.mean, centre=genotypes.moments.mean)


def solve_mixed_model(
    cohort: Cohort, plan: LeaveOut, residual: Floats, by_group: Floats, workers: Workers, risk: Floats | None = None
) -> Solution:
    """Estimate the background from `residual`, and solve for each group's row of `by_group`.

    Given each sample's `risk` the model is logistic. Either way, a variant's score is its product with `solved`.
    """
    n_samples, n_variants = cohort.genotypes.shape
    if plan.markers is None or not residual.any():
        return Solution(Background(0.0, 0.0), by_group, np.ones(n_variants))
    solve = solve_densely if n_samples <= MOST_DENSE_SAMPLES else solve_iteratively
    noise = Noise.even(cohort.basis) if risk is None else Noise.of_cases(cohort.basis, risk)
    solution = solve(
        cohort.genotypes, noise, plan.markers, plan.groups, residual / noise.sd, by_group / noise.sd, workers
    )
    return solution._replace(solved=solution.solved * noise.sd)


def _test_group(
    cohort: Cohort, group: Group, null: _Null, solved: Floats, precision: Floats, log_odds: bool, workers: Workers
) -> Floats:
    """Return the rows of `AssociationTests` for one group, given its Pr and each variant's x'Px/x'x."""
    genotypes = cohort.genotypes.take_variants(group.tested)
    cohort = replace(cohort, genotypes=genotypes)
    mean, variance, n_missing = genotypes.moments
    n_samples, n_covariates = cohort.basis.shape
    degrees_of_freedom = n_samples - n_covariates
    length = np.linalg.norm(solved)  # Dividing by this suits single precision in any units.
    products = genotypes.dot(_centred(genotypes), np.column_stack([solved / length, cohort.basis[:, 1:]]), workers)
    xx = n_samples * variance - np.square(products[:, 1:]).sum(axis=1)
    xx[~varies(xx, n_samples * variance)] = np.nan
    beta = products[:, 0] * length / (precision * xx)
    n = (n_samples - n_missing).astype(float)

    if null.risk is None:
        score_se = np.sqrt(solved @ null.residual / degrees_of_freedom / (precision * xx))
        z = beta / score_se
        # Student's t is exact for a normal trait, and the saddlepoint widens the error where that would overstate.
        unexplained = np.maximum(1 - z**2 / degrees_of_freedom, MIN_UNEXPLAINED)
        se = score_se * np.sqrt(unexplained * degrees_of_freedom / (degrees_of_freedom - 1))
        se *= np.maximum(_overstatement(cohort, z, NullResiduals.empirical(solved), workers), 1)
        log_p = log_p_of_t(beta / se, np.full(len(se), degrees_of_freedom - 1))
        return np.array([beta, se, log_p, n, mean / 2])

    n_cases = called_cases(genotypes, cohort.phenotype)
    information = _logistic_information(cohort, null.risk, workers)
    information[~varies(information, n_samples * variance * null.residual.var())] = np.nan
    information[(n_cases == 0) | (n_cases == n)] = np.nan
    score_se = np.sqrt(information / precision) / xx
    z = beta / score_se
    se = score_se * _overstatement(cohort, z, NullResiduals.of_cases(null.risk), workers)
    calibrated_z = beta / se
    if log_odds:
        score = beta * xx
        beta = score / information
        se *= xx / information
        far = np.flatnonzero(np.abs(z) >= LEAST_Z)
        beta[far] = _refined_log_odds_ratios(cohort, far, score, null.risk, workers)
        se[far] = beta[far] / calibrated_z[far]
        n = effective_size(n_cases, n - n_cases)
    return np.array([beta, se, log_p_of(calibrated_z), n, mean / 2])


def _overstatement(cohort: Cohort, z: Floats, null: NullResiduals, workers: Workers) -> Floats:
    """Return the ratio of each score's z to the one that has its saddlepoint p-value."""
    calibrated_z = np.maximum(z_of(calibrated_log_p(cohort, z, null, workers)), _LEAST_CALIBRATED_Z)
    return np.where(np.abs(z) >= LEAST_Z, np.abs(z) / calibrated_z, 1.0)


def _logistic_information(cohort: Cohort, risk: Floats, workers: Workers) -> Floats:
    """Return each variant's x'Wx, with x adjusted for the covariates under the weights W."""
    genotypes = cohort.genotypes
    weight = risk * (1 - risk)
    root = np.sqrt(weight)[:, None]
    tables = _centred(genotypes)
    explained = genotypes.dot(tables, root * np.linalg.qr(root * cohort.basis)[0], workers)
    weight_in_lanes = genotypes.to_lanes(weight.astype(np.float32))
    size = max(1, _BATCH // len(genotypes.mask))

    def weighted_squares(start: int) -> Floats:
        x = genotypes.unpack(tables, slice(start, start + size))
        return (np.square(x, out=x) @ weight_in_lanes).astype(float)

    total = np.concatenate(workers.map(weighted_squares, range(0, len(tables), size)))
    return total - np.square(explained).sum(axis=1)


def _refined_log_odds_ratios(cohort: Cohort, index: Indices, score: Floats, risk: Floats, workers: Workers) -> Floats:
    """Return the indexed variants' log odds ratios, for which the score over its variance is too rough a guess."""
    genotype_sd = np.sqrt(cohort.genotypes.moments.variance)
    root = np.sqrt(np.maximum(risk * (1 - risk), 1e-12))[:, None]
    weighted_basis = np.linalg.qr(root * cohort.basis)[0]
    to_coefficients = weighted_basis * root
    to_samples = (weighted_basis / root).T

    def refine(rows: Indices, x: Floats) -> Floats:
        adjusted = (x - x @ to_coefficients @ to_samples) * genotype_sd[rows, None]
        return log_odds_ratio_of_score(score[rows], adjusted, risk)

    return map_unpacked(cohort.genotypes, index, refine, workers)


def _describe(plan: LeaveOut, heritability: float | None) -> list[str]:
    if plan.markers is None:
        return [
            "The variants are too few, or too close together, to measure kinship, so the tests do not allow for "
            "relatives. If the cohort has any, give genotypes from the whole genome."
        ]
    n_markers = plan.markers.shape[1]
    notes = [f"The kinship comes from {n_markers:,} markers."]
    if heritability is not None:
        notes = [f"The kinship of {n_markers:,} markers explains {heritability:.0%} of the remaining variance."]
    if plan.by_segment:
        notes.append(
            "Most or all of the markers are on one chromosome, so each tenth of them was left out of the kinship in "
            "turn, along with the tenths beside it."
        )
    else:
        notes.append("Each chromosome was left out of the kinship in turn.")
    if plan.by_segment or n_markers < _ENOUGH_MARKERS:
        notes.append("These markers give only a rough kinship. If the cohort has relatives, give the whole genome.")
    return notes
