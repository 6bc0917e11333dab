"""This module assembles a `Fit` from the posterior of the standardised effects."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from betahat.analyses.fit.ancestry_weights import ancestry_weights
from betahat.analyses.fit.fine_mapping import fine_map
from betahat.analyses.fit.inputs import FitInputs
from betahat.analyses.fit.lead_ld import lead_ld, unresolved_peaks
from betahat.analyses.fit.results import Fit, FitData, FittedModel
from betahat.analyses.fit.solve import Model
from betahat.analyses.fit.structure import structure_parameters
from betahat.analyses.fit.study_verdicts import study_verdicts
from betahat.analyses.fit.trait_scale import (
    genetic_variance,
    liability_heritability,
    per_allele_factor,
    risk_parameters,
)
from betahat.analyses.fit.untagged import untagged_ratio
from betahat.data.dropped import Dropped, DropReason, dropped
from betahat.data.genotypes import SERIAL
from betahat.data.study import Study
from betahat.inference.posterior import Posterior, credible_interval
from betahat.model.evidence.study import StudySource
from betahat.model.priors.bslmm import BslmmPrior
from betahat.model.priors.odds import PValueOdds
from betahat.parallel import Workers
from betahat.stats.intervals import Interval

_IGESS_NOTE = (
    "IGESS ignores LD in the studies' p-values, so a low fdr marks a variant that is associated with the trait, "
    "not one that is causal: under strong LD most such variants are tags."
)
_VB_NOTE = (
    "Variational Bayes gives one variant of a correlated group all the credit. Its loci mark regions rather "
    "than causal variants, its PIPs are too high and beta_sd is too low. So it gives no credible sets or intervals; "
    "MCMC does."
)
_ANCESTRIES_NOTE = (
    "Each ancestry has its own score weights, in weights-NAME.txt.gz for the study NAME. The other results are those "
    "of the first source."
)
_MANY_BLOCKS = 0.15
"""LD mismatch in over this share of a study's blocks gets a note. With LD of the right ancestry it is about 0.01."""
_PROBIT_NOTE = (
    "The risk differs so much between ancestries that the 0/1 scale would give false loci, so the probit link was "
    "used. Effects and heritability are those of the liability."
)
_BSLMM_NOTE = "Under BSLMM every variant has some effect, and the PIP is the probability of a large one."


def summarise(model: Model, posterior: Posterior, workers: Workers = SERIAL) -> Fit:
    """Return everything that a fit reports."""
    inputs = model.inputs
    method = model.method
    cohort = inputs.cohort
    per_allele, units = per_allele_factor(model)
    heritability = credible_interval(posterior.heritability.sum(axis=1))
    tables = fine_map(model, posterior, per_allele, workers)
    return Fit(
        model=_model_name(model),
        prior="bvsr" if method.is_igess else method.prior,
        inference=method.inference,
        trait=cohort.trait if cohort else model.studies[0].name,
        **tables._asdict(),
        coverage=method.options.coverage,
        heritability=heritability,
        chromosomes=_chromosome_table(inputs, posterior),
        converged=posterior.converged,
        iterations=posterior.iterations,
        traces=posterior.traces,
        dropped=pl.concat([inputs.dropped, *_ld_outliers(model)], rechunk=False),
        seed=method.seed,
        people=len(cohort.phenotype) if cohort else None,
        binary=cohort.binary if cohort else model.studies[0].effective_n,
        units=units,
        liability_heritability=liability_heritability(model, heritability),
        studies=study_verdicts(model, posterior),
        parameters=_parameters(model, posterior),
        ancestries=ancestry_weights(model, posterior),
        diagnostics=posterior.diagnostics,
        notes=tuple(_notes(model, posterior, heritability)),
        data=_data(model),
        lead_ld=lead_ld(inputs, tables.loci, unresolved_peaks(tables.variants, tables.regions)),
    )


def _data(model: Model) -> FitData:
    cohort = model.inputs.cohort
    sized = [study for study in model.studies if "n" in study.table and study.table["n"].count()]
    return FitData(
        cases=int(cohort.phenotype.sum()) if cohort and cohort.binary else None,
        covariates=cohort.covariate_labels if cohort else [],
        study_sizes={study.name: round(study.table.select(pl.median("n")).item()) for study in sized},
        effective_sizes=[study.name for study in sized if study.effective_n],
        ld_people=int(model.inputs.ld.people) if model.inputs.ld else None,
    )


def _model_name(model: Model) -> FittedModel:
    if model.method.is_igess:
        return "igess"
    if len(model.evidence.sources) > 1:
        return "joint"
    return "cohort" if model.inputs.cohort else "rss"


def _chromosome_table(inputs: FitInputs, posterior: Posterior) -> pl.DataFrame:
    n_variants = np.bincount(inputs.chromosome_of_block, np.diff(inputs.bounds)).astype(int)
    intervals = [credible_interval(draws) for draws in posterior.heritability.T]
    table = pl.DataFrame({"chrom": inputs.chromosome_names, "variants": n_variants})
    return table.hstack(pl.DataFrame(intervals, Interval._fields, orient="row"))


def _study_sources(model: Model) -> list[tuple[Study, StudySource]]:
    """Pair each study with its likelihood's matrices. IGESS has none, and gives an empty list."""
    sources = [source for source in model.evidence.sources if isinstance(source, StudySource)]
    return list(zip(model.studies, sources, strict=False))


def _ld_outliers(model: Model) -> Iterator[Dropped]:
    for study, source in _study_sources(model):
        ids = model.inputs.variants["id"][source.outliers]
        yield dropped("variant", ids, study.source or study.name, DropReason.LD_OUTLIER)


def _parameters(model: Model, posterior: Posterior) -> dict[str, Any]:
    """Return the posterior means. With a cohort, BSLMM's slab variance is put in the trait's units."""
    parameters = posterior.parameter_means()
    cohort = model.evidence.cohort
    if isinstance(posterior.prior, BslmmPrior) and cohort:
        is_standardised = model.method.is_igess and model.method.options.standardise
        genotype_variance = 1.0 if is_standardised else float(np.mean(model.inputs.genotype_sd**2))
        parameters["slab_variance"] *= cohort.unit**2 / genotype_variance
    if risk := risk_parameters(model, posterior):
        parameters["risk"] = risk
    elif cohort:
        parameters["trait_mean"] = float(cohort.cohort.phenotype.mean())
    if cohort and (structure := structure_parameters(posterior, cohort)):
        parameters["structure"] = structure
    if model.method.is_calibrated:
        parameters["untagged_variance"] = untagged_ratio(model.inputs) * genetic_variance(model, posterior)
    return parameters


def _notes(model: Model, posterior: Posterior, heritability: Interval) -> Iterator[str]:
    if cohort := model.inputs.cohort:
        yield from cohort.notes
    if model.method.link == "auto" and model.evidence.cohort and model.evidence.cohort.probit:
        yield _PROBIT_NOTE
    if isinstance(posterior.prior_odds, PValueOdds):
        yield _IGESS_NOTE
    if not model.method.uses_mcmc:
        yield _VB_NOTE
    if isinstance(posterior.prior, BslmmPrior) and not posterior.prior.sparse:
        yield _BSLMM_NOTE
    if model.has_ancestries:
        yield _ANCESTRIES_NOTE
    yield from _ld_mismatch_notes(model)
    yield from _overlap_notes(model)
    if heritability.mean > 1:
        yield "Heritability is above 1, so the sample size or the LD is wrong for this study."


def _ld_mismatch_notes(model: Model) -> Iterator[str]:
    for study, source in _study_sources(model):
        share = source.strained.sum() / max(1, np.count_nonzero(source.noise))
        if share > _MANY_BLOCKS:
            yield (
                f"The z-scores of {study.name} disagree with the LD in {share:.0%} of blocks, so they were given less "
                "weight and fine-mapping is unreliable. LD of the study's own ancestry would do better."
            )


def _overlap_notes(model: Model) -> Iterator[str]:
    for verdict in model.inputs.verdicts:
        if verdict.overlap_unsettled:
            yield (
                f"Whether {verdict.name} shares people with another source could not be settled, so the likelier "
                "case was assumed. If you know, say so with overlap=none, overlap=inside or the number shared."
            )
