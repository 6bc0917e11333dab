"""This module converts a fit's standardised results to the trait's own scales: per allele, liability and risk."""

import math
from statistics import NormalDist

import numpy as np

from betahat.analyses.fit.results import LIABILITY_UNITS
from betahat.analyses.fit.solve import Model
from betahat.arrays import Floats
from betahat.data.study import Study
from betahat.inference.posterior import Posterior
from betahat.stats.intervals import Interval
from betahat.stats.liability import liability_factor, ordinal_factor

_MOST_SCALE_RATIO = 4.0
"""A standard error this many times from what its variant's frequency implies, as after a failed test, is ignored."""
_MOST_HERITABILITY = 0.999
"""The total variance of liability is found from heritabilities no higher than this."""
_LEAST_RESIDUAL_RATIO = 0.1
"""Under the linear link, the liability's residual variance is at least this share of the score's."""


def per_allele_factor(model: Model) -> tuple[Floats, str]:
    """Return what multiplies each standardised effect to give the effect of one allele, and that effect's units.

    The factor is sd(trait) / sd(genotype). It is 0 at a variant that varies only in another ancestry.
    """
    cohort = model.evidence.cohort
    genotype_sd = model.inputs.genotype_sd
    if cohort:
        return cohort.unit / genotype_sd, LIABILITY_UNITS if cohort.probit else "the trait's units"
    factor, units = study_per_allele_factor(model.studies[0], genotype_sd)
    variants = model.inputs.variants
    return factor * variants["varies"].to_numpy() if "varies" in variants else factor, units


def study_per_allele_factor(study: Study, genotype_sd: Floats) -> tuple[Floats, str]:
    """Return `per_allele_factor` for a study, whose own standard errors give it as se √(n − 2 + z²)."""
    table = study.table
    implied = (table["se"] * (table["n"] - 2 + table["z"] ** 2).sqrt()).to_numpy()
    if np.isnan(implied).all():
        return 1 / genotype_sd, "standard deviations of the trait"
    expected = np.nanmedian(implied * genotype_sd) / genotype_sd
    is_credible = (implied < _MOST_SCALE_RATIO * expected) & (implied > expected / _MOST_SCALE_RATIO)
    return np.where(is_credible, implied, expected), "the study's units"


def genetic_variance(model: Model, posterior: Posterior) -> float:
    """Return the posterior mean of the genetic variance, in the units of the weights."""
    heritability = posterior.heritability.sum(axis=1)
    if model.evidence.cohort:
        heritability = heritability.clip(max=_MOST_HERITABILITY)
        return float(np.mean(posterior.parameters["residual_variance"] * heritability / (1 - heritability)))
    genotype_sd = model.inputs.genotype_sd
    per_allele, _ = study_per_allele_factor(model.studies[0], genotype_sd)
    return float(heritability.mean() * np.median(per_allele * genotype_sd) ** 2)


def liability_heritability(model: Model, heritability: Interval) -> Interval | None:
    """Return the heritability on the liability scale, or None if the options do not ask for it."""
    factor = _liability_factor(model)
    return Interval(*(factor * value for value in heritability)) if factor else None


def _liability_factor(model: Model) -> float | None:
    cohort = model.evidence.cohort
    options = model.method.options
    if cohort and options.ordinal:
        values, counts = np.unique(cohort.cohort.phenotype, return_counts=True)
        return ordinal_factor(values.tolist(), counts.tolist())
    if options.prevalence is None:
        return None
    # A study is fitted at its effective sample size, which is that of a balanced one.
    case_share = float(cohort.cohort.phenotype.mean()) if cohort else 0.5
    factor = liability_factor(options.prevalence, case_share)
    if (
        cohort and cohort.probit
    ):  # It is already a liability, but as if the sample's share of cases were the prevalence.
        return factor / liability_factor(case_share, case_share)
    return factor


def risk_parameters(model: Model, posterior: Posterior) -> dict[str, float] | None:
    """For a case-control cohort, return the terms of Pr(case) = Φ(intercept + slope × centred score).

    They hold in a sample with the cohort's share K of cases. If the score has variance v, and the liability has
    variance V in the score's units, then

        slope = 1 / √(V − v)        intercept = Φ⁻¹(K) √(1 + slope² v)

    Under the linear link, V = φ(Φ⁻¹(K))².
    """
    cohort = model.evidence.cohort
    if not (cohort and cohort.cohort.binary):
        return None
    case_share = float(cohort.cohort.phenotype.mean())
    threshold = NormalDist().inv_cdf(case_share)
    score = cohort.cohort.genotypes.combine(cohort.tables, posterior.mean[0][:, None])
    score_variance = float(score.var()) * cohort.unit**2
    if cohort.probit:
        noise = posterior.parameters["residual_variance"]
        heritability = posterior.heritability.sum(axis=1).clip(max=_MOST_HERITABILITY)
        liability_variance = float(np.mean(noise / (1 - heritability)))
        if cohort.structure:  # The heritability is net of it, but the score is not.
            liability_variance += float(np.square(cohort.structure.axes.T @ score).sum()) * cohort.unit**2 / len(score)
        least_residual = float(noise.mean())
    else:
        liability_variance = NormalDist().pdf(threshold) ** 2
        least_residual = max(_LEAST_RESIDUAL_RATIO * score_variance, 1e-12)
    slope = max(liability_variance - score_variance, least_residual) ** -0.5
    return {"intercept": threshold * math.sqrt(1 + slope**2 * score_variance), "slope": slope, "case_share": case_share}
