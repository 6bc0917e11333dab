"""The public `fit_traits`: several traits in one model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from betahat.analyses.fit.options import InferenceName
from betahat.analyses.multitrait import fitting
from betahat.analyses.multitrait.results import TraitsFit
from betahat.api.conversions import as_numbers, check_running
from betahat.api.evidence import EvidenceLike, LDLike, gather
from betahat.arguments import check_count, check_flag, check_number
from betahat.model.priors.colocalisation import SINGLE_PRIOR
from betahat.parallel import Workers

_LEAST_SHARED_PRIOR = 1e-12


def fit_traits(
    *evidence: EvidenceLike,
    ld: LDLike | None = None,
    regions: str | Path | pl.DataFrame | None = None,
    inference: InferenceName = "mcmc",
    seed: int = 0,
    chains: int | None = None,
    max_iterations: int | None = None,
    error_correlation: ArrayLike | None = None,
    colocalise: bool | None = None,
    shared_prior: float | None = None,
    coverage: float = 0.95,
    build: str | None = None,
    workers: Workers | None = None,
) -> TraitsFit:
    """Fit up to eight traits of one ancestry together, for better weights, genetic correlations and shared loci.

    In one region, as with an eQTL beside a GWAS, it colocalises them: each signal gets the probability that its causal
    variant is shared with each other trait, or distinct.

    Args:
        *evidence: A study or a cohort for each trait, as for `fit`. Their names must differ.
        ld: An `LD` reference, or `Genotypes` to compute one from. By default the largest cohort serves.
        regions: For studies without a cohort, the regions to fit. They are widened as in `fit`.
        inference: "mcmc" gives calibrated probabilities. "vb" is a faster way to score weights.
        seed: The same seed gives the same result on any number of threads.
        chains: The number of MCMC chains; by default two, or four to colocalise.
        max_iterations: Stop after this many iterations, even if the fit has not converged.
        error_correlation: The (traits, traits) correlation of z-scores at a variant with no effect, which shared
            samples cause. For two traits it may be one number. By default it is estimated, or in a region that is too
            small for that, taken as 0.
        colocalise: Whether to use coloc's fixed prior and judge each signal, in place of learning a prior. By default
            this is done under MCMC if the variants that all the traits have cover at most 5 Mb.
        shared_prior: To colocalise, the prior probability that a variant affects both of two traits. It is coloc's
            p12, and by default 1e-5. That of one trait alone is 1e-4, which it may not exceed.
        coverage: The probability with which each credible set holds an effect.
        build: The genome build, as for `fit`.
        workers: Threads, progress reports and checkpoints; see `Workers`.

    Returns:
        A `TraitsFit`. Its `fits` maps each trait's name to a `Fit`, and its tables are:

        - `traits`: trait, n, heritability, low, high and loci.
        - `correlations`: trait, other, the genetic correlation with its low and high, and error_correlation.
        - `loci`: the columns of `Fit.loci`, the traits affected, and probability_NAME for each trait.
        - `variants`: id, chrom, pos, effect_allele, other_allele, and pip and fdr for an effect on any trait.
        - `patterns`: traits, variants, low and high, the number of variants that affect just those traits.
        - `colocalisation`: trait, locus, chrom, pos, lead, other, and the probabilities shared, distinct and alone.
        - `hypotheses`: chrom, start, end, trait, other, and the probabilities neither, trait_only, other_only, distinct
          and shared, for the region as a whole. These two are None unless the traits were colocalised.

    Examples:
        >>> result = betahat.fit_traits(
        ...     example.studies, ld=example.cohort.genotypes, inference="vb", error_correlation=np.eye(2)
        ... )
        >>> list(result.fits)
        ['study1', 'study2']
    """
    check_running(workers, seed)
    if chains is not None:
        check_count("chains", chains, least=1)
    if error_correlation is not None:
        error_correlation = as_numbers("error_correlation", error_correlation)
        if not error_correlation.ndim:
            check_number("error_correlation", float(error_correlation), -1, 1)
            error_correlation = np.where(np.eye(2), 1, error_correlation)
    if colocalise is not None:
        check_flag("colocalise", colocalise)
        colocalise = bool(colocalise)
    if shared_prior is not None:
        check_number("shared_prior", shared_prior, _LEAST_SHARED_PRIOR, SINGLE_PRIOR)
    given = gather("fit_traits", *evidence, ld=ld)
    build = given.build(build)
    given = given.in_regions(regions)
    result = fitting.fit_traits(
        *given.sources,
        ld=given.built_ld(workers),
        inference=inference,
        seed=seed,
        chains=chains,
        max_iterations=max_iterations,
        error_correlation=error_correlation,
        colocalise=colocalise,
        shared_prior=shared_prior,
        coverage=coverage,
        workers=workers,
    )
    return replace(result, fits={name: replace(fit, build=build) for name, fit in result.fits.items()})
