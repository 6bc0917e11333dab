"""This module makes the table of variants, with each one's effect, PIP, false discovery rates and Bayes factor."""

import math

import numpy as np
import polars as pl

from betahat.analyses.fit.solve import Model
from betahat.analyses.fit.variant_union import onto_typed
from betahat.arrays import Floats
from betahat.data.variants import VARIANT_SCHEMA
from betahat.inference.posterior import Posterior
from betahat.model.priors.annotation_odds import AnnotationOdds
from betahat.model.priors.ash import AshPrior
from betahat.model.priors.bslmm import BslmmPrior
from betahat.model.priors.default import DefaultPrior
from betahat.model.priors.joint import JointPrior
from betahat.model.priors.scale_mixture import ScaleMixturePrior


def variant_table(model: Model, posterior: Posterior, per_allele: Floats, neg_log10_p: pl.Series) -> pl.DataFrame:
    """Return `Fit.variants`, in the model's order. `per_allele` turns standardised effects into those of one allele."""
    pip = posterior.pip[0]
    fdr = posterior.fdr[0]
    prior_probability = _prior_probability(model, posterior)
    posterior_odds = (pip + 1e-300) / (fdr + 1e-300)
    table = model.inputs.variants.select(
        *VARIANT_SCHEMA,
        beta=posterior.mean[0] * per_allele,
        beta_sd=np.sqrt(posterior.variance[0]) * per_allele,
        pip=pip.clip(0, 1),
        fdr=fdr.clip(0, 1),
        global_fdr=_global_fdr(fdr),
        log10_bf=np.log10(posterior_odds * (1 - prior_probability) / prior_probability),
        frequency="frequency",
        neg_log10_p=neg_log10_p,
    )
    inputs = model.inputs
    if inputs.typed is None or inputs.ld is None:
        return table
    if inputs.union and inputs.cohort:
        in_cohort = 0.5 + np.sign(inputs.union.genotype_scale) * (inputs.cohort.genotypes.moments.mean / 2 - 0.5)
        table = table.with_columns(frequency=np.where(inputs.typed, in_cohort, table["frequency"].to_numpy()))
    weight = np.where(inputs.typed, onto_typed(posterior.mean[0], inputs.ld, inputs.typed) * per_allele, np.nan)
    return table.with_columns(weight=pl.Series(weight, nan_to_null=True))


def _global_fdr(local_fdr: Floats) -> Floats:
    """Return for each variant the mean local fdr of the variants that are ranked no lower (Newton et al. 2004)."""
    order = np.argsort(local_fdr)
    global_fdr = np.empty(len(local_fdr))
    global_fdr[order] = np.cumsum(local_fdr[order]) / np.arange(1, len(local_fdr) + 1)
    return global_fdr


def _prior_probability(model: Model, posterior: Posterior) -> float:
    """Return the prior probability of an effect, against whose odds the Bayes factors are taken."""
    n_variants = posterior.pip.shape[1]
    if isinstance(posterior.prior, BslmmPrior) and model.method.uses_mcmc and n_variants > 2:
        return (1 - 1 / n_variants) / math.log(n_variants)  # The mean of π, if log π is uniform from log(1/p) to 0.
    return float(np.clip(_learnt_probability(posterior), 1e-12, 1 - 1e-12))


def _learnt_probability(posterior: Posterior) -> float:
    """Return the posterior mean of π. Where π varies by annotation or by trait, the mean PIP stands in for it."""
    if not isinstance(posterior.prior_odds, AnnotationOdds):
        if isinstance(posterior.prior, DefaultPrior | JointPrior | BslmmPrior):
            return posterior.parameters["pi"].mean()
        if isinstance(posterior.prior, ScaleMixturePrior | AshPrior):
            return 1 - posterior.parameters["weights"][:, 0].mean()
    return posterior.pip[0].mean()
